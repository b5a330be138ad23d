"""Checkpoints as models to tag with: onto words, onto a student's labels, or residual."""

import json
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch

from mldr.datamodules.formats.label_list import Label, read_labels
from mldr.features.trunk import AnyTrunk, weights_digest
from mldr.inference.tagging.records import ImageFeatures, Vocabulary
from mldr.inference.trained import for_labels, seen_columns, through
from mldr.models.checkpoint_file import find_checkpoint, read_checkpoint
from mldr.models.label_terms import LabelTerms
from mldr.models.muldr import MulDR, import_subclass
from mldr.models.residual import ResidualHead
from mldr.spaces import open_space
from mldr.spaces.encoders import CacheDir
from mldr.spaces.fingerprint import check_space, label_vectors
from mldr.utils.errors import MldrError, some_of
from mldr.utils.files import PathLike
from mldr.utils.text import fold
from mldr.workflows.settings import stored_settings
from mldr.workflows.tag_model import Arrays, StockModel, Wording, map_rows


def open_checkpoint(
    given: PathLike,
    class_path: str | None,
    space: PathLike | None,
    data_dir: PathLike | None,
    cache_dir: CacheDir,
) -> "TrainedModel":
    """A checkpoint or run folder. `space` and `data_dir` say where its word vectors are now."""
    path = find_checkpoint(given)
    module = (import_subclass(class_path) if class_path else MulDR).load_from_checkpoint(path)
    is_residual = isinstance(module.head, ResidualHead) and module.trunk is not None
    return (ResidualModel if is_residual else TrainedModel)(
        module, path, space, data_dir, cache_dir
    )


class TrainedModel:
    """Mul-DR onto word vectors, or a student, whose space has an axis for each of its labels."""

    has_text_tower = False

    def __init__(
        self,
        module: MulDR,
        path: Path,
        space: PathLike | None,
        data_dir: PathLike | None,
        cache_dir: CacheDir,
    ) -> None:
        self.module, self.path, self.width = module, path, module.width
        self.space, self.data_dir, self.cache_dir = space, data_dir, cache_dir
        self.about = {"checkpoint": str(path.resolve())}

    @cached_property
    def digest(self) -> str:
        return weights_digest(self.module)

    def own_labels(self) -> list[Label]:
        if isinstance(axes := self._data.get("space"), list):
            return [*map(Label, axes)]
        if listed := self._data.get("labels") or self._data.get("unseen"):
            return read_labels(listed)
        with suppress(OSError, ValueError, LookupError, StopIteration):  # those it was tested on
            tested = json.loads((self.path.parents[1] / "metrics.json").read_bytes())["methods"]
            return [*map(Label, next(iter(tested.values()))["per_label"])]
        raise MldrError(f"{self.path} names no labels to tag with. Give --labels.")

    def trunks(self, names: Sequence[str]) -> list[AnyTrunk]:
        return [] if self.module.trunk is None else [self.module.trunk]

    def vocabulary(self, wording: Wording, device: torch.device) -> Vocabulary:
        if not (name := self.space or self._data.get("space")):
            raise MldrError(
                f"{self.path} does not name its space. Give the word vectors as `space`."
            )
        phrases = wording.phrases
        if isinstance(name, list):
            phrases = self._taught(phrases, name)
        with TemporaryDirectory(ignore_cleanup_errors=True) as scratch:  # for a converted file
            cache = scratch if self.cache_dir is False else self.cache_dir
            space = open_space(name, self.data_dir or self._data.get("data_dir"), cache)
            check_space(space, self.module.space_fingerprint)
            vectors = label_vectors(space, phrases, self._data.get("words") or {})
        return wording.vocabulary(vectors, gives_logits=self.module.is_classifier)

    def embed(
        self, names: Sequence[str], arrays: Sequence[Arrays], device: torch.device
    ) -> tuple[ImageFeatures, LabelTerms | None]:
        given = arrays[0]
        if self.module.device != device:
            self.module.to(device)
        embeddings = map_rows(self.module, given["features"], device)
        # Only a head that leaves the trunk's space has features behind it.
        features = None if self.module.is_classifier else given["features"]
        return ImageFeatures(embeddings, given.get("regions"), given.get("areas"), features), None

    def _taught(self, phrases: Sequence[str], axes: Sequence[str]) -> list[str]:
        """A student's labels as it spells them."""
        spelling = {fold(axis): axis for axis in axes}
        if new := [phrase for phrase in phrases if fold(phrase) not in spelling]:
            raise MldrError(
                f"{self.path} knows only {some_of(axes)}, and not {some_of(new)}. Choose among its "
                "labels, or distil another student."
            )
        return [spelling[fold(phrase)] for phrase in phrases]

    @cached_property
    def _data(self) -> dict[str, Any]:
        return stored_settings(read_checkpoint(self.path))["data"]


class ResidualModel(TrainedModel):
    """A residual head on a CLIP-style model, whose text tower still gives the labels' vectors."""

    has_text_tower = True

    def own_labels(self) -> list[Label]:
        return [*map(Label, self._head.seen.names)] or super().own_labels()

    def trunks(self, names: Sequence[str]) -> list[AnyTrunk]:
        seen = self._head.seen
        all_seen = seen.terms is not None and min(seen_columns(seen, names)) >= 0
        needs_pretrained = self.module.trunk_changed and not (seen.generalises or all_seen)
        return super().trunks(names) + (self._stock.trunks(names) if needs_pretrained else [])

    def vocabulary(self, wording: Wording, device: torch.device) -> Vocabulary:
        return self._stock.vocabulary(wording, device)

    def embed(
        self, names: Sequence[str], arrays: Sequence[Arrays], device: torch.device
    ) -> tuple[ImageFeatures, LabelTerms | None]:
        now = super().embed(names, arrays, device)[0]
        before = self._stock.embed(names, arrays[-1:], device)[0]
        return for_labels(self._head, names, through(self._head, now, now.embeddings), before)

    @property
    def _head(self) -> ResidualHead:
        assert isinstance(self.module.head, ResidualHead)
        return self.module.head

    @cached_property
    def _stock(self) -> StockModel:
        assert self.module.trunk is not None
        return StockModel(self.module.trunk.name, self.cache_dir)
