"""From the data settings of `mldr multiview` to its tasks."""

import logging
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from mldr.data.collection import Collection
from mldr.datamodules.attribute_task import Part, Task, divide, held_out
from mldr.datamodules.datasets.awa import MATRIX, read_awa, read_res101
from mldr.datamodules.datasets.usaa import read_usaa
from mldr.datamodules.formats.attribute_table import AttributeTable, class_key, read_attribute_table
from mldr.datamodules.formats.options import TableOptions
from mldr.datamodules.sources import data_sets, no_such_source, read_named, read_source
from mldr.datamodules.splits import label_names
from mldr.features.preprocessing import ExtractionOptions
from mldr.utils.errors import MldrError, some_of
from mldr.utils.files import locate
from mldr.utils.paths import is_remote

logger = logging.getLogger(__name__)


@dataclass
class AttributeSource:
    """The instances, their classes and the classes' attributes.

    Args:
        source: awa, awa2 or usaa; a folder laid out like AwA; a res101.mat or input.mat; or,
            beside `attributes`, your own labelled images or features.
        attributes: Your table of classes and attributes.
        target: Your instances of the unseen classes, labelled or not; by default `source`'s.
        unseen: The target classes. By default those that `target` names or, if it has no labels,
            those in the table that `source` lacks.
        split: One of USAA's three splits; by default all, and their mean.
        folds: Leave the target alone, and test on this many folds of the auxiliary classes.
        table: Column, separator and encoding options for the table of attributes.
        extraction: How images become features.
    """

    source: str | dict[str, Any] | None = None
    attributes: str | None = None
    target: str | dict[str, Any] | None = None
    unseen: str | list[str] | None = None
    split: int | None = None
    folds: int | None = None
    extraction: ExtractionOptions = field(default_factory=ExtractionOptions)
    table: TableOptions = field(default_factory=TableOptions)


def read_tasks(given: AttributeSource, data_dir: Path, seed: int = 0) -> list[Task]:
    """One task, or one for each split or fold. A named data set is downloaded if it is missing."""
    if given.source is None:
        raise MldrError(
            "There is no data. Give --config awa, awa2 or usaa, or your own "
            "--data.source and --data.attributes."
        )
    if given.attributes is not None:
        tasks = [_own_task(given, data_dir)]
    elif given.target is not None or given.unseen is not None:
        raise MldrError("data.target and data.unseen go with your own table: --data.attributes.")
    else:
        tasks = _published_tasks(str(given.source), data_dir)
    if given.split is not None:
        if not 1 <= given.split <= len(tasks):
            raise MldrError(f"data.split is {given.split}. Give a number from 1 to {len(tasks)}.")
        tasks = [tasks[given.split - 1]]
    if given.folds is not None:
        tasks = [fold for task in tasks for fold in held_out(task, given.folds, seed)]
    return tasks


def _published_tasks(source: str, data_dir: Path) -> list[Task]:
    path = None if source in data_sets() else locate(source, data_dir)
    if source in data_sets():
        if isinstance(found := read_named(source, data_dir, {}), list):
            return found
    elif path is None:
        raise no_such_source(source, data_dir)
    elif not is_remote(path):
        if path.is_dir():
            path = next((p for p in (path / "res101.mat", path / "input.mat") if p.is_file()), path)
        if path.suffix.lower() == ".mat":
            return read_usaa(path) if path.stem.lower().startswith("input") else [read_res101(path)]
        if (path / MATRIX).is_file():
            return [read_awa(path)]
    raise MldrError(f"{source} comes with no class attributes. Give them with --data.attributes.")


def _own_task(given: AttributeSource, data_dir: Path) -> Task:
    assert given.source is not None and given.attributes is not None
    path = locate(given.attributes, data_dir) or Path(given.attributes)
    source = read_source(given.source, data_dir)
    if source.labels is None:
        raise MldrError(
            f"{given.source} has no labels to train on. Give class folders, a label table, or "
            "features with labels."
        )
    table = read_attribute_table(path, source.names, given.table)
    whole = _described(source, table, path)
    unseen = None if given.unseen is None else _rows(label_names(given.unseen), table, path)
    if given.target is None:
        if unseen is None:
            raise MldrError("Name the target classes with --data.unseen, or give --data.target.")
        auxiliary, target = divide(whole, unseen)
    else:
        target = _described(read_source(given.target, data_dir), table, path)
        if unseen is None and target.collection.labels is None:
            unseen = np.setdiff1d(range(len(table.classes)), whole.classes).tolist()
        elif unseen is None:
            unseen = np.unique(target.classes).tolist()
        auxiliary = divide(whole, unseen)[0]
        if shared := [table.classes[row] for row in np.intersect1d(whole.classes, unseen)]:
            logger.warning("Left out of training, being target classes: %s", some_of(shared))
        if target.collection.labels is None:
            names = [table.classes[row] for row in unseen]
            target = Part(replace(target.collection, names=names), table.present[unseen])
        else:
            target = target.of_classes(unseen)
    return Task(auxiliary, target, table.attributes)


def _described(collection: Collection, table: AttributeTable, path: Path) -> Part:
    """The collection with the table's classes as its labels."""
    if collection.labels is None:
        return Part(collection, table.present)
    used = np.flatnonzero(collection.labels.any(0))
    rows = _rows([collection.names[column] for column in used], table, path)
    labels = np.zeros((len(collection), len(table.classes)), dtype=bool)
    for column, row in zip(used, rows, strict=True):
        labels[:, row] |= collection.labels[:, column]
    counts = labels.sum(1)
    if several := [collection.ids[row] for row in np.flatnonzero(counts > 1)]:
        raise MldrError(
            f"These have several labels: {some_of(several)}. The multi-view method takes one "
            "class for each; `mldr run` and `mldr tag` take sets."
        )
    if none := [collection.ids[row] for row in np.flatnonzero(counts == 0)]:
        logger.warning("Left out, having no class: %s", some_of(none))
    described = replace(collection, names=table.classes, labels=labels)
    return Part(described, table.present).take(np.flatnonzero(counts))


def _rows(names: list[str], table: AttributeTable, path: Path) -> list[int]:
    rows = {class_key(name): row for row, name in enumerate(table.classes)}
    if missing := [name for name in names if class_key(name) not in rows]:
        raise MldrError(
            f"{path} has no attributes for {some_of(map(repr, missing))}. Add them, or mend the "
            f"spelling: its classes are {some_of(table.classes, 10)}."
        )
    return [rows[class_key(name)] for name in names]
