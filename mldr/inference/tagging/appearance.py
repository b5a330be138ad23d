"""Each label's visual prototype in this collection: a centroid of its regions, after whitening."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor
from torch.nn.functional import normalize

from mldr.inference.tagging.exemplars import evenly
from mldr.inference.tagging.records import ImageFeatures, unit

AXES = 128  # the strongest directions, which whitening damps
RIDGE = 2.0  # in mean variances
CLEAR = 1.5  # the logit of a clear sighting
PRIOR_IMAGES = 2.0  # clear sightings at which a centroid gets half its weight
MARGIN = 0.01  # in logits
_WHITENING_IMAGES, _BLOCK = 500, 256


@dataclass(frozen=True, eq=False)
class Appearance:
    """Adds to each logit the likeness of the image's best region to the label's centroid."""

    mean: Tensor  # (dim,)
    axes: Tensor  # (dim, AXES): the whitened inner product is that of I − axes @ axes.T
    centroids: Tensor  # (dim, labels)
    bias: Tensor  # (labels,)

    def __call__(self, images: ImageFeatures) -> Tensor:
        """What to add: (images, labels)."""
        assert images.areas is not None
        empty = (images.areas[:] == 0)[..., None]
        empty &= ~empty.all(1, keepdim=True)
        likeness = self.whitened(images) @ self.centroids
        return likeness.masked_fill_(empty, -torch.inf).amax(1) + self.bias

    def whitened(self, images: ImageFeatures) -> Tensor:
        """The regions, centred, and scaled so that whitening would give them unit length."""
        assert images.regions is not None
        regions = unit(images.regions[:], "regions").sub_(self.mean)
        squares = regions.norm(dim=-1).square() - (regions @ self.axes).square().sum(-1)
        return regions.mul_(squares.clamp_min(1e-6).rsqrt()[..., None])


def fit_appearance(
    images: ImageFeatures, rows: Tensor, logits: Tensor, vectors: Tensor
) -> Appearance:
    """Learn from the logits (rows, labels) of some rows.

    It changes which images are above a label's threshold, and never adds to their number, so that
    it cannot spread a label that is absent.
    """
    some = images.take(evenly(rows, _WHITENING_IMAGES))
    assert some.regions is not None and some.areas is not None
    regions = unit(some.regions[some.areas[:] > 0], "regions")
    mean = regions.sum(0) / max(len(regions), 1)
    regions -= mean
    scatter = (regions.T @ regions).cpu()  # MPS has no `eigh`
    variances, axes = (part.to(regions.device) for part in torch.linalg.eigh(scatter))
    damping = variances.clamp_min(0) / (variances + RIDGE * variances.mean()).clamp_min(1e-6)
    axes = (axes * damping.sqrt())[:, -AXES:]
    found = Appearance(mean, axes, torch.zeros_like(vectors.T), vectors.new_zeros(len(vectors)))

    votes = logits.sigmoid().square()
    votes -= votes.mean(0)
    sums = torch.zeros_like(found.centroids)
    for part, vote in zip(rows.split(_BLOCK), votes.split(_BLOCK), strict=True):
        some = images.take(part)
        shares = some.views(vectors).attention * vote[:, None]
        sums += found.whitened(some).flatten(0, 1).T @ shares.flatten(0, 1)
    found = replace(found, centroids=normalize(sums - axes @ (axes.T @ sums), dim=0))

    likeness = torch.cat([found(images.take(part)) for part in rows.split(_BLOCK)])
    sightings = torch.minimum(votes.square().sum(0), (logits > CLEAR).sum(0))
    weight = sightings / (sightings + PRIOR_IMAGES) / likeness.std(0, correction=0).clamp_min(1e-3)
    bias = _same_count(logits + weight * likeness, logits)
    return replace(found, centroids=weight * found.centroids, bias=bias)


def _same_count(new: Tensor, old: Tensor) -> Tensor:
    """By bisection, the largest shifts (labels,) that raise no count of tags, soft or hard."""
    count, wanted = (old > 0).sum(0), (2 * old).sigmoid()
    low, high = (old - new).aminmax(dim=0)
    for _ in range(20):
        middle = (low + high) / 2
        over = ((2 * (new + middle)).sigmoid() - wanted).sum(0) > 0
        over |= (new + middle > 0).sum(0) > count
        low, high = torch.where(over, low, middle), torch.where(over, middle, high)
    # At `low` itself some image may lie on the threshold, where rounding would decide its tag.
    return low - MARGIN * (new != old).any(0)
