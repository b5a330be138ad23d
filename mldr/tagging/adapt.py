"""Refine Mul-DR's predictions in the trunk's feature space."""

from torch import Tensor
from torch.nn.functional import normalize

from mldr.inference import Prediction


def adapt(embeddings: Tensor, label_vectors: Tensor, features: Tensor) -> Prediction:
    """Label sets from standardised scores, moved to their centroids in feature space."""

    def standard(scores: Tensor) -> Tensor:
        return (scores - scores.mean(0)) / scores.std(0, correction=0).clamp_min(1e-9)

    points = normalize(features.float() - features.float().mean(0), dim=1)
    start = standard(normalize(embeddings, dim=1) @ label_vectors.T)
    scores = standard(points @ normalize((3 * start).softmax(1).T @ points, dim=1).T)
    return Prediction((scores > 1) | (scores == scores.amax(1, keepdim=True)), scores)
