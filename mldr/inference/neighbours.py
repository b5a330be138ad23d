"""Nearest neighbours by inner product: exact in blocks, or approximate through faiss."""

import math

import torch
from torch import Tensor

from mldr.inference.rows import blocks, sample

EXACT_UP_TO = 10_000  # queries or points, whichever are fewer
CELL_SIZE = 100  # points in a cell of the approximate index, until there are MAX_CELLS
MAX_CELLS = 2_048
MIN_PROBES = 6
CANDIDATES = 1_000  # points that a query is compared with, at the least


def nearest(
    queries: Tensor,
    points: Tensor,
    k: int,
    *,
    exclude_self: bool = False,
    exact: bool | None = None,
) -> tuple[Tensor, Tensor]:
    """Each query's `k` nearest points, nearest first; fewer if there are not so many.

    queries: (queries, dim) and points: (points, dim), of unit length.
    exclude_self: query i is point i, and is not its own neighbour.
    exact: by default the search is exact on a GPU and for small inputs.
    Returns similarities and indices, each (queries, k).
    """
    k = max(0, min(k, len(points) - exclude_self))
    if exact is None:
        exact = queries.device.type != "cpu" or min(len(queries), len(points)) <= EXACT_UP_TO
    search = _exact if exact or k == 0 else _approximate
    similarities, indices = search(queries, points, min(k + exclude_self, len(points)))
    if not exclude_self:
        return similarities, indices
    own = indices == torch.arange(len(queries), device=indices.device)[:, None]
    own[:, -1:] |= ~own.any(1, keepdim=True)  # duplicates can crowd a point out of its own list
    return similarities[~own].view(len(queries), k), indices[~own].view(len(queries), k)


def top_k(scores: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """`scores.topk(k)` for a matrix, several times faster on long rows.

    The k best entries lie in the k groups of columns with the best maxima, and a maximum is
    much cheaper than a selection.
    """
    rows, columns = scores.shape
    size = math.isqrt(columns // max(k, 1))
    if size < 8:
        return scores.topk(k)
    groups = columns // size
    whole = groups * size
    best = scores[:, :whole].unflatten(1, (size, groups)).amax(1).topk(k, sorted=False).indices
    inside = best[:, :, None] + torch.arange(0, whole, groups, device=scores.device)
    rest = torch.arange(whole, columns, device=scores.device).expand(rows, -1)
    shortlist = torch.cat([inside.flatten(1), rest], dim=1)
    values, places = scores.gather(1, shortlist).topk(k)
    return values, shortlist.gather(1, places)


def _exact(queries: Tensor, points: Tensor, k: int) -> tuple[Tensor, Tensor]:
    similarities = queries.new_empty(len(queries), k)
    indices = torch.empty_like(similarities, dtype=torch.long)
    for block in blocks(queries, len(points), "Finding neighbours"):
        similarities[block], indices[block] = top_k(queries[block] @ points.T, k)
    return similarities, indices


def _approximate(queries: Tensor, points: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """Search an inverted file. faiss seeds its k-means, so the result is repeatable."""
    import faiss

    cells = max(1, min(len(points) // CELL_SIZE, MAX_CELLS))
    index = faiss.index_factory(points.shape[1], f"IVF{cells},Flat", faiss.METRIC_INNER_PRODUCT)
    index.cp.niter = 6
    index.cp.min_points_per_centroid = 1  # or faiss prints a warning
    index.train(sample(points, 32 * cells).float().numpy())
    index.add(points.float().numpy())
    index.nprobe = max(MIN_PROBES, max(CANDIDATES, 10 * k) * cells // len(points))

    similarities = queries.new_empty(len(queries), k)
    indices = torch.empty_like(similarities, dtype=torch.long)
    # Queries of one cell read the same points, which then stay in the cache.
    order = torch.from_numpy(index.quantizer.assign(queries.float().numpy(), 1)[:, 0]).argsort()
    for block in blocks(queries, cells, "Finding neighbours"):
        rows = order[block]
        found, places = index.search(queries[rows].float().numpy(), k)
        similarities[rows] = torch.from_numpy(found).to(similarities)
        indices[rows] = torch.from_numpy(places)
    short = indices[:, -1] < 0  # the probed cells held fewer than k points
    similarities[short], indices[short] = _exact(queries[short], points, k)
    return similarities, indices
