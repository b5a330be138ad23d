"""Embeddings with known labels: seeded noisy sums of one to four label vectors."""

import torch
from torch import Tensor
from torch.nn.functional import normalize

LARGEST_SET = 4


def random_labels(labels: int, dim: int = 100) -> Tensor:
    """Unit vectors that share a direction, as word vectors do: two have a cosine near 0.2."""
    vectors = torch.randn(labels + 1, dim, generator=torch.Generator().manual_seed(0))
    return normalize(vectors[1:] + 0.5 * vectors[0])


def noisy_sums(label_vectors: Tensor, images: int, noise: float) -> tuple[Tensor, Tensor]:
    """Embeddings (images, dim) and their true labels. noise: the deviation in each dimension."""
    seeded = torch.Generator().manual_seed(1)
    labels, dim = label_vectors.shape
    embeddings = torch.randn(images, dim, generator=seeded).mul_(noise)
    truth = torch.zeros(images, labels, dtype=torch.bool)
    for vectors, sets in zip(embeddings.split(10_000), truth.split(10_000), strict=True):
        order = torch.rand(sets.shape, generator=seeded).topk(min(LARGEST_SET, labels)).indices
        sizes = torch.randint(1, order.shape[1] + 1, (len(sets), 1), generator=seeded)
        sets.scatter_(1, order, torch.arange(order.shape[1]) < sizes)
        vectors += sets.float() @ label_vectors
    return embeddings, truth


def f1(labels: Tensor, truth: Tensor) -> float:
    hits = (labels & truth).count_nonzero()
    return float(2 * hits / (labels.count_nonzero() + truth.count_nonzero()))


def best_top_k(scores: Tensor, truth: Tensor) -> float:
    """The F1 of giving every image its k best labels, with k chosen by the truth."""
    right = truth.gather(1, scores.topk(min(2 * LARGEST_SET, scores.shape[1])).indices)
    given = len(truth) * torch.arange(1, right.shape[1] + 1)
    return float((2 * right.sum(0).cumsum(0) / (given + truth.count_nonzero())).max())
