"""TraMP: propagate the prototypes' labels over a graph of images and prototypes (Eqs. 4-5)."""

import numpy as np
import torch
from torch import Tensor

from mldr.inference.graph import column_blocks, from_neighbours, sparse_device
from mldr.inference.inputs import unit_rows
from mldr.inference.neighbours import nearest
from mldr.inference.prediction import Prediction
from mldr.inference.prototypes import Prototypes
from mldr.inference.rows import sample
from mldr.inference.solvers import bicgstab

NEIGHBOURS = 30
FAINTEST_LINK = 12.0  # no link is weaker than exp(−12) of its row's strongest


def tramp(
    embeddings: Tensor, prototypes: Prototypes, k: int | None = None, *, exact: bool | None = None
) -> Prediction[Tensor]:
    images = unit_rows(embeddings, "embeddings")
    scores = _absorb(images, prototypes, k or NEIGHBOURS, exact)
    return Prediction((scores > 0.5) | (scores == scores.amax(1, keepdim=True)), scores)


def _absorb(images: Tensor, prototypes: Prototypes, k: int, exact: bool | None) -> Tensor:
    """Eq. 5: the chance that a walk from each image ends at a prototype with each label."""
    count = len(images)
    nodes = torch.cat([images, prototypes.vectors])
    similarities, indices = nearest(images, nodes, k, exclude_self=True, exact=exact)

    # Eq. 5 has no solution while an image has no path to a prototype, so those get one more link.
    stranded = _stranded(indices)
    extra = torch.full_like(similarities[:, :1], -torch.inf), torch.zeros_like(indices[:, :1])
    extra[0][stranded], extra[1][stranded] = nearest(images[stranded], prototypes.vectors, 1)
    similarities = torch.cat([similarities, extra[0]], dim=1)
    indices = torch.cat([indices, extra[1] + count], dim=1)

    exponents = (1 - similarities).square() / (2 * _median_squared_distance(nodes))  # Eq. 4
    exponents = (exponents - exponents[:, :1]).clamp(max=FAINTEST_LINK)
    weights = (-exponents).exp() * similarities.isfinite()
    device = sparse_device(images.device)
    weights, indices = weights.to(device).double(), indices.to(device)
    weights /= weights.sum(1, keepdim=True)
    to_images = from_neighbours(indices, weights * (indices < count))
    to_prototypes = from_neighbours(
        indices - count, weights * (indices >= count), len(prototypes.sets)
    )

    scores = images.new_empty(count, prototypes.sets.shape[1])
    for columns in column_blocks(scores):
        known = to_prototypes @ prototypes.sets[:, columns].to(device).double()
        solution = bicgstab(lambda x: torch.addmm(x, to_images, x, alpha=-1), known)
        scores[:, columns] = solution.clamp(0, 1).float().to(images.device)
    return scores


def _stranded(indices: Tensor) -> Tensor:
    """Which images cannot reach a prototype. indices: (images, k), prototypes after images."""
    from scipy.sparse import csc_array, csgraph

    count, k = indices.shape
    # Reversed links, with all prototypes as the one node `count`.
    sources = indices.clamp(max=count).flatten().int().cpu().numpy()
    starts = np.append(np.arange(count + 1) * k, count * k).astype(np.int32)
    links = csc_array((np.ones(len(sources)), sources, starts), shape=(count + 1, count + 1))
    stranded = np.ones(count + 1, dtype=bool)
    stranded[csgraph.breadth_first_order(links, count, return_predecessors=False)] = False
    return torch.from_numpy(stranded[:count]).to(indices.device)


def _median_squared_distance(nodes: Tensor) -> Tensor:
    """σ², over all pairs of a sample of the nodes."""
    some = sample(nodes, 1_000)
    first, second = torch.triu_indices(len(some), len(some), 1).to(some.device)
    return (1 - some @ some.T)[first, second].square().median().clamp(min=1e-12)
