"""Where a command writes its run."""

import time
from itertools import count
from pathlib import Path

from mldr.errors import MldrError


def run_folder(out: Path | str | None, name: str) -> Path:
    """The folder that the user chose, or else a new one under `runs/`."""
    if out is not None:
        folder = Path(out).expanduser()
        if folder.exists() and not folder.is_dir():
            raise MldrError(f"{folder} is a file. Give --out a folder.")
        return folder
    stem = f"{name}-{time.strftime('%Y%m%d-%H%M%S')}"
    for attempt in count(1):
        folder = Path("runs", stem if attempt == 1 else f"{stem}-{attempt}")
        try:
            folder.mkdir(parents=True)
        except FileExistsError:
            continue
        break
    return folder
