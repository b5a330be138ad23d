"""Batches that mean the same on any number of ranks: of cached features, or of pixels."""

import logging
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, DistributedSampler

from mldr.data.stored import StoredImage
from mldr.features.images import Images
from mldr.models.data import Batch
from mldr.utils import distributed
from mldr.utils.cache_rows import Rows
from mldr.utils.cache_usage import format_bytes

log = logging.getLogger(__name__)

EVALUATION_BATCH = 4096
REGIONAL = ("regions", "areas")
_SLOW_SEEK = 50_000_000  # bytes


class _Job(NamedTuple):
    rows: np.ndarray
    epoch: int


class BatchSampler(DistributedSampler[_Job]):
    """Every rank cuts the same batches of `size` and takes its own part, padded to equal length.

    Order and noise follow from the seed and the epoch, so a resumed run needs no stored random
    state. With no seed, the rows come in order. Lightning leaves a DistributedSampler in place.
    """

    def __init__(self, rows: Tensor, size: int, seed: int | None = None) -> None:
        world, rank = distributed.world_size(), distributed.rank()
        super().__init__(rows, world, rank, seed is not None, seed or 0)  # type: ignore[arg-type]
        self.rows, self.size = rows, size

    def __len__(self) -> int:
        return -(-len(self.rows) // self.size)

    def __iter__(self) -> Iterator[_Job]:
        return (_Job(batch.rows.numpy(), self.epoch) for batch in self.batches())

    def batches(self) -> Iterator[Batch]:
        """This epoch's batches, as yet without inputs or labels."""
        random = np.random.default_rng([self.seed, self.epoch])
        order = self.rows[random.permutation(len(self.rows))] if self.shuffle else self.rows
        for whole in order.split(self.size):
            each = -(-len(whole) // self.num_replicas)
            start = self.rank * each
            rows = whole[torch.arange(start, start + each) % len(whole)]
            size = max(0, min(each, len(whole) - start))
            yield Batch(torch.empty(0), rows, size, start, len(whole), int(random.integers(2**62)))


@dataclass
class Batches:
    """Stands in for a DataLoader over whole tensors, without its per-sample Python work.

    features: (all rows, width). labels: (all rows, labels). regional: the regions and areas, which
    are read batch by batch. The rest is as in `Batch`.
    """

    sampler: BatchSampler
    features: Rows | None
    labels: Tensor | None = None
    label_vectors: Tensor | None = None
    zero_shot: bool = False
    regional: Mapping[str, Rows] = field(default_factory=dict)
    batch_sampler = None  # Lightning looks for it beside `sampler`

    def __len__(self) -> int:
        return len(self.sampler)

    def __iter__(self) -> Iterator[Batch]:
        assert self.features is not None
        for batch in self.sampler.batches():
            if self.regional:
                batch.regions, batch.areas = (self.regional[k][batch.rows] for k in REGIONAL)
            yield self.filled(batch, self.features[batch.rows].float())

    def filled(self, batch: Batch, inputs: Tensor) -> Batch:
        """One of the sampler's batches, with these inputs and its labels."""
        batch.inputs, batch.label_vectors, batch.zero_shot = (
            inputs,
            self.label_vectors,
            self.zero_shot,
        )
        batch.labels = None if self.labels is None else self.labels[batch.rows]
        return batch


class PixelLoader(DataLoader[Batch]):
    """The same batches with pixels from workers; before `first_epoch`, with cached features."""

    def __init__(
        self, batches: Batches, images: Images, first_epoch: int, num_workers: int, **_: object
    ) -> None:
        super().__init__(
            images,  # type: ignore[arg-type]
            batch_size=None,
            sampler=batches.sampler,
            num_workers=num_workers,
            pin_memory=torch.cuda.is_available(),
        )
        self.batches, self.images, self.first_epoch = batches, images, first_epoch

    def warn_if_slow(self) -> None:
        """Shuffled batches take images from all over the shards, which not every format suits."""
        image = self.images.sources[0]
        if isinstance(image, StoredImage) and (cost := image.container.seek_cost()) > _SLOW_SEEK:
            log.warning(
                "Training on pixels will be slow: to reach one image of %s, up to %s are read. "
                "Use plain .tar shards, or Parquet with row groups of 100 images or fewer.",
                *(image.container.address, format_bytes(cost)),
            )

    def __iter__(self) -> Iterator[Batch]:  # type: ignore[override]
        # A generator, as Lightning asks for the iterator before it sets a resumed run's epoch.
        sampler = self.batches.sampler
        if sampler.epoch < self.first_epoch:
            yield from self.batches
            return
        for batch, (pixels, errors, _) in zip(sampler.batches(), super().__iter__(), strict=True):
            if errors:
                raise next(iter(errors.values()))
            yield self.batches.filled(batch, pixels)
