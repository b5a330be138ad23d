"""Images or features that a program holds: arrays, or a torch or Hugging Face Dataset."""

from collections.abc import Sequence
from functools import partial
from operator import getitem
from typing import Any

import numpy as np

from mldr.data.collection import Collection
from mldr.datamodules.formats.npz import from_arrays, label_matrix
from mldr.utils.errors import MldrError, some_of


def read_in_memory(
    source: Any,
    names: Sequence[str] | None = None,
    image_column: str | None = None,
    label_column: str | None = None,
) -> Collection:
    """Rows keep their order, and are called by their numbers.

    Args:
        source: a Collection; an array of images or features, alone or as `(inputs, labels)` or
            `(inputs, labels, names)`; a Dataset of such inputs or pairs; or a Hugging Face Dataset.
        names: the label names, unless the labels are text or the Dataset has `classes`.
        image_column, label_column: of a Hugging Face Dataset that has several to choose from.
    """
    if isinstance(source, Collection):
        return source
    where, labels = f"The {type(source).__name__}", None
    if hasattr(source, "column_names"):
        inputs, labels, own = _from_columns(source, image_column, label_column)
    elif isinstance(source, tuple):
        inputs, labels, own = (*source, None, None)[:3]
    else:
        inputs, own, whole = source, None, source
        while whole is not None and own is None:  # through any Subset
            own, whole = getattr(whole, "classes", None), getattr(whole, "dataset", None)
        if len(source) and isinstance(source[0], tuple | list):
            inputs, labels = _Column(source, 0), _Column(source, 1)
            if hasattr(source, "targets") and getattr(source, "target_transform", 0) is None:
                labels = source.targets  # torchvision's, which spares decoding every image
    if not len(inputs) or (labels is not None and len(labels) != len(inputs)):
        raise MldrError(f"{where} must have one image or more, and a row of labels for each.")
    names = own if names is None else names
    arrays = {} if names is None else {"names": np.array(list(names), str)}
    if labels is not None:
        arrays |= _label_arrays([labels[row] for row in range(len(labels))], names, where)
    if np.ndim(inputs[0]) == 1:
        rows = np.stack([np.asarray(inputs[row]) for row in range(len(inputs))])
        return from_arrays({"features": rows, **arrays}, "features", where)
    ids = [f"{row:0{len(str(len(inputs)))}}" for row in range(len(inputs))]
    known = ([], None) if labels is None else label_matrix(where, arrays["labels"], arrays["names"])
    images: list[Any] = [partial(getitem, inputs, row) for row in range(len(ids))]
    return Collection(ids, known[0], known[1], images=images)


class _Column:
    """One part of each of a Dataset's items."""

    def __init__(self, items: Any, key: int | str) -> None:
        self.items, self.key = items, key

    def __len__(self) -> int:
        return len(self.items)

    def __getitem__(self, row: int) -> Any:
        return self.items[row][self.key]


def _from_columns(data: Any, images: str | None, labels: str | None) -> tuple[Any, Any, Any]:
    """A Hugging Face Dataset's images, its labels as lists, and their names if it has them."""
    if isinstance(data, dict):
        raise MldrError(f"The DatasetDict has the splits {some_of(data)}. Give one of them.")
    kinds = {name: getattr(kind, "feature", kind) for name, kind in data.features.items()}
    pictures = [images] if images else [n for n, k in kinds.items() if type(k).__name__ == "Image"]
    usual = [n for n, k in kinds.items() if hasattr(k, "names") or n in ("label", "labels", "tags")]
    columns = [labels] if labels else usual
    if len(pictures) != 1 or len(columns) > 1 or not {*pictures, *columns} <= set(kinds):
        raise MldrError(
            f"The Dataset has the columns {some_of(kinds, 20)}. Choose among them, as in "
            '{"source": dataset, "image_column": ..., "label_column": ...}.'
        )
    if not columns:
        return _Column(data, pictures[0]), None, None
    rows, names = (
        list(data.with_format(None)[columns[0]]),
        getattr(kinds[columns[0]], "names", None),
    )
    if names is not None:  # a list of class numbers could pass for columns of 0 and 1
        if rows.count(-1) == len(rows):  # how a test split hides its labels
            return _Column(data, pictures[0]), None, None
        rows = [[names[i] for i in np.atleast_1d(row) if i >= 0] for row in rows]
    return _Column(data, pictures[0]), rows, names


def _label_arrays(rows: list[Any], names: Sequence[str] | None, where: str) -> dict[str, Any]:
    """Each row is a class number, a name, a list of names, or 0 and 1 for each label."""
    each = [np.atleast_1d(row).tolist() for row in rows]
    if all(isinstance(label, str) for row in each for label in row):
        names = list(names or sorted({label for row in each for label in row}))
        lists = {f"{number:010}": row for number, row in enumerate(each)}
        return {"labels": Collection.from_lists(lists, names).labels, "names": np.array(names, str)}
    if names is None or len(set(map(len, each))) > 1:
        raise MldrError(
            f"{where} needs a name for each label, and for each image a class number or a row of "
            '0 and 1. Give it as {"source": ..., "names": [...]}.'
        )
    return {"labels": np.array(each).reshape(len(rows), *np.shape(rows[0]))}
