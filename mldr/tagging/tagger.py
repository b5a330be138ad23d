"""Fit a tagger to a collection, and tag new images with it."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from mldr.errors import MldrError
from mldr.inference.rows import blocks
from mldr.tagging.centroids import fit_centroids
from mldr.tagging.checks import check_evidence, checked_examples, checked_vocabulary, unit
from mldr.tagging.examples import fit_correction
from mldr.tagging.levels import label_offsets
from mldr.tagging.nodes import Nodes, choose_nodes, recall, smooth
from mldr.tagging.probe import Probe
from mldr.tagging.records import Choice, Evidence, Tags, Vocabulary
from mldr.tagging.sets import choose_sets
from mldr.tagging.survey import Survey, survey


def fit_tagger(
    evidence: Evidence,
    vocabulary: Vocabulary,
    choice: Choice,
    examples: Tensor | np.ndarray | None = None,
) -> tuple["Tagger", Tags]:
    """Learn from a collection and tag it. The tagger gives these images the same tags again.

    examples: (images, labels): 1 present, 0 absent, −1 unknown. Judgements are kept exactly.
    """
    vocabulary = checked_vocabulary(vocabulary, evidence.embeddings.device)
    choice.check(vocabulary.names)
    check_evidence(evidence, vocabulary)
    if examples is not None:
        examples = checked_examples(examples, len(evidence.embeddings), len(vocabulary.names))
    found = survey(evidence, vocabulary)
    tagger = Tagger(vocabulary, choice, regional=found.places is not None)
    if choice.transductive:
        tagger = _learn_collection(tagger, evidence, found, examples)
    if examples is not None and examples.max() >= 0:
        tagger = _learn_examples(tagger, evidence, found, examples)
    return tagger, _tag(tagger, evidence, found, examples)


@dataclass(frozen=True, eq=False)
class Tagger:
    """All that was learnt from a collection and its examples. Each stage may be absent."""

    vocabulary: Vocabulary
    choice: Choice
    regional: bool = False  # whether it was fitted on region evidence
    centre: Tensor | None = None  # of the features, or else of the embeddings
    offsets: Tensor | None = None
    centroids: Probe | None = None
    neighbours: Nodes | None = None
    correction: Probe | None = None
    examples: Nodes | None = None

    def predict(self, evidence: Evidence) -> Tags:
        """Tag images, each by itself, on their embeddings' device."""
        tagger = self.to(evidence.embeddings.device)
        self.choice.check(self.vocabulary.names)
        check_evidence(evidence, self.vocabulary)
        regional = evidence.regions is not None and self.vocabulary.background is not None
        width = (evidence.embeddings if evidence.features is None else evidence.features).shape[1]
        if regional != self.regional or (self.centre is not None and len(self.centre) != width):
            raise MldrError(
                "This tagger was fitted on another kind of evidence. Use the model that it was "
                "fitted with, or fit it again."
            )
        return _tag(tagger, evidence, survey(evidence, tagger.vocabulary), None)

    def to(self, device: torch.device | str) -> "Tagger":
        """The same tagger on another device."""
        return _moved(self, device)

    def revise(self, logits: Tensor, points: Tensor) -> Tensor:
        """Take images' own logits (images, labels) through the stages."""
        if self.offsets is not None:
            logits = logits + self.offsets
        if self.centroids is not None:
            logits = self.centroids(logits, points)
        if self.neighbours is not None:
            logits = smooth(logits, points, self.neighbours)
        if self.correction is not None:
            logits = self.correction(logits, points)
        return logits


def _learn_collection(
    tagger: Tagger, evidence: Evidence, found: Survey, examples: Tensor | None
) -> Tagger:
    rows = choose_nodes(evidence.embeddings)
    tagger = replace(tagger, centre=_features(evidence, rows).mean(0))
    points = _points(tagger, evidence, rows)
    if tagger.vocabulary.background is None:
        embeddings = unit(evidence.embeddings[rows], "embeddings")
        tagger = replace(tagger, centroids=fit_centroids(embeddings, points, tagger.vocabulary))
    else:
        tagger = replace(tagger, offsets=label_offsets(found))
    values = tagger.revise(found.logits[rows], points).sigmoid()
    if examples is not None:
        judged = examples[rows].to(values)
        values = torch.where(judged >= 0, judged, values)
    return replace(tagger, neighbours=Nodes(points, values))


def _learn_examples(tagger: Tagger, evidence: Evidence, found: Survey, examples: Tensor) -> Tagger:
    rows = (examples.amax(1) >= 0).nonzero()[:, 0]
    if tagger.centre is None:
        tagger = replace(tagger, centre=_features(evidence, rows).mean(0))
    points = _points(tagger, evidence, rows)
    judgements = examples[rows].to(points.device)
    correction = fit_correction(tagger.revise(found.logits[rows], points), points, judgements)
    return replace(tagger, correction=correction, examples=Nodes(points, judgements))


def _tag(tagger: Tagger, evidence: Evidence, found: Survey, examples: Tensor | None) -> Tags:
    """The survey's logits become the scores in place, as they may take gigabytes."""
    scores = found.logits
    labels = torch.empty_like(scores, dtype=torch.bool)
    uncertainty = scores.new_empty(len(scores))
    for block in blocks(scores, 4 * max(scores.shape[1], 4096), "Choosing labels"):
        points = _points(tagger, evidence, block)
        logits = tagger.revise(scores[block], points)
        if tagger.examples is not None:
            logits = _overruled(logits, recall(points, tagger.examples))
        if examples is not None:
            logits = _overruled(logits, examples[block].to(logits.device))
        labels[block] = choose_sets(logits, tagger.choice, tagger.vocabulary.names)
        uncertainty[block] = (-logits.abs()).sigmoid().sum(1)
        scores[block] = logits.sigmoid()
    return Tags(labels, scores, uncertainty, found.plain, found.places)


def _overruled(logits: Tensor, judgements: Tensor) -> Tensor:
    return logits.masked_fill(judgements == 1, torch.inf).masked_fill(judgements == 0, -torch.inf)


def _features(evidence: Evidence, rows: Tensor | slice) -> Tensor:
    if evidence.features is None:
        return unit(evidence.embeddings[rows], "embeddings")
    features = evidence.features[rows if isinstance(rows, slice) else rows.numpy()]
    return unit(features.to(evidence.embeddings.device), "features")


def _points(tagger: Tagger, evidence: Evidence, rows: Tensor | slice) -> Tensor:
    """Where the images lie, seen from the collection's centre."""
    features = _features(evidence, rows)
    return features if tagger.centre is None else normalize(features - tagger.centre, eps=1e-4)


def _moved(record: Any, device: torch.device | str) -> Any:
    """A tensor, or a record with all its tensors, on `device`."""
    if isinstance(record, Tagger | Vocabulary | Probe | Nodes):
        return replace(record, **{key: _moved(part, device) for key, part in vars(record).items()})
    return record.to(device) if isinstance(record, Tensor) else record
