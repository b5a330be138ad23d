"""`mldr export`, as a function. Nothing heavy is imported before it runs."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from mldr.features.preprocessing import ExtractionOptions
from mldr.utils.errors import MldrError
from mldr.utils.extras import require_extra
from mldr.utils.files import PathLike, check_output


def export(
    *,
    out: PathLike,
    tagger: PathLike | None = None,
    ckpt_path: PathLike | None = None,
    labels: PathLike | Sequence[str] | None = None,
    model: PathLike | None = None,
    space: PathLike | None = None,
    data_dir: PathLike | None = None,
    lean: float | None = None,
    max_labels: int | None = None,
    exclusive: Sequence[str | Sequence[str]] = (),
    cache_dir: PathLike | None = None,
) -> Path:
    """Write one ONNX model from pixels to scores and labels, which runs without torch or mldr.

    Args:
        out: The .onnx file to write.
        tagger: A saved tagger, with all that it has learnt.
        ckpt_path: A checkpoint or run folder, such as a student's. It judges each image by itself.
        labels: Names or phrases, or a file of them, in place of a tagger's or a checkpoint's own.
        model: A CLIP-style Hugging Face model or its folder; by default the tagger's, or SigLIP 2.
            Beside ckpt_path, the class path of your subclass of MulDR.
        space: Where that checkpoint's word vectors are now.
        data_dir: The folder to look for them in.
        lean: From -1 (precision) to 1 (recall); by default the tagger's, or 0.
        max_labels: The most labels that an image may get.
        exclusive: Groups such as "day,night", of each of which an image gets one label at most.
            The flag may be repeated.
        cache_dir: The cache of the labels' vectors.

    Raises:
        MldrError: If an input is wrong, the `onnx` extra is missing, or `out` cannot be written.
    """
    given = dict(locals())
    path = check_export(out, [tagger, ckpt_path, labels if isinstance(labels, PathLike) else None])
    if tagger is None and ckpt_path is None and labels is None:
        raise MldrError("Give what to export: a saved --tagger, a --ckpt_path, or --labels.")

    from mldr.workflows.onnx_graph import write_onnx
    from mldr.workflows.tag_engine import Engine, TaggerSettings

    options = ExtractionOptions(None if cache_dir is None else str(cache_dir), precision=32)
    engine = Engine(TaggerSettings.among(given), options, cached=True)
    engine.check_model()
    write_onnx(path, engine)
    return path


def check_export(out: PathLike, inputs: Iterable[PathLike | None]) -> Path:
    """The path to write, unless that would fail or replace an input."""
    path = Path(out).expanduser()
    if path.suffix.lower() != ".onnx":
        raise MldrError(f"{path}: an export is an ONNX file. End its name in .onnx.")
    check_output(path, inputs)
    require_extra("onnx", "An export")
    return path
