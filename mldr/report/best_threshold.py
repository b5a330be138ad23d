"""The best that a threshold, or a top-k, can do on plain scores."""

import numpy as np

from mldr.utils.memory import row_blocks

_MOST_THRESHOLDS = 2**20  # past this many true cells, the thresholds are a sample of their scores


def best_threshold(scores: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """The labels by the one threshold, or top-k, with the best micro-F1. truth: 1, 0 or -1."""
    blocks, width = list(row_blocks(scores)), scores.shape[1]
    chosen = np.zeros(scores.shape, bool)
    if not (present := sum(int((truth[block] == 1).sum()) for block in blocks)):
        return chosen
    # The best threshold is the score of a true cell. Places count from the highest.
    step = -(-present // _MOST_THRESHOLDS)
    thresholds = np.unique(np.concatenate([-scores[b][truth[b] == 1][::step] for b in blocks]))
    by_threshold, by_rank = np.zeros((2, len(thresholds) + 1)), np.zeros((2, width))
    for block in blocks:
        cells, part = truth[block], scores[block]
        ranked = np.take_along_axis(cells, (-part).argsort(axis=1, kind="stable"), axis=1)
        for value in (0, 1):
            places = thresholds.searchsorted(np.sort(-part[cells == value]))
            by_threshold[value] += np.bincount(places, minlength=len(thresholds) + 1)
            by_rank[value] += (ranked == value).sum(0)
    of_thresholds, of_ranks = _f1(by_threshold[:, :-1], present), _f1(by_rank, present)
    if of_thresholds.max() >= of_ranks.max():
        return np.greater_equal(scores, -thresholds[of_thresholds.argmax()], out=chosen)
    for block in blocks:
        top = (-scores[block]).argsort(axis=1, kind="stable")[:, : of_ranks.argmax() + 1]
        np.put_along_axis(chosen[block], top, True, axis=1)
    return chosen


def _f1(counts: np.ndarray, present: int) -> np.ndarray:
    """Of taking all up to each place, from the false and the true cells there: (2, places)."""
    wrong, right = counts.cumsum(axis=1)
    return 2 * right / (wrong + right + present)
