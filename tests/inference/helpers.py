"""Dense, obvious versions of the paper's methods, in NumPy and double precision."""

from itertools import combinations

import numpy as np


def unit(vectors):
    vectors = np.asarray(vectors, dtype=float)
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


def at_degrees(*angles):
    return np.stack([np.cos(np.radians(angles)), np.sin(np.radians(angles))], axis=1)


def problem(images, labels, noise=0.1, dim=32, seed=0, largest=3):
    """Noisy sums of related label vectors: embeddings, label vectors and truth."""
    random = np.random.default_rng(seed)
    vectors = unit(random.normal(size=(labels, dim)) + 0.5 * random.normal(size=dim))
    sizes = random.integers(1, min(largest, labels) + 1, size=(images, 1))
    truth = random.random((images, labels)).argsort(1) < sizes
    return truth @ vectors + noise * random.normal(size=(images, dim)), vectors, truth


def shifted_problem(images=300, labels=5):
    """As from a regressor of other labels: shrunk, and pulled towards two of the labels."""
    embeddings, vectors, truth = problem(images, labels, largest=2)
    return 0.5 * embeddings + vectors[0] + vectors[1] + unit(np.ones(32)), vectors, truth


def f1(labels, truth):
    return 2 * (labels & truth).sum() / (labels.sum() + truth.sum())


def dense_prototypes(embeddings, vectors, k=None):
    """Every non-empty set, smallest first, and its prototype, self-trained if k is given."""
    count = len(vectors)
    members = [c for size in range(count) for c in combinations(range(count), size + 1)]
    sets = np.array([[label in chosen for label in range(count)] for chosen in members])
    prototypes = unit(sets @ unit(vectors))
    if k:
        images = unit(embeddings)
        prototypes = unit([images[np.argsort(-images @ p)[:k]].mean(0) for p in prototypes])
    return sets, prototypes


def dense_dmp(fits, sets):
    """Labels and scores from each image's fit to each set."""
    scores = [fits[:, has].max(1) - fits[:, ~has].max(1) for has in sets.T]
    return sets[fits.argmax(1)], np.transpose(scores)


def dense_tramp(embeddings, sets, prototypes, k):
    count = len(embeddings)
    nodes = np.vstack([unit(embeddings), prototypes])
    squared = (1 - nodes @ nodes.T) ** 2
    kernel = np.exp(-squared / (2 * np.median(squared[np.triu_indices(len(nodes), 1)])))
    np.fill_diagonal(squared, np.inf)
    linked = squared.argsort(1).argsort(1) < k

    reaches = np.arange(len(nodes)) >= count
    for _ in range(count):
        reaches |= (linked & reaches).any(1)
    for image in np.flatnonzero(~reaches):
        linked[image, count + squared[image, count:].argmin()] = True

    weights = kernel * linked
    a = np.eye(len(nodes)) - weights / weights.sum(1, keepdims=True)
    return -np.linalg.inv(a[:count, :count]) @ a[:count, count:] @ sets
