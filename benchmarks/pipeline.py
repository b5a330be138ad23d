"""The tagger in a pipeline, each figure beside its peer: `python -m benchmarks.pipeline --help`.

The sides of a comparison take turns, and each one's median time is given.
"""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map_only

import mldr
from benchmarks.images import generate_photo
from benchmarks.measure import hardware, timed
from benchmarks.tagging_data import micro_f1
from mldr.data.collection import Collection
from mldr.datamodules.sources import read_source
from mldr.features import cpu
from mldr.features.preprocessing import ExtractionOptions
from mldr.features.runner import PRECISIONS, Runner
from mldr.models import shipped, vision_language
from mldr.models.background import WORDS
from mldr.models.vision_language import DEFAULT_MODEL, TEMPLATES, load_language_trunk
from mldr.report.tables import format_table
from mldr.spaces.encoders import encode_phrases
from mldr.spaces.names import as_phrase
from mldr.utils.hub import quiet_transformers

LABELS = "sea,sunset,trees,desert,mountains,dog,cat,car,bicycle,person,boat,bridge,snow,pizza"
NAMES = LABELS.split(",")
Table = Iterator[Sequence[object]]  # its header, and then its rows


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.pipeline")
    commands = parser.add_subparsers(required=True)
    counts = {folder: 64, single: 1, cached: 20, first: 24, bf16: 200, agreement: 200}
    for run in (*counts, background):
        command = commands.add_parser(run.__name__, help=run.__doc__)
        command.set_defaults(run=run)
        if run is background:
            command.add_argument("--write", action="store_true", help="replace the shipped files")
            command.add_argument("--models", nargs="+", help="by default all that have a file")
            continue
        command.add_argument("--images", type=int, default=counts[run])
        if run in (bf16, agreement):
            command.add_argument("--data-dir", type=Path, required=True)
            command.add_argument("--sets", nargs="+", default=["natural-scene", "scene", "coco"])
        else:
            command.add_argument("--rounds", type=int, default=25 if run is single else 3)
    options = parser.parse_args()
    print(f"{hardware()}, {'with' if cpu.has_bf16() else 'without'} bf16\n")
    with tempfile.TemporaryDirectory() as scratch:
        header, *rows = options.run(options, Path(scratch))
    print(format_table(header, rows, markdown=True))


def folder(options: argparse.Namespace, scratch: Path) -> Table:
    """new JPEGs and 14 labels, beside transformers' pipeline and the bare tower"""
    import transformers

    paths, cache = _photos(scratch, options.images), scratch / "cache"
    with quiet_transformers():
        pipeline = transformers.pipeline("zero-shot-image-classification", DEFAULT_MODEL)
    few = [*map(str, paths[:4])]  # it encodes the labels for each image, and so is slow

    def ours() -> None:
        shutil.rmtree(cache / "features", ignore_errors=True)
        mldr.tag(paths[0].parent, NAMES, cache_dir=cache, out=scratch / "tags.csv")

    runs = {
        "mldr.tag, from files to a CSV": ours,
        **{name: partial(_batches, run, len(paths)) for name, run in _towers(4).items()},
        "transformers' pipeline": partial(pipeline, few, candidate_labels=NAMES),
    }
    ours()
    seconds = _medians(runs, options.rounds)
    rates = {name: len(few if "pipeline" in name else paths) / seconds[name] for name in runs}
    yield f"{len(paths)} JPEGs", "images a second", "mldr's rate over it"
    own = next(iter(rates.values()))
    yield from ((name, f"{rate:.2f}", f"{own / rate:.2f}×") for name, rate in rates.items())


def single(options: argparse.Namespace, scratch: Path) -> Table:
    """one new JPEG's bytes through a warm tagger, beside the bare tower"""
    paths = _photos(scratch, 24)
    taggers = {"Tagger": mldr.Tagger(NAMES), "fitted Tagger": mldr.Tagger(NAMES).fit(paths[1:])}
    runs = {name: partial(tagger, paths[0].read_bytes()) for name, tagger in taggers.items()}
    seconds, towers = _medians(runs | (bare := _towers(1)), options.rounds), list(bare)
    yield "one image", "ms", *(f"over {name}" for name in towers)
    for name, each in seconds.items():
        yield name, round(1000 * each), *(f"{each / seconds[tower]:.2f}×" for tower in towers)


def cached(options: argparse.Namespace, scratch: Path) -> Table:
    """the whole command on a cached folder, beside importing torch"""
    command = _tag_command(scratch, options.images)
    command()
    yield from _beside(
        f"{options.images} cached photos",
        {"mldr tag": command, 'python -c "import torch"': partial(_python, "-c", "import torch")},
        options.rounds,
    )


def first(options: argparse.Namespace, scratch: Path) -> Table:
    """the whole command with an empty cache, beside one that holds all the text"""
    command = _tag_command(scratch, options.images)

    def keeping(*kinds: str) -> None:
        for kind in (scratch / "cache").glob("*/"):
            if kind.name not in kinds:
                shutil.rmtree(kind)
        command()

    runs = {"an empty cache": keeping, "all text cached": partial(keeping, "phrases")}
    yield from _beside(f"{options.images} new photos", runs, options.rounds)


def bf16(options: argparse.Namespace, scratch: Path) -> Table:
    """micro-F1 in bf16 beside float32; on a CPU without bf16 it is emulated"""
    yield "set", "images", "labels", "float32", "bf16", "change", "same decisions", "least cosine"
    for name, sample in samples(options):
        tag = partial(mldr.tag, sample.paths, sample.names, cache_dir=scratch)
        exact = tag(extraction=ExtractionOptions(precision=32))
        with nullcontext() if cpu.has_bf16() else _EmulatedBf16():
            halved = tag(extraction=ExtractionOptions(precision="bf16"))
        truth = torch.from_numpy(sample.truth == 1)
        before, after = (micro_f1(torch.from_numpy(x.labels), truth) for x in (exact, halved))
        cosines = torch.cosine_similarity(*(torch.tensor(x.embeddings) for x in (exact, halved)))
        error = _standard_error(exact.labels, halved.labels, truth)
        figures = f"{before:.4f}", f"{after:.4f}", f"{after - before:+.4f} ± {error:.4f}"
        same = _same(exact.labels, halved.labels)
        yield name, *truth.shape, *figures, same, f"{cosines.min():.4f}"


def agreement(options: argparse.Namespace, scratch: Path) -> Table:
    """the warm tagger's and the ONNX file's decisions, beside those of mldr tag"""
    yield "set", "model", "decisions", "tags", "warm tagger", "ONNX file", "ONNX, MB"
    for name, sample in samples(options):
        listed, saved, run = (scratch / f"{name}.{end}" for end in ("txt", "tagger", "student"))
        listed.write_text("".join(f"{path.resolve()}\n" for path in sample.paths), "utf-8")
        taught = mldr.tag(listed, sample.names, save_tagger=saved)
        _python("-m", "mldr", "distil", listed, "--tagger", saved, "--out", run)
        models = {"tagger": (saved, taught), "student": (run, mldr.tag(listed, ckpt_path=run))}
        for kind, (path, tagged) in models.items():
            flag, out = "--tagger" if path == saved else "--ckpt_path", scratch / "model.onnx"
            _python("-m", "mldr", "export", flag, path, "--out", out)
            warm = mldr.Tagger.load(path)(map(Image.open, tagged.paths)).labels
            same = [_same(tagged.labels, x) for x in (warm, _onnx_labels(out, tagged.paths))]
            size = round(out.stat().st_size / 1e6)
            yield name, kind, tagged.labels.size, int(tagged.labels.sum()), *same, size


def background(options: argparse.Namespace, scratch: Path) -> Table:
    """the background words' vectors, made again, beside those that ship"""
    phrases, method = [as_phrase(word).lower() for word in WORDS], "|".join(TEMPLATES)
    yield "model", "seconds to encode", "seconds to read", "least cosine"
    for model in options.models or shipped.MODELS:
        load = partial(vision_language._text_encoder, model, "cpu", TEMPLATES)
        with torch.autocast("cpu", enabled=model != DEFAULT_MODEL and cpu.has_bf16()):
            made = timed(encode_phrases, phrases, model, method, load, False)
        vectors = torch.nn.functional.normalize(made.result.float())
        if options.write:
            shipped.write_vectors(model, method, phrases, vectors)
        read = timed(vision_language.prompt_vectors, model, WORDS, False)
        yield model, made.seconds, read.seconds, f"{(vectors * read.result).sum(1).min():.4f}"


class _EmulatedBf16(TorchDispatchMode):
    """Products of bf16 matrices as the hardware makes them: summed in float32, and rounded."""

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        is_product = op.overloadpacket.__name__ in ("mm", "addmm", "bmm", "convolution")
        if not (is_product and args[0].dtype == torch.bfloat16):
            return op(*args, **kwargs or {})
        return op(*tree_map_only(Tensor, Tensor.float, args), **kwargs or {}).bfloat16()


def _towers(batch: int) -> dict[str, Callable[[], object]]:
    """One batch of ready pixels through the image tower, at the precision that mldr chooses."""
    import transformers

    runner = Runner(load_language_trunk(), torch.device("cpu"))
    dtype, size = PRECISIONS[runner.precision], runner.trunk.preprocessing.size
    with quiet_transformers():
        stock = transformers.SiglipVisionModel.from_pretrained(DEFAULT_MODEL, dtype=dtype)
    pixels = torch.randint(256, (batch, 3, size, size), dtype=torch.uint8)
    runs = {
        "the bare tower": partial(stock.requires_grad_(False), (pixels / 127.5 - 1).to(dtype)),
        "mldr's tower with regions": partial(runner, pixels),
    }
    for run in runs.values():
        run()
    return runs


def _batches(run: Callable[[], object], images: int) -> None:
    for _ in range(0, images, 4):
        run()


def _onnx_labels(model: Path, paths: Sequence[Path]) -> np.ndarray:
    """As the guide to deploying does it, with none of mldr's code."""
    import onnxruntime
    from PIL import ImageOps

    session = onnxruntime.InferenceSession(model)
    steps = json.loads(session.get_modelmeta().custom_metadata_map["preprocessing"])
    size, resample = steps["size"], Image.Resampling[steps["interpolation"].upper()]

    def labels(path: Path) -> np.ndarray:
        image, gap = Image.open(path), steps["reducing_gap"]
        image.draft(None, (gap * size, gap * size))
        image = ImageOps.exif_transpose(image).convert("RGB")
        image = image.resize((size, size), resample, reducing_gap=gap)
        return session.run(["labels"], {"pixels": np.array(image).transpose(2, 0, 1)[None]})[0][0]

    return np.stack([*map(labels, paths)])


def samples(options: argparse.Namespace) -> Iterator[tuple[str, Collection]]:
    """A random sample of each set, in the order of its paths."""
    for name in options.sets:
        whole = read_source(name, options.data_dir)
        rows = np.random.default_rng(0).permutation(len(whole))[: options.images]
        yield name, whole.take(sorted(rows, key=[*map(str, whole.paths)].__getitem__))


def _standard_error(first: np.ndarray, second: np.ndarray, truth: Tensor) -> float:
    """Of the difference in micro-F1, by a paired bootstrap over the images."""
    changes = []
    for rows in np.random.default_rng(0).integers(len(truth), size=(1000, len(truth))):
        before, after = (micro_f1(torch.from_numpy(x[rows]), truth[rows]) for x in (first, second))
        changes.append(after - before)
    return float(np.std(changes))


def _same(first: np.ndarray, second: np.ndarray) -> str:
    return f"{(first == second).mean():.2%}"


def _photos(scratch: Path, count: int) -> list[Path]:
    (scratch / "photos").mkdir()
    paths = [scratch / "photos" / f"{seed:05}.jpg" for seed in range(count)]
    for seed, path in enumerate(paths):
        generate_photo(seed, 640, 480).save(path, quality=90)
    return paths


def _tag_command(scratch: Path, images: int) -> Callable[[], None]:
    given = "--labels", LABELS, "--cache-dir", scratch / "cache", "--out", scratch / "tags.csv"
    return partial(_python, "-m", "mldr", "tag", _photos(scratch, images)[0].parent, *given)


def _python(*words: object) -> None:
    done = subprocess.run([sys.executable, *map(str, words)], capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(done.stderr)


def _medians(runs: Mapping[str, Callable[[], object]], rounds: int) -> dict[str, float]:
    seconds = [[timed(run).seconds for run in runs.values()] for _ in range(rounds)]
    return dict(zip(runs, np.median(seconds, axis=0).tolist(), strict=True))


def _beside(title: str, runs: Mapping[str, Callable[[], object]], rounds: int) -> Table:
    """The last run is the peer."""
    seconds = _medians(runs, rounds)
    peer = [*seconds.values()][-1]
    yield title, "seconds", "over the peer"
    yield from ((name, f"{each:.2f}", f"{each / peer:.2f}×") for name, each in seconds.items())


if __name__ == "__main__":
    main()
