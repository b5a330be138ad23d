"""The record that every data set and format is read into."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np


@dataclass(frozen=True, eq=False)
class Collection:
    """Images, or their ready-made features, with their labels if those are known.

    Attributes:
        ids: what outputs call each image: its path below `root`, with forward slashes.
        names: the label names.
        labels: bool (images, labels), or None for an unlabelled collection.
        root: the folder that `ids` start from; None if there are no image files.
        features: (images, width), when they come ready-made.
    """

    ids: list[str]
    names: list[str]
    labels: np.ndarray | None = None
    root: Path | None = None
    features: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def paths(self) -> list[Path]:
        """The image files; empty if there are none."""
        return [] if self.root is None else [self.root / name for name in self.ids]

    def take(self, rows: Sequence[int] | np.ndarray) -> "Collection":
        """The images at the given row numbers."""
        rows = np.asarray(rows, dtype=np.int64)
        return replace(
            self,
            ids=[self.ids[row] for row in rows],
            labels=None if self.labels is None else self.labels[rows],
            features=None if self.features is None else self.features[rows],
        )
