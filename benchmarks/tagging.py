"""How well `mldr tag` does on labelled sets, with no true label and with a few judged images.

python -m benchmarks.tagging --data-dir DATA [--sources SET ...] [--tables NAME ...]
"""

import argparse
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np
import torch
from torch import Tensor

from benchmarks import review
from benchmarks.judged_curve import curve_table, draw_curve, thresholded
from benchmarks.measure import timed
from benchmarks.tagging_data import EIGHT_SETS, Task, language_task, micro_f1, show, trunk_features
from mldr.inference import Prediction, predict_labels
from mldr.inference.tagging import appearance, competition
from mldr.inference.tagging.records import ImageFeatures, Vocabulary
from mldr.metrics import evaluate
from mldr.models.vision_language import DEFAULT_MODEL, prompt_vectors
from mldr.spaces import open_space
from mldr.workflows.projection import fit_head

HALVES = {"all": slice(None), "even rows": slice(0, None, 2), "odd rows": slice(1, None, 2)}
ABSENT = ["submarine", "microscope", "kangaroo", "harp", "chessboard"]
PROMPTS = {
    "aquarium": "{} in an aquarium",
    "clothing": "a person wearing {}",
    "home": "a room with a {}",
    "safety": "a construction worker with {}",
}
APPEARANCES = [
    {"AXES": axes, "RIDGE": ridge, "PRIOR_IMAGES": prior}
    for axes, ridge in ((32, 2.0), (128, 0.5), (128, 2.0), (128, 8.0))
    for prior in (2.0, 20.0)
]
TABLES = ("main", "judged", "partial", "seen", "ablation", "folders", "absent", "calibration")

Figures = dict[str, float]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data-dir", type=Path, required=True)
    parser.add_argument("--sources", nargs="+", default=EIGHT_SETS, help="names, tables or .npz")
    choices = [*TABLES, "precision", "left-out", "curve", "prompts", "speed", "muldr"]
    parser.add_argument("--tables", nargs="+", choices=choices, default=TABLES[:2])
    parser.add_argument("--draws", type=int, default=3, help="of judged images")
    parser.add_argument("--picture", type=Path, help="where to draw the table `curve`")
    parser.add_argument("--least", type=int, default=10, help="images that a label must have")
    parser.add_argument("--from-images", action="store_true", help="even if features are ready")
    parser.add_argument("--space", default="vectors/glove-100d.txt.gz", help="for Mul-DR")
    parser.add_argument("--seeds", type=int, default=5, help="for Mul-DR")
    given = parser.parse_args()
    tables: dict[str, Callable[[Task], Figures]] = {
        "main": main_table,
        "judged": partial(review.judged_table, count=given.draws),
        "partial": partial(review.partial_table, count=given.draws),
        "curve": curve_table,
        "precision": review.precision_table,
        "seen": review.seen_table,
        "ablation": ablation_table,
        "folders": folders_table,
        "absent": absent_table,
        "calibration": calibration_table,
        "speed": speed_table,
    }
    tasks = {}
    for source in given.sources if given.tables != ["muldr"] else []:
        task = language_task(source, given.data_dir, given.from_images)
        tasks[source] = task.labels((task.truth.sum(0) >= given.least).nonzero()[:, 0].tolist())
    for name in given.tables:
        if name == "muldr":
            muldr_tables(given.data_dir, given.from_images, given.space, given.seeds)
            continue
        if name == "prompts":
            columns = {s: prompt_table(tasks[s], PROMPTS[s]) for s in PROMPTS if s in tasks}
        elif name == "left-out":
            columns = left_out_table(tasks)
        else:
            columns = {source: tables[name](task) for source, task in tasks.items()}
        show_columns(name, columns)
        if name == "curve" and given.picture:
            draw_curve(given.picture, list(columns.values()))


def show_columns(title: str, columns: Mapping[str, Figures]) -> None:
    """A column for each source, and their mean."""
    names = dict.fromkeys(name for column in columns.values() for name in column)
    rows = [[column.get(name, np.nan) for column in columns.values()] for name in names]
    header = ["", *(Path(source).name for source in columns), "mean"]
    show(title, header, [[name, *row, np.mean(row)] for name, row in zip(names, rows, strict=True)])


def main_table(task: Task) -> Figures:
    inputs = task.inputs()
    runs = {method: inputs.predict(method) for method in ("exdap", "dmp", "tramp")}
    tags, cosines = runs["tramp"], inputs.evidence.cosines
    stock = Prediction(thresholded(cosines, task.truth), cosines)
    return _f1_and_map({"stock, threshold from the truth": stock, **runs}, task) | {
        "decisions that a saved tagger keeps": float(
            (tags.tagger.anonymous().predict(inputs.images).labels == tags.labels).float().mean()
        ),
        "labels an image": float(tags.labels.sum(1).float().mean()),
        "true labels an image": float(task.truth.sum(1).float().mean()),
    }


def prompt_table(task: Task, prompt: str) -> Figures:
    words = task.vocabulary
    own = prompt_vectors(DEFAULT_MODEL, words.names, templates=[prompt])
    runs = {"no prompt": words.vectors, "prompt alone": own, "--prompt": own + words.vectors}
    tasks = {k: replace(task, vocabulary=replace(words, vectors=v)) for k, v in runs.items()}
    return _f1_and_map({name: each.fit()[1] for name, each in tasks.items()}, task)


def ablation_table(task: Task) -> Figures:
    images, words = ImageFeatures(**task.arrays), task.vocabulary
    whole = replace(task, arrays={"embeddings": images.embeddings})
    never = -words.vectors.mean(0, keepdim=True)  # a background word that no image matches
    tagger, tags = task.fit()
    with patch.object(competition, "BACKGROUND_PENALTY", 0.0):
        unpenalised = task.fit()[1]
    with patch("mldr.inference.tagging.fitting.fit_appearance", lambda *_: None):
        unseen = task.fit()[1]
    runs = {
        "whole image alone": whole.fit(alone=True)[1],
        "+ regions": task.fit(alone=True)[1],
        "+ thresholds": replace(tagger, appearance=None, graph=None).predict(images),
        "+ visual prototypes (DMP)": replace(tagger, graph=None).predict(images),
        "+ the graph (TraMP)": tags,
        "without regions": whole.fit()[1],
        "without background": replace(task, vocabulary=replace(words, background=never)).fit()[1],
        "without penalties": unpenalised,
        "without visual prototypes": unseen,
    }
    return _f1_and_map(runs, task)


def left_out_table(tasks: Mapping[str, Task]) -> dict[str, Figures]:
    """What the appearance step gains on each set, with the constants that suit the others best."""

    def figures(task: Task, **constants: float) -> np.ndarray:
        with patch.multiple(appearance, **constants):
            return np.array([*_f1_and_map({"": task.fit()[1]}, task).values()])

    # With endless prior images the step has no weight.
    grid = [{"PRIOR_IMAGES": torch.inf}, *APPEARANCES]
    found = np.array([[figures(task, **each) for each in grid] for task in tasks.values()])
    columns = {}
    for row, source in enumerate(tasks):
        chosen = np.delete(found, row, 0).sum((0, 2)).argmax()
        f1, mean_ap = found[row, chosen] - found[row, 0]
        columns[source] = {"gain in F1": f1, "gain in mAP": mean_ap}
        columns[source] |= {key: grid[chosen].get(key, np.nan) for key in APPEARANCES[0]}
    return columns


def folders_table(task: Task) -> Figures:
    """What transduction gains in micro-F1 on small and skewed folders, and what copies change."""
    found = {}
    for name, parts in hard_cases(task):
        runs = [[micro_f1(x.tag(alone=off), x.truth) for off in (True, False)] for x in parts]
        found[name] = float(np.diff(runs).mean())
    few = task.rows(slice(100))
    crowded = few.rows([*range(len(few.truth)), *[0] * 50]).tag()[: len(few.truth)]
    return found | {
        "images of 100 changed by 50 copies": float((crowded != few.tag()).any(1).sum())
    }


def hard_cases(task: Task) -> Iterator[tuple[str, Iterator[Task]]]:
    """Seeded small folders, folders in which every image has one given label, and short lists."""
    random = np.random.default_rng(0)
    images, labels = task.truth.shape

    def some(count: int, of: int) -> list[int]:
        return random.permutation(of)[:count].tolist()

    for size, draws in ((1, 40), (16, 20), (200, 5)):
        yield f"{size} images", (task.rows(some(size, images)) for _ in range(draws))
    present = task.truth.any(0).nonzero()[:, 0]
    chosen = present[some(10, len(present))]
    yield "one-label folders", (task.rows(task.truth[:, label]) for label in chosen)
    for size in (1, 2, 3):
        lists = (some(size, labels) for _ in range(5))
        yield f"lists of {size}", (task.labels(columns) for columns in lists)


def absent_table(task: Task) -> Figures:
    """Images tagged with labels from elsewhere or, harder, with the set's own that they lack."""
    words, extra = task.vocabulary, len(ABSENT)
    vectors = torch.cat([words.vectors, prompt_vectors(DEFAULT_MODEL, ABSENT)])
    longer = replace(words, names=[*words.names, *ABSENT], vectors=vectors)
    mixed = Task(task.arrays, longer, torch.nn.functional.pad(task.truth, (0, extra)))
    only = mixed.labels(range(len(words.names), len(vectors)))
    taken_out = np.random.default_rng(0).permutation(len(words.names))[:5]
    rests = [task.rows(~task.truth[:, label]).tag()[:, label] for label in taken_out]
    return {
        "five beside the true labels": float(mixed.tag()[:, -extra:].any(1).float().mean()),
        "five alone": float(only.tag().any(1).float().mean()),
        "a true label, its images removed": float(torch.cat(rests).float().mean()),
    }


def calibration_table(task: Task) -> Figures:
    """The share of each band of scores that is true."""
    bands = (task.fit()[1].scores * 5).long().clamp(max=4)
    return {
        f"{band / 5:.1f}–{(band + 1) / 5:.1f}": float(task.truth[bands == band].float().mean())
        for band in range(5)
    }


def speed_table(task: Task) -> Figures:
    """Seconds for the set's regions under new, distinct embeddings."""
    found, luck = {}, torch.Generator().manual_seed(0)

    def enlarged(size: int) -> Task:
        large = task.rows(torch.arange(size) % len(task.truth))
        whole = large.arrays["embeddings"].float()
        large.arrays["embeddings"] = whole + whole.std() * torch.randn(whole.shape, generator=luck)
        return large

    enlarged(200).fit(enlarged(200).truth)  # what is imported on first use
    for size in (5_000, 50_000):
        large = enlarged(size)
        found[f"{size:,} images, all judged"] = timed(large.fit, large.truth).seconds
    for size in (20_000, 80_000):
        large = enlarged(size)
        found[f"{size:,} images"] = timed(large.fit).seconds
        large = large.rows(torch.arange(size) * (torch.arange(size) % 2))
        found[f"{size:,} images, half identical"] = timed(large.fit).seconds
    return found


def muldr_tasks(data_dir: Path, from_images: bool, space: str, seeds: int) -> Iterator[Task]:
    """Natural Scene, as heads trained on Scene see it."""
    vectors = open_space(space, data_dir).vectors
    seen, seen_truth, seen_names = trunk_features("scene", data_dir, from_images)
    features, truth, names = trunk_features("natural-scene", data_dir, from_images)
    targets = seen_truth.float() @ torch.from_numpy(vectors(seen_names))
    vocabulary = Vocabulary(names, torch.from_numpy(vectors(names)))
    for seed in range(seeds):
        embeddings = fit_head(seen, targets, seed)(features)
        yield Task({"embeddings": embeddings, "features": features}, vocabulary, truth)


def muldr_tables(data_dir: Path, from_images: bool, space: str, seeds: int) -> None:
    tasks = list(muldr_tasks(data_dir, from_images, space, seeds))
    rows = []
    for half, taken in HALVES.items():
        parts = [task.rows(taken) for task in tasks]
        runs = [_muldr_methods(part) for part in parts]
        for method in runs[0] if half == "all" else ["default"]:
            f1 = [micro_f1(run[method], parts[0].truth) for run in runs]
            hamming = np.mean([(run[method] != parts[0].truth).float().mean() for run in runs])
            rows.append([method, half, np.mean(f1), min(f1), max(f1), float(hamming)])
    header = ["", "", "micro-F1", "lowest", "highest", "Hamming loss"]
    show(f"Mul-DR, Scene → Natural Scene: {seeds} seeds", header, rows)
    show_columns("Mul-DR, first seed", {"natural-scene": folders_table(tasks[0])})


def _muldr_methods(task: Task) -> dict[str, Tensor]:
    images = ImageFeatures(**task.arrays)
    tagger, tags = task.fit()
    return {
        "self-trained TraMP": predict_labels(images.embeddings, task.vocabulary.vectors).labels,
        "transduction off": task.tag(alone=True),
        "centroids alone": replace(tagger, neighbours=None).predict(images).labels,
        "default": tags.labels,
    }


def _f1_and_map(runs: Mapping[str, Prediction], task: Task) -> Figures:
    names = task.vocabulary.names
    found = {k: evaluate(run.labels, run.scores, task.truth, names) for k, run in runs.items()}
    return {
        f"{title}, {name}": found[name][key]
        for title, key in (("F1", "micro_f1"), ("mAP", "map"))
        for name in runs
    }


if __name__ == "__main__":
    main()
