"""Direct and indirect attribute prediction (Lampert et al., 2009)."""

from torch import Tensor

_RAREST = 0.02  # for an attribute that no auxiliary class has, or that all have


def dap(probabilities: Tensor, signatures: Tensor, auxiliary_signatures: Tensor) -> Tensor:
    """Score each class by Σ log p(attribute as in the class | instance) / its prior.

    probabilities: (instances, attributes). signatures: 0/1 (classes, attributes).
    auxiliary_signatures: the same for the auxiliary classes, whose mean is the prior.
    """
    prior = auxiliary_signatures.float().mean(0).clamp(_RAREST, 1 - _RAREST)
    probabilities, signatures = probabilities.clamp(_RAREST, 1 - _RAREST), signatures.float()
    present = (probabilities / prior).log() @ signatures.T
    absent = ((1 - probabilities) / (1 - prior)).log() @ (1 - signatures).T
    return present + absent


def iap(class_probabilities: Tensor, signatures: Tensor, auxiliary_signatures: Tensor) -> Tensor:
    """As `dap`, with the attributes inferred from (instances, auxiliary classes) probabilities."""
    posterior = class_probabilities / class_probabilities.sum(1, keepdim=True)
    return dap(posterior @ auxiliary_signatures.float(), signatures, auxiliary_signatures)
