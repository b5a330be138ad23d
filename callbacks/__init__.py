"""What happens at test time, in order, and what keeps a training run safe."""

from mldr.callbacks.gather import Gather
from mldr.callbacks.infer import Inference, Predict, SelfTraining
from mldr.callbacks.measure import Measure
from mldr.callbacks.multiview import TmvBlp

__all__ = ["Gather", "Inference", "Measure", "Predict", "SelfTraining", "TmvBlp"]
