"""Measuring the predictions against the true labels, which nothing before this reads."""

from typing import Any

import pytorch_lightning as pl
import torch
from torch import Tensor

from mldr.callbacks.gather import OnFirstRank
from mldr.callbacks.infer import Predict
from mldr.metrics import evaluate


class Measure(OnFirstRank):
    """Leaves each method's `metrics`, and the `trivial` answers' beside them, and logs them."""

    def __init__(self, predict: Predict) -> None:
        self.predict = predict
        self.metrics: dict[str, dict[str, Any]] = {}
        self.trivial: dict[str, dict[str, Any]] = {}

    def run(self, trainer: pl.Trainer, data: Any) -> None:
        self.metrics, self.trivial = {}, {}
        if not trainer.testing:
            return
        names, truth = data.served.collection.names, torch.tensor(data.served.collection.labels)
        top = self.predict.settings.top
        for method, prediction in self.predict.predictions.items():
            labels, scores = prediction.labels.cpu(), prediction.scores.cpu()
            self.metrics[method] = evaluate(labels, scores, truth, names, top)
        self.trivial = trivial_metrics(truth, names)
        trainer.lightning_module.log_dict(self.scalars(), logger=False, rank_zero_only=True)

    def scalars(self) -> dict[str, float]:
        """The overall metrics, as `test/<method>/<metric>`."""
        return {
            f"test/{method}/{name}": value
            for method, metrics in self.metrics.items()
            for name, value in metrics.items()
            if isinstance(value, float)
        }


def trivial_metrics(truth: Tensor, names: list[str]) -> dict[str, dict[str, Any]]:
    """The set metrics of always giving no label, and every label. truth: (images, labels)."""
    trivial = {}
    for name, answer in (("no label", False), ("every label", True)):
        labels = torch.full(truth.shape, answer)
        measured = evaluate(labels, labels.float(), truth, names)
        trivial[name] = {key: measured[key] for key in ("hamming_loss", "micro_f1")}
    return trivial
