"""From embeddings and label vectors to label sets: tensors in, tensors out."""

from mldr.inference.predict import predict_labels
from mldr.inference.prediction import Prediction

__all__ = ["Prediction", "predict_labels"]
