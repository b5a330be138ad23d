"""Learning from judged images: a logistic regression that starts from the zero-shot logits."""

import torch
from torch import Tensor
from torch.nn.functional import softplus

from mldr.tagging.probe import Probe

# Prior standard deviations, in logits.
DIRECTION = 1.5
LABEL_BIAS = 0.5
SHARED_BIAS = 0.2
STEPS = 60


def fit_correction(logits: Tensor, points: Tensor, judgements: Tensor) -> Probe:
    """The likeliest correction of the logits, under a normal prior that there is none.

    logits, judgements: (examples, labels). points: (examples, width).

    The likelihood is that of a judgement given its image, so it does not matter that the images
    were picked for being uncertain. A label that was only ever confirmed, or only ever rejected,
    says nothing of where its cut lies, and is left alone.
    """
    telling = (judgements == 1).any(0) & (judgements == 0).any(0)
    counted, truth = (judgements >= 0) & telling, judgements == 1
    # The biases are weights too, on a constant feature.
    design = torch.cat([DIRECTION * points, points.new_full((len(points), 1), LABEL_BIAS)], dim=1)
    weights, shared = design.new_zeros(design.shape[1], len(telling)), design.new_zeros(1)

    def loss() -> float:
        revised = logits + design @ weights + SHARED_BIAS * shared
        errors = (revised.sigmoid() - truth.float()) * counted
        weights.grad = design.T @ errors + weights
        shared.grad = SHARED_BIAS * errors.sum() + shared
        misfit = (softplus(torch.where(truth, -revised, revised)) * counted).sum()
        return float(misfit + (weights.square().sum() + shared.square().sum()) / 2)

    solver = torch.optim.LBFGS(
        [weights, shared], max_iter=STEPS, history_size=10, line_search_fn="strong_wolfe"
    )
    solver.step(loss)
    bias = LABEL_BIAS * weights[-1] + SHARED_BIAS * shared * telling
    return Probe(torch.ones_like(bias), DIRECTION * weights[:-1], bias)
