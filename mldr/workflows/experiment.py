"""The commands of an experiment: a datamodule, Mul-DR and the callbacks, put together."""

import copy
import logging
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

from mldr.callbacks import Gather, SelfTraining, ZeroShotEvaluation
from mldr.callbacks.checkpoints import Checkpoints
from mldr.callbacks.run_folder import PredictionWriter, RunFolder
from mldr.callbacks.run_logger import RunLogger, run_loggers
from mldr.callbacks.tensorboard import TensorBoardReport
from mldr.callbacks.throughput import ThroughputMonitor
from mldr.callbacks.validation import ValidationIntervals
from mldr.callbacks.validation_monitor import ValidationMonitor
from mldr.datamodules.zero_shot import ZeroShotDataModule
from mldr.inference import Inference
from mldr.models.background import WORDS
from mldr.models.checkpoint_file import last_checkpoint, read_checkpoint
from mldr.models.muldr import MulDR
from mldr.report.model_card import CARD, ModelCard, card_path, write_card
from mldr.report.run_files import CONFIG, METRICS, PREDICTIONS, RunFiles, run_folder, unused_folder
from mldr.utils.config import holds
from mldr.utils.errors import MldrError
from mldr.utils.lightning import pl
from mldr.utils.memory import check_memory
from mldr.utils.ownership import own_folder
from mldr.utils.paths import as_path
from mldr.workflows import settings
from mldr.workflows.settings import Experiment
from mldr.workflows.tagging.saving import run_tagger, save_tagger
from mldr.workflows.trainer import open_trainer

log = logging.getLogger(__name__)

_GRAPH_FLOATS = 150
_RESULTS = (METRICS, PREDICTIONS, "projector", "projector_config.pbtxt")
TRAINING_RESULTS = (*_RESULTS, "agreement.json")  # a student's
RunResult = tuple[Path, ZeroShotEvaluation] | None  # where a command wrote; None except on rank 0


def train(experiment: Experiment, then_test: bool) -> RunResult:
    """Fit, from the folder's last checkpoint if it has one."""
    folder = run_folder(experiment.out, experiment.name)
    with _owning(experiment, folder):
        return _train(experiment, folder, then_test)


def _train(experiment: Experiment, folder: Path, then_test: bool) -> RunResult:
    resume, step, finished = _resume_point(experiment, folder)
    has_ended = finished and last_checkpoint(folder).exists()
    files = _training_files(experiment, folder, has_ended)
    card = card_path(files.folder) if files.folder == folder else None
    _check_outputs(experiment, files, card)
    data = experiment.datamodule()
    if then_test:
        _read_target(experiment, data, need_truth=True, beside=data.auxiliary.names)
        data.warn_of_overlap()
    model = experiment.model(data, resume)
    _check_memory(data, model, training=True, testing=then_test)

    files = replace(files, privacy=experiment.privacy(data, training=True))
    writes = then_test or not has_ended
    evaluation, callbacks = _test_callbacks(experiment, files if writes else None, step, card)
    stored_settings = settings.storable(experiment.config)
    checkpoints = Checkpoints(folder, files.privacy, stored_settings, data, finished)
    checkpoints.test_follows = then_test
    # Points from the checkpoint's step on are of a lost epoch or, if it is finished, of its test.
    logger = RunLogger(files.folder, step, step + finished)
    options = _trainer_options(experiment, logger if writes else None)
    if experiment.trainer.get("enable_checkpointing") is not False and not experiment.is_trial:
        options["enable_checkpointing"] = True
        callbacks.append(checkpoints)
    monitors = [ThroughputMonitor(), ValidationMonitor(model, data)]
    with logger.watched(), _open(options, [*monitors, *callbacks], model, data) as trainer:
        start = None if resume is None else str(resume)
        trainer.fit(model.train(), datamodule=data, ckpt_path=start, weights_only=True)
        step = trainer.global_step
        if then_test:
            if checkpoints.best_score is not None:
                best = trainer.strategy.broadcast(checkpoints.best)
                model.on_load_checkpoint(stored := read_checkpoint(best))
                model.load_state_dict(stored["state_dict"])
                step = stored["global_step"]
                log.info("Testing %s, the best epoch on the unseen labels.", best)
            trainer.test(model, datamodule=data, verbose=False)
            if checkpoints.failure:
                raise MldrError(f"{checkpoints.failure} The test's results are written.")
        if not trainer.is_global_zero:
            return None
        if writes and not experiment.is_trial:
            with files.privacy.applied():
                if experiment.save_tagger and then_test:
                    _save_tagger(as_path(experiment.save_tagger), evaluation, experiment)
                if card is not None:
                    _write_card(card, experiment, model, evaluation, step, data.training_size)
        return files.folder if then_test else folder, evaluation


def validate(experiment: Experiment) -> Mapping[str, float]:
    """Measure a checkpoint on the validation set, and write nothing. Empty except on rank 0."""
    data = experiment.datamodule()
    model = experiment.model(data, _trained(experiment)[0])
    intervals = ValidationIntervals(model)
    with _open(_trainer_options(experiment, None), [intervals], model, data) as trainer:
        if not (found := trainer.validate(model, datamodule=data, verbose=False)):
            raise MldrError("There is nothing to validate on. Give --data.validation a source.")
        return intervals.added_to(found[0])


def label_target(experiment: Experiment, testing: bool) -> RunResult:
    """Test or predict with a checkpoint."""
    path, step = _trained(experiment)
    command = "test" if testing else "predict"
    folder = run_folder(experiment.out, command)
    with _owning(experiment, folder):
        taken = any((folder / name).exists() for name in (METRICS, PREDICTIONS))
        files = _evaluation_files(experiment, folder, command, taken)
        return _label(experiment, path, step, files, testing)


def _label(
    experiment: Experiment, path: Path, step: int, files: RunFiles, testing: bool
) -> RunResult:
    is_the_runs = testing and path.resolve().parent.parent == files.folder.resolve()
    card = card_path(files.folder) if is_the_runs else None
    _check_outputs(experiment, files, card)
    data = experiment.datamodule()
    _read_target(experiment, data, need_truth=testing)
    model = experiment.model(data, path)
    _check_memory(data, model, training=False, testing=testing)

    files = replace(files, privacy=experiment.privacy(data, training=False))
    evaluation, callbacks = _test_callbacks(experiment, files, step, card)
    logger = RunLogger(files.folder, step, None)
    options = _trainer_options(experiment, logger if testing else None)
    with logger.watched(), _open(options, callbacks, model, data) as trainer:
        if testing:
            trainer.test(model, datamodule=data, verbose=False)
        else:
            trainer.predict(model, datamodule=data, return_predictions=False)
        if not trainer.is_global_zero:
            return None
        with files.privacy.applied():
            if experiment.save_tagger and not experiment.is_trial:
                _save_tagger(as_path(experiment.save_tagger), evaluation, experiment)
            if card is not None and not experiment.is_trial:
                size = experiment.read(path)["mldr"].get("training_size")
                _write_card(card, experiment, model, evaluation, step, size)
        return files.folder, evaluation


def embed_target(experiment: Experiment) -> tuple[ZeroShotDataModule, SelfTraining]:
    """Train as `train` does, write nothing, and encode the target."""
    data, gather = experiment.datamodule(), Gather()
    encoding = SelfTraining(gather, Inference("exdap", []))
    _read_target(experiment, data, need_truth=True)
    model, options = experiment.model(data), _trainer_options(experiment, None)
    _check_memory(data, model, training=True, testing=True)
    options["callbacks"] = copy.deepcopy(options.get("callbacks"))  # each run starts them afresh
    with _open(options, [ThroughputMonitor(), gather, encoding], model, data) as trainer:
        trainer.fit(model, datamodule=data)
        trainer.test(model, datamodule=data, verbose=False)
    return data, encoding


def _save_tagger(path: Path, evaluation: ZeroShotEvaluation, experiment: Experiment) -> None:
    step, method = evaluation.self_training, evaluation.predict.settings.method
    tagger, method = run_tagger(step.encoder, step.features, step.inputs, method)
    save_tagger(path, tagger, step.encoder, method, experiment.config)


def _write_card(
    path: Path,
    experiment: Experiment,
    model: MulDR,
    evaluation: ZeroShotEvaluation,
    steps: int,
    training_images: int | None,
) -> None:
    target = evaluation.target if evaluation.metrics else None
    card = ModelCard(
        settings=settings.storable(experiment.config),
        revision=getattr(model.trunk, "revision", None),
        has_text_tower=bool(experiment.text_model),
        steps=steps,
        training_images=training_images,
        training_labels=model.training_labels,
        test_images=None if target is None else len(target),
        test_labels=[] if target is None else target.names,
        metrics=evaluation.measure.estimates if evaluation.metrics else {},
    )
    write_card(path, card)


def _open(
    options: Mapping[str, Any], callbacks: list[pl.Callback], model: MulDR, data: ZeroShotDataModule
) -> AbstractContextManager[pl.Trainer]:
    return open_trainer(options, callbacks, trunk=model.trunk, extraction=data.extraction)


def _owning(experiment: Experiment, folder: Path) -> AbstractContextManager[None]:
    return nullcontext() if experiment.is_trial else own_folder(folder)


def _check_memory(data: ZeroShotDataModule, model: MulDR, training: bool, testing: bool) -> None:
    if training:
        # Every epoch reads all the features, so they are held, and copied once to fit the head.
        check_memory(len(data.auxiliary), len(data.auxiliary.names), floats=2 * model.width)
    if (target := data.target) is not None:
        # The methods hold unit embeddings and an index of them, and TraMP a graph.
        floats = 2 * model.hparams["dim"] + _GRAPH_FLOATS
        check_memory(len(target), len(target.names), tables=int(testing), floats=floats)


def _read_target(
    experiment: Experiment, data: ZeroShotDataModule, need_truth: bool, beside: Sequence[str] = ()
) -> None:
    target = data.read_target(need_truth)
    # Unknown words show before long work, and a text tower is loaded only this once.
    background = WORDS if experiment.text_model else ()
    data.space.vectors([*data.target_labels.phrases, *beside, *background], data.words)
    experiment.outputs.check_images(len(target), target.root)


def _trained(experiment: Experiment) -> tuple[Path, int]:
    """The checkpoint to evaluate, and its step."""
    if (path := experiment.checkpoint) is None:
        raise MldrError("Give --ckpt_path: a checkpoint, or the folder of a run.")
    checkpoint = experiment.read(path)
    settings.check_same_model(settings.stored_settings(checkpoint), experiment.config, path)
    return path, checkpoint.get("global_step", 0)


def _resume_point(experiment: Experiment, folder: Path) -> tuple[Path | None, int, bool]:
    """The checkpoint to carry on from, its step, and whether it has nothing left to train."""
    own, given = last_checkpoint(folder), experiment.checkpoint
    if given is not None and own.exists() and given.resolve().parent != own.resolve().parent:
        raise MldrError(
            f"{folder} holds a run already, which resuming {given} there would overwrite. "
            "Give another --out, or --ckpt_path last."
        )
    if experiment.is_trial or not (path := given or own).exists():
        return None, 0, False
    checkpoint, now = experiment.read(path), settings.storable(experiment.config)
    stored, step = checkpoint["mldr"].get("settings", {}), checkpoint.get("global_step", 0)
    settings.check_same_training(stored, now, path, asked=given is not None)
    lengthened = settings.changes(stored, now, "trainer", settings.LIMITS)
    finished = bool(checkpoint["mldr"].get("finished")) and not lengthened
    state = "Training has ended in" if finished else "Carrying on from"
    log.info("%s %s, after %s steps.", state, path, f"{step:,}")
    return path, step, finished


def _training_files(experiment: Experiment, folder: Path, has_ended: bool) -> RunFiles:
    if has_ended:
        return _evaluation_files(experiment, folder, "test", (folder / METRICS).exists())
    orphan = [] if last_checkpoint(folder).exists() else ["checkpoints/best.ckpt"]
    return RunFiles(folder / CONFIG, experiment.config, [*TRAINING_RESULTS, *orphan])


def _evaluation_files(experiment: Experiment, folder: Path, command: str, taken: bool) -> RunFiles:
    """A trained run keeps its config and, if their place is `taken`, its first results."""
    config = folder / CONFIG
    if last_checkpoint(folder).exists():
        if taken:
            config = unused_folder(folder, command) / CONFIG
        elif not holds(config, experiment.config):
            config = folder / f"config-{command}.yaml"
    return RunFiles(config, experiment.config, _RESULTS)


def _check_outputs(experiment: Experiment, files: RunFiles, card: Path | None) -> None:
    experiment.check_outputs([*files.outputs(), *([] if card is None else [(card, CARD)])])
    if experiment.save_tagger:
        inside = as_path(experiment.save_tagger).resolve()
        if inside.suffix == ".ckpt" or inside == files.config_file.resolve():
            raise MldrError(f"{inside} is a name for a run's own file. Give the tagger another.")


def _trainer_options(experiment: Experiment, logger: RunLogger | None) -> dict[str, Any]:
    options = {**experiment.trainer, "enable_checkpointing": False}
    if logger is None or experiment.is_trial:
        options["logger"] = False
    else:
        options["logger"] = run_loggers(options.get("logger"), logger)
    stoppable = options["max_steps"] > 0 or options["max_time"] or options["callbacks"]
    untrained = options["max_epochs"] == 0 and not experiment.text_model
    if untrained or (options["max_epochs"] in (None, -1) and not stoppable):
        raise MldrError("Training needs an end: set trainer.max_epochs to 1 or more.")
    if experiment.config["model"].get("projection") == "svr":
        options["max_epochs"] = 1  # it is solved before the first step
    return options


def _test_callbacks(
    experiment: Experiment, files: RunFiles | None, step: int, card: Path | None
) -> tuple[ZeroShotEvaluation, list[pl.Callback]]:
    evaluation = ZeroShotEvaluation(experiment.inference())
    if files is None or experiment.is_trial:
        return evaluation, [evaluation]
    return evaluation, [
        RunFolder(files, beside=[] if card is None else [card.name]),
        evaluation,
        PredictionWriter(evaluation, files, experiment.outputs),  # before the disk may fill
        TensorBoardReport(evaluation, settings.storable(experiment.config), step),
    ]
