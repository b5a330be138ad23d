"""Mul-DR's head on a vision-language model: a residual on the image and on its regions."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from mldr.models.background import WORDS
from mldr.models.competition import (
    SHARPNESS,
    background_penalty,
    image_evidence,
    region_evidence,
)
from mldr.models.data import Batch, summed_loss
from mldr.models.head_hooks import HeadHooks, Objective
from mldr.models.heads import Head
from mldr.models.label_terms import LabelTerms

PULL = 3.0  # the penalty on the residual's squared length, for each label that is present
CALIBRATION_RATE = 30.0  # the slope and the biases learn this much faster than the layers
HELD_OUT_EVERY = 4
FEWEST_HELD_OUT = 5
FEWEST_IMAGES = 5  # of a label that is held out
COMMONEST = 0.15  # its largest share of the images, as the twin learns from none of them


@dataclass
class SeenLabels:
    """What is fitted once training has ended.

    Attributes:
        names: the training labels.
        terms: their own terms, on the trained embeddings.
        gain: the held-out labels' mean gain in average precision; None if there were too few.
        generalises: whether that gain is clear enough for the head to serve new labels.
    """

    names: list[str] = field(default_factory=list)
    terms: LabelTerms | None = None
    gain: float | None = None
    generalises: bool = False


class Residual(nn.Module):
    """Layers 8 and 9, once for the image and once for its regions. They start at zero.

    `slope` and `biases` calibrate the training labels' logits in the loss alone, so that the layers
    need not learn what would serve no other label.
    """

    def __init__(self, dim: int, hidden: int, dropout: float, labels: int) -> None:
        super().__init__()
        self.image, self.regions = (Head(dim, dim, hidden, dropout) for _ in range(2))
        for branch in (self.image, self.regions):
            nn.init.zeros_(branch.regressors.weight)
            nn.init.zeros_(branch.regressors.bias)
        self.slope, self.biases = nn.Parameter(torch.zeros(())), nn.Parameter(torch.zeros(labels))

    def forward(self, vectors: Tensor) -> Tensor:
        """Move images (images, dim) or regions (images, regions, dim), after normalising them."""
        units, root = normalize(vectors.float(), dim=-1), vectors.shape[-1] ** 0.5
        branch = self.image if vectors.ndim == 2 else self.regions
        return units + branch(root * units) / root


class ResidualHead(Residual, HeadHooks):
    """The residual, and what its training needs.

    Its `twin` learns alongside, from the images that have none of the `held_out` labels, to show
    what such a head does to labels that it never saw.
    """

    vectors: Tensor
    background: Tensor
    held_out: Tensor
    density: Tensor
    reads_regions = True
    _FITTED = ("vectors", "background", "held_out", "density")

    def __init__(self, dim: int, hidden: int, dropout: float, labels: int = 0) -> None:
        super().__init__(dim, hidden, dropout, labels)
        self.twin = Residual(dim, hidden, dropout, labels)
        for name in self._FITTED:  # their shapes follow the labels
            self.register_buffer(name, torch.empty(0), persistent=False)
        self.seen = SeenLabels()

    def look_up(self, vectors_of: Callable[[Sequence[str]], Tensor]) -> None:
        if not len(self.background):
            self.background = vectors_of(WORDS)

    def start_epoch(self) -> None:
        self.seen = SeenLabels()

    @torch.no_grad()
    def prepare(self, draw: Callable[[], Batch], hold_out: bool) -> None:
        """Fit the biases to a sample of the training images, and choose the labels to hold out."""
        sample = draw()
        assert sample.labels is not None and sample.label_vectors is not None
        self.vectors = sample.label_vectors.float()
        self.background = self.background.to(sample.inputs.device)
        known, present = sample.labels >= 0, sample.labels.float().clamp_min(0)
        self.density = present.sum() / known.sum().clamp_min(1)
        parts = (sample.regions, sample.areas)
        logits = torch.cat(
            [
                self.logits(
                    self.vectors,
                    sample.inputs[rows],
                    *(None if part is None else part[rows] for part in parts),
                )
                for rows in torch.arange(len(known)).split(256)
            ]
        )
        bias = logits.new_zeros(logits.shape[1])
        for _ in range(30):  # Newton's method, with a normal prior and steps of at most 1
            chances = (logits + bias).sigmoid()
            slope = ((present - chances) * known).sum(0) - bias / 4
            bias += (slope / ((chances * (1 - chances) * known).sum(0) + 1 / 4)).clamp(-1, 1)
        for residual in (self, self.twin):
            residual.biases.data = bias / CALIBRATION_RATE
        counts = present.sum(0)
        order = counts.argsort(descending=True, stable=True)
        fitting = (counts >= FEWEST_IMAGES) & (counts < COMMONEST * len(present))
        chosen = order[fitting[order]][HELD_OUT_EVERY // 2 :: HELD_OUT_EVERY]
        self.held_out = torch.zeros_like(fitting)
        self.held_out[chosen] = hold_out and len(chosen) >= FEWEST_HELD_OUT

    def logits(
        self, vectors: Tensor, embeddings: Tensor, regions: Tensor | None, areas: Tensor | None
    ) -> Tensor:
        """The tagger's own logits (images, labels)."""
        views = embeddings[:, None].float()
        with torch.autocast(views.device.type, enabled=False):
            views = views if regions is None else torch.cat([views, regions.float()], 1)
            views = SHARPNESS * normalize(views, dim=-1)
            labels = views @ vectors.T
            others = views @ self.background.T - background_penalty(self.background, vectors)
            if areas is None:
                return image_evidence(labels[:, 0], others[:, 0]).logits
            return region_evidence(labels, others, areas.float()).logits

    def total_loss(
        self, batch: Batch, embeddings: Tensor, objective: Objective
    ) -> tuple[Tensor, Tensor]:
        """The loss, summed over the images, and their logits (images, labels).

        A loss that `regresses` takes the embeddings, as the paper's does; others take the logits.
        """
        assert batch.label_vectors is not None
        vectors = batch.label_vectors
        same = vectors.shape == self.vectors.shape and vectors.allclose(self.vectors, atol=1e-3)
        biases = self.biases if same else self.biases.new_zeros(len(vectors))
        regions = None if batch.regions is None else self(batch.regions)
        return self._loss(batch, (embeddings, regions), self.slope, biases, objective)

    def auxiliary_loss(self, batch: Batch, objective: Objective) -> Tensor:
        """The same sum for the twin. Every parameter has a part in it, which DDP waits for."""
        assert batch.labels is not None and batch.label_vectors is not None
        nothing = 0 * torch.stack([weight.sum() for weight in self.parameters()]).sum()
        held, twin = self.held_out, self.twin
        rows = (batch.labels[: batch.size, held] <= 0.5).all(1).nonzero()[:, 0]
        if not held.any() or not len(rows):
            return nothing
        # Dropout's noise goes by an image's place in the batch, so rows are chosen afterwards.
        embeddings = twin(batch.inputs)[rows]
        regions = None if batch.regions is None else twin(batch.regions)[rows]
        part = replace(
            batch,
            inputs=batch.inputs[rows],
            size=len(rows),
            labels=batch.labels[rows][:, ~held],
            label_vectors=batch.label_vectors[~held],
            regions=None if batch.regions is None else batch.regions[rows],
            areas=None if batch.areas is None else batch.areas[rows],
        )
        moved, biases = (embeddings, regions), twin.biases[~held]
        return nothing + self._loss(part, moved, twin.slope, biases, objective)[0]

    def _loss(
        self,
        batch: Batch,
        moved: tuple[Tensor, Tensor | None],
        slope: Tensor,
        biases: Tensor,
        objective: Objective,
    ) -> tuple[Tensor, Tensor]:
        assert batch.label_vectors is not None
        logits = self.logits(batch.label_vectors.float(), *moved, batch.areas)
        logits = logits + CALIBRATION_RATE * (slope * logits + biases)
        moves = [
            (after - normalize(start.float(), dim=-1)).square().sum(-1).view(len(after), -1)
            for start, after in zip((batch.inputs, batch.regions), moved, strict=True)
            if start is not None and after is not None
        ]
        penalty = PULL * self.density * torch.cat(moves, 1).mean(1)[: batch.size].sum()
        outputs, batch = (moved[0], batch) if objective.regresses else (logits, batch.with_axes())
        return summed_loss(objective.losses, outputs, batch) + penalty, logits

    def stored(self) -> dict[str, Any]:
        seen = {**vars(self.seen), "terms": self.seen.terms and vars(self.seen.terms)}
        return {"seen": seen, **{name: self.get_buffer(name) for name in self._FITTED}}

    def restore(self, stored: dict[str, Any]) -> None:
        for name in self._FITTED:
            setattr(self, name, stored[name].to(self.slope.device))
        for residual in (self, self.twin):
            if len(residual.biases) != len(self.vectors):
                residual.biases.data = self.slope.new_zeros(len(self.vectors))
        terms = stored["seen"]["terms"]
        self.seen = SeenLabels(**{**stored["seen"], "terms": terms and LabelTerms(**terms)})
