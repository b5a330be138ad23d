"""Bayesian logistic regression on top of the zero-shot logits.

There is a shift and a slope that all labels share, one of each for every label, and each label's
linear terms on the views. A label's name is either informative, and the fit then starts from its
zero-shot logit, or it is not, and the fit starts from zero. See Rasmussen and Williams, Gaussian
Processes for Machine Learning, section 3.4, for the Laplace approximation and its evidence.
"""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import logsigmoid

from mldr.inference.tagging.label_terms import Views

# The priors' standard deviations, in logits.
SHARED_SHIFT, SHARED_SLOPE = 1.0, 0.3
SLOPE_PER_SHIFT = 0.1
WIDTHS = [(shift, linear) for shift in (0.5, 1.5) for linear in (2.0, 4.0, 8.0)]
NAMELESS_WIDTHS = [(shift, linear) for shift in (0.3, 1.0) for linear in (1.0, 2.0, 4.0, 8.0)]
# Shares of the labels whose names are informative, and how likely each is beforehand.
INFORMATIVE = (0.02, 0.5, 0.9, 0.995)
USUAL_CHANCES, NARROW_CHANCES = (0.002, 0.002, 0.02, 0.976), (0.05, 0.05, 0.1, 0.8)
NEWTON_STEPS = 10


class Judged(NamedTuple):
    """Some judged images. The tensors are (images, labels); a weight of 0 leaves a cell out."""

    views: Views
    logits: Tensor
    truth: Tensor
    weights: Tensor


class Coefficients(NamedTuple):
    """What to add to the logits: slope × logits + bias + weights · views."""

    weights: Tensor
    slope: Tensor
    bias: Tensor


class Prior(NamedTuple):
    """For each label, how far its name is trusted, from 0 to 1, and its prior's two widths."""

    trust: Tensor
    shift: Tensor
    linear: Tensor


def fit_few(judged: Judged, pivot: Tensor, narrow: bool) -> tuple[Coefficients, Prior]:
    """The modes under several priors, averaged by their evidence; and the mean of those priors.

    pivot: (labels,), the typical logit, about which a label's own slope turns.
    narrow: whether the images all look alike to the model, where names more often mean little.
    Time is cubic in the images.
    """
    kernel = judged.views.kernel() / judged.views.count
    named, widths, for_name = _average(judged, kernel, pivot, WIDTHS)
    blind = judged._replace(logits=torch.zeros_like(judged.logits))
    nameless, other_widths, against = _average(blind, kernel, 0 * pivot, NAMELESS_WIDTHS)

    shares, chances = pivot.new_tensor([INFORMATIVE, NARROW_CHANCES if narrow else USUAL_CHANCES])
    either = torch.stack([shares.log()[:, None] + for_name, (1 - shares).log()[:, None] + against])
    trust = (chances.log() + either.logsumexp(0).sum(1)).softmax(0) @ either.softmax(0)[0]
    fit = Coefficients(
        nameless.weights.lerp(named.weights, trust[:, None]),
        trust * (1 + named.slope) - 1,
        nameless.bias.lerp(named.bias, trust),
    )
    return fit, Prior(trust, *other_widths[:, None].lerp(widths[:, None], trust))


def _average(
    judged: Judged, kernel: Tensor, pivot: Tensor, priors: list[tuple[float, float]]
) -> tuple[Coefficients, Tensor, Tensor]:
    """The mean fit under these widths, the mean widths, and each label's log evidence."""
    logits, truth, weights = (part.T for part in judged[1:])
    turned = SLOPE_PER_SHIFT * (logits - pivot[:, None])
    own = 1 + turned[:, :, None] * turned[:, None]
    modes = [
        _mode(shift**2 * own + linear**2 * kernel, logits, truth, weights)
        for shift, linear in priors
    ]
    duals, shared, evidence = map(torch.stack, zip(*modes, strict=True))
    shares, widths = evidence.sum(1).softmax(0), logits.new_tensor(priors)
    for_own, for_linear = torch.einsum("p,pw,pli->wli", shares, widths**2, duals)
    shift, slope = shares @ shared
    turn = SLOPE_PER_SHIFT * (for_own * turned).sum(1)
    fit = Coefficients(
        judged.views.combine(for_linear.T / judged.views.count),
        SHARED_SLOPE * slope + turn,
        SHARED_SHIFT * shift + for_own.sum(1) - turn * pivot,
    )
    return fit, shares @ widths, shares @ evidence


def _mode(
    kernel: Tensor, logits: Tensor, truth: Tensor, weights: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """The dual coefficients (labels, images), the shared terms, and each log evidence."""
    basis = torch.stack([torch.full_like(logits, SHARED_SHIFT), SHARED_SLOPE * logits], dim=-1)
    eye, revised = torch.eye(logits.shape[1], device=logits.device), logits

    def factors(curvature: Tensor, wanted: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        root = (weights * curvature).sqrt()[..., None]
        factor = torch.linalg.cholesky(eye + root * kernel * root.mT)
        sides = torch.cat([basis, wanted[..., None]], dim=-1)
        half = torch.linalg.solve_triangular(factor, root * sides, upper=False)
        solved = root * torch.linalg.solve_triangular(factor.mT, half, upper=True)  # MPS has these
        return factor, solved, eye.new_ones(2).diag() + (basis.mT @ solved[..., :2]).sum(0)

    for _ in range(NEWTON_STEPS):
        chance = revised.sigmoid()
        curvature = (chance * (1 - chance)).clamp_min(0.01)  # the floor damps the step
        _, solved, precision = factors(curvature, revised - logits + (truth - chance) / curvature)
        shared = torch.linalg.solve(precision, (basis * solved[..., 2:]).sum((0, 1)))
        duals = solved[..., 2] - solved[..., :2] @ shared
        own = (kernel @ duals[..., None])[..., 0]
        mode = logits + basis @ shared + own
        revised = revised.lerp(mode, 0.7)
    factor, _, precision = factors(mode.sigmoid() * (-mode).sigmoid(), mode)
    cost = (duals * own).sum(1) + 2 * factor.diagonal(dim1=1, dim2=2).log().sum(1)
    cost += (shared @ shared + precision.logdet()) / len(logits)
    return duals, shared, (weights * logsigmoid((2 * truth - 1) * mode)).sum(1) - cost / 2


def fit_many(
    blocks: Callable[[], Iterable[Judged]], pivot: Tensor, prior: Prior, steps: int
) -> Coefficients:
    """The mode under one prior, by L-BFGS. Time is linear in the images, which come in blocks."""
    views = next(iter(blocks())).views
    trust, shift, linear = prior.trust, prior.shift, prior.linear[:, None] / views.count**0.5
    directions, own = pivot.new_zeros(len(pivot), views.width), pivot.new_zeros(2, len(pivot))
    shared = pivot.new_zeros(2)
    # Shifts and slopes are much stiffer than the rest, so they are solved for in smaller units.
    unit = 0.1

    def current() -> Coefficients:
        turn = unit * shift * SLOPE_PER_SHIFT * own[1]
        bias = unit * (unit * SHARED_SHIFT * shared[0] + shift * own[0]) - turn * pivot
        slope = trust * (1 + unit**2 * SHARED_SLOPE * shared[1]) - 1 + turn
        return Coefficients(linear * directions, slope, bias)

    def loss() -> float:
        """The gradient is written out, as callers may be in inference mode."""
        fit, gradient, (by_bias, by_slope) = current(), directions.clone(), torch.zeros_like(own)
        priors = (directions, unit * own, unit**2 * shared)
        total = sum(float(part.square().sum()) for part in priors) / 2
        for seen, logits, truth, weights in blocks():
            revised = logits * (1 + fit.slope) + fit.bias + seen.project(fit.weights)
            errors = weights * (revised.sigmoid() - truth)
            gradient += linear * seen.combine(errors)
            by_bias += errors.sum(0)
            by_slope += (errors * logits).sum(0)
            total -= float((weights * logsigmoid((2 * truth - 1) * revised)).sum())
        by_own = torch.stack([by_bias, SLOPE_PER_SHIFT * (by_slope - pivot * by_bias)])
        by_shared = torch.stack([SHARED_SHIFT * by_bias.sum(), SHARED_SLOPE * trust @ by_slope])
        directions.grad = gradient
        own.grad = unit * (shift * by_own + unit * own)
        shared.grad = unit**2 * (by_shared + unit**2 * shared)
        return total

    torch.optim.LBFGS(
        [directions, own, shared], 1, steps, history_size=10, line_search_fn="strong_wolfe"
    ).step(loss)
    return current()
