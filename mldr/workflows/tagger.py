"""`mldr.Tagger`: a model and its labels that stay loaded."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import ArrayLike

from mldr.datamodules.collection import Collection
from mldr.datamodules.feature_set import FeatureSet
from mldr.datamodules.formats.image_list import holds_several, read_images
from mldr.datamodules.formats.options import TableOptions
from mldr.features.memory import is_one_image
from mldr.features.preprocessing import ExtractionOptions
from mldr.inference.tagging.checks import checked_examples
from mldr.utils.devices import named_device
from mldr.utils.errors import MldrError, some_of
from mldr.utils.files import PathLike, check_output
from mldr.workflows.tag_engine import Engine, Outcome, TaggerSettings
from mldr.workflows.tag_inputs import TagInputs, with_tables
from mldr.workflows.tag_job import as_tagged
from mldr.workflows.tag_model import flag_for
from mldr.workflows.tagged import Tagged


class Tagger:
    """Tags images call after call, with its model loaded once. Several threads may call it.

    Until it is fitted, each call learns from its own images and gives what `mldr.tag` gives for
    them. Once it is fitted or loaded from a file, an image's tags depend on no other image.

    Args:
        labels: Names or phrases, as `mldr.tag` takes them; by default the checkpoint's own.
        tagger: A saved tagger, in place of labels.
        model: A CLIP-style Hugging Face model or its folder; by default SigLIP 2. Beside ckpt_path,
            the class path of your subclass of MulDR.
        ckpt_path: A checkpoint or run folder to tag with.
        space: Where that checkpoint's word vectors are now.
        data_dir: The folder to look for them in.
        prompt: Sentences about the domain, such as "a person wearing {}".
        hierarchy: Kinds that imply their parent, as in "animal: dog, cat"; or a file.
        lean: From -1 (precision) to 1 (recall); by default 0.
        transductive: Use the other images of a call, or of `fit`, as evidence.
        max_labels: The most labels that an image may get.
        exclusive: Groups such as "day,night", of each of which an image gets one label at most.
        device: Such as "cpu" or "cuda:1"; by default the machine's accelerator, if it has one.
        cache_dir: A folder in which to keep the labels' vectors and the features of files, or True
            for the usual cache. By default no cache is read or written.
        strict: Stop at an unreadable file, instead of skipping it.
        extraction: How images become features.
        table: What settles a file of labels, images or examples that can be read in two ways.

    Raises:
        MldrError: If a setting is wrong, or the model cannot be loaded.
    """

    def __init__(
        self,
        labels: PathLike | Sequence[str] | None = None,
        *,
        tagger: PathLike | None = None,
        model: PathLike | None = None,
        ckpt_path: PathLike | None = None,
        space: PathLike | None = None,
        data_dir: PathLike | None = None,
        prompt: Sequence[str] = (),
        hierarchy: Sequence[str] | Mapping[str, Any] | PathLike | None = None,
        lean: float | None = None,
        transductive: bool = True,
        max_labels: int | None = None,
        exclusive: Sequence[str | Sequence[str]] = (),
        device: torch.device | str | None = None,
        cache_dir: PathLike | bool | None = None,
        strict: bool = False,
        extraction: ExtractionOptions | None = None,
        table: TableOptions | None = None,
    ) -> None:
        settings, options = TaggerSettings.among(locals()), extraction or ExtractionOptions()
        folder = options.cache_dir if cache_dir in (None, True, False) else str(cache_dir)
        options = replace(options, cache_dir=folder, strict=strict or options.strict)
        self._engine = engine = Engine(settings, options, cached=bool(cache_dir or folder))
        engine.device = named_device(device)
        engine.check_model()
        engine.fitted = engine.fitted and engine.fitted.to(engine.device)
        # All that loads on first use loads now, so that no call is slow and threads only read.
        engine.model.embed(engine.names, engine.blank(), engine.device)
        _ = engine.vocabulary

    @classmethod
    def load(cls, path: PathLike, **options: Any) -> Self:
        """Open a saved tagger, or a run folder or checkpoint with its own labels.

        Args:
            path: What `save`, `--save-tagger`, `mldr fit` or `mldr distil` wrote.
            options: Other arguments of `Tagger`, such as `lean`, or `labels` for a checkpoint.

        Returns:
            A tagger that is fitted if the file is a saved tagger.

        Raises:
            MldrError: If the file is missing or damaged, or its model now has other weights.
        """
        source: dict[str, Any] = {flag_for(path) or "tagger": path}
        return cls(**source, **options)

    @property
    def names(self) -> list[str]:
        """The labels, in the order of the results' columns."""
        return list(self._engine.names)

    def __call__(self, images: Any) -> Tagged:
        """Tag images. The rows are in the order given, and a folder's are sorted.

        Args:
            images: A PIL image, a file's bytes, an open file, an array or tensor (height, width,
                channels), the path of an image, a folder or a list; or any iterable of those.

        Returns:
            The tags, with a row for each image that was read.

        Raises:
            MldrError: If an image in memory cannot be read, or no file can. Other unreadable files
                are left out, and named in `skipped`.
        """
        return as_tagged(*self._run(images, None, fit=False))

    def fit(self, images: Any, examples: PathLike | ArrayLike | None = None) -> Self:
        """Learn from a collection, in place of all that was learnt before.

        Args:
            images: As for a call.
            examples: A label table for some of the files, or for others. Or an array (images,
                labels) of 1 for present, 0 for absent and −1 for unknown.

        Returns:
            This tagger.

        Raises:
            MldrError: If the examples do not fit the images.
        """
        self._engine.fitted = self._run(images, examples, fit=True)[0].fitted
        return self

    def save(self, path: PathLike) -> None:
        """Write the file that `load` and `mldr tag --tagger` read. It names the model.

        Args:
            path: The file. Before any `fit`, it holds a tagger that judges each image by itself.

        Raises:
            MldrError: If the file cannot be written.
        """
        path = Path(path).expanduser()
        check_output(path, self._engine.model.about.values())
        self._engine.save(path, self._engine.standalone())

    def export(self, path: PathLike) -> None:
        """Write the model and the tagger as one ONNX file, as `mldr export` does.

        Args:
            path: The .onnx file to write.

        Raises:
            MldrError: If the `onnx` extra is not installed, or the file cannot be written.
        """
        from mldr.workflows.export import check_export
        from mldr.workflows.onnx_graph import write_onnx

        write_onnx(check_export(path, ()), self._engine)

    def __repr__(self) -> str:
        state = "fitted" if self._engine.fitted else "not fitted"
        (source,) = self._engine.model.about.values()
        return f"<Tagger on {source}, {state}: {some_of(self.names)}>"

    def _run(self, images: Any, examples: Any, fit: bool) -> tuple[Outcome, list[FeatureSet]]:
        engine, is_table = self._engine, isinstance(examples, str | os.PathLike)
        given, table = _gathered(images, engine.settings.table), engine.settings.table
        if isinstance(given, Collection):
            inputs = with_tables(given, self.names, examples if is_table else None, None, table)
            found = engine.extract(inputs.collection)
        elif is_table:
            raise MldrError(
                f"{examples} names files, and these images are in memory. Give the examples as an "
                "array (images, labels) of 1, 0 and -1."
            )
        else:
            found = engine.extract_images(given)
            inputs = TagInputs(found[0].collection, given.count, None, None)
        if examples is not None and not is_table:
            cells = checked_examples(np.asarray(examples), inputs.inside, len(self.names))
            inputs = inputs._replace(examples=cells.numpy())
        return engine.label(found, inputs, fit), found


def _gathered(images: Any, table: TableOptions | None) -> "Collection | _Stream":
    """A collection if all are files, or else a stream that is read no faster than it is used."""
    items = iter([images] if is_one_image(images) else images)
    start = list(islice(items, 1))
    while start and _is_path(start[-1]) and (more := list(islice(items, 1))):
        start += more
    if not (start and _is_path(start[-1])):
        return _Stream(chain(start, items), table)
    if len(start) == 1 and holds_several(start[0]):
        return read_images(start, table)
    return Collection([str(path) for path in _Stream(start, table)], [], root=Path())


class _Stream:
    """The images, with each folder or list opened where it stands. It counts them."""

    def __init__(self, items: Iterable[Any], table: TableOptions | None) -> None:
        self.items, self.table, self.count = items, table, 0

    def __iter__(self) -> Iterator[Any]:
        for item in self.items:
            images = [Path(item).expanduser() if _is_path(item) else item]
            if _is_path(item) and holds_several(item):
                images = read_images([item], self.table).paths or images
            self.count += len(images)
            yield from images


def _is_path(item: object) -> bool:
    return isinstance(item, str | os.PathLike)
