"""Mul-DR (Fu et al., BMVC 2014): a network that regresses images onto a word space."""

import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Literal, Self

import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn
from torchmetrics import MeanMetric

from mldr.data.trained import RecordsTraining, TrainedImages
from mldr.features.patches import PatchTrunk, middle_patches
from mldr.features.trunk import ModuleTrunk, Trunk
from mldr.metrics import MeanAveragePrecision
from mldr.models import checkpoints
from mldr.models.adapters import adapted_layers, add_lora, inject_lora, lora_recipe
from mldr.models.checkpoint_file import (
    find_checkpoint,
    hide_folders,
    read_checkpoint,
    restore_folders,
)
from mldr.models.completion import Completion
from mldr.models.data import (
    AnyBatch,
    Batch,
    FeatureSource,
    LabelSource,
    as_cells,
    check_dim,
    inputs_of,
    matching_rows,
    shared_noise,
)
from mldr.models.finetuning import FineTuning
from mldr.models.head_hooks import HeadHooks, Objective
from mldr.models.heads import FittedHead, Head, dropping
from mldr.models.losses import LOSSES, Loss, checked_loss
from mldr.models.optimizers import OptimizerFactory, SchedulerFactory, one_cycle, scheduled
from mldr.models.residual import ResidualHead
from mldr.models.svr import SupportVectorHead
from mldr.models.trunks import load_trunk
from mldr.models.vision_language import LanguageTrunk, TextSpace
from mldr.ops.vectors import as_matrix, unit_rows
from mldr.spaces.fingerprint import Fingerprint
from mldr.spaces.fingerprint import label_vectors as label_vectors_of
from mldr.utils import distributed
from mldr.utils.devices import refuse_sharding
from mldr.utils.errors import MldrError
from mldr.utils.lightning import OptimizerLRScheduler, collect_init_args, pl
from mldr.utils.lightning_package import refuse_mixed_caller
from mldr.utils.registry import import_named
from mldr.utils.text import fold

_SAMPLE = 4_000  # images that a residual head is prepared on
# Each projection's head, loss and learning rate. DeViSE's is the best on Scene's validation images.
PROJECTIONS: dict[str, tuple[Callable[..., nn.Module], str, float]] = {
    "muldr": (Head, "least_squares", 1e-3),
    "devise": (lambda width, dim, *_: Head(width, dim, hidden=0), "hinge_rank", 0.03),
    "svr": (lambda width, dim, *_: SupportVectorHead(width, dim), "least_squares", 1e-3),
}


class MulDR(pl.LightningModule):
    """A trunk (layers 1 to 7) and a head that is trained on sums of label vectors.

    It logs `train/loss`, `train/loss_step`, `val/loss` and `val/map`, which on labels that training
    never sees is `val/zero_shot_map`.

    Args:
        trunk: A timm model or `alexnet`; a CLIP-style model, which brings its own space and gets a
            residual head; null for ready-made features alone; or, from Python, any module from
            images to (images, width).
        image_size: Images are squashed to a square of this side; null for the trunk's own.
        pretrained: Start from the trunk's published weights.
        dim: The dimension of the space; by default that of `label_vectors`, or else 100.
        width: The width of the features; by default it is measured on one RGB image.
        projection: Mul-DR's head, or the DeViSE or SVR baseline in its place.
        hidden: The number of ReLUs in layer 8.
        dropout: The share of them that is dropped in training.
        learning_rate: The head's peak rate: 0.001, 0.03 for devise, or that of `optimizer`.
        weight_decay: AdamW's weight decay.
        unfreeze_epoch: Fine-tune the trunk from this epoch on, counting from 0; null never does.
        unfreeze_stages: How many of the trunk's last stages to fine-tune. With null the whole
            trunk trains, and so do its batch-norm statistics.
        trunk_learning_rate: The peak learning rate of those stages.
        head: Your module from (images, width) to (images, dim), in place of the projection's.
        loss: least_squares, hinge_rank, cross_entropy or asymmetric; by default the projection's,
            or cross_entropy on a CLIP-style trunk. From Python, also a function of embeddings,
            labels and label vectors that gives each image's loss, or their mean.
        label_vectors: (labels, dim), for batches of plain `(inputs, labels)`.
        optimizer: Makes the optimiser from parameter groups; by default AdamW.
        lr_scheduler: Makes the scheduler from the optimiser; by default AdamW gets one cycle.
        lora_rank: Fine-tune the trunk through LoRA adapters of this rank, in place of its stages,
            and from the first epoch unless `unfreeze_epoch` is given.
        lora_learning_rate: The peak learning rate of those adapters.

    Raises:
        MldrError: If the settings cannot work together, or the trunk cannot be loaded.
    """

    label_vectors: Tensor | None

    def __init__(
        self,
        trunk: str | nn.Module | None = "resnet50.a1_in1k",
        image_size: int | None = 231,
        pretrained: bool = True,
        dim: int | None = None,
        width: int | None = None,
        projection: Literal["muldr", "devise", "svr"] = "muldr",
        hidden: int = 1024,
        dropout: float = 0.5,
        learning_rate: float | None = None,
        weight_decay: float = 0.05,
        unfreeze_epoch: int | None = None,
        unfreeze_stages: int | None = 1,
        trunk_learning_rate: float = 1e-4,
        head: nn.Module | None = None,
        loss: str | Loss | None = None,
        label_vectors: Tensor | ArrayLike | None = None,
        optimizer: OptimizerFactory | None = None,
        lr_scheduler: SchedulerFactory | None = None,
        lora_rank: int | None = None,
        lora_learning_rate: float = 2e-3,
    ) -> None:
        refuse_mixed_caller()
        super().__init__()
        self.save_hyperparameters(ignore=["trunk", "head", "loss", *checkpoints.NOT_SETTINGS])
        make_head, usual_loss, usual_rate = PROJECTIONS[projection]
        self.peak_rate = usual_rate if learning_rate is None else learning_rate
        self.trunk_rate = trunk_learning_rate if lora_rank is None else lora_learning_rate
        if hidden < 0 or not 0 <= dropout < 1 or min(self.peak_rate, self.trunk_rate) <= 0:
            raise MldrError(
                "model.hidden must be 0 or more, model.dropout at least 0 and below 1, "
                "and the learning rates above 0."
            )
        if label_vectors is not None:
            label_vectors = unit_rows(as_matrix(label_vectors, "label_vectors"), "label_vectors")
        self.register_buffer("label_vectors", label_vectors)
        dim = dim or (100 if label_vectors is None else label_vectors.shape[1])
        if isinstance(trunk, str):
            trunk = load_trunk(trunk, image_size, pretrained)
        elif isinstance(trunk, nn.Module) and not isinstance(trunk, Trunk):
            trunk = ModuleTrunk(trunk, image_size or 224, width)
        self.trunk: Trunk | None = trunk
        if (width := width if trunk is None else trunk.width) is None:
            raise MldrError("Without model.trunk the data must be ready-made features (.npz).")
        self.width: int = width
        if isinstance(trunk, LanguageTrunk) and head is None:
            if projection != "muldr":
                raise MldrError(f"The {projection} projection needs a timm trunk.")
            trunk.pretrained = trunk.pretrained or trunk.checksums()
            count = 0 if label_vectors is None else len(label_vectors)
            self.head: nn.Module = ResidualHead(width, hidden, dropout, count)
            dim, usual_loss = width, "cross_entropy"
        else:
            self.head = make_head(width, dim, hidden, dropout) if head is None else head
        if isinstance(self.head, SupportVectorHead):
            if unfreeze_epoch is not None or lora_rank is not None:
                raise MldrError("The svr projection cannot fine-tune. Leave unfreeze_epoch out.")
            self.idle = nn.Parameter(torch.zeros(()))  # DDP refuses a module with nothing to train
        self.loss = checked_loss(loss) if callable(loss) else LOSSES[loss or usual_loss]
        self.make_optimizer, self.make_scheduler = optimizer, lr_scheduler
        if lora_rank is not None:
            add_lora(nn.Identity() if trunk is None else trunk.network, lora_rank)
        self._tuning = FineTuning(trunk, unfreeze_epoch, unfreeze_stages)

        named = trunk.name if trunk is not None and trunk.is_named else trunk
        self.hparams.update(trunk=named, head=head, loss=loss, dim=dim, width=width)
        self.own_parts = checkpoints.keep_plain(self.hparams)
        self.arguments = list(collect_init_args(sys._getframe(), [], classes=(MulDR,))[-1])
        self.prepared = self.trunk_changed = False
        self.space_fingerprint: Fingerprint | None = None
        self.training_labels: list[str] = []
        self.trained_images = TrainedImages()
        self._completion = Completion()
        self.train_loss, self.val_loss = (MeanMetric(nan_strategy="disable") for _ in range(2))
        self.val_map = MeanAveragePrecision()
        self._validation_patches: dict[int, Tensor] = {}
        self._first_batches: list[tuple[Tensor, Tensor]] = []

    @classmethod
    def load_from_checkpoint(  # type: ignore[override]
        cls,
        checkpoint_path: Path | str,
        map_location: torch.device | str | None = None,
        weights_only: bool | None = True,
        strict: bool | None = None,
        **overrides: object,
    ) -> Self:
        """Rebuild a trained model, offline and in evaluation mode.

        Args:
            checkpoint_path: A checkpoint, or a run folder.
            map_location: The device; by default the CPU.
            weights_only: Whatever is passed, the file is read with `weights_only=True`.
            strict: With False, take the layers that fit and leave the others as they start.
            overrides: Arguments of the constructor, in place of the stored ones. A checkpoint holds
                no code, so your own trunk, head or loss is given again here.

        Raises:
            MldrError: If the file is damaged, or its weights do not fit.
        """
        path = find_checkpoint(checkpoint_path)
        stored = read_checkpoint(path)
        model = checkpoints.rebuild(cls, stored, path, strict is not False, overrides)
        return model.to(map_location or "cpu").eval()

    def forward(self, inputs: Tensor) -> Tensor:
        """Embed images in the space: (images, dim).

        Args:
            inputs: features (images, width), or pixels (images, 3, size, size) that are uint8 or
                floats from 0 to 1. Your own trunk gets floats as they are.
        """
        features = self._features(inputs)
        with nullcontext() if self.training else torch.autocast(self.device.type, enabled=False):
            return self.head(features.to(self.dtype))

    @property
    def unfreeze_epoch(self) -> int | None:
        """The first epoch in which the trunk trains."""
        return self._tuning.first

    @property
    def axes(self) -> list[str] | None:
        """The labels of a space that has an axis for each, as a student's has."""
        settings = self.space_fingerprint.get("settings", {}) if self.space_fingerprint else {}
        return space if isinstance(space := settings.get("space"), list) else None

    @property
    def is_classifier(self) -> bool:
        """Whether its embeddings are the logits of its `axes`."""
        return bool(self.axes) and self.loss in (LOSSES["cross_entropy"], LOSSES["asymmetric"])

    @property
    def knows_its_labels(self) -> bool:
        """Whether `seen_columns` can tell seen labels from unseen ones."""
        return bool(self.training_labels) or self.label_vectors is not None or self.hooks.is_solved

    def seen_columns(self, names: Sequence[str], vectors: Tensor | None = None) -> list[int]:
        """Each label's place among the training labels, or −1 if it is new.

        Labels match by name or, since plain batches have no names, by their `vectors`.
        """
        places = {fold(name): column for column, name in enumerate(self.training_labels)}
        columns = [places.get(fold(name), -1) for name in names]
        own = (
            getattr(self.hooks, "vectors", None)
            if self.label_vectors is None
            else self.label_vectors
        )
        if vectors is None or own is None or not len(own) or own.shape[1] != vectors.shape[1]:
            return columns
        return [
            x if x >= 0 else y for x, y in zip(columns, matching_rows(vectors, own), strict=True)
        ]

    def losses(self, embeddings: Tensor, batch: Batch) -> Tensor:
        """Each image's loss (images,), or their mean, for the batch's embeddings (images, dim)."""
        assert batch.labels is not None and batch.label_vectors is not None
        with torch.autocast(self.device.type, enabled=False):
            return self.loss(embeddings.float(), batch.labels.float(), batch.label_vectors.float())

    def prepare(self, features: Tensor, targets: Tensor, seed: int) -> None:
        """Fit, once, what is not learnt by gradient: the features' scale, or all of SVR.

        Args:
            features: (images, width), of the training images.
            targets: (images, dim), the sums of their label vectors.
            seed: For SVR's sample of the images.
        """
        if not self.prepared and isinstance(self.head, FittedHead):
            if type(self).forward is MulDR.forward:
                check_dim(self.hparams["dim"], targets)
            self.head.fit(features, targets, seed)
        self.prepared = True

    def tunes_trunk(self, epoch: int) -> bool:
        """Whether this epoch trains on pixels rather than on cached features."""
        return self._tuning.is_on(epoch)

    def setup(self, stage: str) -> None:
        refuse_sharding(self.trainer.strategy)
        data = getattr(self.trainer, "datamodule", None)
        if isinstance(data, RecordsTraining):
            data.use_record(self.trained_images)
        self._tuning.refresh()
        self._completion = Completion()
        if isinstance(data, FeatureSource):
            trunk = self.trunk if stage in ("fit", "validate") else self._scoring_trunk()
            data.use_trunk(trunk, self.width, self.unfreeze_epoch if stage == "fit" else None)
        if not isinstance(data, LabelSource):
            if self.trunk is not None:
                self.hooks.look_up(partial(label_vectors_of, TextSpace(self.trunk.name), words={}))
            return
        regional = self.hooks.reads_regions
        whole_sets = self.loss in (LOSSES["least_squares"], LOSSES["hinge_rank"]) and not regional
        data.use_labels(self.trunk.name if self.trunk and regional else None, not whole_sets)
        data.check_space(self.space_fingerprint)
        self.hooks.look_up(data.vectors_of)
        if stage == "fit":
            self.space_fingerprint, vectors = data.training_space()
            own = vectors if self.label_vectors is None else self.label_vectors.cpu()
            if own.shape != vectors.shape or not own.allclose(vectors, atol=1e-3):
                raise MldrError(
                    "The model's label_vectors are not those of the datamodule's space. Leave them "
                    "out, and give the datamodule `space={name: vector}` for all the labels."
                )
            self.training_labels = data.training_labels()
            if not self.prepared:
                # A twin on a fine-tuned trunk would have met the held-out labels through it.
                frozen = self.unfreeze_epoch is None and not self.trunk_changed
                self.hooks.prepare(partial(data.training_sample, _SAMPLE), hold_out=frozen)
            self.prepare(*data.training_features(), data.seed)

    def on_test_start(self) -> None:
        # Only now is a checkpoint restored that was given to the Trainer.
        if isinstance(data := getattr(self.trainer, "datamodule", None), LabelSource):
            data.check_space(self.space_fingerprint)

    on_predict_start = on_test_start

    def on_fit_start(self) -> None:
        self.val_loss.reset()  # an earlier `validate` has left inference tensors in it
        self._tuning.start_fit()

    def on_train_start(self) -> None:
        self._completion.start(self)

    def on_train_epoch_start(self) -> None:
        self.trunk_changed |= self.tunes_trunk(self.current_epoch)
        self._tuning.start_epoch(self.current_epoch)

    def training_step(self, batch: AnyBatch, batch_idx: int = 0) -> Tensor:
        batch = self._as_batch(batch)
        if not self.prepared:
            self._prepare_from(batch)
        self._completion.note_step(self, batch, batch_idx)
        with dropping(self, partial(shared_noise, batch)):
            total = self.score(batch)["total_loss"]
            auxiliary = self.hooks.auxiliary_loss(batch, self._objective)
        _add_loss(self.train_loss, total, batch.size)
        # DDP averages over ranks; this makes that the mean over the whole batch.
        loss = total * (distributed.world_size() / batch.total)
        self.log("train/loss", self.train_loss, on_step=False, on_epoch=True, prog_bar=True)
        self.log("train/loss_step", loss, sync_dist=True, batch_size=batch.total)
        loss = loss + auxiliary * (distributed.world_size() / batch.total)
        if resting := self._resting():  # DDP waits for a gradient for every trainable parameter
            loss = loss + 0 * sum(weight.sum() for weight in resting)
        return loss

    def on_validation_epoch_start(self) -> None:
        self._completion.update(self)
        self._validation_patches = self._completion.validation_patches(self)

    def on_train_end(self) -> None:
        self._completion.finish(self)
        self._completion = Completion()

    def validation_step(self, batch: AnyBatch, batch_idx: int = 0) -> dict[str, Any]:
        batch = self._as_batch(batch)
        if batch.patches is None and self._validation_patches:
            patches = [self._validation_patches[row] for row in batch.rows.tolist()]
            batch = replace(batch, patches=torch.stack(patches).to(self.device))
        assert batch.labels is not None
        outputs, size = self.score(batch), batch.size
        _add_loss(self.val_loss, outputs["total_loss"], size)
        self.val_map.update(outputs["scores"][:size].nan_to_num(), as_cells(batch.labels[:size]))
        self.log("val/loss", self.val_loss, prog_bar=True)
        self.log("val/zero_shot_map" if batch.zero_shot else "val/map", self.val_map, prog_bar=True)
        return outputs

    def score(self, batch: AnyBatch, embeddings: Tensor | None = None) -> dict[str, Any]:
        """A labelled batch's embeddings, its labels' scores, and its loss without any padding."""
        batch = self._as_batch(batch)
        embeddings = self(batch.inputs) if embeddings is None else embeddings
        total, scores = self.hooks.total_loss(batch, embeddings, self._objective)
        outputs = {"embeddings": embeddings, "scores": scores, "total_loss": total}
        return {"rows": batch.rows, "batch": batch, **outputs}

    def test_step(self, batch: AnyBatch, batch_idx: int = 0) -> Tensor | dict[str, Tensor]:
        inputs = inputs_of(batch)
        if isinstance(batch, Batch) or not (
            self.hooks.reads_regions and (trunk := self._scoring_trunk())
        ):
            return self.predict_step(batch)
        # No datamodule holds the features and regions of a plain batch, so they are gathered too.
        arrays = trunk.extract_features(inputs) if inputs.ndim > 2 else {"features": inputs}
        return {**arrays, "embeddings": self(arrays["features"])}

    def predict_step(self, batch: AnyBatch, batch_idx: int = 0) -> Tensor | dict[str, Tensor]:
        """The embeddings of plain inputs; for mldr's datamodules, "embeddings" and their "rows"."""
        embeddings = self(inputs_of(batch))
        if isinstance(batch, Batch):
            return {"rows": batch.rows, "embeddings": embeddings}
        return embeddings

    def configure_optimizers(self) -> OptimizerLRScheduler:
        trunk = set() if self.trunk is None else set(self.trunk.parameters())
        head = [p for p in self.parameters() if p.requires_grad and p not in trunk]
        groups: list[dict[str, Any]] = [{"name": "head", "params": head}]
        if self.make_optimizer is None or self.hparams["learning_rate"] is not None:
            groups[0]["lr"] = self.peak_rate
        if self._tuning.weights:
            groups.append({"name": "trunk", "params": self._tuning.weights, "lr": self.trunk_rate})
        adamw = partial(torch.optim.AdamW, weight_decay=self.hparams["weight_decay"])
        optimizer = (self.make_optimizer or adamw)(groups)
        usual = None if self.make_optimizer else partial(one_cycle, trainer=self.trainer)
        make = self.make_scheduler or usual
        if make is None or (schedule := make(optimizer)) is None:
            return optimizer
        return {"optimizer": optimizer, "lr_scheduler": scheduled(schedule)}

    def on_before_optimizer_step(self, optimizer: torch.optim.Optimizer) -> None:
        for weight in self._resting():
            weight.grad = None  # or weight decay would move a trunk that is still frozen

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        self._completion.update(self)
        checkpoint["hyper_parameters"] = settings = dict(self.hparams)
        checkpoints.keep_plain(settings)  # a subclass may have saved more
        own_forward = type(self).forward is not MulDR.forward
        checkpoint.setdefault("mldr", {}).update(
            checkpoints.stamp(),
            trunk=checkpoints.store_trunk(self.trunk, checkpoint["state_dict"], self.trunk_changed),
            trunk_changed=self.trunk_changed,
            adapters=self.trunk and lora_recipe(self.trunk.network),
            anchors=self.space_fingerprint,
            labels=self.training_labels,
            trained_images=self.trained_images.stored(),
            residual=self.hooks.stored(),
            arguments=self.arguments,
            own_parts=self.own_parts,
            subclass=checkpoints.class_path(self) if own_forward else None,
        )
        hide_folders(checkpoint)

    def on_load_checkpoint(self, checkpoint: Mapping[str, Any]) -> None:
        checkpoints.verify_restored(self)
        restore_folders(checkpoint, self._trainer.ckpt_path if self._trainer else None)
        ours, self.prepared = checkpoints.migrated(checkpoint["mldr"]), True
        self.space_fingerprint, self.trunk_changed = ours["anchors"], ours["trunk_changed"]
        self.training_labels = ours["labels"] or self.training_labels
        self.trained_images.restore(ours.get("trained_images"))
        self._completion = Completion()
        if self.trunk and ours.get("adapters") and not adapted_layers(self.trunk):
            inject_lora(self.trunk.network, ours["adapters"])  # those that a user had added
        checkpoints.restore_trunk(self.trunk, ours["trunk"], checkpoint["state_dict"])
        if ours["residual"]:
            self.hooks.restore(ours["residual"])

    @property
    def hooks(self) -> HeadHooks:
        """What the head does beyond its forward pass."""
        return self.head if isinstance(self.head, HeadHooks) else HeadHooks()

    @property
    def _objective(self) -> Objective:
        return Objective(self.losses, self.loss is LOSSES["least_squares"], self.is_classifier)

    def _scoring_trunk(self) -> Trunk | None:
        """The trunk, which also gives the scores of any patch head."""
        if self.trunk is None or not self.hooks.reads_regions:
            return self.trunk
        return PatchTrunk(self.trunk, lambda: self.hooks.patch_heads)

    def _resting(self) -> list[Tensor]:
        """The trainable parameters that this epoch leaves alone."""
        if isinstance(self.head, SupportVectorHead):
            return [self.idle]
        return [] if self.tunes_trunk(self.current_epoch) else self._tuning.weights

    def _features(self, inputs: Tensor) -> Tensor:
        if inputs.ndim == 2:
            return inputs
        if self.trunk is None:
            raise MldrError("This model has no trunk: give it ready-made features, not images.")
        if self.trunk.is_named and (inputs.ndim != 4 or inputs.shape[1] not in (1, 3)):
            raise MldrError(f"Pixels must be (images, 3, size, size), not {tuple(inputs.shape)}.")
        return self.trunk(inputs)

    def _as_batch(self, batch: AnyBatch) -> Batch:
        """With its labels' vectors and, for a residual head, as features with their regions."""
        if not isinstance(batch, Batch):
            if self.label_vectors is None:
                raise MldrError("To train on plain batches, give MulDR label_vectors.")
            batch = Batch.of(batch, self.label_vectors)
        has_pixels = batch.inputs.ndim > 2
        if has_pixels and self.hooks.reads_regions and isinstance(self.trunk, LanguageTrunk):
            with middle_patches(self.trunk.network) as patches:
                views = self.trunk.views(batch.inputs)
            if self.hooks.patch_head is not None:
                with torch.autocast(self.device.type, enabled=False):
                    batch = replace(batch, patches=self.hooks.patch_head(patches[0]))
            regional = views.get("regions"), views.get("areas")
            batch = replace(batch, inputs=views["features"], regions=regional[0], areas=regional[1])
        return batch

    @torch.no_grad()
    def _prepare_from(self, batch: Batch) -> None:
        """No datamodule gave the features, so take the first batch, or for SVR the first epoch."""
        assert batch.labels is not None and batch.label_vectors is not None
        self.hooks.prepare(batch.gathered, hold_out=False)
        with torch.autocast(self.device.type, enabled=False):
            targets = batch.labels.float().clamp_min(0) @ batch.label_vectors.float()
            self._first_batches.append((self._features(batch.inputs).cpu(), targets.cpu()))
            if self.trainer.is_last_batch or not getattr(self.head, "fits_all_images", False):
                mine, self._first_batches = self._first_batches, []
                parts = [part for theirs in distributed.all_gather(lambda: mine) for part in theirs]
                features, targets = map(torch.cat, zip(*parts, strict=True))
                self.prepare(features, targets, seed=0)


def _add_loss(mean: MeanMetric, total: Tensor, count: int) -> None:
    # A mean that lets NaN pass ignores weights.
    mean.update((total.detach() / max(count, 1)).expand(count))


def import_subclass(class_path: str) -> type[MulDR]:
    """The subclass that the user has named."""
    found = import_named(class_path)
    if not (isinstance(found, type) and issubclass(found, MulDR)):
        raise MldrError(f"{class_path} is not a subclass of mldr.MulDR. Give one that is.")
    return found
