"""How well a label set fits an image: by cosine alone, or by likelihood and a prior on size."""

from dataclasses import dataclass

import torch
from torch import Tensor

TIE = 1e-6  # cosines this close are equal but for rounding, and the smaller set wins
DECAY = 0.4  # before any image is seen, each further label makes a size this much rarer
PSEUDO_IMAGES = 2.0  # the weight of that belief against the collection


@dataclass(frozen=True)
class Cosine:
    """The paper's measure (Eq. 3)."""

    def score(self, cosines: Tensor, sizes: Tensor | int) -> Tensor:
        return cosines - TIE * sizes


@dataclass(frozen=True)
class Posterior:
    """A set's log-probability, up to a constant for each image.

    An embedding is taken to be a multiple of the set's sum plus Gaussian noise in `freedom`
    dimensions. With the multiple and the noise level fitted to the image, the likelihood is
    sin(angle) ** −freedom. Sets of one size share that size's probability equally.
    """

    freedom: float
    sizes: Tensor  # (labels + 1,): the log-probability of each size
    log_prior: Tensor  # (labels + 1,): that of one set of each size

    def score(self, cosines: Tensor, sizes: Tensor | int) -> Tensor:
        surprise = (1 - cosines * cosines).clamp_(min=10 * TIE).log_().copysign_(cosines)
        return surprise.mul_(self.freedom / 2).add_(self.log_prior[sizes])

    @classmethod
    def of(cls, freedom: float, sizes: Tensor) -> "Posterior":
        log_factorials = torch.arange(1, len(sizes) + 1, dtype=torch.float64).lgamma()
        log_sets = log_factorials[-1] - log_factorials - log_factorials.flip(0)
        return cls(freedom, sizes, sizes - log_sets.float().to(sizes.device))

    @classmethod
    def vague(cls, freedom: float, labels: int, device: torch.device) -> "Posterior":
        """The belief before any image is seen."""
        sizes = torch.arange(labels + 1, device=device) * torch.tensor(DECAY).log()
        sizes[0] = -torch.inf
        return cls.of(freedom, sizes.log_softmax(0))

    def fitted(self, size_chances: Tensor, rounds: int = 30) -> "Posterior":
        """Estimate how common each size is, by expectation-maximisation.

        size_chances: (images, labels + 1), each image's posterior over sizes under `self`.
        """
        evidence = (size_chances[:, 1:].log() - self.sizes[1:]).softmax(1)
        sizes = self.sizes.clone()
        for _ in range(rounds):
            counts = (evidence.log() + sizes[1:]).softmax(1).sum(0)
            belief = self.sizes[1:] + torch.tensor(PSEUDO_IMAGES).log()
            sizes[1:] = counts.log().logaddexp(belief).log_softmax(0)
        return self.of(self.freedom, sizes)


Scoring = Cosine | Posterior
