"""What a trunk expects of its input, and how it is run."""

import math
from dataclasses import dataclass
from typing import Literal

from mldr.utils.errors import MldrError

MAX_SIZE = 2048
IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)


@dataclass(frozen=True)
class Preprocessing:
    """Squash the whole image to `size` × `size`, then standardise each channel.

    There is no centre crop: it would cut off labelled things at the sides.
    """

    size: int
    mean: tuple[float, ...] = IMAGENET_MEAN
    std: tuple[float, ...] = IMAGENET_STD
    interpolation: str = "bilinear"

    def __post_init__(self) -> None:
        if type(self.size) is not int or not 1 <= self.size <= MAX_SIZE:
            raise MldrError(f"The image size is {self.size!r}. Give 1 to {MAX_SIZE} pixels.")
        for name in ("mean", "std"):
            values = tuple(float(value) for value in getattr(self, name))
            if len(values) != 3 or not all(map(math.isfinite, values)):
                raise MldrError(f"The images' {name} is {values}. Give three finite numbers.")
            object.__setattr__(self, name, values)
        if min(self.std) <= 0:
            raise MldrError(f"The images' std is {self.std}. Give positive numbers.")
        if self.interpolation not in ("bilinear", "bicubic"):
            raise MldrError(
                f"The interpolation is {self.interpolation!r}. Choose bilinear or bicubic."
            )


@dataclass(frozen=True)
class ExtractionOptions:
    """How images become features.

    Args:
        cache_dir: The feature cache; by default `MLDR_CACHE`, else the user's cache folder.
        batch_size: The number of images in one forward pass of the trunk, on each device.
        workers: Threads that read and decode, for each device.
        precision: 32, 16, bf16 or auto, which means 16 on CUDA and bf16 on a CPU that supports it.
            The default is auto, except that a timm trunk on a CPU uses 32 unless the trainer
            has mixed precision.
        compile: Run the trunk through `torch.compile`.
        strict: Stop at a broken or oversized image, instead of skipping it.
    """

    cache_dir: str | None = None
    batch_size: int | None = None
    workers: int | None = None
    precision: Literal[32, 16, "32", "16", "bf16", "auto"] | None = None
    compile: bool = False
    strict: bool = False
