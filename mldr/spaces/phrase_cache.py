"""Keeping what a text encoder made of each phrase, so that it is loaded only for new ones."""

import hashlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from mldr.files import atomic, cache_root
from mldr.progress import progress

Encoder = Callable[[list[str]], np.ndarray]

_BATCH = 8


def encode_phrases(
    phrases: Sequence[str], identity: str, load: Callable[[], Encoder], cache_dir: Path | str | None
) -> np.ndarray:
    """One row a phrase. `identity` names the encoder, and `load` runs only if it is needed."""
    folder = cache_root(cache_dir) / "phrases"
    files = {
        phrase: folder / f"{hashlib.sha256(ascii((identity, phrase)).encode()).hexdigest()}.npy"
        for phrase in phrases
    }
    known = {}
    for phrase, file in files.items():
        with suppress(OSError, ValueError, EOFError):
            known[phrase] = np.load(file)
    if missing := [phrase for phrase in files if phrase not in known]:
        encode = load()
        for start in progress(range(0, len(missing), _BATCH), "Encoding labels", unit="batch"):
            batch = missing[start : start + _BATCH]
            for phrase, vector in zip(batch, encode(batch), strict=True):
                known[phrase] = vector
                with atomic(files[phrase]) as temporary, temporary.open("wb") as file:
                    np.save(file, vector)
    return np.stack([known[phrase] for phrase in phrases])
