"""Files of format 1, which every later version must open. See also test_checkpoint.py."""

import json
from pathlib import Path

import numpy as np
import torch

from mldr.spaces import open_space
from mldr.tagging.records import Evidence
from mldr.tagging.storage import load_tagger

FORMAT_1 = Path(__file__).parent / "fixtures" / "format-1"


def evidence():
    """Forty images with four regions each, from a formula that no library's seed can change."""
    waves = torch.arange(40 * 5 * 8, dtype=torch.float64).square().sin().float().view(40, 5, 8)
    points = 1 + 0.3 * waves
    return Evidence(points[:, 0], points[:, 1:], torch.ones(40, 4))


def test_a_saved_tagger_gives_the_scores_that_it_always_gave():
    tagger, about = load_tagger(FORMAT_1 / "saved.tagger")
    assert (list(tagger.vocabulary.names), about) == (["sea", "trees"], {"model": "some/model"})
    expected = json.loads((FORMAT_1 / "scores.json").read_text())
    np.testing.assert_allclose(tagger.predict(evidence()).scores, expected, atol=1e-3)


def test_converted_vectors_equal_their_source():
    spaces = [open_space(str(FORMAT_1 / name)) for name in ("converted.vectors", "vectors.txt")]
    np.testing.assert_allclose(*(space.vectors(["sea", "1999"]) for space in spaces), atol=1e-6)
