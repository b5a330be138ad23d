"""CVAT for images 1.1: one XML file of tags and shapes."""

from pathlib import Path
from typing import Any

from mldr.datamodules.formats.annotations import Annotations, claim, label_names
from mldr.datamodules.formats.documents import read_xml, xml_fields, xml_start
from mldr.datamodules.formats.exports import PROBES, find_files, first_folder, read_files
from mldr.datamodules.formats.fields import Fields
from mldr.datamodules.formats.options import TableOptions
from mldr.utils.errors import MldrError

_NEUTRAL = ("meta", "image", "name", "label", "points", "rle")


def holds(path: Path) -> bool:
    """The XML file, or the folder in which CVAT, Datumaro or FiftyOne has put it."""
    return bool(_files(path, PROBES))


def read(path: Path, options: TableOptions) -> Annotations:
    """An image has the labels of its tags and shapes. A skeleton's points are no labels."""
    return read_files(path, _files(path), options, _read_file)


def _files(path: Path, most: int | None = None) -> list[Path]:
    return find_files(
        path, ("annotations.xml", "labels.xml", "*.xml"), xml_start("annotations"), most
    )


def _read_file(file: Path, options: TableOptions) -> Annotations:
    root, fields = read_xml(file), Fields(file, options, _NEUTRAL)
    if root.find("track") is not None:
        raise MldrError(f"{file} holds a video's tracks. Export it as `CVAT for images`.")
    fields.note(xml_fields(root, without=_NEUTRAL))
    folder, claims = first_folder(file.parent, "images", "data"), []
    for image in root.iterfind("image"):
        name, subset = image.attrib["name"], image.get("subset", "")
        if subset and (folder / subset).is_dir():  # a project's export has a folder for each
            name = f"{subset}/{name}"
        fields.note(dict(image.attrib) | {e.tag: e.text for e in image.xpath("*[not(@label)]")})
        shapes = [(shape.get("label"), _fields_of(shape)) for shape in image.xpath("*[@label]")]
        found = [(label, fields.verdict(record, label)) for label, record in shapes]
        claims.append(claim(name, found, part=subset))
    declared = root.xpath("meta//labels/label[not(parent/text())]/name/text()")
    names = label_names(claims, map(str, declared))
    fields.check(names)
    return Annotations(file, folder, names, claims)


def _fields_of(shape: Any) -> dict[str, Any]:
    attributes = {each.get("name", ""): each.text for each in shape.iterfind("attribute")}
    return {**shape.attrib, "attributes": attributes}
