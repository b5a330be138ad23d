"""Label-set prototypes (Eq. 1) and their self-training (Eq. 6)."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag, normalize

from mldr.inference.inputs import as_pair
from mldr.inference.neighbours import nearest


@dataclass(frozen=True)
class Prototypes:
    sets: Tensor  # bool (sets, labels)
    vectors: Tensor  # (sets, dim)
    initial: Tensor  # (sets, dim), before self-training


def build_prototypes(
    embeddings: Tensor,
    label_vectors: Tensor,
    *,
    self_train: bool | None = None,
    self_train_k: int | None = None,
    literal: bool = False,
) -> Prototypes:
    embeddings, label_vectors = as_pair(embeddings, label_vectors)
    labels = len(label_vectors)
    sets = (torch.arange(1, 2**labels)[:, None] >> torch.arange(labels) & 1).bool()
    vectors = initial = normalize(sets.float() @ label_vectors)
    if self_train is not False:
        _, indices = nearest(initial, embeddings, self_train_k or max(1, len(embeddings) // 20))
        vectors = normalize(embedding_bag(indices, embeddings))
    return Prototypes(sets, vectors, initial)
