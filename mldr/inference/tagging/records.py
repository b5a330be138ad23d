"""What goes into a tagger and what comes out."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor
from torch.nn.functional import normalize

from mldr.inference.tagging.label_terms import Views
from mldr.utils.cache_rows import Rows
from mldr.utils.errors import MldrError, some_of


@dataclass(frozen=True, eq=False)
class ImageFeatures:
    """What is known of the images. The work runs on the embeddings' device.

    Attributes:
        embeddings: (images, dim), of any length.
        regions: (images, regions, dim), of any length and type; read in blocks.
        areas: (images, regions), in any unit; zero for an empty region.
        features: (images, width), the trunk's, when the embeddings come from a Mul-DR head.
        trained: the same images through a trained head, if only the seen labels are to use it.
        seen_patches, learnt_patches: the scores of a model's and of the examples' patch head.
    """

    embeddings: Tensor
    regions: Rows | None = None
    areas: Rows | None = None
    features: Rows | None = None
    trained: "ImageFeatures | None" = None
    seen_patches: Rows | None = None
    learnt_patches: Rows | None = None

    def take(self, rows: Tensor | slice) -> "ImageFeatures":
        """Some of the images, in memory and on the embeddings' device."""
        parts = (self.regions, self.areas, self.features, self.seen_patches, self.learnt_patches)
        regions, areas, features, *patches = (
            None if part is None else part[rows].to(self.embeddings.device) for part in parts
        )
        trained = self.trained and self.trained.take(rows)
        return ImageFeatures(self.embeddings[rows], regions, areas, features, trained, *patches)

    def points(self, rows: Tensor | slice = slice(None)) -> Tensor:
        """What tells images apart best, with unit length: the features, or else the embeddings."""
        if self.features is None:
            return unit(self.embeddings[rows], "embeddings")
        return unit(self.features[rows].to(self.embeddings.device), "features")

    def views(self, vectors: Tensor) -> Views:
        """What label terms see of images that were taken into memory."""
        if self.regions is None or self.areas is None or self.features is not None:
            return Views(self.points(), None, None, vectors)
        return Views(
            self.points(), unit(self.regions[:], "regions"), self.areas[:].float(), vectors
        )


@dataclass(frozen=True, eq=False)
class Vocabulary:
    """The labels, in the embeddings' space.

    Attributes:
        names: the label names.
        vectors: (phrases, dim), at least one for each label.
        label_index: (phrases,), each phrase's label; None when every label has one phrase.
        background: (words, dim), for a vision-language model; None for Mul-DR.
        parents: each child label's parent, by name, such as {"dog": "animal"}.
        gives_logits: an embedding's products with the vectors are logits as they stand.
        seen: each label's place among a model's training labels, or −1 if it is new.
        apart: how many of the last labels stay out of the competition, as they have trained terms.
    """

    names: Sequence[str]
    vectors: Tensor
    label_index: Tensor | Sequence[int] | None = None
    background: Tensor | None = None
    parents: Mapping[str, str] = field(default_factory=dict)
    gives_logits: bool = False
    seen: Sequence[int] = ()
    apart: int = 0

    @property
    def gives_evidence(self) -> bool:
        """Whether the model gives each label a logit, as a word space does not."""
        return self.background is not None or self.gives_logits

    def ancestors(self) -> Tensor:
        """Every pair of a label and an ancestor of it: (2, pairs), on the vectors' device."""
        pairs = torch.tensor(self.pairs(), dtype=torch.long, device=self.vectors.device)
        return pairs.view(-1, 2).T

    def pairs(self) -> list[tuple[int, int]]:
        """The same, as a list."""
        columns, pairs = {name: column for column, name in enumerate(self.names)}, []
        for child in self.parents:
            line = [child]
            while line[-1] in self.parents and len(line) <= len(columns):
                line.append(self.parents[line[-1]])
            if len(set(line)) < len(line) or not set(line) <= columns.keys():
                raise MldrError(
                    f"The hierarchy above {child!r} runs in a circle, or out of the list of "
                    "labels. Give each child another label as its parent."
                )
            pairs += [(columns[child], columns[name]) for name in line[1:]]
        return pairs

    def label_of_phrase(self) -> Tensor:
        """(phrases,), on the vectors' device."""
        label_index = range(len(self.vectors)) if self.label_index is None else self.label_index
        return torch.as_tensor(label_index, dtype=torch.long, device=self.vectors.device)

    def name_vectors(self) -> Tensor:
        """Each label's first phrase: (labels, dim)."""
        if len(self.vectors) == len(self.names):
            return self.vectors[self.label_of_phrase().argsort()]
        index = (
            self.label_index.tolist() if isinstance(self.label_index, Tensor) else self.label_index
        )
        first = {label: phrase for phrase, label in reversed([*enumerate(index or ())])}
        return self.vectors[[first[label] for label in range(len(self.names))]]

    def label_vectors(self) -> Tensor:
        """Each label's mean direction: (labels, dim)."""
        sums = self.vectors.new_zeros(len(self.names), self.vectors.shape[1])
        return normalize(sums.index_add_(0, self.label_of_phrase(), self.vectors))


@dataclass(frozen=True)
class DecisionRules:
    """How label sets are chosen.

    Attributes:
        lean: from −1 (precision) to 1 (recall). A higher value only ever adds labels.
        transductive: learn from the collection. If not, other images change no image's tags.
        max_labels: the most labels that an image gets, besides the parents that they imply.
        exclusive: groups of label names; an image gets at most one label of each group.
        min_precision: the share of the tags that must be right, as held-out examples show it.
        threshold: the logit above which a label is given. It is fitted to `min_precision`.
    """

    lean: float = 0.0
    transductive: bool = True
    max_labels: int | None = None
    exclusive: Sequence[Sequence[str]] = ()
    min_precision: float | None = None
    threshold: float = 0.0

    def check(self, names: Sequence[str]) -> None:
        """Refuse settings that make no sense for these labels."""
        if not -1 <= self.lean <= 1:
            raise MldrError(
                f"lean is {self.lean}. Give a number from -1 (precision) to 1 (recall)."
            )
        if self.min_precision is not None and not 0 < self.min_precision < 1:
            raise MldrError(
                f"min_precision is {self.min_precision}. Give a share between 0 and 1, such as 0.9."
            )
        if self.min_precision is not None and self.lean:
            raise MldrError("min_precision sets the threshold, which lean would move. Give one.")
        if self.max_labels is not None and self.max_labels < 1:
            raise MldrError(f"max_labels is {self.max_labels}. Give 1 or more, or leave it out.")
        for group in self.exclusive:
            if isinstance(group, str) or len(set(group)) < 2:
                raise MldrError(
                    f"The exclusive group {group!r} rules nothing out. List two or more labels."
                )
            if unknown := [name for name in group if name not in names]:
                raise MldrError(
                    f"An exclusive group has {some_of(map(repr, unknown))}, which the list of "
                    f"labels lacks. Choose among {some_of(names)}."
                )


@dataclass(frozen=True, eq=False)
class Probe:
    """keep × logits + points @ weights + bias."""

    keep: Tensor  # (labels,)
    weights: Tensor  # (width, labels)
    bias: Tensor  # (labels,)

    def __call__(self, logits: Tensor, points: Tensor) -> Tensor:
        return torch.addmm(self.keep * logits + self.bias, points, self.weights)


def unit(rows: Tensor, name: str) -> Tensor:
    """Float32 rows of unit length; a row of zeros stays so."""
    rows = rows.detach().float()
    lengths = rows.norm(dim=-1, keepdim=True)
    if not (torch.compiler.is_exporting() or lengths.isfinite().all()):
        raise MldrError(f"The {name} hold NaN or infinity. Compute them again at precision 32.")
    return rows / lengths.clamp_min(torch.finfo(rows.dtype).tiny)
