"""The paper's algorithms, against dense versions and cases worked by hand."""

import numpy as np
import pytest
import torch

from mldr import predict_labels
from mldr.inference.prototypes import build_prototypes
from tests.inference.helpers import (
    at_degrees,
    dense_dmp,
    dense_prototypes,
    dense_tramp,
    problem,
    shifted_problem,
    unit,
)

AXES = np.eye(2)


def test_exdap_by_hand():
    result = predict_labels([[1.0, 0.8], [0.9, 0.0]], [[1, 0], [0.6, 0.8]], "exdap")
    assert result.scores == pytest.approx(np.array([[0.4, 1], [0.9, 0]]), abs=1e-6)
    assert result.labels.tolist() == [[False, True], [True, False]]


@pytest.mark.parametrize("labels", [5, 40])
def test_exdap_is_least_squares(labels, caplog):
    embeddings, vectors, _ = problem(30, labels)
    expected = np.linalg.lstsq(vectors.T, embeddings.T, rcond=None)[0].T
    assert predict_labels(embeddings, vectors, "exdap").scores == pytest.approx(expected, abs=1e-5)
    assert ("cannot tell 40 labels apart" in caplog.text) == (labels == 40)


def test_dmp_by_hand():
    result = predict_labels(at_degrees(10, 40), AXES, "dmp", literal=True, self_train=False)
    cos = np.cos(np.radians(np.arange(91)))  # the prototypes lie at 0, 45 and 90 degrees
    expected = [[cos[10] - cos[80], cos[35] - cos[10]], [cos[5] - cos[50], cos[5] - cos[40]]]
    assert result.labels.tolist() == [[True, False], [True, True]]
    assert result.scores == pytest.approx(np.array(expected), abs=1e-5)


def test_self_training_by_hand():
    images = torch.tensor(at_degrees(20, 30, 44, 50, 60, 70))
    prototypes = build_prototypes(images, torch.eye(2), self_train_k=2, literal=True)
    assert prototypes.sets.tolist() == [[True, False], [False, True], [True, True]]
    assert prototypes.initial.numpy() == pytest.approx(at_degrees(0, 90, 45), abs=1e-6)
    assert prototypes.vectors.numpy() == pytest.approx(at_degrees(25, 65, 47), abs=1e-6)


def test_tramp_by_hand():
    # Nodes at 0 (a), 15, 30, 45 (a and b) and 90 degrees (b). Each image links equally to the
    # nodes on its two sides, so b's scores solve x = (0 + y) / 2 and y = (x + 1) / 2.
    result = predict_labels(at_degrees(15, 30), AXES, k=2, literal=True, self_train=False)
    assert result.scores == pytest.approx(np.array([[1, 1 / 3], [1, 2 / 3]]), abs=1e-5)
    assert result.labels.tolist() == [[True, False], [True, True]]


@pytest.mark.parametrize("make", [problem, shifted_problem])
@pytest.mark.parametrize("self_train_k", [None, 10])
def test_dmp_and_tramp_equal_dense_versions(make, self_train_k):
    embeddings, vectors, _ = make(121, 4)
    sets, prototypes = dense_prototypes(embeddings, vectors, self_train_k)
    settings = {"literal": True, "self_train": bool(self_train_k), "self_train_k": self_train_k}

    labels, scores = dense_dmp(unit(embeddings) @ prototypes.T, sets)
    result = predict_labels(embeddings, vectors, "dmp", **settings)
    assert (result.labels == labels).all()
    assert result.scores == pytest.approx(scores, abs=1e-5)

    scores = dense_tramp(embeddings, sets, prototypes, 7)
    result = predict_labels(embeddings, vectors, "tramp", k=7, **settings)
    assert result.scores == pytest.approx(scores, abs=1e-3)
    assert (result.labels == ((scores > 0.6) | (scores > scores.max(1)[:, None] - 1e-6))).all()


def test_only_images_with_no_path_to_a_prototype_get_a_further_link():
    # The pair near 90 degrees link only to each other. The image at 21 degrees is nearest to the
    # prototype of a alone, but has a path, through 30 and 38 degrees, to that of both labels.
    embeddings = at_degrees(80, 81, 21, 30, 38)
    result = predict_labels(embeddings, AXES, k=1, literal=True, self_train=False)
    assert result.scores == pytest.approx(np.array([[0, 1]] * 2 + [[1, 1]] * 3), abs=1e-5)


def test_a_tie_goes_to_the_smaller_set():
    vectors = at_degrees(0, 90, 45)  # the third is the sum of the others
    result = predict_labels(at_degrees(45), vectors, "dmp", literal=True, self_train=False)
    assert result.labels.tolist() == [[False, False, True]]


@pytest.mark.parametrize("noise", [0.1, 0.4])
def test_the_search_finds_the_set_that_trying_them_all_does(noise):
    embeddings, vectors, _ = problem(200, 14, noise, largest=4)
    sets, prototypes = dense_prototypes(embeddings, vectors)
    labels, scores = dense_dmp(unit(embeddings) @ prototypes.T, sets)
    result = predict_labels(embeddings, vectors, "dmp", literal=True, self_train=False)
    same = (result.labels == labels).all(1)
    assert same.mean() >= 0.99
    # A score is too sure where the search did not meet the best rival set, and is never too shy.
    excess = (np.abs(result.scores) - np.abs(scores))[same]
    assert excess.min() > -1e-4 and excess.mean() < 0.01


def test_among_many_labels_the_prototypes_are_the_single_labels_and_the_likely_sets():
    _, vectors, _ = problem(1, 40)
    embeddings = torch.tensor(vectors[[3, 3, 7]] + vectors[[5, 5, 9]])
    prototypes = build_prototypes(embeddings, torch.tensor(vectors), literal=True)
    found = [row.nonzero()[:, 0].tolist() for row in prototypes.sets]
    assert found == [[label] for label in range(40)] + [[3, 5], [7, 9]]
