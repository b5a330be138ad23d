"""Propagated semantic transfer (Rohrbach et al., 2013), on one view."""

import torch
from torch import Tensor

from mldr.inference.graph import from_neighbours, rescale, row_sums, symmetrise
from mldr.inference.neighbours import nearest
from mldr.inference.solvers import conjugate_gradients

ALPHA = 0.8
SHARE = 1.0  # of the mean class size: the direct predictions that each class keeps
DIRECT_WEIGHT = 0.03  # of one of those, beside a labelled instance


def pst_graph(points: Tensor, k: int) -> Tensor:
    """S = D^-½ W D^-½ for the symmetrised kNN graph of unit vectors (instances, dim)."""
    cosines, neighbours = nearest(points, points, k, exclude_self=True)
    links = symmetrise(from_neighbours(neighbours, torch.ones_like(cosines, dtype=torch.float64)))
    scale = row_sums(links).rsqrt()
    return rescale(links, scale, scale)


def confident(direct: Tensor, share: float = SHARE) -> Tensor:
    """Starting scores (instances, classes): 1 for each class's most confident predictions.

    Confidence is the score above the instance's mean score.
    """
    instances, classes = direct.shape
    count = min(instances, max(1, round(share * instances / classes)))
    best = (direct - direct.mean(1, keepdim=True)).topk(count, dim=0).indices
    return torch.zeros_like(direct).scatter_(0, best, 1.0)


def pst(graph: Tensor, start: Tensor, alpha: float = ALPHA) -> Tensor:
    """The fixed point of F = α S F + (1 − α) Z, for starting scores (instances, columns)."""
    return conjugate_gradients(
        lambda scores: torch.addmm(scores, graph, scores, alpha=-alpha),
        (1 - alpha) * start.double(),
    )
