"""Fit a tagger to a collection, and tag new images with it."""

from collections.abc import Iterator
from dataclasses import dataclass, is_dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from mldr.inference.methods import MethodInput, Prediction
from mldr.inference.tagging import exemplars
from mldr.inference.tagging.appearance import Appearance, fit_appearance
from mldr.inference.tagging.calibration import label_offsets
from mldr.inference.tagging.centroids import fit_centroids
from mldr.inference.tagging.checks import check_features, checked_examples, checked_vocabulary
from mldr.inference.tagging.examples import learn_terms
from mldr.inference.tagging.exemplars import Exemplars, choose_exemplars, recall, smooth_logits
from mldr.inference.tagging.records import (
    DecisionRules,
    Estimate,
    ImageFeatures,
    Probe,
    Tags,
    Vocabulary,
    unit,
)
from mldr.inference.tagging.review import estimate_quality
from mldr.inference.tagging.scoring import ImageScores, score_images
from mldr.inference.tagging.sets import choose_sets, complete, imply
from mldr.models.label_terms import LabelTerms
from mldr.ops.blocks import blocks
from mldr.utils.devices import full_precision
from mldr.utils.errors import MldrError

CHECKED = 4_000  # images that the estimate of quality is taken on


@full_precision()
def fit_tagger(
    images: ImageFeatures,
    vocabulary: Vocabulary,
    rules: DecisionRules,
    examples: Tensor | np.ndarray | None = None,
    *,
    terms: LabelTerms | None = None,
    outside: int = 0,
) -> tuple["FittedTagger", Tags]:
    """Learn from a collection and tag it. The tagger gives these images the same tags again.

    examples: (images, labels): 1 present, 0 absent, −1 unknown. Judgements are kept exactly.
    terms: from `fit_terms`, selected for these labels. The others keep their zero-shot result.
    outside: how many of the last images are only examples, and no part of the collection.
    """
    device, count = images.embeddings.device, len(images.embeddings)
    vocabulary = checked_vocabulary(vocabulary, device)
    rules.check(vocabulary.names)
    check_features(images, vocabulary, terms)
    if examples is not None:
        examples = checked_examples(examples, count, len(vocabulary.names))
        examples = complete(examples, vocabulary.ancestors().cpu()) if examples.max() >= 0 else None
    sample = choose_exemplars(images, torch.arange(count - outside)) if rules.transductive else None
    found = score_images(images, vocabulary, sample)
    tagger = FittedTagger(
        vocabulary, rules, found.best_region is not None, seen=_moved(terms, device)
    )
    if sample is not None:
        tagger = _learn_collection(tagger, images, found, sample)
    if examples is None:
        return tagger, _tag(tagger, images, found, None)
    for block in _blocks(found.logits, "Preparing to learn"):
        found.logits[block] = tagger.revise(found.logits[block], images, block)
    last = FittedTagger(vocabulary, rules, tagger.regional, tagger.mean)  # the stages still to come
    last, quality = _learn_examples(last, images, found.logits, examples, sample, count - outside)
    tags = replace(_tag(last, images, found, examples), quality=quality)
    return replace(tagger, mean=last.mean, learnt=last.learnt, examples=last.examples), tags


@full_precision()
def fit_terms(
    images: ImageFeatures, vocabulary: Vocabulary, cells: Tensor | np.ndarray
) -> LabelTerms | None:
    """Fit the terms of seen labels, for `fit_tagger`; None if the cells teach nothing.

    cells: (images, labels): 1 present, 0 absent, −1 unknown. Regions are read in blocks.

    A label with terms goes on competing with all of these labels, so that its score depends
    neither on the list that it is asked in, nor on the other images.
    """
    vocabulary = checked_vocabulary(vocabulary, images.embeddings.device)
    check_features(images, vocabulary)
    cells = checked_examples(cells, len(images.embeddings), len(vocabulary.names))
    rows, vectors = (cells.amax(1) >= 0).nonzero()[:, 0], vocabulary.label_vectors()
    if not len(rows):
        return None

    def logits_of(some: Tensor) -> Tensor:
        return _own_logits(images.take(some), vectors, vocabulary)

    sample = choose_exemplars(images, rows)
    learnt = learn_terms(images, vectors, logits_of, rows, cells[rows], sample)
    return None if learnt is None else learnt[0]


def adapt(given: MethodInput) -> Prediction[Tensor]:
    """The tagger as a method: Mul-DR's predictions, refined in the trunk's feature space."""
    tags = fit_adapted(given, list(map(str, range(len(given.label_vectors)))))[1]
    return Prediction(tags.labels, tags.scores)


def fit_adapted(given: MethodInput, names: list[str]) -> tuple["FittedTagger", Tags]:
    """The tagger that `adapt` fits, for labels of these names."""
    images = ImageFeatures(given.embeddings, features=given.features)
    plain = images, Vocabulary(names, given.label_vectors), None
    images, vocabulary, terms = given.tagging or plain
    return fit_tagger(images, vocabulary, DecisionRules(), terms=terms)


@dataclass(frozen=True, eq=False)
class FittedTagger:
    """All that was learnt from a collection and its examples. Each stage may be absent."""

    vocabulary: Vocabulary
    rules: DecisionRules
    regional: bool = False  # whether it was fitted on region evidence
    mean: Tensor | None = None  # of the features, or else of the embeddings
    offsets: Tensor | None = None
    appearance: Appearance | None = None
    centroids: Probe | None = None
    neighbours: Exemplars | None = None
    correction: Probe | None = None  # what a tagger of format 1 learnt from its examples
    seen: LabelTerms | None = None  # from a trained model
    learnt: LabelTerms | None = None  # from the examples
    examples: Exemplars | None = None

    @full_precision()
    def predict(self, images: ImageFeatures) -> Tags:
        """Tag images, each by itself, on their embeddings' device."""
        tagger = self.to(images.embeddings.device)
        self.rules.check(self.vocabulary.names)
        check_features(images, self.vocabulary)
        regional = images.regions is not None and self.vocabulary.background is not None
        width = (images.embeddings if images.features is None else images.features).shape[1]
        if regional != self.regional or (self.mean is not None and len(self.mean) != width):
            raise MldrError(
                "This tagger was fitted on another kind of evidence. Use the model that it was "
                "fitted with, or fit it again."
            )
        return _tag(tagger, images, score_images(images, tagger.vocabulary), None)

    def to(self, device: torch.device | str) -> "FittedTagger":
        """The same tagger on another device."""
        return _moved(self, device)

    def points(self, images: ImageFeatures, rows: Tensor | slice) -> Tensor:
        """Where the images lie, seen from the collection's centre."""
        points = images.points(rows)
        return points if self.mean is None else normalize(points - self.mean, eps=1e-4)

    def revise(self, logits: Tensor, images: ImageFeatures, rows: Tensor | slice) -> Tensor:
        """Take some images' own logits (rows, labels) through the stages before the examples."""
        points = self.points(images, rows)
        if self.offsets is not None:
            logits = logits + self.offsets
        if self.appearance is not None:
            logits = logits + self.appearance(images.take(rows))
        if self.centroids is not None:
            logits = self.centroids(logits, points)
        if self.neighbours is not None:
            logits = smooth_logits(logits, points, self.neighbours)
        if self.correction is not None:
            logits = self.correction(logits, points)
        if self.seen is not None:
            some, vectors = (images.trained or images).take(rows), self.seen.vectors
            own = _own_logits(some, vectors, self.vocabulary)
            logits = self.seen(own, some.views(vectors), logits)
        return imply(logits, self.vocabulary.ancestors())

    def correct(self, logits: Tensor, images: ImageFeatures, rows: Tensor | slice) -> Tensor:
        """Take revised logits through the terms that the examples taught."""
        if self.learnt is None:
            return logits
        return self.learnt(logits, images.take(rows).views(self.learnt.vectors), logits)


def _learn_collection(
    tagger: FittedTagger, images: ImageFeatures, found: ImageScores, rows: Tensor
) -> FittedTagger:
    tagger = replace(tagger, mean=exemplars.centre(images.points(rows)))
    if tagger.vocabulary.gives_logits:  # it has learnt from the collection already
        return tagger
    points, logits, words = tagger.points(images, rows), found.logits[rows], tagger.vocabulary
    if words.background is None:
        centroids = fit_centroids(unit(images.embeddings[rows], "embeddings"), points, words)
        tagger, logits = replace(tagger, centroids=centroids), centroids(logits, points)
    else:
        offsets = label_offsets(logits, found.soft_counts)
        tagger, logits = replace(tagger, offsets=offsets), logits + offsets
    if tagger.regional and images.features is None and len(rows) > 1:  # one image teaches nothing
        appearance, logits = fit_appearance(images, rows, logits, words.label_vectors())
        tagger = replace(tagger, appearance=appearance)
    return replace(tagger, neighbours=Exemplars(points, logits.sigmoid()))


def _learn_examples(
    tagger: FittedTagger,
    images: ImageFeatures,
    revised: Tensor,
    examples: Tensor,
    sample: Tensor | None,
    count: int,
) -> tuple[FittedTagger, Estimate | None]:
    judged = examples.amax(1) >= 0
    rows, vocabulary = judged.nonzero()[:, 0], tagger.vocabulary
    if sample is None:  # no other image may matter
        sample = choose_exemplars(images, rows)
        tagger = replace(tagger, mean=exemplars.centre(images.points(sample)))
    elif len(sample) < len(rows) and count < len(examples):  # a small folder says less than they do
        sample = choose_exemplars(images, torch.arange(len(examples)))

    def corrected(some: Tensor) -> Tensor:
        return torch.cat([tagger.correct(revised[x], images, x) for x in some.split(256)])

    cells, kept = examples[rows], rows
    learnt = learn_terms(
        images, vocabulary.label_vectors(), revised.__getitem__, rows, cells, sample
    )
    tagger = replace(tagger, learnt=None if learnt is None else learnt[0])
    if len(rows) > exemplars.MAX_EXEMPLARS:  # remember those that the terms would get most wrong
        surprise = (corrected(rows).cpu() * (1 - 2 * cells)).masked_fill(cells < 0, -torch.inf)
        kept = rows[surprise.amax(1).topk(exemplars.MAX_EXEMPLARS).indices]
    points = tagger.points(images, kept)
    remembered = Exemplars(points, examples[kept].to(points.device))
    tagger = replace(tagger, examples=remembered)

    others = (examples[:count].amin(1) < 0).nonzero()[:, 0]
    if learnt is not None and len(others):  # a copy of a judged image needs no estimate
        others = exemplars.evenly(choose_exemplars(images, others), CHECKED)
        others = others[recall(tagger.points(images, others), remembered).amin(1).cpu() < 0]
    if learnt is None or not len(others):
        return tagger, None
    logits, (_, cut, weights) = imply(corrected(others), vocabulary.ancestors()), learnt
    labels = choose_sets(logits, tagger.rules, vocabulary)
    return tagger, estimate_quality(logits + cut, labels, cells, weights)


def _tag(
    tagger: FittedTagger, images: ImageFeatures, found: ImageScores, examples: Tensor | None
) -> Tags:
    """The images' own logits become the scores in place, as they may take gigabytes."""
    scores, rules, vocabulary = found.logits, tagger.rules, tagger.vocabulary
    labels = torch.empty_like(scores, dtype=torch.bool)
    before = None if examples is None else torch.empty_like(labels)
    uncertainty, ancestors = scores.new_empty(scores.shape[0]), vocabulary.ancestors()
    for block in _blocks(scores, "Choosing labels"):
        logits = tagger.revise(scores[block], images, block)
        if before is not None:
            before[block] = choose_sets(logits, rules, vocabulary)
        if tagger.examples is not None:
            cells = recall(tagger.points(images, block), tagger.examples)
            if examples is not None:
                given = examples[block].to(cells.device)
                cells = torch.where(given >= 0, given, cells)
            logits = _overruled(tagger.correct(logits, images, block), cells)
            logits = _overruled(imply(logits, ancestors), cells)
        labels[block] = choose_sets(logits, rules, vocabulary)
        uncertainty[block] = (-logits.abs()).sigmoid().sum(1)
        scores[block] = logits.sigmoid()
    return Tags(labels, scores, uncertainty, found.cosines, found.best_region, before)


def _blocks(logits: Tensor, what: str) -> Iterator[slice]:
    return blocks(logits, 4 * max(logits.shape[1], 4096), what)


def _own_logits(images: ImageFeatures, vectors: Tensor, vocabulary: Vocabulary) -> Tensor:
    rivals = Vocabulary([""] * len(vectors), vectors, background=vocabulary.background)
    return score_images(images, rivals).logits


def _overruled(logits: Tensor, judgements: Tensor) -> Tensor:
    return logits.masked_fill(judgements == 1, torch.inf).masked_fill(judgements == 0, -torch.inf)


def _moved(record: Any, device: torch.device | str) -> Any:
    """A tensor, or a record with all its tensors, on `device`."""
    if is_dataclass(record) and not isinstance(record, type):
        return replace(record, **{key: _moved(part, device) for key, part in vars(record).items()})
    return record.to(device) if isinstance(record, Tensor) else record
