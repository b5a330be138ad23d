"""FiftyOne's labels of classifications or detections, which mldr also writes, and its samples."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from mldr.datamodules.formats.annotations import Annotations, Claim, claim, label_names
from mldr.datamodules.formats.exports import find_files, first_folder, read_files
from mldr.datamodules.formats.fields import Fields, may_overrule
from mldr.datamodules.formats.options import TableOptions
from mldr.datamodules.formats.parts import role_of
from mldr.utils.errors import MldrError, some_of
from mldr.utils.text import read_text

# A long list of classes may fill all that is searched.
_START = (
    rb'\s*\{\s*"classes"\s*:\s*(null|\[\s*["\]])(?=.*"labels"\s*:\s*\{|.{60000})'
    rb'|\s*\{\s*"labels"\s*:\s*\{.*"classes"\s*:'
    rb'|\s*\{\s*"samples"\s*:\s*\[.*"filepath"'
)
# mldr writes an image a line. It lists only the labels that it gave, whatever their scores.
_OWN_OUTPUT = re.compile(r'\{"classes": \[.*\], "labels": \{\n"')
_NEUTRAL = ("classes", "labels", "samples", "label", "_cls", "mask", "points", "logits", "filepath")
_LISTS = ("classifications", "detections", "polylines", "keypoints")


def holds(path: Path) -> bool:
    """A JSON file with `classes` and `labels`, or with `samples`; or its folder."""
    return bool(_files(path))


def read(path: Path, options: TableOptions) -> Annotations:
    """An image has the labels that are listed for it, less those under `min_confidence`."""
    return read_files(path, _files(path), options, _read_file)


def _files(path: Path) -> list[Path]:
    return find_files(path, ("labels.json", "samples.json"), _START)


def _read_file(file: Path, options: TableOptions) -> Annotations:
    text = read_text(file, options.encoding)
    is_decided = options.min_confidence is None and _OWN_OUTPUT.match(text)
    fields = Fields(file, options, (*_NEUTRAL, "confidence") if is_decided else _NEUTRAL)
    content = json.loads(text)
    fields.note(content)
    classes = content.get("classes") or []
    if "samples" in content:
        folder, claims = file.parent, list(_samples(file, content["samples"], fields, options))
    else:
        folder, labelled = first_folder(file.parent, "data"), content.get("labels", {}).items()
        claims = [claim(i, _labels(x, classes, fields), x is not None) for i, x in labelled]
    fields.check(names := label_names(claims, classes))
    return Annotations(file, folder, names, claims)


def _labels(value: Any, classes: list[str], fields: Fields) -> Iterator[tuple[str, int | None]]:
    """Each label is a name, a number in `classes`, or a record with one of those."""
    for item in value if isinstance(value, list) else [value]:
        record = item if isinstance(item, dict) else {"label": item}
        if (label := record.get("label")) is not None:
            is_number = classes and label not in classes and re.fullmatch(r"\d+(\.0)?", str(label))
            name = classes[int(float(label))] if is_number else str(label)
            remarks = {"attributes": {"tags": " ".join(record["tags"])}} if "tags" in record else {}
            others = {key: value for key, value in record.items() if key != "tags"}
            yield name, fields.verdict(others | remarks, name)


def _samples(
    file: Path, samples: list[dict[str, Any]], fields: Fields, options: TableOptions
) -> Iterator[Claim]:
    """A whole data set. A sample may have several fields of labels, and tags such as `train`."""
    kinds = {key for sample in samples for key, value in sample.items() if _holds_labels(value)}
    chosen = options.label_column or (min(kinds) if len(kinds) == 1 else "ground_truth")
    if chosen not in kinds:
        raise MldrError(
            f"{file}: which of its fields of labels ({some_of(sorted(kinds)) or 'none'}) is to be "
            "read? Name it with the option `label_column` (--label-column)."
        )
    for sample in samples:
        tags = sample.pop("tags", None) or []
        others = {k: v for k, v in sample.items() if k not in kinds and not k.startswith("_")}
        fields.note(others | {tag: True for tag in tags if may_overrule(tag) and not role_of(tag)})
        value, part = sample.get(chosen), next(filter(role_of, tags), "")
        items = value and next((value[key] for key in _LISTS if key in value), value)
        yield claim(sample["filepath"], _labels(items, [], fields), value is not None, part)


def _holds_labels(value: Any) -> bool:
    return isinstance(value, dict) and "_cls" in value and bool(value.keys() & {"label", *_LISTS})
