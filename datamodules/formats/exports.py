"""What the readers of exports share: finding an export's files, and joining them."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import islice
from pathlib import Path

from mldr.datamodules.formats.annotations import Annotations, disagreement
from mldr.datamodules.formats.documents import starts_with
from mldr.datamodules.formats.fields import unread_error
from mldr.datamodules.formats.matching import image_stem
from mldr.datamodules.formats.options import TableOptions
from mldr.datamodules.formats.parts import part_in_path, role_of
from mldr.utils.errors import MldrError, first_line

PROBES = 20  # files that show whose a folder's annotations are


def find_files(
    path: Path, patterns: Iterable[str], start: bytes = b"", most: int | None = None
) -> list[Path]:
    """The file `path`, or those that match a pattern in that folder or in its parts' folders.

    Args:
        start: A regular expression that the start of each file must match.
        most: Look at only so many files for each pattern and folder.
    """
    files = [path]
    if path.is_dir():
        folders = [path, *part_folders(path)]
        matches = (folder.glob(name) for folder in folders for name in patterns)
        found = {file for each in matches for file in islice(each, most)}
        files = sorted(file for file in found if not file.name.startswith("."))
    return [file for file in files if starts_with(file, start)]


def part_folders(path: Path) -> list[Path]:
    """The subfolders that are named like parts, and the one that CVAT makes if there are none."""
    names = sorted(name for name in os.listdir(path) if role_of(name) or name == "default")  # noqa: PTH208
    return [path / name for name in names if (path / name).is_dir()]


def read_files(
    path: Path,
    files: Sequence[Path],
    options: TableOptions,
    read_file: Callable[[Path, TableOptions], Annotations],
) -> Annotations:
    """Read the file `path`, or join the files of that folder."""
    if not path.is_dir():
        return read_file(path, options)
    pieces = []
    for file in not_ignored(path, files, options):
        with as_bad_input(file):
            pieces.append(read_file(file, options))
    refuse_rivals(path, pieces)
    return join(path, pieces)


def not_ignored(path: Path, files: Iterable[Path], options: TableOptions) -> list[Path]:
    """The files in or below `path` that the option `ignore` does not name."""
    return [
        file for file in files if not (options.ignore and options.ignores(relative(file, path)))
    ]


def refuse_rivals(path: Path, pieces: Sequence[Annotations]) -> None:
    """Refuse two files that label the same images differently."""
    holders, pairs = defaultdict[tuple[Path, str], list[int]](list), set[tuple[int, int]]()
    for number, piece in enumerate(pieces):
        for key in {(piece.folder, each.image) for each in piece.claims}:
            pairs.update((earlier, number) for earlier in holders[key])
            holders[key].append(number)
    for first, second in ((pieces[a], pieces[b]) for a, b in sorted(pairs)):
        shared = {each.image for each in first.claims}
        overlap = replace(second, claims=[each for each in second.claims if each.image in shared])
        if image := disagreement(first, overlap):
            name = relative(second.path, path)
            reason = f"gives {image} other labels than {first.path.name} does"
            raise unread_error(path, f"the file {name}", name, reason)


def join(path: Path, pieces: Sequence[Annotations]) -> Annotations:
    """The annotations of several files in the folder `path`, as those of the folder."""
    claims = []
    for piece in pieces:
        prefix = f"{relative(piece.folder, path)}/".removeprefix("./")
        part = part_in_path(relative(piece.path, path)) or _part_in_name(piece)
        for each in piece.claims:
            is_absolute = each.image.startswith("/") or ":" in each.image[:6]
            image = each.image if is_absolute else prefix + each.image
            claims.append(each._replace(image=image, part=each.part or part))
    names = list(dict.fromkeys(name for piece in pieces for name in piece.names))
    files = [file for piece in pieces for file in (piece.path, *piece.files)]
    return Annotations(path, path, names, claims, all(piece.closed for piece in pieces), files)


def _part_in_name(piece: Annotations) -> str:
    """`train` of `train.xml`, but not of the file that goes with an image `train.jpg`."""
    stem = piece.path.stem
    images = (image_stem(each.image) for each in piece.claims)
    return stem if role_of(stem) and image_stem(stem) not in images else ""


def first_folder(top: Path, *names: str) -> Path:
    """The first of these subfolders that exists, or else `top`."""
    return next(filter(Path.is_dir, (top / name for name in names)), top)


def relative(path: Path, start: Path) -> str:
    """A path from `start`, with forward slashes."""
    return os.path.relpath(path, start).replace(os.sep, "/")


@contextmanager
def as_bad_input(path: Path, kind: str = "annotation file") -> Iterator[None]:
    """The readers take a format's structure for granted, so one that fails has a broken file."""
    try:
        yield
    except MldrError:
        raise
    except (OSError, ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else first_line(error)
        advice = "Export it again."
        raise MldrError(f"{path} is not a whole {kind} ({cause}). {advice}") from error
