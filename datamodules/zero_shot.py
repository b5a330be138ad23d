"""The LightningDataModule that pairs auxiliary sets with a target set."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from torch import Tensor

from mldr.data.collection import Collection
from mldr.data.feature_set import FeatureSet, SelectedRows
from mldr.data.labels import Label, LabelSet
from mldr.data.trained import TrainedImages, report_left_out
from mldr.datamodules.images import ImagesDataModule
from mldr.datamodules.loaders import EVALUATION_BATCH, REGIONAL, Batches, BatchSampler, PixelLoader
from mldr.datamodules.roles import Roles
from mldr.datamodules.sources import absolute_paths
from mldr.datamodules.splits import label_names
from mldr.datamodules.validation import Subset, TrainingSplit, split_features
from mldr.features.images import Transform, is_random, normalises
from mldr.features.patches import in_one_pass, most_images
from mldr.features.preprocessing import ExtractionOptions
from mldr.features.trunk import AnyTrunk, Trunk
from mldr.features.uncached import read_digests
from mldr.models.data import Batch, LabelledImages, as_cells
from mldr.models.vision_language import TextSpace
from mldr.spaces.catalogue import GivenSpace, Space, open_space
from mldr.spaces.fingerprint import Fingerprint, check_space, fingerprint_of, label_vectors
from mldr.utils.cache_rows import Rows
from mldr.utils.errors import MldrError, some_of
from mldr.utils.files import data_root
from mldr.utils.text import fold

log = logging.getLogger(__name__)

_SHARE = 0.1  # that validates by default
_PROBES = 16

if TYPE_CHECKING:
    from collections.abc import Sized

    Source = str | Path | dict[str, Any] | Sized
    SpaceSource = str | Path | list[str] | Space | Mapping[str, Any]
else:  # the command line is built from these, and can give names and paths only
    Source, SpaceSource = str | dict[str, Any], str | list[str]


class ZeroShotDataModule(ImagesDataModule):
    """The auxiliary sets, which training needs, and the target set, which testing needs.

    A source is a data set's name, a path or an fsspec address, a pattern of shards, a torch or
    Hugging Face Dataset, arrays as `(inputs, labels, names)`, or a mapping with one of those under
    "source", beside its options. Nothing is read before it is needed. Of a source with parts, such
    as `train` and `test`, each role takes its own. Images that were trained on are left out of
    validation and of the test's metrics.

    Args:
        auxiliary: The labelled source to train on, or a list of them.
        target: The source to label.
        labels: The target's labels, inline or as a file; by default the set's own.
        space: glove, wikipedia, minilm, a word-vector file, or hf:MODEL; `trunk` for a CLIP-style
            model's own; or a list of names, for an axis each. From Python, also a `Space`, or a
            mapping from names to vectors.
        words: Another word for a label, such as {dessert: desert}.
        unseen: Labels to take out of the auxiliary sets and test on; or coco-15, coco-17.
        generalised: Test on the seen and the unseen labels together.
        validation: The share of auxiliary images that is kept for validation, or a source. At
            its default, a source with train, validation and test parts validates on its own.
        held_out: Auxiliary labels to keep out of training and choose the best epoch on.
        batch_size: The number of images in a training step, summed over all ranks.
        data_dir: Where data sets and word vectors are, or are downloaded to.
        extraction: How images become features, and the number of workers.
        seed: Fixes the validation split, the order of batches, dropout and augmentation.
        transform: From a PIL image to one or to a tensor; for the training images, in every epoch.
        eval_transform: The same for all other images; by default `transform`, if that normalises
            and is not random.

    Raises:
        MldrError: If the settings cannot work together.
    """

    def __init__(
        self,
        auxiliary: list[Source] | Source | None = None,
        target: Source | None = None,
        labels: list[str] | str | None = None,
        space: SpaceSource = "glove",
        words: dict[str, str] | None = None,
        unseen: list[str] | str | None = None,
        generalised: bool = False,
        validation: float | Source = _SHARE,
        held_out: list[str] | str | None = None,
        batch_size: int = 128,
        data_dir: str | None = None,
        extraction: ExtractionOptions = ExtractionOptions(),  # noqa: B008 (it is frozen)
        seed: int = 0,
        transform: Transform | None = None,
        eval_transform: Transform | None = None,
    ) -> None:
        if eval_transform is None and transform is not None and normalises(transform):
            if is_random(transform):
                raise MldrError(
                    "The transform is random and normalises, so validation and the test need one "
                    "of their own. Give eval_transform: the same steps without the random ones."
                )
            eval_transform = transform
        super().__init__(None, extraction, eval_transform)
        self.share = validation if isinstance(validation, float | int) else 0
        own = None if isinstance(validation, float | int) else validation
        if batch_size < 1 or not 0 <= self.share < 1:
            raise MldrError("data.batch_size must be 1 or more, and data.validation in [0, 1).")
        if generalised and unseen is None:
            raise MldrError("data.generalised needs data.unseen, to know which labels are seen.")
        if held_out and own is not None:
            raise MldrError("data.held_out makes a validation set. Leave it or your own out.")
        several = isinstance(auxiliary, list) or (
            isinstance(auxiliary, tuple) and isinstance(auxiliary[0], str | Path | dict)
        )
        sources: Any = auxiliary if several else [auxiliary]
        self.data_dir = data_root(data_dir)
        self.roles = Roles(
            [source for source in sources if source is not None],
            own,
            target,
            labels,
            unseen,
            generalised,
            validates_on_part=self.share == _SHARE and not held_out,
            data_dir=self.data_dir,
            cache_dir=extraction.cache_dir,
        )
        self.space_source, self.words = space, dict(words or {})
        self.held_out = held_out
        self.batch_size, self.seed, self.transform = batch_size, seed, transform
        self._trained, self._test_follows = TrainedImages(), False
        self._text_model: str | None = None
        self._by_cell = False
        self.training_size = self.trained_in_target = 0
        self._unfreeze_epoch: int | None = None
        self._training: tuple[TrainingSplit, FeatureSet, FeatureSet] | None = None

    @cached_property
    def space(self) -> Space:
        """The space that label names are looked up in."""
        given = self.space_source
        if self._text_model is not None:
            return TextSpace(self._text_model, self.extraction.cache_dir)
        if isinstance(given, str | Path | list):
            return open_space(given, self.data_dir, self.extraction.cache_dir)
        return GivenSpace(given) if isinstance(given, Mapping) else given

    @cached_property
    def auxiliary(self) -> Collection:
        """The auxiliary sets as one, less the unseen labels."""
        return self.roles.auxiliary(self._by_cell)

    @cached_property
    def target_vectors(self) -> Tensor:
        """The target's labels and their synonyms in the space: (phrases, dim)."""
        return label_vectors(self.space, self.target_labels.phrases, self.words)

    @property
    def target_labels(self) -> LabelSet:
        """The target's labels, with any synonyms that `labels` gives them."""
        synonyms = {fold(name): others for name, others in self.roles.listed or ()}
        names = self.read_target(need_truth=False).names
        return LabelSet([Label(name, synonyms.get(fold(name), ())) for name in names])

    @property
    def split(self) -> TrainingSplit:
        """The rows and labels that train, and those that validate."""
        return self._prepared()[0]

    def read_target(self, need_truth: bool) -> Collection:
        """Read the target set, so that mistakes show before long work."""
        if self.target is None:
            self.target = self.roles.target(self._by_cell, need_truth)
        self._test_follows |= need_truth
        if need_truth and self.target.labels is None:
            raise MldrError(
                f"{self.roles.target_source!s:.200} has no true labels to test against. Use "
                "`mldr predict`, or give a label table as --data.target."
            )
        return self.target

    def warn_of_overlap(self) -> None:
        """Name the target labels that training also sees; the paper's protocol has some.

        A vision-language model needs no warning, as it is often trained for its seen labels.
        """
        seen = {name.casefold().removesuffix("s") for name in self.auxiliary.names}
        names = self.read_target(need_truth=False).names
        shared = [name for name in names if name.casefold().removesuffix("s") in seen]
        if shared and not self.roles.generalised and self._text_model is None:
            log.warning("Not unseen, as the auxiliary set has them too: %s.", some_of(shared, 10))

    def use_trunk(self, trunk: Trunk | None, width: int, unfreeze_epoch: int | None) -> None:
        super().use_trunk(trunk, width, unfreeze_epoch)
        self._unfreeze_epoch, self._training = unfreeze_epoch, None

    def use_record(self, trained: TrainedImages) -> None:
        """Add the training images to this record, and measure on none that it holds."""
        self._trained, self._training = trained, None

    def use_labels(self, text_model: str | None, by_cell: bool) -> None:
        """Take a text tower as the space, if one is named, and serve the regions.

        With a loss that judges `by_cell`, images with no label train too, and a label that one of
        several sets lacks is unknown there.
        """
        if text_model is not None and self.space_source not in ("glove", "trunk"):
            raise MldrError(f"{text_model} brings its own space. Leave data.space out.")
        if text_model is None and self.space_source == "trunk":
            raise MldrError("This trunk has no text tower. Give another data.space, such as glove.")
        stale = ["space", "target_vectors"] * (text_model != self._text_model)
        stale += ["auxiliary"] * (by_cell != self._by_cell)
        for name in stale:
            vars(self).pop(name, None)
        self._text_model, self._by_cell = text_model, by_cell

    def vectors_of(self, names: Sequence[str]) -> Tensor:
        """These words' vectors (words, dim) in the space."""
        return label_vectors(self.space, names, {})

    def check_space(self, fingerprint: Fingerprint | None) -> None:
        """Refuse a model that was trained onto another space."""
        check_space(self.space, fingerprint)

    def training_space(self) -> tuple[Fingerprint, Tensor]:
        """The space's fingerprint, and the vectors (labels, dim) of the auxiliary labels."""
        vectors = label_vectors(self.space, self.auxiliary.names, self.words)
        fingerprint = fingerprint_of(self.space, self.auxiliary.names, self.words)
        if isinstance(self.space_source, str | Path | list):
            source = (
                str(self.space_source) if isinstance(self.space_source, Path) else self.space_source
            )
            settings = {"space": source, "data_dir": str(self.data_dir)}
            fingerprint["settings"] = absolute_paths({**settings, "words": self.words})
        return fingerprint, vectors

    def training_features(self) -> tuple[Tensor, Tensor]:
        """The training images' features (images, width), and the sums of their label vectors."""
        (split, found, _), rows = self._prepared(), self.split.train.rows
        present = split.train.labels[rows].float().clamp_min(0)
        return found.arrays["features"][rows], present @ split.train.vectors

    def training_sample(self, count: int) -> Batch:
        """Some training images' features, evenly spaced, and the same ones on every rank."""
        split, found, _ = self._prepared()
        part, rows = split.train, split.train.rows[:: -(-len(split.train.rows) // count)]
        regions, areas = (found.arrays[k][rows] if k in found.arrays else None for k in REGIONAL)
        given = (found.arrays["features"][rows], rows, len(rows), 0, len(rows), self.seed)
        return Batch(*given, part.labels[rows], part.vectors, False, regions, areas)

    def training_labels(self) -> list[str]:
        """The names of the labels that train."""
        return list(self.split.train.names)

    def labelled_images(
        self, validation: bool, most: int | None, trunk: AnyTrunk | None
    ) -> LabelledImages:
        """At most so many training or validation images, evenly spaced. A collective call.

        trunk: gives their features, in place of the trunk as it was when training began.
        """
        split, *sets = self._prepared()
        part, features = (split.validation, sets[1]) if validation else (split.train, sets[0])
        rows = part.rows[:: -(-len(part.rows) // (most or len(part.rows)))]
        arrays: Mapping[str, Rows] = {k: SelectedRows(v, rows) for k, v in features.arrays.items()}
        if trunk is not None:
            # The cache would grow by a store for every epoch of a trunk that is training.
            cached = most is None or trunk is not self._trunk
            again = self.extract_features(features.collection.take(rows.numpy()), [trunk], cached)
            arrays, rows = again.arrays, rows[again.kept]
        return LabelledImages(arrays, as_cells(part.labels[rows]), part.vectors, rows)

    def setup(self, stage: str) -> None:
        if stage in ("test", "predict"):
            self.read_target(need_truth=stage == "test")

    def train_dataloader(self) -> Batches | PixelLoader:
        split, found, _ = self._prepared()
        self._trained.add(split.digests)
        if self._test_follows and self.target is not None:
            self._check_target_is_new(self.target)
        sampler = BatchSampler(split.train.rows, self.batch_size, self.seed)
        first = 0 if self.transform is not None else self._unfreeze_epoch
        loader = self._loader(sampler, split.train, found, first, zero_shot=False)
        if isinstance(loader, PixelLoader):
            loader.images.transform = self.transform or self.eval_transform
            loader.images.augment, loader.images.seed = True, self.seed
            loader.warn_if_slow()
        return loader

    def val_dataloader(self) -> Batches | PixelLoader | list[Batches]:
        (split, _, found), first = self._prepared(), self._unfreeze_epoch
        if not len(split.validation.rows):
            return []
        size = EVALUATION_BATCH if first is None and len(found.arrays) == 1 else self.batch_size
        sampler = BatchSampler(split.validation.rows, size)
        return self._loader(sampler, split.validation, found, first, split.zero_shot)

    def test_dataloader(self) -> Batches | PixelLoader:
        assert len(self.target_vectors)  # an unknown word shows before any image is read
        loader, self.trained_in_target = super().test_dataloader(), 0
        if self.trainer is not None and self.trainer.testing and len(self._trained):
            found = self._with_digests(self.target_features)
            self.target_features = self._trained.hide_labels(found)
            self.trained_in_target = int(self._trained.holds(found.digests).sum())
        self._test_follows = False
        return loader

    def _loader(
        self,
        sampler: BatchSampler,
        part: Subset,
        found: FeatureSet,
        first: int | None,
        zero_shot: bool,
    ) -> Batches | PixelLoader:
        """Of features, and from the epoch `first` on of pixels."""
        features = found.arrays.get("features")
        regional = {key: found.arrays[key] for key in REGIONAL if key in found.arrays}
        batches = Batches(sampler, features, part.labels, part.vectors, zero_shot, regional)
        if features is None:
            return self._pixel_loader(batches, found, 0)
        if first is not None and found.collection.features is not None:
            raise MldrError(
                "model.unfreeze_epoch and a transform need images; ready-made features have none."
            )
        return batches if first is None else self._pixel_loader(batches, found, first)

    def _prepared(self) -> tuple[TrainingSplit, FeatureSet, FeatureSet]:
        """The split, and the feature sets that its two parts are rows of."""
        if self._training is not None:
            return self._training
        own = self.roles.validation(self._by_cell)
        sets = [self.auxiliary] if own is None else [self.auxiliary, own]
        vectors = [label_vectors(self.space, each.names, self.words) for each in sets]
        found = [self._training_set(), *map(self.extract_features, sets[1:])]
        found = [*map(self._with_digests, found)]
        for each in found:  # features in memory, as every epoch reads them all; regions on disk
            arrays = {k: v[:].float() for k, v in each.arrays.items() if k == "features"}
            each.arrays = {**each.arrays, **arrays} if self._text_model else arrays
        held_out = label_names(self.held_out) if self.held_out else []
        settings = self.share, held_out, self.seed, self._by_cell
        split = split_features(found, vectors, *settings, self._trained)
        self._training, self.training_size = (split, found[0], found[-1]), len(split.train.rows)
        return self._training

    def _training_set(self) -> FeatureSet:
        """Its features. The patches that a head is about to learn from are cached on the way."""
        images, trunk, trunks = self.auxiliary, self._trunk, []
        is_fitting = self.trainer is not None and self.trainer.state.fn == "fit"
        is_cached = images.features is None and images.files and self.eval_transform is None
        if trunk and self._text_model and is_fitting and is_cached:
            trunks = in_one_pass(trunk) if len(images) <= most_images(trunk) else []
        return replace(self.extract_features(images, trunks), pretrained=None)

    def _check_target_is_new(self, target: Collection) -> None:
        """Refuse before training, and not after it, a test that would have no image to count."""
        sample = target.take(range(0, len(target), -(-len(target) // _PROBES)))
        for images in (sample, target):
            if not self._trained.holds(read_digests(images, self.extraction)).all():
                return
        report_left_out(len(target), len(target), "target images")
