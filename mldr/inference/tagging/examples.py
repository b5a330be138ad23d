"""Learning label terms from judged images, from one cell to a whole data set."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property
from math import isqrt

import torch
from torch import Tensor

from mldr.inference.tagging.copies import find_bursts, find_copies
from mldr.inference.tagging.exemplars import GROUP, evenly
from mldr.inference.tagging.label_terms import LARGEST_LOGIT, LabelTerms, Views
from mldr.inference.tagging.records import ImageFeatures
from mldr.inference.tagging.regression import Coefficients, Judged, Prior, fit_few, fit_many
from mldr.inference.tagging.review import is_narrow

FEW = 100  # images up to which the priors are averaged; past it, a sample of them picks one
STEPS, QUICK_STEPS = 40, 12  # of L-BFGS
QUICK_CELLS = 5_000  # up to which all the steps are quick enough
FOLDS = 5
PRIOR_SHIFT = -0.4  # the logit of the chance at which a zero-shot score of a half is usually right
KEPT_NUMBERS = 2**27  # of regions and attention, in memory between the solver's passes
_BLOCK = 256


class Examples:
    """Judged images, and what is learnt from them. Each result is computed on first use.

    Args:
        vectors: (labels, dim).
        logits_of: gives some rows' zero-shot logits.
        rows, cells: the judged rows, and their int8 judgements (rows, labels).
        sample: rows that stand for the images to be tagged, which give centres and the threshold.
        private: whether the terms are to be passed on. If so, too few images teach no weights.

    Attributes:
        rows: those that teach, in an order that their content fixes. There may be none.
        truth, weights: (rows, labels), on the CPU. Copies and bursts share one image's weight.
        folds: (rows,), when each is held out. Copies and bursts share a fold.
    """

    def __init__(
        self,
        images: ImageFeatures,
        vectors: Tensor,
        logits_of: Callable[[Tensor], Tensor],
        rows: Tensor,
        cells: Tensor,
        sample: Tensor,
        private: bool = False,
    ) -> None:
        self.images, self.vectors, self.logits_of, self.sample = images, vectors, logits_of, sample
        logits = self._zero_shot(rows)
        counted = unbiased_judgements(cells, logits.cpu() > 0)
        distinct, copies = find_copies(images, rows)
        # Images that look the same and were judged differently differ in what matters.
        bursts = find_bursts(images, distinct, sample)[copies]
        groups = torch.cat([bursts[:, None], cells], 1).unique(dim=0, return_inverse=True)[1]
        weights = counted.float()
        weights /= torch.zeros_like(weights).index_add_(0, groups, weights)[groups].clamp_min(1)
        used = copies.argsort(stable=True)
        used = used[counted.any(1)[used]]
        self.rows, self.truth, self.weights = rows[used], (cells[used] == 1).float(), weights[used]
        places = torch.arange(len(used))
        firsts = torch.zeros_like(groups).scatter_reduce(
            0, groups[used], places, "amin", include_self=False
        )
        self.folds = firsts[groups[used]].unique(return_inverse=True)[1] % FOLDS
        self._logits = logits[used] + PRIOR_SHIFT
        some = evenly(self.rows, 1_000)
        self._is_blind = private and len(images.embeddings[some].unique(dim=0)) < GROUP
        if private and len(sample) < GROUP and len(some):  # its means would show single photos
            self.sample = some

    def fit(self, quick: bool = False) -> tuple[LabelTerms, float]:
        """The terms, which are above 0 for a tag, and the logit of a label's chance at that point.

        quick: take a usual prior and a few steps, for a model that is still training.
        """
        if quick:
            usual = Prior(*self._pivot.new_tensor([1, 1, 4])[:, None].expand(3, len(self.vectors)))
            steps = min(STEPS, max(QUICK_STEPS, STEPS * QUICK_CELLS // self.truth.numel()))
            fit = fit_many(self._blocks(self.places()), self._pivot, usual, steps)
        elif len(self.rows) > self._few:
            fit = fit_many(self._blocks(self.places()), self._pivot, self._on_few[1], STEPS)
        else:
            fit = self._on_few[0]
        terms = self._terms(fit)
        threshold = float(expected_f1_threshold(self._chances(terms, self.sample)))
        return replace(terms, bias=terms.bias - threshold), threshold

    def places(self, most: int | None = None) -> Tensor:
        """At most so many places among `rows`, at even steps."""
        return evenly(torch.arange(len(self.rows)), most or len(self.rows))

    def held_out(self, places: Tensor) -> Tensor:
        """Those images' chances, as logits, each from a fit to the other folds among them."""
        logits = self._logits[places]
        for fold in self.folds[places].unique():
            if not (out := self.folds[places] == fold).all():
                fit = fit_many(self._blocks(places[~out]), self._pivot, self._on_few[1], STEPS)
                logits[out] = self._chances(self._terms(fit), self.rows[places[out]])
        return logits

    @property
    def _few(self) -> int:
        return min(FEW, isqrt(2**24 // len(self.vectors)))

    @cached_property
    def _on_few(self) -> tuple[Coefficients, Prior]:
        narrow = is_narrow(self.images.points(evenly(self.sample, 1_000)))
        return fit_few(self._judged(self.places(self._few)), self._pivot, narrow)

    @cached_property
    def _centres(self) -> Tensor:
        sums = [self._views(x).sums() for x in self.sample.split(_BLOCK)]
        return torch.stack(sums).sum(0) / (len(self.sample) + 1)

    @cached_property
    def _pivot(self) -> Tensor:
        return self._zero_shot(self.sample).mean(0) + PRIOR_SHIFT

    def _zero_shot(self, rows: Tensor) -> Tensor:
        logits = torch.cat([self.logits_of(part) for part in rows.split(_BLOCK)])
        return logits.clamp_(-LARGEST_LOGIT, LARGEST_LOGIT)

    def _views(self, rows: Tensor) -> Views:
        views = self.images.take(rows).views(self.vectors)
        if self._is_blind:
            views.shared = 0 * views.shared
            views.regions = None if views.regions is None else 0 * views.regions
        return views

    def _judged(self, places: Tensor) -> Judged:
        views = self._views(self.rows[places]).centre(self._centres)
        logits = self._logits[places]
        return Judged(views, logits, self.truth[places].to(logits), self.weights[places].to(logits))

    def _blocks(self, places: Tensor) -> Callable[[], Iterator[Judged]]:
        """The solver's input. What does not fit in memory is read again in each pass."""
        regions = 1 if self.images.regions is None else self.images.regions.shape[1]
        room = KEPT_NUMBERS // (_BLOCK * regions * (len(self.vectors) + self._centres.shape[1]))
        parts = places.split(_BLOCK)
        kept = [self._judged(part) for part in parts[:room]]

        def blocks() -> Iterator[Judged]:
            yield from kept
            yield from map(self._judged, parts[room:])

        return blocks

    def _terms(self, fit: Coefficients) -> LabelTerms:
        columns = torch.where(self.weights.any(0), torch.arange(len(self.vectors)), -1)
        slope, device = 1 + fit.slope, self.vectors.device
        bias = fit.bias + slope * PRIOR_SHIFT
        return LabelTerms(self.vectors, self._centres, fit.weights, slope, bias, columns.to(device))

    def _chances(self, terms: LabelTerms, rows: Tensor) -> Tensor:
        """As logits (rows, labels)."""
        parts = []
        for part in rows.split(_BLOCK):
            own = self._zero_shot(part)
            parts.append(terms(own, self._views(part), own + PRIOR_SHIFT))
        return torch.cat(parts)


def unbiased_judgements(cells: Tensor, tagged: Tensor) -> Tensor:
    """The judgements that say how often a label is right: bool (images, labels).

    Whether a cell was judged must not depend on the answer, as it does for a user who only
    confirms, only rejects or only mends mistakes. An image that was judged for all the labels in
    question is safe. Other cells count for a label that got both answers, and not just corrections.
    """
    known, present = cells >= 0, cells == 1

    def both_answers(some: Tensor, *axes: int) -> Tensor:
        return (some & present).any(axes) & (some & ~present).any(axes)

    asked = known.any(0)
    whole = known & (known == asked).all(1, keepdim=True) & (asked.sum() > 1)
    whole &= both_answers(whole, 0, 1)
    others = known & ~whole
    return whole | (others & both_answers(others, 0) & (others & (tagged == present)).any(0))


def expected_f1_threshold(logits: Tensor) -> Tensor:
    """The logit above which to tag, for the best expected micro-F1: that of half the F1.

    Lipton, Elkan and Narayanaswamy, Thresholding Classifiers to Maximize F1 Score, 2014.
    """
    chances = logits.sigmoid()
    total, f1 = chances.sum(), chances.new_zeros(())
    for _ in range(10):
        tagged = chances > f1 / 2
        f1 = 2 * (chances * tagged).sum() / (tagged.sum() + total).clamp_min(1e-6)
    return (f1 / 2).logit(0.1)
