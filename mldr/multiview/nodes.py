"""Instances and class prototypes as unit vectors in every view, before or after the embedding."""

from collections.abc import Mapping
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import normalize

from mldr.multiview.cca import Embedding


@dataclass(frozen=True, eq=False)
class Nodes:
    """Unit vectors by view: instances (instances, dim) and, if any, prototypes (classes, dim)."""

    instances: dict[str, Tensor]
    prototypes: dict[str, Tensor]

    def only(self, *views: str) -> "Nodes":
        """These views alone."""
        return Nodes(
            {name: self.instances[name] for name in views},
            {name: self.prototypes[name] for name in views if name in self.prototypes},
        )

    def stacked(self) -> list[Tensor]:
        """Each view's instances, followed by its prototypes if there are any."""
        if not self.prototypes:
            return list(self.instances.values())
        return [torch.cat([rows, self.prototypes[name]]) for name, rows in self.instances.items()]

    def joined(self) -> Tensor:
        """The stacked views side by side, as unit vectors."""
        return normalize(torch.cat(self.stacked(), dim=1))

    def similarities(self) -> Tensor:
        """(instances, classes): the mean cosine, over the views that have prototypes."""
        cosines = [self.instances[name] @ rows.T for name, rows in self.prototypes.items()]
        return torch.stack(cosines).mean(0)

    def self_trained(self, share: float) -> "Nodes":
        """Move each prototype, in every view, to the mean of its nearest instances.

        Their number is `share` of the mean class size. All views vote on one set of instances,
        so a view that had no prototypes gains them.
        """
        if not share or not self.prototypes:
            return self
        similarities = self.similarities()
        instances, classes = similarities.shape
        count = min(instances, max(1, round(share * instances / classes)))
        nearest = similarities.topk(count, dim=0).indices
        moved = {name: normalize(rows[nearest].mean(0)) for name, rows in self.instances.items()}
        return Nodes(self.instances, moved)


def embedded(
    embedding: Embedding, views: Mapping[str, Tensor], prototypes: Mapping[str, Tensor]
) -> Nodes:
    """The nodes in the shared space. A view without prototypes takes the mean of the others'.

    Prototypes are centred on their own mean: the instances' mean is biased towards the
    auxiliary classes, and theirs is not.
    """
    instances = {name: embedding.embed(name, rows) for name, rows in views.items()}
    given = {name: embedding.embed(name, rows, rows.mean(0)) for name, rows in prototypes.items()}
    if not given:
        return Nodes(instances, {})
    mean = normalize(torch.stack(list(given.values())).mean(0))
    return Nodes(instances, {name: given.get(name, mean) for name in views})


def unembedded(views: Mapping[str, Tensor], prototypes: Mapping[str, Tensor]) -> Nodes:
    """The nodes in the views' own spaces, centred as `embedded` centres them."""
    instances, classes = (
        {name: normalize(rows - rows.mean(0)).float() for name, rows in group.items()}
        for group in (views, prototypes)
    )
    return Nodes(instances, classes)
