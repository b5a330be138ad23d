"""Whether to judge images, and which ones."""

import torch
from torch import Tensor
from torch.nn.functional import normalize

from mldr.inference.tagging.exemplars import centre, choose_exemplars, evenly
from mldr.inference.tagging.records import ImageFeatures
from mldr.utils.devices import full_precision

CANDIDATES = 3_000
FEWEST_IMAGES = 20
NARROW, ALIKE = 0.75, 0.83  # mean cosines between images
LEAST_CONTRAST = 0.012  # the deviation of a label's cosine, less each image's mean
UNFAMILIAR = (
    "The labels seem to mean little to the model on these images, so the tags may be no better "
    "than chance. Judge twenty images (--ask 20 --report page.html), and give them as --examples."
)


@full_precision()
def choose_to_judge(
    images: ImageFeatures, scores: Tensor, judged: Tensor | None, count: int
) -> Tensor:
    """The rows of up to `count` images whose judgement would teach most, the best first.

    scores: (images, labels). judged: bool (images,), those that need no more judging.

    Each is the one that leaves the least variance in a linear model of the errors, summed over the
    collection by uncertainty. So they are uncertain, typical, and unlike those judged before.
    In a narrow domain the scores may mean nothing, so the images are only typical and varied.
    """
    rows = torch.arange(len(scores))
    judged = torch.zeros_like(rows, dtype=torch.bool) if judged is None else judged
    done, left = evenly(rows[judged], CANDIDATES // 3), rows[~judged]
    if not len(left):
        return left
    pool = evenly(choose_exemplars(images, left), CANDIDATES)
    points = images.points(torch.cat([pool, done])).cpu()
    narrow = is_narrow(points)
    points = normalize(points - centre(points), eps=1e-4)
    doubt = (scores[pool] * (1 - scores[pool])).sum(1).cpu() + 1e-6
    doubt = torch.ones_like(doubt) if narrow else doubt / doubt.mean()
    own, others = points[: len(pool)], points[len(pool) :]
    across = others @ own.T
    known = torch.linalg.solve(others @ others.T + torch.eye(len(done)), across)
    covariance = own @ own.T - across.T @ known
    free, chosen = torch.ones(len(pool), dtype=torch.bool), []
    for _ in range(min(count, len(pool), CANDIDATES // 10)):
        noise = covariance.diagonal() + 1 / doubt.square()
        best = int(torch.where(free, doubt @ covariance.square() / noise, -1).argmax())
        chosen.append(best)
        free[best] = False
        column = covariance[best].clone()
        covariance.addr_(column, column, alpha=-1 / float(noise[best]))
    if narrow:
        chosen = _medoids(own, chosen, others)
    # Past those, the least certain come first.
    left = left[~torch.isin(left, pool[chosen])]
    doubt = torch.cat([(part * (1 - part)).sum(1) for part in scores.split(4096)]).cpu()[left]
    return torch.cat([pool[chosen], left[doubt.argsort(descending=True, stable=True)]])[:count]


def names_mean_little(embeddings: Tensor, cosines: Tensor) -> bool:
    """Whether the model sees these images as all alike, and the labels hardly tell them apart.

    embeddings: (images, dim) and cosines: (images, labels).
    """
    if len(embeddings) < FEWEST_IMAGES:
        return False
    contrast = (cosines - cosines.mean(1, keepdim=True)).std(0).mean()
    return likeness(normalize(embeddings.float())) > ALIKE and bool(contrast < LEAST_CONTRAST)


def is_narrow(points: Tensor) -> bool:
    """Whether these unit vectors (images, width) are as alike as those of one special domain."""
    return likeness(points) > NARROW


def likeness(points: Tensor) -> float:
    """The mean cosine between unit vectors."""
    count = len(points)
    return float(points.sum(0).square().sum() - count) / max(count**2 - count, 1)


def _medoids(points: Tensor, chosen: list[int], fixed: Tensor) -> list[int]:
    """Move the chosen points to the middle of their clusters, by k-means beside `fixed` centres."""
    centres, count = points[chosen], len(chosen)
    for _ in range(10):
        owners = torch.cdist(points, torch.cat([centres, fixed])).argmin(1)
        members = (owners == torch.arange(count)[:, None]).float()
        sizes = members.sum(1, keepdim=True)
        centres = torch.where(sizes > 0, members @ points / sizes.clamp_min(1), centres)
    medoids: list[int] = []
    for cosines in centres @ points.T:
        cosines[medoids] = -torch.inf
        medoids.append(int(cosines.argmax()))
    return medoids
