"""What training on SigLIP 2 gains, through `mldr run`, from ready-made features.

python -m benchmarks.training coco --data-dir DATA      # 65/15 and 48/17
python -m benchmarks.training seen --data-dir DATA      # each set: even rows train, odd rows test
python -m benchmarks.training unseen --data-dir DATA    # the same, a third of the labels unseen
python -m benchmarks.training student --data-dir DATA   # a ResNet-50 student on Natural Scene
python -m benchmarks.training memory                    # all of COCO's size, from the cache
"""

import argparse
import contextlib
import io
import json
import resource
import tempfile
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytorch_lightning as pl
import torch

import mldr
from benchmarks.tagging_data import EIGHT_SETS, Task, micro_f1
from mldr.callbacks import Inference, ZeroShotEvaluation
from mldr.cli import main as command
from mldr.data.feature_set import FeatureSet
from mldr.datamodules import Collection, ZeroShotDataModule
from mldr.datamodules.datasets.coco import UNSEEN
from mldr.datamodules.sources import read_source
from mldr.inference.tagging import examples
from mldr.inference.tagging.records import Vocabulary
from mldr.models.background import WORDS
from mldr.models.vision_language import DEFAULT_MODEL, prompt_vectors
from mldr.report.tables import format_table
from mldr.utils.cache import key_of, open_store
from mldr.utils.config import read_config
from mldr.utils.files import data_root
from mldr.workflows.trainer import open_trainer

COLUMNS = [f"{state}{x}" for state in ("untrained_", "") for x in ("exdap", "dmp", "tramp")]
ARRAYS = ("embeddings", "regions", "areas", "files")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("table", choices=["coco", "seen", "unseen", "student", "memory"])
    parser.add_argument("--data-dir")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--sets", nargs="+", help=".npz files; by default the eight sets")
    given = parser.parse_args()
    folder = data_root(given.data_dir) / "features"
    sets = [Path(name) for name in given.sets or (folder / f"{x}.siglip2.npz" for x in EIGHT_SETS)]
    with tempfile.TemporaryDirectory() as scratch:
        work, seeds = Path(scratch), range(given.seeds)
        if given.table == "memory":
            return memory(work)
        if given.table == "student":
            return student(folder, seeds)
        if given.table == "coco":
            rows = list(coco(folder / "coco.siglip2.npz", work, seeds))
        else:
            rows = [halves(path, work, seeds, given.table == "unseen") for path in sets]
            rows.append(["mean", *np.mean([row[1:] for row in rows], axis=0)])
    header = [f"{key} {name}" for key in ("F1", "mAP") for name in COLUMNS]
    print(format_table(["", *header, "head serves new labels", "seconds"], rows, markdown=True))


def run(work: Path, seed: int, *options: object) -> list[float]:
    """One run's row of figures."""
    out, began = Path(tempfile.mkdtemp(dir=work)), time.perf_counter()
    with contextlib.redirect_stdout(io.StringIO()):
        command(
            [
                "run",
                "--config=siglip2",
                f"--seed_everything={seed}",
                f"--out={out}",
                *map(str, options),
            ]
        )
    found = json.loads((out / "metrics.json").read_text())["methods"]
    stored = torch.load(out / "checkpoints/last.ckpt", weights_only=True)["mldr"]["residual"]
    figures = [found[name][key] for key in ("micro_f1", "map") for name in COLUMNS]
    return [*figures, float(stored["seen"]["generalises"]), time.perf_counter() - began]


def coco(path: Path, work: Path, seeds: range) -> Iterator[list[object]]:
    for split in UNSEEN:
        runs = [run(work, seed, "--data.auxiliary", path, "--data.unseen", split) for seed in seeds]
        yield [split, *np.mean(runs, axis=0)]


def halves(path: Path, work: Path, seeds: range, unseen: bool) -> list[object]:
    """With `unseen`, each seed tests on another third of the labels, and trains on the rest."""
    with np.load(path) as file:
        arrays, labels, names = {key: file[key] for key in ARRAYS}, file["labels"], file["names"]
    labels, names = labels[:, labels.sum(0) >= 10], names[labels.sum(0) >= 10]
    runs = []
    for seed in seeds:
        new = np.arange(len(names)) % 3 == seed % 3
        for start, columns in enumerate((~new, new) if unseen else (slice(None),) * 2):
            half = {key: array[start::2] for key, array in arrays.items()}
            np.savez(
                work / f"{start}.npz",
                **half,
                labels=labels[start::2, columns],
                names=names[columns],
            )
        runs.append(
            run(work, seed, "--data.auxiliary", work / "0.npz", "--data.target", work / "1.npz")
        )
    return [path.name.partition(".")[0], *np.mean(runs, axis=0)]


def student(folder: Path, seeds: range) -> None:
    """As `mldr distil` trains it, on the teacher's scores of the even rows."""
    seen, plain = (
        read_source(f"natural-scene.{name}.npz", folder) for name in ("siglip2", "resnet50")
    )
    vectors = prompt_vectors(DEFAULT_MODEL, seen.names)
    vocabulary = Vocabulary(seen.names, vectors, background=prompt_vectors(DEFAULT_MODEL, WORDS))
    even, odd = (range(start, len(seen), 2) for start in (0, 1))
    tags = []
    for part in map(seen.take, (even, odd)):
        arrays = {"embeddings": part.features, **{k: part.arrays[k] for k in ("regions", "areas")}}
        tensors = {key: torch.as_tensor(array) for key, array in arrays.items()}
        tags.append(Task(tensors, vocabulary, torch.as_tensor(part.labels)).fit()[1])
    lessons, config, found = (
        replace(plain.take(even), labels=tags[0].scores.numpy()),
        read_config("distil"),
        [],
    )
    for seed in seeds:
        data = ZeroShotDataModule(
            lessons, plain.take(odd), space=seen.names, seed=seed, **config["data"]
        )
        pl.seed_everything(seed, verbose=False)
        sizes = {"trunk": None, "width": plain.features.shape[1], "dim": len(seen.names)}
        model = mldr.MulDR(**{**config["model"], **sizes})
        evaluation = ZeroShotEvaluation(Inference(**config["inference"]))
        with open_trainer(config["trainer"], [evaluation]) as trainer:
            trainer.fit(model, data)
            trainer.test(model, data, verbose=False)
        agreement = micro_f1(evaluation.predictions["adapt"].labels, tags[1].labels)
        found.append([evaluation.metrics["adapt"]["micro_f1"], agreement])
    row = [
        micro_f1(tags[1].labels, torch.as_tensor(seen.take(odd).labels)),
        *np.mean(found, axis=0),
    ]
    print(format_table(["teacher's F1", "student's F1", "agreement"], [row], markdown=True))


# Later steps read the same blocks again, and take no more memory.
@patch.multiple(examples, STEPS=2, QUICK_STEPS=2)
def memory(work: Path, images: int = 118_287, labels: int = 80) -> None:
    """One epoch, and the fitting after it, on random features in a real cache."""
    keys = [key_of(str(row)) for row in range(images)]
    with open_store(work, "features", {}) as store:
        for start in range(0, images, 2000):
            count = len(keys[start : start + 2000])
            regions = torch.randint(-9, 10, (count, 16, 768), dtype=torch.int8)
            arrays = {"features": torch.randn(count, 768), "areas": torch.full((count, 16), 12)}
            store.add(keys[start : start + count], {**arrays, "regions": regions})

    class Cached(ZeroShotDataModule):
        def extract_features(self, collection: Collection, *_: object) -> FeatureSet:
            rows = store.rows([keys[int(name)] for name in collection.ids])
            return FeatureSet(collection, np.arange(len(collection)), rows)

    truth = np.random.default_rng(0).random((images, labels)) < 0.036
    source = Collection([f"{row:06}" for row in range(images)], list(WORDS[:labels]), truth)
    config, began = read_config("siglip2"), time.perf_counter()
    with open_trainer({"max_epochs": 1}, [ZeroShotEvaluation()]) as trainer:
        trainer.fit(mldr.MulDR(**config["model"]), Cached(source, **config["data"]))
    peak, seconds = (
        resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6,
        time.perf_counter() - began,
    )
    regions = images * 16 * 768 * 4 / 1e9
    print(
        f"{peak:.1f} GB at the peak, in {seconds:.0f} s. The regions as floats: {regions:.1f} GB."
    )


if __name__ == "__main__":
    main()
