"""labelme's JSON: a file of shapes and flags for each image."""

import json
import posixpath
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from mldr.datamodules.formats.annotations import Annotations, claim, label_names
from mldr.datamodules.formats.documents import starts_with
from mldr.datamodules.formats.exports import (
    PROBES,
    as_bad_input,
    not_ignored,
    part_folders,
    relative,
)
from mldr.datamodules.formats.fields import Fields, is_review_flag
from mldr.datamodules.formats.options import TableOptions
from mldr.datamodules.formats.parts import part_in_path
from mldr.utils.progress import progress
from mldr.utils.text import read_text

_START = rb'\s*\{(?=.*"shapes"\s*:\s*\[)(?=.*"(flags|imagePath)"\s*:)'
_NEUTRAL = ("shapes", "imageData", "label", "points", "shape_type", "mask")


def holds(path: Path) -> bool:
    """Such a file, or a folder with them beside the images or in `annotations` or `labels`."""
    return any(starts_with(file, _START) for file in islice(_candidates(path), PROBES))


def read(path: Path, options: TableOptions) -> Annotations:
    """An image has the labels of its shapes, and those of its flags that are set."""
    top = path if path.is_dir() else path.parent
    files = [f for f in not_ignored(top, _candidates(path), options) if starts_with(f, _START)]
    fields, claims = Fields(path, options, _NEUTRAL), []
    for file in progress(sorted(files), "Reading annotations", unit="file"):
        with as_bad_input(file, "labelme file"):
            image, found = _read_file(file, fields, options)
        claims.append(claim(relative(image, top), found, part=part_in_path(relative(file, top))))
    fields.check(names := label_names(claims))
    return Annotations(path, top, names, claims, files=files)


def _read_file(
    file: Path, fields: Fields, options: TableOptions
) -> tuple[Path, list[tuple[str, int | None]]]:
    """The image, and the label and verdict of each of its shapes and flags."""
    content = json.loads(read_text(file, options.encoding))
    flags = content.pop("flags", None) or {}
    reviews = {name: flags.pop(name) for name in list(flags) if is_review_flag(name)}
    fields.note(content | reviews)
    found = [(s["label"], fields.verdict(s, s["label"])) for s in content["shapes"]]
    found += [(name, int(is_set)) for name, is_set in flags.items()]
    # These two begin labelme's example lists of labels.
    found = [pair for pair in found if pair[0] not in ("__ignore__", "_background_")]
    return _image_of(file, content["imagePath"].replace("\\", "/")), found


def _candidates(path: Path) -> Iterator[Path]:
    if not path.is_dir():
        yield path
        return
    for folder in (path, *part_folders(path)):
        for pattern in ("*.json", "annotations/*.json", "labels/*.json", "images/*.json"):
            yield from (file for file in folder.glob(pattern) if not file.name.startswith("."))


def _image_of(file: Path, written: str) -> Path:
    """The path inside is stale once the files have been renamed."""
    beside = file.with_suffix(posixpath.splitext(written)[1])
    return beside if beside.is_file() else file.parent / written
