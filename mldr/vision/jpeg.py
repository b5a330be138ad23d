"""JPEGs decoded and resized in batches on a device: nvJPEG on CUDA, libjpeg on the CPU."""

import io
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from mldr.vision.decode import REDUCING_GAP, open_header, orientation
from mldr.vision.preprocessing import Preprocessing

PIXELS_AT_ONCE = 100_000_000  # 1.5 GB of device memory while they are resized

# EXIF orientation: whether to transpose, then the axes to flip.
_TURNS = {
    2: (False, [-1]),
    3: (False, [-2, -1]),
    4: (False, [-2]),
    5: (True, []),
    6: (True, [-1]),
    7: (True, [-2, -1]),
    8: (True, [-2]),
}


@dataclass(frozen=True)
class Jpeg:
    """An encoded image that the batch decoder can be trusted with."""

    data: bytearray
    pixels: int
    orientation: int


def plain_jpeg(data: bytes) -> Jpeg | None:
    """Accept a whole, baseline, colour or grey JPEG, judging by its header and its end.

    nvJPEG is slow on progressive files, and need not notice one that was cut short.
    """
    if not data.startswith(b"\xff\xd8") or not data.endswith(b"\xff\xd9"):
        return None
    image = open_header(io.BytesIO(data))
    pixels = image.width * image.height
    if image.mode not in ("RGB", "L") or "progressive" in image.info or pixels > PIXELS_AT_ONCE:
        return None
    return Jpeg(bytearray(data), pixels, orientation(image))


def decode_jpegs(
    jpegs: Sequence[Jpeg], preprocessing: Preprocessing, device: torch.device
) -> tuple[list[Tensor], list[int]]:
    """Upright pixels on `device`, as uint8 (images, 3, size, size) for each group of like images.

    Also returns the position in `jpegs` of each of their rows. Files that fail are left out.
    """
    parts: list[Tensor] = []
    rows: list[int] = []
    for run in _runs(jpegs):
        alike: dict[tuple[torch.Size, int], dict[int, Tensor]] = defaultdict(dict)
        for row, image in zip(run, _decode([jpegs[row] for row in run], device), strict=True):
            if image is not None:
                alike[image.shape, jpegs[row].orientation][row] = image
        for (_, turn), group in alike.items():
            squashed = _squash(torch.stack(list(group.values())), preprocessing)
            transpose, flips = _TURNS.get(turn, (False, []))
            parts.append((squashed.mT if transpose else squashed).flip(flips))
            rows += group
    return parts, rows


def _runs(jpegs: Sequence[Jpeg]) -> Iterator[range]:
    start = total = 0
    for row, jpeg in enumerate(jpegs):
        if row > start and total + jpeg.pixels > PIXELS_AT_ONCE:
            yield range(start, row)
            start, total = row, 0
        total += jpeg.pixels
    if jpegs:
        yield range(start, len(jpegs))


def _decode(jpegs: Sequence[Jpeg], device: torch.device) -> list[Tensor | None]:
    """One bad file fails a whole call, so the others are then decoded file by file."""
    from torchvision.io import ImageReadMode, decode_jpeg

    if device.type == "cuda":
        # nvJPEG writes on a stream of its own, into memory that ours may have only just freed.
        torch.cuda.current_stream(device).synchronize()
    try:
        encoded = [torch.frombuffer(jpeg.data, dtype=torch.uint8) for jpeg in jpegs]
        return list(decode_jpeg(encoded, ImageReadMode.RGB, device))
    except RuntimeError:
        return [_decode([jpeg], device)[0] for jpeg in jpegs] if len(jpegs) > 1 else [None]


def _squash(images: Tensor, preprocessing: Preprocessing) -> Tensor:
    size = preprocessing.size
    values = images.float()
    # Averaging first is faster, and CUDA's antialiasing refuses very large factors.
    factors = [max(1, side // (REDUCING_GAP * size)) for side in images.shape[-2:]]
    if max(factors) > 1:
        values = functional.avg_pool2d(values, factors, ceil_mode=True)
    values = functional.interpolate(
        values, (size, size), mode=preprocessing.interpolation, antialias=True
    )
    return values.round_().clamp_(0, 255).to(torch.uint8)
