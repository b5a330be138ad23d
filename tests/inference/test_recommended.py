"""The recommended settings: the prior on set size, and self-training where it helps."""

from math import comb

import numpy as np
import pytest
import torch

from mldr import predict_labels
from mldr.inference.listing import Listing
from mldr.inference.prototypes import build_prototypes
from mldr.inference.scoring import Posterior
from mldr.inference.search import Search
from tests.inference.helpers import dense_dmp, dense_prototypes, f1, problem, shifted_problem, unit

BOTH = pytest.mark.parametrize("method", ["dmp", "tramp"])


def prototypes_of(embeddings, vectors):
    return build_prototypes(torch.tensor(embeddings), torch.tensor(vectors))


def test_dmp_and_tramp_equal_dense_versions():
    embeddings, vectors, _ = problem(100, 4, noise=0.25)
    sets, prototypes = dense_prototypes(embeddings, vectors)
    sizes = prototypes_of(embeddings, vectors).scoring.sizes.exp().numpy()
    prior = [sizes[size] / comb(4, size) for size in sets.sum(1)]
    cosines = unit(embeddings) @ prototypes.T
    fits = np.log(prior) - 31 * np.sign(cosines) * np.log(np.sin(np.arccos(cosines)))

    labels, scores = dense_dmp(fits, sets)
    result = predict_labels(embeddings, vectors, "dmp")
    assert (result.labels == labels).all()
    assert result.scores == pytest.approx(scores, abs=1e-3)

    similarities = unit(embeddings) @ unit(embeddings).T - 9 * np.eye(100)
    to_images = 0.1 * ((-similarities).argsort(1).argsort(1) < 5) / 5
    to_prototypes = 0.9 * np.exp(fits) / np.exp(fits).sum(1, keepdims=True)
    scores = np.linalg.inv(np.eye(100) - to_images) @ to_prototypes @ sets
    assert predict_labels(embeddings, vectors, k=5).scores == pytest.approx(scores, abs=1e-4)


def test_the_search_gives_nearly_the_chances_that_listing_does():
    embeddings, vectors, _ = problem(50, 8, noise=0.2)
    images, vectors = torch.tensor(unit(embeddings)).float(), torch.tensor(vectors).float()
    scoring = Posterior.vague(31, 8, images.device)
    [(_, listed)] = Listing.power_set(vectors).match(images, scoring)
    [(_, searched)] = Search(vectors, patience=2, whiten=True).match(images, scoring)
    assert (searched.best() == listed.best()).all(1).float().mean() > 0.95
    assert (searched.chances() - listed.chances()).abs().mean() < 0.02


@pytest.mark.parametrize(("labels", "largest"), [(8, 1), (8, 3), (60, 2)])
def test_the_prior_on_set_size_is_that_of_the_collection(labels, largest):
    embeddings, vectors, truth = problem(300, labels, dim=64, largest=largest)
    shares = np.bincount(truth.sum(1), minlength=labels + 1) / 300
    found = prototypes_of(embeddings, vectors).scoring.sizes.exp().numpy()
    assert found == pytest.approx(shares, abs=0.03)


@BOTH
@pytest.mark.parametrize("noise", [0.05, 0.18])
def test_among_many_labels_sets_have_the_right_size_and_beat_any_top_k(method, noise):
    embeddings, vectors, truth = problem(200, 300, noise, dim=100)
    labels = predict_labels(embeddings, vectors, method).labels
    ranks = (-embeddings @ vectors.T).argsort(1).argsort(1)
    assert labels.sum() == pytest.approx(truth.sum(), rel=0.1)
    assert f1(labels, truth) > max(f1(ranks < k, truth) for k in range(1, 6)) + 0.1


@BOTH
def test_sets_larger_than_the_first_belief_are_found(method):
    embeddings, vectors, truth = problem(100, 30, 0.05, dim=100, largest=9)
    assert f1(predict_labels(embeddings, vectors, method).labels, truth) > 0.98


@BOTH
def test_self_training_mends_a_domain_shift(method):
    embeddings, vectors, truth = shifted_problem()
    assert prototypes_of(embeddings, vectors).shifted
    plain = predict_labels(embeddings, vectors, method, self_train=False).labels
    assert f1(predict_labels(embeddings, vectors, method).labels, truth) > f1(plain, truth) + 0.1


@pytest.mark.parametrize(("images", "dim", "noise"), [(3, 32, 0.1), (300, 8, 0.3), (300, 64, 0.5)])
@pytest.mark.parametrize("copies", [1, 5])
def test_plain_noise_is_not_taken_for_a_shift(images, dim, noise, copies):
    embeddings, vectors, _ = problem(images, 6, noise, dim)
    prototypes = prototypes_of(embeddings.repeat(copies, axis=0), vectors)
    assert not prototypes.shifted
    assert torch.equal(prototypes.vectors, prototypes.initial)


@BOTH
@pytest.mark.parametrize("labels", [8, 40])
@pytest.mark.parametrize("self_train", [None, True])
def test_sets_with_no_image_take_none(method, labels, self_train):
    embeddings, vectors, truth = problem(100, labels, noise=0.05)
    folder = truth[:, 0] | truth[:, 1]
    embeddings, truth = embeddings[folder].repeat(3, axis=0), truth[folder].repeat(3, axis=0)
    result = predict_labels(embeddings, vectors, method, self_train=self_train)
    assert f1(result.labels, truth) > 0.98
