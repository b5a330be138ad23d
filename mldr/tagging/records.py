"""What goes into a tagger and what comes out."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from torch import Tensor


class Rows(Protocol):
    """A tensor, or rows on disk that slice into tensors."""

    def __getitem__(self, rows: Any, /) -> Tensor: ...


@dataclass(frozen=True, eq=False)
class Evidence:
    """What is known of the images."""

    embeddings: Tensor
    regions: Rows | None = None
    areas: Rows | None = None
    features: Rows | None = None


@dataclass(frozen=True, eq=False)
class Vocabulary:
    """The labels."""

    names: Sequence[str]
    vectors: Tensor
    owners: Tensor | Sequence[int] | None = None
    background: Tensor | None = None


@dataclass(frozen=True)
class Choice:
    """How label sets are chosen."""

    lean: float = 0.0
    transductive: bool = True
    max_labels: int | None = None
    exclusive: Sequence[Sequence[str]] = ()


@dataclass(frozen=True, eq=False)
class Tags:
    """The result."""

    labels: Tensor
    scores: Tensor
    uncertainty: Tensor
    plain: Tensor
    places: Tensor | None = None
