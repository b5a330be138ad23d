"""F1 against the number of labelled images, beside the stock model and a probe: for `tagging`."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from benchmarks.tagging_data import Task, micro_f1
from mldr.inference.tagging.records import ImageFeatures
from mldr.inference.tagging.review import choose_to_judge
from mldr.report.best_threshold import best_threshold

SIZES = (0, 5, 10, 20, 50, 100, 200)
FOLDS = 3
RIDGE = 0.5
STOCK, FULL = "stock, threshold from the truth", "probe, all"


def curve_table(task: Task) -> dict[str, float]:
    """Micro-F1 on each third of the images in turn, with labels only for images of the rest.

    The tagger picks its images. The probe gets random ones, and the best threshold for free.
    """
    truth, inputs = task.truth, task.inputs()
    tags = inputs.predict("tramp")
    points = normalize(task.arrays["embeddings"].float())
    points = normalize(points - points.mean(0))
    order = torch.randperm(len(truth), generator=torch.Generator().manual_seed(0))
    found: dict[str, Tensor] = defaultdict(lambda: torch.zeros_like(truth))
    found[STOCK], found["mldr, 0"] = thresholded(inputs.evidence.cosines, truth), tags.labels
    for test in order.tensor_split(FOLDS):
        pool = order[~torch.isin(order, test)]
        images = ImageFeatures(task.arrays["embeddings"][pool])
        asked = pool[choose_to_judge(images, tags.scores[pool], None, max(SIZES))]
        for size in SIZES[1:]:
            examples = torch.full(truth.shape, -1, dtype=torch.int8)
            examples[asked[:size]] = truth[asked[:size]].to(torch.int8)
            found[f"mldr, {size}"][test] = task.tag(examples)[test]
        for name, rows in [*((f"probe, {size}", pool[:size]) for size in SIZES[1:]), (FULL, pool)]:
            found[name][test] = thresholded(
                _probe(points[rows], truth[rows], points[test]), truth[test]
            )
    return {name: micro_f1(labels, truth) for name, labels in found.items()}


def draw_curve(path: Path, columns: Sequence[Mapping[str, float]]) -> None:
    """Draw the means over the sets of `curve_table`."""
    from matplotlib.figure import Figure

    mean = {name: float(np.mean([column[name] for column in columns])) for name in columns[0]}
    ours, probe = [mean[f"mldr, {n}"] for n in SIZES], [mean[f"probe, {n}"] for n in SIZES[1:]]
    blue, orange, grey, last = "#0072b2", "#c25400", "#606060", len(SIZES) - 1
    figure = Figure(figsize=(8, 4.3), layout="constrained")
    axes = figure.add_subplot(xlim=(-0.3, last + 0.3))
    axes.plot(ours, "o-", color=blue, linewidth=2.5, zorder=3)
    axes.plot(range(1, last + 1), probe, "o-", color=orange, markersize=4)
    axes.axhline(mean[FULL], color=orange, linestyle="--", linewidth=1)
    axes.axhline(mean[STOCK], color=grey, linestyle="--", linewidth=1)

    def write(text: str, x: float, y: float, colour: str, shift: int, **style: object) -> None:
        axes.annotate(text, (x, y), (0, shift), textcoords="offset points", color=colour, **style)

    for place, f1 in enumerate(ours):
        write(f"{f1:.2f}", place, f1, blue, 9 if f1 > mean[FULL] - 0.01 else -17, ha="center")
    write("mldr, on the images that it asks for", 0.4, ours[0], blue, -9, weight="bold")
    write("Supervised probe, on as\nmany random images*", 2.15, probe[1], orange, -24)
    write(
        f"Supervised probe, on two thirds of each set*: {mean[FULL]:.2f}",
        -0.2,
        mean[FULL],
        orange,
        5,
    )
    write(f"Stock SigLIP 2*: {mean[STOCK]:.2f}", last + 0.2, mean[STOCK], grey, 5, ha="right")
    axes.set_xticks(range(len(SIZES)), ["none", *map(str, SIZES[1:])])
    axes.set(xlabel="Labelled images", ylabel=f"Micro-F1, mean of {len(columns)} sets")
    axes.margins(y=0.1)
    axes.spines[["top", "right"]].set_visible(False)
    note = (
        "* With the threshold that suits the test images' true labels best. mldr chooses its own."
    )
    axes.text(1, 0.02, note, transform=axes.transAxes, ha="right", color=grey, fontsize=8.5)
    figure.savefig(path, dpi=150)


def _probe(points: Tensor, truth: Tensor, others: Tensor) -> Tensor:
    """Ridge regression's scores for the `others`."""
    mean = truth.float().mean(0)
    gram = points.T @ points + RIDGE * torch.eye(points.shape[1])
    return others @ torch.linalg.solve(gram, points.T @ (truth.float() - mean)) + mean


def thresholded(scores: Tensor, truth: Tensor) -> Tensor:
    """The labels by the threshold or top-k that suits the truth best."""
    return torch.from_numpy(best_threshold(scores.numpy(), truth.numpy()))
