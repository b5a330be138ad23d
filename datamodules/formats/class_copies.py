"""An image that lies in several class folders, which is how folders give it several labels."""

import logging
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import replace

from mldr.data.collection import Collection
from mldr.data.stored import ImageFile, StoredImage
from mldr.datamodules.formats.parts import role_of
from mldr.datamodules.formats.remote import size_in_version
from mldr.utils.progress import progress

logger = logging.getLogger(__name__)


def share_labels(images: Collection) -> Collection:
    """Give the files of one name and content, within one part, the labels of them all."""
    if images.labels is None:
        return images
    files, labels = images.files, images.labels.copy()

    def name(row: int) -> Hashable:
        top, *rest = images.ids[row].split("/")
        return top if rest[1:] and role_of(top) else "", rest[-1]

    groups = _split([range(len(images))], name)
    groups = _split(groups, lambda row: _size(files[row]))
    groups = _split(progress(groups, "Comparing files"), lambda row: _content(files[row]))
    for rows in groups:
        labels[rows] = labels[rows].any(0)
    if count := int((labels != images.labels).any(1).sum()):
        logger.info(
            "%s files are copies in several class folders, and have the labels of all.",
            f"{count:,}",
        )
    return replace(images, labels=labels)


def _split(groups: Iterable[Iterable[int]], key: Callable[[int], Hashable]) -> list[list[int]]:
    """Split each group by a key, and keep the groups of two or more."""
    split = defaultdict(list)
    for number, rows in enumerate(groups):
        for row in rows:
            split[number, key(row)].append(row)
    return [rows for rows in split.values() if rows[1:]]


def _size(file: ImageFile) -> object:
    if isinstance(file, StoredImage):
        return size_in_version(file.version)
    return file.stat().st_size if file.exists() else None


def _content(file: ImageFile) -> object:
    from mldr.features.decode import UnreadableImage, reading  # these import torch
    from mldr.utils.cache import key_of_file

    try:
        with reading(file) as opened:
            return key_of_file(opened)
    except UnreadableImage:  # extraction names it
        return file
