"""A model with its labels and rules: the one way from images to tags, for a job or a service."""

import threading
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from mldr.datamodules.collection import Collection
from mldr.datamodules.feature_set import FeatureSet, no_trunk, ready_made
from mldr.datamodules.formats.hierarchy import Hierarchy, read_hierarchy
from mldr.datamodules.formats.label_list import read_labels
from mldr.datamodules.formats.options import TableOptions
from mldr.features.extract import extract_with
from mldr.features.memory import extract_in_memory
from mldr.features.preprocessing import ExtractionOptions
from mldr.features.runner import Runner
from mldr.inference import Inference, MethodInput
from mldr.inference.tagging import storage
from mldr.inference.tagging.records import DecisionRules, Tags, Vocabulary
from mldr.inference.tagging.tagger import FittedTagger, fit_tagger
from mldr.report.results import Quality, Results
from mldr.spaces.encoders import CacheDir
from mldr.utils import distributed
from mldr.utils.cache_rows import Rows
from mldr.utils.devices import full_precision
from mldr.utils.errors import MldrError
from mldr.utils.files import PathLike
from mldr.workflows.tag_inputs import TagInputs
from mldr.workflows.tag_model import Arrays, Wording, flag_for, open_model

_one_at_the_cache = threading.Lock()  # `distributed.alone` is the whole process's


@dataclass(frozen=True)
class TaggerSettings:
    """The arguments that `mldr.tag` and `mldr.Tagger` share, as `mldr.tag` describes them."""

    labels: PathLike | Sequence[str] | None = None
    tagger: PathLike | None = None
    model: PathLike | None = None
    ckpt_path: PathLike | None = None
    space: PathLike | None = None
    data_dir: PathLike | None = None
    prompt: Sequence[str] = ()
    hierarchy: Hierarchy | None = None
    method: str = "adapt"
    lean: float | None = None
    transductive: bool = True
    max_labels: int | None = None
    exclusive: Sequence[str | Sequence[str]] = ()
    table: TableOptions | None = None

    @classmethod
    def among(cls, arguments: Mapping[str, Any]) -> "TaggerSettings":
        """Those of a function's arguments that are settings."""
        return cls(**{k: v for k, v in arguments.items() if k in cls.__dataclass_fields__})

    def check(self) -> None:
        """Refuse what contradicts a saved tagger, and a file under the other's flag."""
        for flag, path in (("tagger", self.tagger), ("ckpt_path", self.ckpt_path)):
            if path and (right := flag_for(path)) not in (None, flag):
                raise MldrError(f"{path} is not for --{flag}. Try it as --{right}.")
        if self.tagger is not None and (self.labels is not None or self.hierarchy):
            raise MldrError("Give either --labels or a saved --tagger, which has its own.")
        if self.tagger is not None and (self.prompt or not self.transductive):
            raise MldrError(
                "A saved tagger is not fitted again: --prompt and --no-transduction go with "
                "--labels."
            )


@dataclass(frozen=True, eq=False)
class Outcome:
    """A collection's tags and embeddings, and the tagger, unless another method was used."""

    results: Results
    embeddings: Tensor
    fitted: FittedTagger | None


class Engine:
    """Tags by new labels, by a checkpoint's own, or as a saved tagger does. Calls change nothing.

    Attributes:
        fitted: the tagger to apply. Without one, each collection is learnt from.
        device: where it runs; to be set before the first images.
    """

    def __init__(self, settings: TaggerSettings, extraction: ExtractionOptions, cached: bool):
        self.settings, self.cached = settings, cached
        self.extraction = replace(extraction, precision=extraction.precision or "auto")
        self.inference, self.device = Inference(settings.method, []), torch.device("cpu")
        self.fitted: FittedTagger | None = None
        about: dict[str, Any] = {}
        settings.check()
        if settings.tagger is not None:
            self.fitted, about = storage.load_tagger(Path(settings.tagger).expanduser())
        self._fitted_weights = about.get("weights")
        labels = [] if settings.labels is None else read_labels(settings.labels, settings.table)
        self.listed = labels
        checkpoint = settings.ckpt_path or (None if settings.model else about.get("checkpoint"))
        name = settings.model or (None if checkpoint else about.get("model"))
        cache: CacheDir = extraction.cache_dir if cached else False
        self.model = open_model(name, checkpoint, settings.space, settings.data_dir, cache)

        if not (labels or self.fitted or settings.hierarchy):
            labels = self.model.own_labels()
        parents: Mapping[str, str] = self.fitted.vocabulary.parents if self.fitted else {}
        if settings.hierarchy:
            labels, parents = read_hierarchy(settings.hierarchy, labels, settings.table)
        self.wording = Wording(labels, parents, self._prompts())
        self.names = list(self.fitted.vocabulary.names) if self.fitted else [x.name for x in labels]
        self.rules = self._rules()
        if self.fitted is not None:
            self.fitted = replace(self.fitted, rules=self.rules)

    def check_model(self) -> None:
        """Refuse, before any image is read, other weights than the tagger's, or unknown words."""
        if self.settings.tagger is not None and self._fitted_weights != self.model.digest:
            raise MldrError(
                f"{self.settings.tagger} was fitted with other weights than this model has. "
                "Give the model that it was fitted with, or fit the tagger again."
            )
        if not self.model.has_text_tower:
            _ = self.vocabulary

    @cached_property
    def vocabulary(self) -> Vocabulary:
        if self.settings.tagger is not None and self.fitted is not None:
            return self.fitted.vocabulary
        return self.model.vocabulary(self.wording, self.device)

    @cached_property
    def runners(self) -> list[Runner]:
        options = self.extraction
        return [
            Runner(trunk, self.device, options.precision, options.batch_size, options.compile)
            for trunk in self.model.trunks(self.names)
        ]

    def extract(self, collection: Collection) -> list[FeatureSet]:
        """Each trunk's features of some files, or those that came ready-made."""
        if given := ready_made(collection, self.model.width):
            return [given]
        if not (self.cached and self.runners and self.runners[0].trunk.is_named):
            found = self.extract_images(collection.paths, collection.root)
            readable = collection.take(found[0].kept)
            return [replace(each, collection=readable) for each in found]
        found, options = [], self.extraction
        for runner in self.runners:
            strict = options.strict or bool(found)  # a second trunk must read the same images
            with _one_at_the_cache, distributed.alone():
                made = extract_with(
                    runner, collection.paths, options.cache_dir, options.workers, strict
                )
            collection = collection.take(made.kept)
            found.append(FeatureSet(collection, made.kept, made.arrays, made.skipped))
        return found

    def extract_images(self, images: Iterable[Any], root: Path | None = None) -> list[FeatureSet]:
        """The same for images of any form, in memory."""
        if not self.runners:
            raise no_trunk(root)
        made = extract_in_memory(images, self.runners, self.extraction)
        collection, kept = Collection(made.ids, []), np.array(made.kept)
        return [FeatureSet(collection, kept, arrays, made.skipped) for arrays in made.arrays]

    def blank(self, count: int = 1) -> list[Arrays]:
        """Each trunk's arrays of some black images."""
        if not self.runners:
            return [{"features": torch.ones(count, self.model.width)}]
        size = self.runners[0].trunk.preprocessing.size
        pixels = torch.zeros(count, 3, size, size, dtype=torch.uint8, device=self.device)
        return [runner(pixels) for runner in self.runners]

    @torch.no_grad()
    @full_precision()
    def label(
        self, found: Sequence[FeatureSet], inputs: TagInputs | None = None, fit: bool = False
    ) -> Outcome:
        """Tag what `extract` found. Examples from elsewhere teach the tagger, and are left out."""
        first, fitted = found[0], None if fit else self.fitted
        inputs = inputs or TagInputs(first.collection, int(first.kept[-1]) + 1, None, None)
        root, kept = inputs.collection.root, first.kept[first.kept < inputs.inside]
        if not (count := len(kept)):
            raise MldrError(f"{root}: none of its images can be read. Give another folder.")
        outside = len(first.kept) - count
        examples = _rows(inputs.examples, first.kept)
        images, terms = self.model.embed(self.names, [x.arrays for x in found], self.device)
        if fitted is not None:
            tags = fitted.predict(images)
        elif self.inference.method == "adapt":
            fitted, tags = fit_tagger(
                images, self.vocabulary, self.rules, examples, terms=terms, outside=outside
            )
        else:
            tags = self._by_method(images.embeddings, images.features)

        arrays: dict[str, Any] = {
            k: v[:count].cpu().numpy() for k, v in vars(tags).items() if isinstance(v, Tensor)
        }
        if examples is not None and outside:  # a copy of one has its judgements
            examples = np.full(arrays["scores"].shape, -1, np.int8)
            examples[arrays["scores"] == 0], examples[arrays["scores"] == 1] = 0, 1
        maps, guess = first.arrays.get("region_map"), tags.quality
        results = Results(
            first.collection.ids[:count],
            self.names,
            **arrays,
            root=root,
            truth=_rows(inputs.truth, kept),
            examples=examples,
            region_maps=maps[:count] if maps is not None and outside else maps,
            title="" if root is None else root.resolve().name,
            quality=Quality(guess.f1, guess.per_label.numpy(), guess.judged) if guess else None,
            parents=self.wording.parents,
        )
        return Outcome(results, images.embeddings[:count], fitted)

    @torch.no_grad()
    def standalone(self) -> FittedTagger:
        """The fitted tagger or, before there is one, that which judges each image by itself."""
        if (fitted := self.fitted) is not None:
            return fitted
        images, terms = self.model.embed(self.names, self.blank(), self.device)
        rules = replace(self.rules, transductive=False)
        return fit_tagger(images, self.vocabulary, rules, terms=terms)[0]

    def save(self, path: Path, fitted: FittedTagger) -> None:
        """Save a tagger, with what finds its model again and knows it."""
        storage.save_tagger(path, fitted, {**self.model.about, "weights": self.model.digest})

    def _by_method(self, embeddings: Tensor, features: Rows | None) -> Tags:
        vectors = self.vocabulary.label_vectors().to(embeddings.device)
        given = MethodInput(embeddings, vectors, self.inference, features)
        cosines = embeddings @ vectors.T / embeddings.norm(dim=1, keepdim=True).clamp_min(1e-12)
        return Tags(**vars(given.predict(self.inference.method)), uncertainty=None, cosines=cosines)

    def _prompts(self) -> list[str]:
        given = self.settings.prompt or ()
        prompts = [given] if isinstance(given, str) else given
        for prompt in prompts:
            if "{}" not in prompt:
                raise MldrError(
                    f"The prompt {prompt!r} has no place for the label. Put {{}} there, as in "
                    '"a person wearing {}".'
                )
        if prompts and not self.model.has_text_tower:
            raise MldrError("Word vectors take no --prompt. Leave it out, or --ckpt_path.")
        return sorted({prompt.lower() for prompt in prompts})

    def _rules(self) -> DecisionRules:
        """A saved tagger's, or the usual ones, with those that are given in their place."""
        settings = self.settings
        groups = [[label.name for label in read_labels(group)] for group in settings.exclusive]
        given: dict[str, Any] = {
            "lean": settings.lean,
            "max_labels": settings.max_labels,
            "exclusive": groups or None,
            "transductive": None if settings.transductive else False,
        }
        rules = self.fitted.rules if self.fitted else DecisionRules()
        rules = replace(rules, **{key: value for key, value in given.items() if value is not None})
        rules.check(self.names)
        return rules


def _rows(table: np.ndarray | None, rows: np.ndarray) -> np.ndarray | None:
    """Some sorted rows of a table, which is not copied if they are all."""
    return table if table is None or len(rows) == len(table) else table[rows]
