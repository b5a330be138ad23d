"""What MulDR asks of a head in training, beside its embeddings."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import normalize

from mldr.models.data import Batch, BatchLoss, check_dim, summed_loss


class Objective(NamedTuple):
    """The model's loss, whether it `regresses` onto vectors, and whether embeddings are logits."""

    losses: BatchLoss
    regresses: bool
    gives_logits: bool


class HeadHooks:
    """The defaults serve any module, and a head that needs more overrides them."""

    reads_regions = False  # and so has its trunk's text tower as its space

    def look_up(self, vectors_of: Callable[[Sequence[str]], Tensor]) -> None:
        """Get the vectors of any words of its own."""

    def prepare(self, draw: Callable[[], Batch], hold_out: bool) -> None:
        """Fit, once, what follows from the labels. Every rank or none must `draw` a sample."""

    def start_epoch(self) -> None:
        """Forget what was fitted to the weights as they are."""

    def total_loss(
        self, batch: Batch, embeddings: Tensor, objective: Objective
    ) -> tuple[Tensor, Tensor]:
        """The loss, summed over the images, and their scores (images, labels)."""
        assert batch.label_vectors is not None
        check_dim(embeddings.shape[1], batch.label_vectors)
        with torch.autocast(embeddings.device.type, enabled=False):
            points = embeddings.float() if objective.gives_logits else normalize(embeddings.float())
            scores = points @ batch.label_vectors.float().T
        return summed_loss(objective.losses, embeddings, batch), scores

    def auxiliary_loss(self, batch: Batch, objective: Objective) -> Tensor | float:
        """A further sum over the images, which is trained on and not logged."""
        return 0

    def stored(self) -> dict[str, Any] | None:
        """All that is not in the state dict, in plain types."""
        return None

    def restore(self, stored: dict[str, Any]) -> None:
        """The inverse of `stored`."""
