import numpy as np
import pytest
import torch
from sklearn.metrics.pairwise import euclidean_distances, rbf_kernel
from sklearn.svm import LinearSVC, LinearSVR

from mldr.multiview import projection
from mldr.multiview.projection import fit_regression, fit_support_vectors
from mldr.multiview.settings import ProjectionSettings
from mldr.multiview.svm import fit_kernel_map, fit_machines
from tests.multiview.helpers import animals

RIDGE = 0.01


@pytest.fixture
def problem():
    random = np.random.default_rng(0)
    features = random.normal(size=(120, 8))
    outputs = features @ random.normal(size=(8, 3)) + random.normal(size=(120, 3))
    weights = random.uniform(0.5, 2, 120)
    return features, outputs, weights / weights.sum()


def solve(features, lower, upper, weights, **options):
    tensors = map(torch.tensor, (features, lower, upper, weights))
    return fit_machines(*tensors, RIDGE, **options).numpy()


def test_classifiers_equal_liblinear(problem):
    features, outputs, weights = problem
    bounds = np.where(outputs > 0, 1, -np.inf), np.where(outputs > 0, np.inf, -1)
    ours = solve(features, *bounds, weights, tolerance=1e-6)
    for column in range(3):
        peer = LinearSVC(C=0.5 / RIDGE, fit_intercept=False, dual=False, tol=1e-9)
        peer.fit(features, outputs[:, column] > 0, weights)
        np.testing.assert_allclose(ours[:, column], peer.coef_[0], atol=1e-3)


def test_regressors_equal_liblinear(problem):
    features, outputs, weights = problem
    ours = solve(features, outputs - 0.8, outputs + 0.8, weights, tolerance=1e-6)
    loss = "squared_epsilon_insensitive"
    peer = LinearSVR(
        C=0.5 / RIDGE, epsilon=0.8, loss=loss, fit_intercept=False, dual=False, tol=1e-9
    )
    for column in range(3):
        peer.fit(features, outputs[:, column], weights)
        np.testing.assert_allclose(ours[:, column], peer.coef_, atol=1e-3)


def test_not_converging_is_a_warning(problem, caplog):
    features, outputs, weights = problem
    solve(features, outputs - 0.8, outputs + 0.8, weights, max_steps=1)
    assert "3 support vector machines did not converge" in caplog.text


def test_kernel_map_is_exact_on_its_landmarks_even_with_duplicates(problem):
    features = np.concatenate([problem[0], problem[0][:30]]) * 1000 + 5000
    points = torch.tensor(features).float()
    mapped = fit_kernel_map(points, 500, seed=0)(points)
    expected = rbf_kernel(features, gamma=1 / euclidean_distances(features, squared=True).mean())
    np.testing.assert_allclose(mapped @ mapped.T, expected + 1, atol=1e-3)


def least_squares(features, targets):
    padded = torch.nn.functional.pad(features, (0, 1), value=1)
    solution = torch.linalg.lstsq(padded, targets).solution
    return lambda others: others @ solution[:-1] + solution[-1]


@pytest.mark.parametrize("method", ["svm", "sampled", "regression"])
def test_projections_give_probabilities_and_vectors(method, monkeypatch):
    features, classes, signatures = map(torch.tensor, animals(30))
    signatures[:, 0] = False  # an attribute that no auxiliary class has
    vectors = signatures.float() @ torch.randn(8, 5, generator=torch.Generator().manual_seed(0)) + 3
    targets = {"attributes": signatures[classes[:300]], "words": vectors[classes[:300]]}
    if method == "sampled":
        monkeypatch.setattr(projection, "MOST_INSTANCES", 200)
    if method == "regression":
        fitted = fit_regression(lambda target: least_squares(features[:300], target), targets)
    else:
        fitted = fit_support_vectors(
            features[:300], classes[:300], targets, ProjectionSettings(), 0
        )
    views = fitted(features[300:])
    assert 0 < views["attributes"].min() < views["attributes"].max() < 1
    assert ((views["attributes"] > 0.5) == signatures[classes[300:]]).float().mean() > 0.97
    assert (views["words"] - vectors[classes[300:]]).square().mean() < 0.15 * vectors.var(0).mean()
