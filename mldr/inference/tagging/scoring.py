"""The pass over the images' regions: what each image says of each label by itself."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from statistics import NormalDist

import torch
from torch import Tensor
from torch.nn.functional import softplus

from mldr.inference.tagging import competition
from mldr.inference.tagging.records import ImageFeatures, Vocabulary, unit
from mldr.ops.blocks import blocks
from mldr.ops.large import large_tensor

SET_SIZE = 1.35  # in a word space: labels an image, were the scores normally distributed
SLOPE = 1.5  # logits for a standard deviation


@dataclass(frozen=True, eq=False)
class Evidence:
    """The images' own logits, and where a label is clearly seen."""

    logits: Tensor  # (images, labels)
    soft_counts: Tensor  # (sampled images, labels), near 1 where the label is clearly seen
    cosines: Tensor | None = None  # (images, labels)
    best_region: Tensor | None = None  # (images, labels)
    scores: Tensor | None = None  # those of the method that the logits were made from


def score_images(
    images: ImageFeatures, vocabulary: Vocabulary, sample: Tensor | None = None
) -> Evidence:
    """Score the images block by block. The vocabulary is checked, and on the images' device.

    sample: the rows whose soft counts are wanted.
    """
    embeddings, background = images.embeddings, vocabulary.background
    phrases, label_index = vocabulary.vectors, vocabulary.label_of_phrase()
    regions, areas = (None, None) if background is None else (images.regions, images.areas)
    words = phrases if background is None else torch.cat([phrases, background])
    rounds = [
        (rivals, competition.background_penalty(background, phrases[theirs]))
        for rivals, theirs in _rounds(vocabulary)
        if background is not None
    ]

    count = len(vocabulary.names)
    empty: Callable[..., Tensor] = torch.empty if torch.compiler.is_exporting() else large_tensor
    table = partial(empty, (embeddings.shape[0], count), device=phrases.device)
    logits, label_cosines = table(dtype=torch.float), table(dtype=torch.float)
    best_region = None if regions is None else table(dtype=torch.int8)
    if best_region is not None and vocabulary.apart:
        best_region.fill_(-1)
    sample = torch.arange(0) if sample is None else sample
    soft_counts = phrases.new_zeros(len(sample), count)
    views = 1 if regions is None else 1 + regions.shape[1]
    for block in blocks(embeddings, 4 * views * max(words.shape), "Weighing the evidence"):
        points = unit(embeddings[block], "embeddings")[:, None]
        if regions is not None:
            points = torch.cat([points, unit(regions[block].to(points.device), "regions")], dim=1)
        cosines = points @ words.T
        best = _best_phrase(cosines[..., : len(phrases)], label_index, count)
        label_cosines[block] = best[:, 0]
        if vocabulary.gives_logits:
            logits[block] = best[:, 0] * embeddings[block].norm(dim=1, keepdim=True)
        elif background is None:
            logits[block] = _word_logits(best[:, 0])
        counts = torch.zeros_like(best[:, 0])
        if vocabulary.apart:
            logits[block] = 0
        for rivals, penalty in rounds:
            labels = competition.SHARPNESS * best[..., rivals]
            others = competition.SHARPNESS * cosines[..., len(phrases) :] - penalty
            if areas is None:
                found = competition.image_evidence(labels[:, 0], others[:, 0])
            else:
                found = competition.region_evidence(labels, others, areas[block].to(points))
            logits[block, rivals], counts[:, rivals] = found.logits, found.soft_counts
            if best_region is not None and found.best_region is not None:
                best_region[block, rivals] = found.best_region
        if len(sample):
            inside = (sample >= block.start) & (sample < block.stop)
            soft_counts[inside] = counts[sample[inside] - block.start]
    return Evidence(logits, soft_counts, label_cosines, best_region)


def own_logits(images: ImageFeatures, vectors: Tensor, background: Tensor | None) -> Tensor:
    """The logits (images, labels) when just these label vectors compete."""
    return score_images(images, Vocabulary([""] * len(vectors), vectors, None, background)).logits


def as_evidence(labels: Tensor, scores: Tensor) -> Evidence:
    """Any method's output as logits, which keep its ranking and are above 0 for its labels."""
    scores = scores.float()
    finite = scores.nan_to_num(0, 1e6, -1e6)
    centred = finite - finite.mean(1, keepdim=True)
    standard = centred / centred.square().mean(1, keepdim=True).sqrt().clamp_min(1e-6)
    logits = torch.where(labels.bool(), softplus(standard), -softplus(-standard))
    return Evidence(logits, scores[:0], scores=scores)


def usual_threshold(labels: int) -> float:
    """The standard score above which an image would get SET_SIZE of so many labels."""
    return NormalDist().inv_cdf(1 - min(SET_SIZE / labels, 0.5))


def _word_logits(cosines: Tensor) -> Tensor:
    """From each image's cosines alone: (images, labels). A label must stand out from the rest."""
    labels = cosines.shape[1]
    if labels == 1:  # nothing to stand out from: on within 60 degrees
        return 10 * (cosines - 0.5)
    spread, mean = torch.std_mean(cosines, dim=1, keepdim=True, correction=0)
    return SLOPE * ((cosines - mean) / spread.clamp_min(1e-4) - usual_threshold(labels))


def _rounds(vocabulary: Vocabulary) -> list[tuple[Tensor, Tensor]]:
    """The labels that compete, and their phrases, from the most general to those without children.

    No round holds a child and its parent. A label's last round gives its logit.
    """
    pairs, left, rounds = (
        vocabulary.pairs(),
        set(range(len(vocabulary.names) - vocabulary.apart)),
        [],
    )
    index = vocabulary.label_index
    label_of = (
        index.tolist() if isinstance(index, Tensor) else index or range(len(vocabulary.names))
    )
    while True:
        rivals = left - {child for child, parent in pairs if parent in left}
        theirs = [phrase for phrase, label in enumerate(label_of) if label in rivals]
        rounds.append((sorted(rivals), theirs))
        if not (above := {parent for _, parent in pairs if parent in left}):
            device = vocabulary.vectors.device
            return [
                (torch.tensor(a, device=device), torch.tensor(b, device=device)) for a, b in rounds
            ]
        left -= above & rivals


def _best_phrase(cosines: Tensor, label_index: Tensor, labels: int) -> Tensor:
    """Each label's best phrase. With a sum, a label would gain from each synonym that it lists."""
    if len(label_index) == labels:
        return cosines[..., label_index.argsort()]
    best = cosines.new_full((*cosines.shape[:-1], labels), -1)
    return best.scatter_reduce_(-1, label_index.expand_as(cosines), cosines, "amax")
