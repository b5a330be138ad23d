"""What the cells of a table say: yes or no, or a list of labels."""

import logging
import re
from collections import Counter
from collections.abc import Set

from mldr.datamodules.formats.cells import Table
from mldr.utils.errors import MldrError
from mldr.utils.text import fold, tidy

logger = logging.getLogger(__name__)

_WORDS = {
    "yes": "true t yes y + present wahr ja j vrai oui verdadero sí si vero sim waar да истина "
    "是 はい ☒",
    "no": "false f no n absent reject falsch nein faux non falso não nee onwaar нет ложь "
    "否 いいえ ☐",
    "tick": "accept ✓ ✔ ☑ ✅ √",
    "cross": "x × ✗ ✘ ❌",
    "unknown": "? unknown unsure ignore n/a #n/a",
    "empty": "- – — nan na <na> null none (none) set() \\n",
}
_MARKS = {word: mark for mark, words in _WORDS.items() for word in words.split()} | {"": "empty"}
_NUMBER = re.compile(r"(?![+-]?[1-9]\d{0,2},\d{3}$)[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?")
_GROUPED = re.compile(r"(?![^.,]*[.,]\d{3}$)[+-]?\d{1,3}([ ',.])\d{3}(\1\d{3})*((?!\1)[.,]\d+)?")
_JOINTS = re.compile(r"[/+&:,|#\uff0c、]|\band\b")  # between labels as often as inside one
_SEPARATORS = re.compile(r"[,|\r\n\t\uff0c、\uff1b]| [/+] ")
_RECORD = re.compile(r"""^\{|['"]:|[:=(] ?[01]\.\d+\)?$""")  # or a name with its confidence
_STRING = re.compile(r""""((?:[^"\\]|\\.)*)"|'((?:[^'\\]|\\.)*)'|[“‘]([^”’]*)[”’]""")


def read_number(cell: str) -> float | None:
    """The number in a cell. `1,234` is none, as it could be a decimal or a thousand."""
    text = tidy(cell).replace("−", "-").strip("%' ")
    text = text.replace(grouped[1], "") if (grouped := _GROUPED.fullmatch(text)) else text
    return float(text.replace(",", ".")) if _NUMBER.fullmatch(text) else None


def read_mark(cell: str) -> str | None:
    """The kind of mark in a cell, or None if it holds something else."""
    numbers: dict[float | None, str] = {1: "yes", 0: "no", -1: "minus"}
    return _MARKS.get(tidy(cell).casefold().rstrip("\ufe0f")) or numbers.get(read_number(cell))


def holds_marks(cells: list[str]) -> bool:
    """Whether most of the cells that are filled say yes or no."""
    marks = [(read_mark(cell), count) for cell, count in Counter(cells).items()]
    return sum(n if mark else -n for mark, n in marks if mark != "empty") > 0


def read_verdicts(
    table: Table, columns: list[int], others: list[int], least: float | None = None
) -> dict[str, int]:
    """What these columns' cells mean: 1, 0 or -1. `others` may show that absence is written out."""
    marks = {cell: read_mark(cell) for i in columns for cell in set(table.column(i))}
    for cell in marks:
        if least is not None and (number := read_number(cell)) is not None:
            marks[cell] = "yes" if number >= least else "no"
    kinds = set(marks.values())
    if None in kinds or {"no", "minus"} <= kinds:
        odd = None if None in kinds else "minus"
        line, cells, i = next((*r, i) for r in table.rows for i in columns if marks[r[1][i]] == odd)
        cause = "could mean absent or unknown, beside 0" if odd else "is neither yes nor no"
        cell = f"line {line}: {cells[i]!r} under {table.header[i]!r}"
        advice = "Write 1, 0 or ?, choose other `labels`, or give numbers a `min_confidence`."
        raise MldrError(f"{table.path}, {cell} {cause}. {advice}")
    # A cross is a yes, unless ticks are. A blank is a no, unless the noes are written out.
    has_no = {"tick", "cross"} <= kinds or bool(kinds & {"no", "minus"})
    has_no |= any({"no", "empty"} <= set(map(read_mark, set(table.column(i)))) for i in others)
    meaning = {"yes": 1, "tick": 1, "cross": "tick" not in kinds, "empty": -has_no, "unknown": -1}
    return {cell: int(meaning.get(str(mark), 0)) for cell, mark in marks.items()}


def read_lists(table: Table, index: int, known: Set[str], mark: str | None) -> dict[str, list[str]]:
    """Split a column's cells at `mark`, or as they show. `known` names stay whole."""
    cells = sorted(set(table.column(index)))
    lists = {cell: _split_at(cell, mark) if mark else _split(cell.strip(), known) for cell in cells}
    if not mark and all(names in ([], [tidy(cell)]) for cell, names in lists.items()):
        phrases = sorted((re.escape(name) + r"(?!\S)" for name in known if " " in name), key=len)
        word = re.compile("|".join([*phrases[::-1], r"(?<!\S)(?![/+&] |and )\S+"]), re.IGNORECASE)
        words = {c: word.findall(tidy(c)) for c in cells if lists[c] and fold(c) not in known}
        lists |= words if _is_spaced(table, words, known) else {}
    names = {name for found in lists.values() for name in found if fold(name) not in known}
    is_coded = names == {"0", "1"} and max(map(len, lists.values())) > 1
    if is_coded or (not mark and any(map(_RECORD.search, names))):
        raise MldrError(f"{table.path}: lists of numbers or of records name no label. List names.")
    bare = {n for cell in cells if re.fullmatch(r"[^'\"]*[^'\";]", cell) for n in lists[cell]}
    parts = {name: _parts(table, name, known, name in bare) for name in sorted(names) if not mark}
    return {cell: [p for n in found for p in parts.get(n, [n])] for cell, found in lists.items()}


def _parts(table: Table, name: str, known: Set[str], is_bare: bool) -> list[str]:
    """`sea/sun` is two labels if both are known, and in doubt if one is."""
    parts = [part for text in _JOINTS.split(name) if (part := text.strip(" .\"'"))]
    if parts and known >= set(map(fold, parts)):
        return parts
    has_mark = "|" in name or (is_bare and "," in name)
    if has_mark or known & set(map(fold, parts)) or known >= set(map(fold, name.split())):
        line = next((n for n, cells in table.rows if name in tidy(" ".join(cells))), "?")
        advice = "Put ; between labels, and give `separator` (--separator) as ';'."
        raise MldrError(f"{table.path}, line {line}: is {name!r} one label or several? {advice}")
    return [re.sub(r"""^(["'])([^"']+)\1$""", r"\2", name)]  # PostgreSQL quotes only phrases


def _split(cell: str, known: Set[str]) -> list[str]:
    if fold(cell) in known or read_mark(cell) == "empty" or fold(cell) in ("n/a", "#n/a"):
        return [tidy(cell)] if fold(cell) in known else []
    if re.fullmatch(r"\[.*\]|\{.*\}|c?\(.*\)", cell, re.DOTALL):
        cell = cell.removeprefix("c")[1:-1]
    if not re.sub(r"np\.str_|[\s,;()]", "", _STRING.sub("", cell)):  # as code prints a list
        items = ("".join(x).encode("latin-1", "backslashreplace") for x in _STRING.findall(cell))
        return [tidy(item.decode("unicode_escape", "replace")) for item in items if item.strip()]
    return _split_at(cell if ";" in cell else _SEPARATORS.sub(";", cell), ";")


def _split_at(cell: str, mark: str) -> list[str]:
    """Split where the mark has no backslash before it, as in mldr's own output."""
    parts = cell.replace("\\\\", "\0b").replace(f"\\{mark}", "\0m").split(mark)  # no text has a NUL
    return [name for p in parts if (name := tidy(p.replace("\0m", mark).replace("\0b", "\\")))]


def _is_spaced(table: Table, words: dict[str, list[str]], known: Set[str]) -> bool:
    """Tell `sea sunset` from `hot dog` by whether its words are labels elsewhere."""
    sets = {cell: set(map(fold, found)) for cell, found in words.items()}
    several = {cell: found for cell, found in sets.items() if len(found) > 1}
    alone = set(known).union(*(found for found in sets.values() if len(found) == 1))
    free = alone | {w for w, n in Counter(w for s in sets.values() for w in s).items() if n > 1}
    sure = [cell for cell, s in several.items() if s <= known or re.search(r"_|^[\d ]+$", cell)]
    likely = [cell for cell, s in several.items() if s <= alone or len(s) > 2 <= len(s & free)]
    moved = {fold(words[c][0]) for c in several} & {fold(words[c][-1]) for c in several}
    likely += [cell for cell, found in several.items() if found <= free and found & moved]
    if likely and not sure and 4 * sum(not s <= free for s in several.values()) > len(several):
        cause = f"spaces seem to separate the labels in {likely[0]!r}, but not surely in all"
        raise MldrError(f"{table.path}: {cause}. Give `separator` (--separator) as ' ' or ';'.")
    if doubtful := sure or likely or [cell for cell, found in several.items() if found & free]:
        reading = "several labels" if sure or likely else "one label"
        logger.warning("%s: %r is read as %s; see `separator`", table.path, doubtful[0], reading)
    return bool(sure or likely)
