"""What larger towers and patches add on everyday photos, from their JPEGs.

python -m benchmarks.everyday towers --data-dir DATA    # with no examples
python -m benchmarks.everyday patches --data-dir DATA   # even rows as examples, odd rows test
"""

import argparse
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np
import torch

import mldr
from benchmarks.measure import hardware, timed
from benchmarks.pipeline import samples
from benchmarks.specialist import EVEN, ODD, write_table
from mldr.data.collection import Collection
from mldr.inference.tagging import teaching
from mldr.metrics import evaluate
from mldr.report.tables import format_table

TOWERS = ("base-patch16-224", "base-patch16-384", "large-patch16-256")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("table", choices=["towers", "patches"])
    parser.add_argument("--data-dir", type=Path, required=True)
    parser.add_argument("--sets", nargs="+", default=["natural-scene", "coco"])
    parser.add_argument("--images", type=int, default=200, help="at most, from each set")
    options = parser.parse_args()
    print(hardware())
    for name, images in samples(options):
        with tempfile.TemporaryDirectory() as scratch:
            table = towers if options.table == "towers" else patches
            header, *lines = table(images, Path(scratch))
        print(f"{name}, {len(images)} images", format_table(header, lines, markdown=True), sep="\n")


def towers(images: Collection, scratch: Path) -> Iterator[list]:
    yield ["SigLIP 2", "F1", "mAP", "CPU seconds an image"]
    for tower in TOWERS:
        model = f"google/siglip2-{tower}"
        tag = partial(mldr.tag, labels=images.names, model=model, cache_dir=scratch)
        tag(images.paths[:1])  # so that the time leaves out encoding the labels
        run = timed(tag, images.paths)
        yield [tower, *figures(run.result, images, slice(None)), run.cpu_seconds / len(images)]


def patches(images: Collection, scratch: Path) -> Iterator[list]:
    yield ["", "F1", "mAP"]
    table = write_table(scratch / "even.csv", images, np.arange(len(images))[EVEN])
    tag = partial(mldr.tag, images.paths, images.names, examples=table, cache_dir=scratch)
    with patch.object(teaching, "fit_patch_head", return_value=None):
        yield ["without patches", *figures(tag(), images, ODD)]
    yield ["by default", *figures(tag(), images, ODD)]


def figures(tagged: mldr.Tagged, images: Collection, rows: slice) -> tuple[float, float]:
    arrays = (torch.from_numpy(x[rows]) for x in (tagged.labels, tagged.scores, images.labels))
    found = evaluate(*arrays, images.names)
    return found["micro_f1"], found["map"]


if __name__ == "__main__":
    main()
