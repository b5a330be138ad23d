"""TraMP: propagate the prototypes' labels over a graph of images and prototypes (Eqs. 4-5)."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from mldr.inference.methods import MethodInput, Prediction
from mldr.inference.prototypes import Prototypes
from mldr.inference.scoring import Cosine
from mldr.inference.tagging.graph import SHARE, TRAINED_SHARE, solve_graph
from mldr.ops.blocks import blocks, sample
from mldr.ops.graph import column_blocks, from_neighbours, smooth, sparse_device
from mldr.ops.neighbours import nearest
from mldr.ops.solvers import bicgstab
from mldr.ops.vectors import check_count, unit_rows
from mldr.utils.devices import full_precision

LITERAL_K = 30
# Over half of the non-empty sets hold any one label, so a walk that has learnt nothing is past 0.5.
LITERAL_THRESHOLD = 0.6
FAINTEST_LINK = 12.0  # no link is weaker than exp(−12) of its row's strongest
RECOMMENDED_K = 10
NEIGHBOURS_SHARE = 0.1  # of an image's links: under plain noise, neighbours know little more
SHIFTED_NEIGHBOURS_SHARE = 0.5
LOWEST_THRESHOLD = 0.1


def predict(inputs: MethodInput) -> Prediction[Tensor]:
    """The entry in the table of methods."""
    if inputs.uses_evidence:
        return on_evidence(inputs)
    return inputs.without_absent(lambda x: tramp(x.embeddings, x.prototypes, x.settings.k))


def on_evidence(inputs: MethodInput) -> Prediction[Tensor]:
    """Eq. 5 on the images' graph, with the self-trained logits in place of the prototypes."""
    tagger, images, sample = inputs.self_trained, inputs.images, inputs.sample
    if sample is None or tagger.vocabulary.gives_logits:
        return inputs.decide(tagger)
    own = inputs.evidence.logits
    logits = torch.cat([tagger.revise(own[rows], images, rows) for rows in sample.split(256)])
    trained = torch.zeros_like(own[0]) > 0 if tagger.seen is None else tagger.seen.columns >= 0
    shares = torch.where(trained, TRAINED_SHARE, SHARE)
    if tagger.seen_patches is not None:  # neighbours do not share a detail that only patches show
        shares = shares * (1 - tagger.seen_patches.shares)
    graph = solve_graph(tagger.points(images, sample), logits, shares, inputs.settings.k)
    return inputs.decide(replace(tagger, graph=graph))


@full_precision()
def tramp(
    embeddings: Tensor, prototypes: Prototypes, k: int | None = None, *, exact: bool | None = None
) -> Prediction[Tensor]:
    """A label's score is the chance that a walk from the image ends at a prototype with it.

    embeddings: (images, dim). k: each image's neighbours. exact: as in `nearest`.
    """
    check_count("k", k)
    images = unit_rows(embeddings, "embeddings")
    literal = isinstance(prototypes.scoring, Cosine)
    if literal:
        scores = _absorb(images, prototypes, k or LITERAL_K, exact)
    else:
        scores = _spread(images, prototypes, k, exact)
    labels = scores >= scores.amax(1, keepdim=True) - 1e-6
    threshold = LITERAL_THRESHOLD if literal else _best_threshold(scores, labels)
    for block in blocks(scores, scores.shape[1], "Choosing labels"):
        labels[block] |= scores[block] > threshold
    return Prediction(labels, scores)


def _spread(images: Tensor, prototypes: Prototypes, k: int | None, exact: bool | None) -> Tensor:
    """Eq. 5 on a graph where a fixed share of each image's links go to its neighbours.

    The rest go to the prototypes, in proportion to their probability for that image.
    """
    scores = images.new_empty(len(images), len(prototypes.columns))
    for block, found in prototypes.match(images):
        scores[block] = found.chances()[:, prototypes.columns]
    if k is None:  # no more neighbours than are likely to share a label
        k = min(RECOMMENDED_K, len(images) // (4 * scores.shape[1]))
    if k == 0:
        return scores
    similarities, indices = nearest(images, images, k, exclude_self=True, exact=exact)
    graph = from_neighbours(indices, torch.ones_like(similarities) / indices.shape[1])
    share = SHIFTED_NEIGHBOURS_SHARE if prototypes.shifted else NEIGHBOURS_SHARE
    for columns in column_blocks(scores):
        scores[:, columns] = smooth(graph, scores[:, columns], share)
    return scores


def _best_threshold(chances: Tensor, top: Tensor) -> float:
    """The threshold with the best expected F1, of those that give no more labels than are expected.

    top: the labels that are given in any case.
    """
    expected, given, right, parts = float(chances.sum()), 0, 0.0, []
    for block in blocks(chances, chances.shape[1], "Choosing the threshold"):
        some, chosen = chances[block], top[block]
        given, right = given + int(chosen.count_nonzero()), right + float(some[chosen].sum())
        parts.append(some[(some > LOWEST_THRESHOLD) & ~chosen].cpu().numpy())
    others = np.sort(np.concatenate(parts))[::-1]
    taken = pad(torch.from_numpy(others[: max(0, round(expected) - given)].astype(float)), (1, 0))
    hits = right + taken.cumsum(0)
    count = int((hits / (expected + given + torch.arange(len(taken)))).argmax())
    return min(float(others[count]), 0.5) if count < len(others) else LOWEST_THRESHOLD


def _absorb(images: Tensor, prototypes: Prototypes, k: int, exact: bool | None) -> Tensor:
    """Eq. 5 on the graph of each image's k nearest nodes, be they images or prototypes."""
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
