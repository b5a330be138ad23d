"""Telling words that were run together from typing errors, and suggesting what was meant."""

import difflib
import math
import string

from mldr.spaces.store import VectorStore

# Vector files list words by falling frequency, and their long tail is mostly typing errors.
_COMMON = 50_000
_LONGEST = 40


def split_compound(word: str, store: VectorStore) -> list[str] | None:
    """Cut `tallbuilding` into two common words, but not `mountian` into `mount` and `ian`."""
    word = word.lower()
    if len(word) > _LONGEST or not word.isalpha():
        return None
    cuts = [[word[:at], word[at:]] for at in range(3, len(word) - 2)]
    costs = [sum(_rarity(piece, store) for piece in pieces) for pieces in cuts]
    if min(costs, default=math.inf) == math.inf:
        return None
    if any(row < _COMMON for row in _one_edit_away(word, store)):
        return None
    return cuts[costs.index(min(costs))]


def near_spellings(words: list[str], store: VectorStore) -> dict[str, list[str]]:
    """Up to three known words for each unknown one, the likeliest first."""
    common: dict[str, list[str]] = {}
    for known in store.words(0, _COMMON):
        common.setdefault(known[:1].lower(), []).append(known)
    suggestions = {}
    for word in words:
        plain = word.lower()[:_LONGEST]
        near = [store.word(row) for row in _one_edit_away(plain, store)[:3]]
        suggestions[word] = near or difflib.get_close_matches(
            plain, common.get(plain[:1], []), cutoff=0.7
        )
    return suggestions


def _rarity(piece: str, store: VectorStore) -> float:
    # Nearly any three letters are in a vocabulary, as a name or an abbreviation.
    limit = {3: 3_000, 4: 20_000}.get(len(piece), _COMMON)
    row = store.find(piece)
    return math.log(row + 1) if row is not None and row < limit else math.inf


def _one_edit_away(word: str, store: VectorStore) -> list[int]:
    """The rows of the words that differ by one dropped, added, changed or swapped letter."""
    edits = set()
    for at in range(len(word) + 1):
        start, rest = word[:at], word[at:]
        edits |= {start + rest[1:], start + rest[1:2] + rest[:1] + rest[2:]}
        for letter in {*string.ascii_lowercase, *word}:
            edits |= {start + letter + rest, start + letter + rest[1:]}
    return sorted({row for edit in edits if (row := store.find(edit)) is not None})
