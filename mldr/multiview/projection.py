"""From features to the semantic views, learnt on the auxiliary classes."""

import logging
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import torch
from torch import Tensor

from mldr.multiview.settings import ProjectionSettings
from mldr.multiview.svm import fit_kernel_map, fit_machines

log = logging.getLogger(__name__)

MOST_INSTANCES = 100_000  # their kernel features are held at once: 1.2 GB with 3,000 landmarks
_EPSILON = 0.1  # of the regressors, in standard deviations of a dimension
_SUREST = 0.98  # one attribute must not be able to veto a class


@dataclass(frozen=True, eq=False)
class Projection:
    """Maps features (instances, width) to named views; the binary ones come as probabilities."""

    outputs: Callable[[Tensor], Tensor]
    widths: dict[str, int]
    binary: frozenset[str]

    def __call__(self, features: Tensor) -> dict[str, Tensor]:
        parts = self.outputs(features).split(list(self.widths.values()), dim=1)
        # Under both losses the best output is 2p − 1, so no sigmoid needs fitting (Zhang, 2004).
        return {
            name: ((part + 1) / 2).clamp(1 - _SUREST, _SUREST) if name in self.binary else part
            for name, part in zip(self.widths, parts, strict=True)
        }


def fit_support_vectors(
    features: Tensor,
    classes: Tensor,
    targets: Mapping[str, Tensor],
    settings: ProjectionSettings,
    seed: int,
) -> Projection:
    """A classifier for each column of a boolean target, and a regressor for each of the others.

    features: (instances, width). targets: each (instances, its width). classes: (instances,);
    every class has the same weight.
    """
    joined, binary = _join(targets)
    if len(features) > MOST_INSTANCES:
        log.info(f"The machines are fitted on {MOST_INSTANCES:,} of {len(features):,} instances.")
        order = torch.randperm(len(features), generator=torch.Generator().manual_seed(seed))
        rows = order[:MOST_INSTANCES]
        features, classes, joined = features[rows], classes[rows], joined[rows]
    weights = 1 / classes.bincount()[classes].float()
    weights /= weights.sum()
    centre = torch.where(binary, 0, weights @ joined)
    joined -= centre
    margin = torch.where(binary, 0, _EPSILON * (weights @ joined.square()).sqrt())
    lower = torch.where(binary & (joined < 0), -torch.inf, joined - margin)
    upper = torch.where(binary & (joined > 0), torch.inf, joined + margin)
    kernel_map = fit_kernel_map(features, settings.landmarks, seed)
    coefficients = fit_machines(kernel_map(features), lower, upper, weights, settings.ridge)
    return _named(lambda others: kernel_map(others) @ coefficients + centre, targets)


def fit_regression(
    fit: Callable[[Tensor], Callable[[Tensor], Tensor]], targets: Mapping[str, Tensor]
) -> Projection:
    """The same through any least-squares learner, such as Mul-DR's head; one model a target."""
    models = [fit(_join({name: target})[0]) for name, target in targets.items()]
    return _named(lambda others: torch.cat([model(others) for model in models], dim=1), targets)


def _join(targets: Mapping[str, Tensor]) -> tuple[Tensor, Tensor]:
    """All columns side by side, with booleans as ±1, and which columns were boolean."""
    parts = list(targets.values())
    columns = [2.0 * part - 1 if part.dtype == torch.bool else part.float() for part in parts]
    binary = [torch.full(part.shape[1:], part.dtype == torch.bool) for part in parts]
    return torch.cat(columns, dim=1), torch.cat(binary).to(parts[0].device)


def _named(outputs: Callable[[Tensor], Tensor], targets: Mapping[str, Tensor]) -> Projection:
    binary = frozenset(name for name, target in targets.items() if target.dtype == torch.bool)
    return Projection(outputs, {name: target.shape[1] for name, target in targets.items()}, binary)
