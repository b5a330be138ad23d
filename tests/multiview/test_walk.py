import numpy as np
import pytest
import torch
from torch.nn.functional import normalize

from mldr.multiview import Settings
from mldr.multiview.walk import build_walk, propagate


def omega(first, second, kind):
    cosines = first @ second.T
    if kind == "paper":
        return np.exp(cosines**2 / np.quantile(cosines**2, 0.5, method="lower"))
    squares = 2 - 2 * cosines
    return np.exp(-squares / np.quantile(squares, 0.5, method="lower"))


def dense(views, labels, settings, bayesian):
    """Eqs. 3 to 10, as the paper prints them."""
    transitions, stationary, priors = [], [], []
    for i, view in enumerate(views):
        cosines = view @ view.T - 9 * np.eye(len(view))
        linked = cosines >= np.sort(cosines)[:, [-settings.k]]
        weights = omega(view, view, settings.weights) * linked
        weights = weights + weights.T
        transitions.append(weights / weights.sum(1, keepdims=True))
        stationary.append(weights.sum(1) / weights.sum())
        others = views[:i] + views[i + 1 :]
        agreement = sum(np.trace(omega(view, other, settings.weights)) for other in others)
        priors.append(agreement if bayesian else 1)
    priors = np.array(priors) / sum(priors)
    pi = priors @ np.array(stationary)
    posterior = np.array(stationary) * priors[:, None] / pi
    walk = (np.array(transitions) * posterior[:, :, None]).sum(0)
    big_pi = np.diag(pi)
    laplacian = big_pi - (big_pi @ walk + walk.T @ big_pi) / 2
    return settings.eta * np.linalg.inv(settings.eta * big_pi + laplacian) @ big_pi @ labels, priors


def noisy_views(noises, count=70, dim=4):
    random = torch.Generator().manual_seed(0)
    latent = torch.randn(count, dim, generator=random)
    return [
        normalize(latent + noise * torch.randn(count, dim, generator=random)) for noise in noises
    ]


@pytest.mark.parametrize("bayesian", [True, False])
@pytest.mark.parametrize(("weights", "eta"), [("paper", 1), ("paper", 10), ("gaussian", 0.1)])
def test_sparse_propagation_equals_eq_10_solved_densely(weights, eta, bayesian):
    views, settings = noisy_views([0.2, 0.5, 1.5]), Settings(k=6, weights=weights, eta=eta)
    labels = np.zeros((70, 3))
    labels[:6] = 2 * np.tile(np.eye(3), (2, 1)) - 1
    expected, priors = dense([view.double().numpy() for view in views], labels, settings, bayesian)
    walk = build_walk(views, settings, bayesian)
    np.testing.assert_allclose(walk.priors, priors, atol=1e-5)
    np.testing.assert_allclose(propagate(walk, torch.tensor(labels), eta), expected, atol=1e-5)


def test_two_nodes_by_hand():
    """Each links only to the other, so 2 f0 − f1 = 1 and 2 f1 − f0 = 0."""
    walk = build_walk([torch.eye(2), torch.eye(2)], Settings())
    scores = propagate(walk, torch.tensor([[1.0], [0.0]]), eta=1)
    assert scores[:, 0].tolist() == pytest.approx([2 / 3, 1 / 3])


def test_a_view_that_disagrees_gets_the_least_prior():
    priors = build_walk(noisy_views([0.1, 0.1, 5]), Settings()).priors
    assert priors[2] < 0.8 * priors[:2].min()


def test_eq_3_does_not_overflow_in_many_dimensions():
    """The median squared cosine is near 0.0002, so a duplicate's weight would be exp(5000)."""
    views = [torch.cat([view, view[:2]]) for view in noisy_views([0.1, 0.1], dim=2000)]
    transitions = build_walk(views, Settings(k=5, weights="paper")).transitions.to_dense()
    torch.testing.assert_close(transitions.sum(1), torch.ones(72, dtype=torch.float64))
