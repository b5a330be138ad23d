"""The table of other programs' annotation formats, each told by its structure."""

import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from mldr.datamodules.formats import (
    coco,
    createml,
    cvat,
    datumaro,
    fiftyone,
    label_studio,
    labelme,
    metadata,
    open_images,
    prodigy,
    voc,
    yolo,
    yolo_keras,
)
from mldr.datamodules.formats.annotations import Annotations
from mldr.datamodules.formats.exports import as_bad_input
from mldr.datamodules.formats.options import TableOptions

# Each has `holds(path)`, for a file or a folder, and `read(path, options)`. One that can list its
# parts without reading them also has `parts(path, options)`. The first that holds a path reads it.
FORMATS = {
    "Prodigy": prodigy,
    "FiftyOne": fiftyone,
    "PASCAL VOC": voc,
    "CVAT": cvat,
    "YOLO": yolo,
    "LabelMe": labelme,
    "Datumaro": datumaro,
    "Label Studio": label_studio,
    "CreateML": createml,
    "COCO": coco,
    "Open Images": open_images,
    "YOLO Keras": yolo_keras,
    "image folder with a table": metadata,
}


def formats_of(path: Path, options: TableOptions | None = None) -> Iterator[str]:
    """The formats that hold a path, less those that `ignore` names. A folder may have several."""
    options = options or TableOptions()
    if os.access(path, os.R_OK):
        yield from (n for n, kind in FORMATS.items() if not options.ignores(n) and kind.holds(path))


def format_of(path: Path, options: TableOptions | None = None) -> str | None:
    """The name of a file's or a folder's format, if it is one of these."""
    return next(formats_of(path, options), None)


def read_format(name: str, path: Path, options: TableOptions) -> Annotations:
    """What a file or folder of this format says."""
    with as_bad_input(path, f"{name} export"):
        return replace(FORMATS[name].read(path, options), kind=name)


def format_parts(name: str, path: Path, options: TableOptions) -> list[str]:
    """The parts of a file or folder of this format."""
    with as_bad_input(path, f"{name} export"):
        kind = FORMATS[name]
        return (
            kind.parts(path, options) if hasattr(kind, "parts") else kind.read(path, options).parts
        )
