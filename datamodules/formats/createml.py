"""Create ML's JSON for object detection, as Roboflow and labelImg write it."""

import json
from pathlib import Path

from mldr.datamodules.formats.annotations import Annotations, claim, label_names
from mldr.datamodules.formats.exports import PROBES, find_files, read_files
from mldr.datamodules.formats.fields import Fields
from mldr.datamodules.formats.options import TableOptions
from mldr.utils.text import read_text

# A list of images with boxes, or of one image with none.
_START = rb'\s*\[\s*\{(?=.*"annotations?"\s*:\s*\[)(?=.*"coordinates"\s*:|\s*"image"[^{]*$)'
# labelImg writes `verified` as false unless its user presses a key to mark the image.
_NEUTRAL = (
    "image",
    "imagefilename",
    "annotation",
    "annotations",
    "label",
    "coordinates",
    "verified",
)


def holds(path: Path) -> bool:
    """A list of images with their boxes, or a folder with one for each part or each image."""
    return bool(_files(path, PROBES))


def read(path: Path, options: TableOptions) -> Annotations:
    """An image has the labels of its boxes."""
    return read_files(path, _files(path), options, _read_file)


def _files(path: Path, most: int | None = None) -> list[Path]:
    return find_files(path, ("*annotations*.json", "*.json"), _START, most)


def _read_file(file: Path, options: TableOptions) -> Annotations:
    fields, claims = Fields(file, options, _NEUTRAL), []
    for record in json.loads(read_text(file, options.encoding)):
        fields.note(record)
        boxes = record["annotation"] if "annotation" in record else record["annotations"]
        found = [(box["label"], fields.verdict(box, box["label"])) for box in boxes]
        claims.append(claim(record.get("imagefilename") or record["image"], found))
    fields.check(names := label_names(claims))
    return Annotations(file, file.parent, names, claims)
