"""Mul-DR's head on a vision-language model: a residual on the image and on its regions."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, normalize

from mldr.data.feature_set import FeatureSet
from mldr.inference.tagging.checks import check_regions
from mldr.inference.tagging.competition import (
    SHARPNESS,
    background_penalty,
    image_evidence,
    region_evidence,
)
from mldr.inference.tagging.fitting import fit_seen_patches, fit_terms
from mldr.inference.tagging.label_terms import LabelTerms
from mldr.inference.tagging.patch_head import PatchHead
from mldr.inference.tagging.records import ImageFeatures, Vocabulary
from mldr.inference.tagging.review import likeness
from mldr.models.background import WORDS
from mldr.models.data import Batch, LabelledImages, matching_rows, summed_loss
from mldr.models.head_hooks import HeadHooks, Objective
from mldr.models.heads import Head
from mldr.models.seen_labels import SeenLabels, held_out_gain
from mldr.ops.large import map_rows
from mldr.utils.cache_rows import Rows

PULL = 3.0  # the penalty on the residual's squared length, for each label that is present
USUAL_SPREAD = 0.3  # 1 − the mean cosine between images, below which the penalty grows
CALIBRATION_RATE = 30.0  # the slope and the biases learn this much faster than the layers
PATCH_SLOPE = 0.5  # the patch head is too sure of the images that it was fitted to
HELD_OUT_EVERY = 4
FEWEST_HELD_OUT = 5
FEWEST_IMAGES = 5  # of a label that is held out
MOST_HELD_OUT = 10_000  # images that the twin is judged on
COMMONEST = 0.15  # its largest share of the images, as the twin learns from none of them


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

    def move(self, images: ImageFeatures, embeddings: Tensor | None = None) -> ImageFeatures:
        """The images after the residual. `embeddings` are theirs, if they are at hand."""
        if embeddings is None:
            embeddings = map_rows(self, images.embeddings, images.embeddings.device)
        regions = None if images.regions is None else _MovedRegions(images.regions, self)
        return ImageFeatures(embeddings, regions, images.areas)


@dataclass(frozen=True, eq=False)
class _MovedRegions:
    """Regions that go through a residual as they are read, so that they can stay on disk."""

    regions: Rows
    residual: Residual

    @property
    def shape(self) -> tuple[int, ...]:
        return self.regions.shape

    @torch.no_grad()
    def __getitem__(self, rows: Any, /) -> Tensor:
        device = self.residual.slope.device
        with torch.autocast(device.type, enabled=False):
            return self.residual(self.regions[rows].to(device))


class ResidualHead(Residual, HeadHooks):
    """The residual, and what its training needs.

    Its `twin` learns alongside, from the images that have none of the `held_out` labels, to show
    what such a head does to labels that it never saw.
    """

    vectors: Tensor
    background: Tensor
    held_out: Tensor
    density: Tensor
    reads_regions = is_solved = True
    _FITTED = ("vectors", "background", "held_out", "density")

    def __init__(self, dim: int, hidden: int, dropout: float, labels: int = 0) -> None:
        super().__init__(dim, hidden, dropout, labels)
        self.twin = Residual(dim, hidden, dropout, labels)
        for name in self._FITTED:  # their shapes follow the labels
            self.register_buffer(name, torch.empty(0), persistent=False)
        self.density = torch.zeros(())  # a sanity check may come before `prepare`
        self.seen = SeenLabels()

    @property
    def terms(self) -> LabelTerms | None:
        return self.seen.terms

    def look_up(self, vectors_of: Callable[[Sequence[str]], Tensor]) -> None:
        if not len(self.background):
            self.background = vectors_of(WORDS).to(self.slope.device)

    @torch.no_grad()
    def prepare(self, draw: Callable[[], Batch], hold_out: bool) -> None:
        """Fit the biases to a sample of the training images, and choose the labels to hold out."""
        sample = draw()
        assert sample.labels is not None and sample.label_vectors is not None
        self.vectors = sample.label_vectors.float()
        self.background = self.background.to(sample.inputs.device)
        known, present = sample.labels >= 0, sample.labels.float().clamp_min(0)
        # Where all images look alike, a short move is enough to learn them by heart.
        spread = max(1 - likeness(normalize(sample.inputs.float())), 1e-3)
        narrowness = min(max((USUAL_SPREAD / spread) ** 8, 1), 10_000)
        self.density = narrowness * present.sum() / known.sum().clamp_min(1)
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

    def learn_patches(self, training: LabelledImages, patches: Rows) -> None:
        images, labels = self._images(training.arrays), self._labels(training.vectors)
        self.patch_head = fit_seen_patches(images, labels, training.cells, patches)

    def solve(
        self,
        embed: Callable[[Tensor], Tensor],
        training: LabelledImages,
        held_out: tuple[LabelledImages, LabelledImages] | None,
        quick: bool,
    ) -> None:
        """Fit the seen labels' terms, and find out whether the head helps labels that are new."""

        def trained(images: ImageFeatures) -> ImageFeatures:
            return self.move(images, map_rows(embed, images.embeddings, self.slope.device))

        images, cells, labels = self._images(training.arrays), training.cells, self._labels
        self.seen = SeenLabels(fit_terms(trained(images), labels(training.vectors), cells, quick))
        if held_out is not None:
            now, before = (self._images(part.arrays) for part in held_out)
            test = trained(now), before, labels(held_out[0].vectors), held_out[0].cells
        elif (held := self.held_out.cpu()).any():
            rows = (cells[:, held] > 0).any(1).nonzero()[:MOST_HELD_OUT, 0]
            unmet = images.take(rows)
            test = (
                self.twin.move(unmet),
                unmet,
                labels(training.vectors[held]),
                cells[rows][:, held],
            )
        else:
            return
        self.seen.gain, self.seen.generalises = held_out_gain(*test, quick)

    def describe(self, trunk_changed: bool) -> str:
        reason = "There are too few labels to hold some out"
        if self.seen.gain is not None:
            reason = f"Held-out labels gain {self.seen.gain:+.3f} in mAP"
        elif trunk_changed:
            reason = "Only data.held_out can show what fine-tuning does to other labels"
        verdict = "also" if self.seen.generalises else "not"
        return f"{reason}, so the head is {verdict} applied to new labels."

    def serves(self, columns: Sequence[int]) -> bool:
        return self.seen.generalises or (self.seen.terms is not None and min(columns) >= 0)

    def for_inference(
        self, images: ImageFeatures, features: FeatureSet, columns: Sequence[int]
    ) -> tuple[ImageFeatures, LabelTerms | None]:
        terms = self.seen.terms.select(columns) if self.seen.terms and max(columns) >= 0 else None
        trained = self.move(images, images.embeddings)
        if self.serves(columns):
            return trained, terms
        untrained = self._images(features.pretrained or features.arrays)
        return replace(untrained, trained=trained if terms else None), terms

    def _labels(self, vectors: Tensor) -> Vocabulary:
        names = [*map(str, range(len(vectors)))]
        return Vocabulary(names, vectors.to(self.background), background=self.background)

    def _images(self, arrays: Mapping[str, Rows]) -> ImageFeatures:
        embeddings = map_rows(None, arrays["features"], self.slope.device)
        return ImageFeatures(embeddings, arrays.get("regions"), arrays.get("areas"))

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
        loss, logits = self._loss(batch, (embeddings, regions), self.slope, biases, objective)
        if self.training or self.seen.terms is None:
            return loss, logits
        # Validation measures the whole model.
        terms = self.seen.terms.to(logits.device)
        terms = terms.select(columns := matching_rows(vectors, terms.vectors))
        with torch.autocast(logits.device.type, enabled=False):
            images = ImageFeatures(embeddings.float(), regions, batch.areas)
            check_regions(terms, images)
            own = self.logits(terms.vectors, embeddings, regions, batch.areas)
            logits = terms(own, images.views(terms.vectors), logits)
        if self.patch_head is not None and batch.patches is not None:
            logits = self.patch_head.to(logits.device).select(columns).revise(logits, batch.patches)
        return loss, logits

    def auxiliary_loss(self, batch: Batch, objective: Objective) -> Tensor:
        """The twin's and the patch head's. Every parameter has a part, which DDP waits for."""
        nothing = 0 * torch.stack([weight.sum() for weight in self.parameters()]).sum()
        return nothing + self._twin_loss(batch, objective) + self._patch_loss(batch)

    def _patch_loss(self, batch: Batch) -> Tensor | float:
        """The patch head stays as it is, and a tower that trains learns to serve it."""
        if self.patch_head is None or batch.patches is None or batch.labels is None:
            return 0
        head, truth = self.patch_head.to(batch.patches.device), batch.labels[: batch.size].float()
        weights = (truth >= 0) * head.shares
        logits = PATCH_SLOPE * batch.patches[: batch.size, head.columns, 0]
        losses = binary_cross_entropy_with_logits(logits, truth.clamp_min(0), reduction="none")
        return (weights * losses).mean(1).sum()

    def _twin_loss(self, batch: Batch, objective: Objective) -> Tensor | float:
        assert batch.labels is not None and batch.label_vectors is not None
        held, twin = self.held_out, self.twin
        rows = (batch.labels[: batch.size, held] <= 0.5).all(1).nonzero()[:, 0]
        if not held.any() or not len(rows):
            return 0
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
        return self._loss(part, moved, twin.slope, biases, objective)[0]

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
        buffers = {name: self.get_buffer(name) for name in self._FITTED}
        patches = self.patch_head and vars(self.patch_head)
        return {"seen": self.seen.stored(), "patches": patches, **buffers}

    def restore(self, stored: dict[str, Any]) -> None:
        for name in self._FITTED:
            setattr(self, name, stored[name].to(self.slope.device))
        for residual in (self, self.twin):
            if len(residual.biases) != len(self.vectors):
                residual.biases.data = self.slope.new_zeros(len(self.vectors))
        self.seen = SeenLabels.restored(stored["seen"])
        self.patch_head = PatchHead(**stored["patches"]) if stored.get("patches") else None
