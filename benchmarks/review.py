"""What judged images do for the others: a few examples a label, and the review loop.

python -m benchmarks.review --data-dir DATA
"""

import numpy as np
import torch
from torch import Tensor

from benchmarks.tagging_data import Task, language_task, micro_f1, options, show

PER_LABEL = 5
JUDGED = 50


def main() -> None:
    parser = options(__doc__)
    parser.add_argument("--draws", type=int, default=5)
    given = parser.parse_args()
    for source in given.sources:
        task = language_task(source, given.data_dir, given.from_images)
        examples_table(source, task, given.draws)
        review_table(source, task, given.draws)


def examples_table(source: str, task: Task, draws: int) -> None:
    """Five images that have each label, judged for all labels or for that label alone."""
    before, results = task.tag(), []
    for draw in range(draws):
        picked = pick_examples(task.truth, draw)
        judged = picked.any(1)
        runs = (before, judge(task, judged[:, None]), judge(task, picked))
        results.append([micro_f1(run[~judged], task.truth[~judged]) for run in runs])
    names = ["no examples", "five a label, fully judged", "five a label, positives only"]
    _show(f"{source}: micro-F1 on the other images", names, np.array(results))


def review_table(source: str, task: Task, draws: int) -> None:
    """All are scored on the images that neither way judged, so removing hard ones gains nothing."""
    tags = task.fit()[1]
    uncertain = _mask(tags.uncertainty.topk(min(JUDGED, len(task.truth) // 4)).indices, task)
    reviewed = judge(task, uncertain[:, None])
    others, everything = [], []
    for draw in range(draws):
        order = torch.randperm(len(task.truth), generator=torch.Generator().manual_seed(draw))
        random = _mask(order[: int(uncertain.sum())], task)
        runs, rest = (tags.labels, reviewed, judge(task, random[:, None])), ~(uncertain | random)
        others.append([micro_f1(run[rest], task.truth[rest]) for run in runs])
        everything.append([micro_f1(run, task.truth) for run in runs])
    names = ["none judged", "the least certain judged", "as many at random"]
    _show(f"{source}: micro-F1 on the other images", names, np.array(others))
    _show(f"{source}: micro-F1 on all images, the judged included", names, np.array(everything))


def pick_examples(truth: Tensor, seed: int) -> Tensor:
    """bool (images, labels): for each label, a few of the images that have it."""
    luck = torch.rand(truth.shape, generator=torch.Generator().manual_seed(seed)) + truth
    return torch.zeros_like(truth).scatter_(0, luck.topk(PER_LABEL, dim=0).indices, True) & truth


def judge(task: Task, cells: Tensor) -> Tensor:
    """The labels after the true ones were given for `cells`, bool (images, labels or 1)."""
    return task.tag(torch.where(cells, task.truth.to(torch.int8), -1))


def _mask(rows: Tensor, task: Task) -> Tensor:
    return torch.zeros(len(task.truth), dtype=torch.bool).index_fill_(0, rows, True)


def _show(title: str, names: list[str], results: np.ndarray) -> None:
    """results: (draws, ways), the first way being the baseline."""
    gains = (results - results[:, :1]).T
    rows = [
        [name, column.mean(), f"{gain.mean():+.3f}", f"{gain.min():+.3f}"]
        for name, column, gain in zip(names, results.T, gains, strict=True)
    ]
    show(title, ["", "mean", "gain", "least gain"], rows)


if __name__ == "__main__":
    main()
