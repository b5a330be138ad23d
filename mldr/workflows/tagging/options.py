"""The options that `mldr.tag`, `mldr.Tagger` and `mldr export` share. Nothing heavy is imported."""

import inspect
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from mldr.datamodules.formats.options import TableOptions
from mldr.features.preprocessing import ExtractionOptions
from mldr.utils.errors import MldrError
from mldr.utils.files import PathLike
from mldr.utils.paths import as_path, is_remote, read_start, remote_errors
from mldr.utils.privacy import Privacy

Documented = TypeVar("Documented", bound=Callable[..., Any])


@dataclass(frozen=True)
class TaggerOptions:
    """Which model tags, with which labels, method and rules.

    Args:
        labels: Names or phrases, with synonyms, as in "sea|ocean,sand dunes"; or a file of them.
            By default a checkpoint's own.
        tagger: A saved tagger to apply, in place of labels. It may be remote, as in
            hf://OWNER/REPOSITORY/FILE.
        model: A CLIP-style Hugging Face model or its folder; by default SigLIP 2. With ckpt_path,
            the new folder of the checkpoint's tower, or the class path of your subclass of MulDR.
        ckpt_path: A checkpoint or run folder to tag with, local or remote.
        space: Where that checkpoint's word vectors are now.
        data_dir: The folder to look for them in.
        prompt: A sentence about the domain, such as "a person wearing {}". It may be repeated.
        hierarchy: Labels that imply their parent, as in "animal: dog, cat; vehicle: car", or a
            file of them.
        method: exdap, dmp, tramp or one of your own. By default tramp, or adapt in a word space.
        lean: From -1 (precision) to 1 (recall); by default 0.
        min_precision: Choose the threshold that reaches this precision, such as 0.95, in
            cross-validation on the examples.
        transductive: Use the other images as evidence; --no-transduction does not.
        max_labels: The most labels that an image may get.
        exclusive: A group such as "day,night", of which an image gets at most one label. It may be
            repeated.
        strict: Stop at an unreadable image, instead of skipping it.
        extraction: How images become features.
        table: Column, separator and encoding options for files of labels, images or examples.
    """

    labels: PathLike | Sequence[str] | None = None
    tagger: PathLike | None = None
    model: PathLike | None = None
    ckpt_path: PathLike | None = None
    space: PathLike | None = None
    data_dir: PathLike | None = None
    prompt: Sequence[str] = ()
    hierarchy: Sequence[str] | Mapping[str, Any] | PathLike | None = None
    method: str | None = None
    lean: float | None = None
    min_precision: float | None = None
    transductive: bool = True
    max_labels: int | None = None
    exclusive: Sequence[str | Sequence[str]] = ()
    strict: bool = False
    extraction: ExtractionOptions | None = None
    table: TableOptions | None = None

    @property
    def files(self) -> list[object]:
        """What may name a file that is read."""
        trees = self.hierarchy if isinstance(self.hierarchy, list | tuple) else [self.hierarchy]
        return [self.labels, *trees, *self.exclusive, self.ckpt_path, self.tagger, self.space]

    @property
    def privacy(self) -> Privacy:
        """That of the saved tagger or the checkpoint, which are as private as their photos."""
        files = [as_path(name) for name in (self.tagger, self.ckpt_path) if name]
        return Privacy.of(
            x / "checkpoints" / "last.ckpt" if x.is_dir() else x for x in files if not is_remote(x)
        )

    def extraction_into(self, cache_dir: PathLike | None) -> ExtractionOptions:
        """`extraction`, with the options that also stand outside it."""
        options = self.extraction or ExtractionOptions()
        folder = options.cache_dir if cache_dir is None else str(cache_dir)
        return replace(options, cache_dir=folder, strict=self.strict or options.strict)

    def check(self) -> None:
        """Refuse what contradicts a saved tagger, and a file under the other's flag."""
        for flag, path in (("tagger", self.tagger), ("ckpt_path", self.ckpt_path)):
            if path and (right := flag_for(path)) not in (None, flag):
                raise MldrError(f"{path} is not for --{flag}. Try it as --{right}.")
        if self.tagger is not None and (self.labels is not None or self.hierarchy):
            raise MldrError("Give either --labels or a saved --tagger, which has its own.")
        if self.tagger is not None and (self.prompt or self.min_precision or not self.transductive):
            raise MldrError(
                "A saved tagger is not fitted again: --prompt, --min-precision and "
                "--no-transduction go with --labels."
            )


def takes_tagger_options(*without: str) -> Callable[[Documented], Documented]:
    """Spell out `**options` in a function's or class's signature and docstring, for `--help`."""

    def decorate(target: Any) -> Any:
        signature = inspect.signature(target)
        own = [x for x in signature.parameters.values() if x.kind != x.VAR_KEYWORD]
        shared = [
            parameter.replace(kind=parameter.KEYWORD_ONLY)
            for name, parameter in inspect.signature(TaggerOptions).parameters.items()
            if name not in (*signature.parameters, *without)
        ]
        target.__signature__ = signature.replace(parameters=[*own, *shared])
        entries = re.findall(
            r"(?m)^( +(\w+): .*\n(?: {8,}.*\n)*)", f"{inspect.getdoc(TaggerOptions)}\n"
        )
        text = "".join(entry for entry, name in entries if name in target.__signature__.parameters)
        target.__doc__ = re.sub(
            r"(?m)^ +options: .*\n", lambda _: text, inspect.getdoc(target) or ""
        )
        return target

    return decorate


def flag_for(path: PathLike) -> str | None:
    """The argument that takes this path, as far as its first bytes tell."""
    with remote_errors(path := as_path(path)):
        if not path.is_file():
            return "ckpt_path" if path.is_dir() else None
        start = read_start(path, 9)
    # torch saves a zip archive; safetensors starts with the length of some JSON.
    return "ckpt_path" if start[:4] == b"PK\x03\x04" else "tagger" if start[8:] == b"{" else None
