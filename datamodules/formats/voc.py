"""PASCAL VOC, as the challenge, labelImg, CVAT, Roboflow and others write it; and LabelMe's XML."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from mldr.datamodules.formats.annotations import Annotations, claim, label_names
from mldr.datamodules.formats.documents import read_xml, starts_with, xml_fields, xml_start
from mldr.datamodules.formats.exports import first_folder, not_ignored, part_folders, relative
from mldr.datamodules.formats.fields import ABSENT, PRESENT, UNKNOWN, Fields
from mldr.datamodules.formats.folder import find_images
from mldr.datamodules.formats.marks import read_mark
from mldr.datamodules.formats.options import TableOptions
from mldr.datamodules.formats.parts import part_in_path, role_of
from mldr.utils.progress import progress
from mldr.utils.text import read_text

CLASSES = (
    *("aeroplane", "bicycle", "bird", "boat", "bottle", "bus", "car", "cat", "chair", "cow"),
    *("diningtable", "dog", "horse", "motorbike", "person", "pottedplant", "sheep", "sofa"),
    *("train", "tvmonitor"),
)
_START = xml_start("annotation")
_XML_FOLDERS = ("Annotations", "annotations", "labels", "Labels", "xmls", "xml", "annots")
_IMAGE_FOLDERS = ("JPEGImages", "images", "Images", "data", "imgs")
# A person's `part`s are no objects. LabelMe and labelImg write `verified` as no by default.
_NEUTRAL = (
    *("object", "objects", "name", "owner", "segmented", "imagesize", "bndbox", "robndbox", "part"),
    *("parts", "point", "polygon", "segm", "actions", "type", "verified"),
)
_CLASS_LIST_LINE = re.compile(r"(.+?)\s+(-1|0|1)")
_CLASS_LIST_VERDICTS = {"1": PRESENT, "0": UNKNOWN, "-1": ABSENT}
_BACKGROUND = "background"  # CVAT adds it to every export's labels
_OFFICIAL = re.compile(r"VOC20\d\d")
_PROBES = 3

Found = list[tuple[str, int | None]]  # the label and the verdict of each object or tag


def holds(path: Path) -> bool:
    """A data set's folder or one above it, a folder of XML files, or a list in `ImageSets/Main`."""
    if _is_list(path) or ((path / "ImageSets").is_dir() and (path / "labelmap.txt").is_file()):
        return True
    files = (file for root in _roots(path) for file in _xml_files(root)[:_PROBES])
    return any(starts_with(file, _START) for file in (files if path.is_dir() else [path]))


def read(path: Path, options: TableOptions) -> Annotations:
    """An image has the labels of its objects, its class lists and, in CVAT's export, its mask.

    A class whose objects in an image are all `difficult` is unknown there.
    """
    fields, whole = Fields(path, options, _NEUTRAL), path.absolute()
    data_sets = [_DataSet(root, fields, options) for root in _roots(whole)]
    entries, accounted = list[_Entry](), list[Path]()
    for data_set in data_sets:
        files = _xml_files(data_set.root) if whole.is_dir() or _is_list(whole) else [whole]
        accounted += [*files, data_set.root / "ImageSets"]
        listed = _listed_names(whole) if _is_list(whole) else None
        entries += data_set.entries(not_ignored(data_set.root, files, options), listed)
    top = Path(os.path.commonpath([entry.folder for entry in entries] or [whole]))
    claims = [
        claim(relative(x.folder / x.image, top), x.found or [], x.found is not None, part)
        for x in entries
        for part in x.parts
    ]
    fields.check(names := label_names(claims))
    if any(data_set.is_official for data_set in data_sets) and {*names} <= {*CLASSES}:
        names = list(CLASSES)
    return Annotations(path, top, names, claims, files=accounted)


class _Entry(NamedTuple):
    folder: Path
    image: str
    found: Found | None  # None if the image is listed, and has not been annotated
    parts: list[str]


class _DataSet:
    """One folder with `Annotations`, `ImageSets` and `JPEGImages`, or with some of them."""

    def __init__(self, root: Path, fields: Fields, options: TableOptions) -> None:
        self.root, self._fields = root, fields
        self.is_official = bool(_OFFICIAL.search(root.name))
        self._images_in: dict[Path, dict[str, str]] = {}
        self._colours = _label_colours(root / "labelmap.txt")
        self._parts, self._tags = _image_sets(root, options, has_masks=bool(self._colours))

    def entries(self, files: list[Path], listed: list[str] | None) -> Iterator[_Entry]:
        """What is known of each image, or only of those that are `listed`."""
        parts = self._parts if listed is None else {name: [""] for name in listed}
        # VOC2012 also has images in which only people are marked, for its other tasks.
        only_listed = listed is not None or (self.root.name == "VOC2012" and bool(parts))
        without_file = dict.fromkeys(parts if only_listed else [*parts, *self._tags])
        for file in progress(files, "Reading annotations", unit="file"):
            folder, name = self._place_of(file)
            if only_listed and name not in parts:
                continue
            if (xml := read_xml(file)).tag == "annotation":
                without_file.pop(name, None)
                # The name inside is stale once the files have been renamed.
                image = self._image(folder, name) or (xml.findtext("filename") or name).strip()
                own_parts = parts.get(name) or [part_in_path(relative(file, self.root))]
                yield _Entry(
                    folder, image, self._objects(xml) + self._other_labels(name), own_parts
                )
        folder = self._image_folder(self.root)
        for name in without_file:
            found = self._other_labels(name) if self._colours or name in self._tags else None
            if (image := self._image(folder, name)) or found is not None:
                yield _Entry(folder, image or name, found, parts.get(name, [""]))

    def _objects(self, xml: Any) -> Found:
        self.is_official |= bool(_OFFICIAL.search(xml.findtext("folder") or ""))
        self._fields.note(xml_fields(xml, without=_NEUTRAL))
        return [_object(item, self._fields) for item in xml.xpath("object|objects/object")]

    def _place_of(self, file: Path) -> tuple[Path, str]:
        """The folder of an XML file's image, and the name by which the lists know it."""
        if not self._image(file.parent, file.stem):
            for folder in file.parents:
                if folder.name in _XML_FOLDERS and folder.is_relative_to(self.root.parent):
                    name = file.relative_to(folder).with_suffix("").as_posix()
                    return self._image_folder(folder.parent), name
        return file.parent, file.stem

    def _image_folder(self, top: Path) -> Path:
        """In CVAT's export without images, the masks must not be taken for them."""
        folder = first_folder(top, *_IMAGE_FOLDERS)
        return top / "JPEGImages" if folder == top and self._colours else folder

    def _image(self, folder: Path, name: str) -> str | None:
        """The image with this path in `folder`, but for its extension; or else with this stem."""
        if folder not in self._images_in:
            ids = find_images(folder, report=False) if folder.is_dir() else []
            by_stem = {Path(image).stem: image for image in ids}
            self._images_in[folder] = by_stem | {image.rpartition(".")[0]: image for image in ids}
        return self._images_in[folder].get(name) or self._images_in[folder].get(Path(name).name)

    def _other_labels(self, name: str) -> Found:
        """CVAT exports tags only to the class lists, and polygons only to the masks."""
        found = self._tags.get(name, [])
        if self._colours and (mask := self.root / "SegmentationClass" / f"{name}.png").is_file():
            found = found + [
                (self._colours.get(colour, ""), PRESENT) for colour in _colours_in(mask)
            ]
        return found


def _is_list(path: Path) -> bool:
    return path.absolute().parent.parts[-2:] == ("ImageSets", "Main") and path.is_file()


def _roots(path: Path) -> list[Path]:
    """The data sets in, at or around a path."""
    if _is_list(path):
        return [path.absolute().parents[2]]
    if not path.is_dir():
        return [path.parent]
    years = [*path.glob("VOC*/Annotations"), *path.glob("VOCdevkit/*/Annotations")]
    return sorted(folder.parent for folder in years) or [path]


def _xml_files(root: Path) -> list[Path]:
    files: set[Path] = set()
    for folder in (root, *part_folders(root)):
        files.update(folder.glob("*.xml"), folder.glob("images/*.xml"))
        for name in {*_XML_FOLDERS} & {*os.listdir(folder)}:  # noqa: PTH208
            files.update((folder / name).rglob("*.xml"))
    return sorted(file for file in files if not file.name.startswith("."))


def _listed_names(listing: Path) -> list[str]:
    """The images in a part's list, or in a class list, whose lines also have a mark."""
    matches = ((line, _CLASS_LIST_LINE.fullmatch(line)) for line in _lines(listing))
    return [match[1] if match and "_" in listing.stem else line for line, match in matches]


def _object(item: Any, fields: Fields) -> tuple[str, int | None]:
    name = item.find("name").text or ""
    record = xml_fields(item, without=_NEUTRAL)
    if attributes := item.findall("attributes/attribute"):
        record["attributes"] = {a.findtext("name", ""): a.findtext("value") for a in attributes}
    verdict = fields.verdict(record, name)
    is_difficult = read_mark(item.findtext("difficult", "")) == "yes"
    return name, UNKNOWN if is_difficult and verdict == PRESENT else verdict


def _image_sets(
    root: Path, options: TableOptions, has_masks: bool
) -> tuple[dict[str, list[str]], dict[str, Found]]:
    """Each image's parts, from lists such as `val.txt`; and its tags, from `cat_val.txt`."""
    files = sorted(root.glob("ImageSets/Main/[!.]*.txt"))
    files = files or (sorted(root.glob("ImageSets/Segmentation/[!.]*.txt")) if has_masks else [])
    lists = {file.stem: _lines(file) for file in not_ignored(root, files, options)}
    parts: dict[str, list[str]] = defaultdict(list)
    tags: dict[str, Found] = defaultdict(list)
    for stem, lines in lists.items():
        marked = [_CLASS_LIST_LINE.fullmatch(line) for line in lines]
        if "_" not in stem or role_of(stem) or not all(marked):
            for name in lines:
                parts[name].append(stem)
            continue
        part = max(
            (p for p in lists if stem.endswith(f"_{p}")), key=len, default=stem.split("_")[-1]
        )
        label = stem.removesuffix(f"_{part}")
        for name, mark in (found.groups() for found in marked if found):
            if label != _BACKGROUND or mark == "1":
                tags[name].append((label, _CLASS_LIST_VERDICTS[mark]))
    return dict(parts), dict(tags)


def _label_colours(file: Path) -> dict[tuple[int, ...], str]:
    """CVAT's `labelmap.txt` has lines such as `cat:250,50,83::`."""
    lines = _lines(file) if file.is_file() else []
    found = filter(None, (re.match(r"([^#:][^:]*):(\d+),(\d+),(\d+)", line) for line in lines))
    colours = {tuple(map(int, match.groups()[1:])): match[1] for match in found}
    return {colour: "" if name == _BACKGROUND else name for colour, name in colours.items()}


def _colours_in(mask: Path) -> list[Any]:
    from PIL import Image

    with Image.open(mask) as image:
        return [colour for _, colour in image.convert("RGB").getcolors(2**24) or ()]


def _lines(file: Path) -> list[str]:
    return [line.strip() for line in read_text(file).splitlines() if line.strip()]
