"""The one pass over the images' regions: what each image says of each label by itself."""

from dataclasses import dataclass

import torch
from torch import Tensor

from mldr.inference.rows import blocks
from mldr.tagging import competition
from mldr.tagging.centroids import lone_logits
from mldr.tagging.checks import unit
from mldr.tagging.records import Evidence, Vocabulary


@dataclass(frozen=True, eq=False)
class Survey:
    """The images' own logits, and how strong they are where a label is clearly seen."""

    logits: Tensor  # (images, labels)
    plain: Tensor  # (images, labels)
    places: Tensor | None  # (images, labels)
    sightings: Tensor  # (labels,), a soft count
    strength: Tensor  # (labels,), the sum of those sightings' logits


def survey(evidence: Evidence, vocabulary: Vocabulary) -> Survey:
    """Score the images block by block. The vocabulary is checked, and on the images' device."""
    embeddings, background = evidence.embeddings, vocabulary.background
    phrases, owners = vocabulary.vectors, vocabulary.label_of_phrase()
    regions, areas = (None, None) if background is None else (evidence.regions, evidence.areas)
    words = phrases if background is None else torch.cat([phrases, background])
    handicaps = 0 if background is None else competition.handicaps(background, phrases)

    count = len(vocabulary.names)
    logits, plain = (phrases.new_empty(len(embeddings), count) for _ in range(2))
    places = None if regions is None else torch.empty_like(logits, dtype=torch.int8)
    sightings, strength = phrases.new_zeros(2, count)
    views = 1 if regions is None else 1 + regions.shape[1]
    for block in blocks(embeddings, 4 * views * max(words.shape), "Weighing the evidence"):
        points = unit(embeddings[block], "embeddings")[:, None]
        if regions is not None:
            points = torch.cat([points, unit(regions[block].to(points.device), "regions")], dim=1)
        cosines = points @ words.T
        best = _best_phrase(cosines[..., : len(phrases)], owners, count)
        plain[block] = best[:, 0]
        if background is None:
            logits[block] = lone_logits(best[:, 0])
            continue
        labels = competition.SHARPNESS * best
        rivals = competition.SHARPNESS * cosines[..., len(phrases) :] - handicaps
        if areas is None:
            found = competition.whole_findings(labels[:, 0], rivals[:, 0])
        else:
            found = competition.region_findings(labels, rivals, areas[block].to(points))
        logits[block] = found.logits
        if places is not None and found.places is not None:
            places[block] = found.places
        sightings += found.sightings.sum(0)
        strength += (found.sightings * found.logits).sum(0)
    return Survey(logits, plain, places, sightings, strength)


def _best_phrase(cosines: Tensor, owners: Tensor, labels: int) -> Tensor:
    """Each label's best phrase. With a sum, a label would gain from each synonym that it lists."""
    if len(owners) == labels:
        return cosines[..., owners.argsort()]
    best = cosines.new_full((*cosines.shape[:-1], labels), -1)
    return best.scatter_reduce_(-1, owners.expand_as(cosines), cosines, "amax")
