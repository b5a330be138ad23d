import numpy as np
import pytest

from mldr.report import best_threshold as module


@pytest.mark.parametrize("seed", range(8))
def test_no_threshold_or_top_k_does_better(seed, monkeypatch):
    monkeypatch.setattr(module, "row_blocks", lambda _: [slice(7), slice(7, None)])
    random = np.random.default_rng(seed)
    truth = random.integers(-1, 2, (20, 4))
    shift = seed % 2 * 3 * random.normal(size=(20, 1))  # which only a top-k withstands
    scores = (truth + random.normal(size=truth.shape) + shift).round(1)

    def f1(labels):
        return 2 * (labels & (truth == 1)).sum() / (labels[truth >= 0].sum() + (truth == 1).sum())

    places = (-scores).argsort(1, kind="stable").argsort(1)
    choices = [scores >= cut for cut in scores.flat] + [places <= k for k in range(4)]
    assert f1(module.best_threshold(scores, truth)) == max(map(f1, choices))
