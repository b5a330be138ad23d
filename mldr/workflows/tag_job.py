"""The work of `mldr.tag`: the engine on one device or on a Trainer's, and the files it writes."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from mldr.datamodules.collection import Collection
from mldr.datamodules.feature_set import FeatureSet
from mldr.features.trunk import weights_digest
from mldr.inference.tagging import storage
from mldr.inference.tagging.tagger import fit_adapted
from mldr.report.writers import Outputs
from mldr.utils import distributed
from mldr.utils.devices import announce, default_device
from mldr.utils.launch import launched
from mldr.workflows.tag_engine import Engine, Outcome
from mldr.workflows.tag_inputs import TagInputs
from mldr.workflows.tag_model import map_rows
from mldr.workflows.tagged import Tagged, rows_to_judge

if TYPE_CHECKING:
    from mldr.callbacks import ZeroShotEvaluation
    from mldr.models.muldr import MulDR

# The Trainer's options that one device can follow without a Trainer.
_PLAIN: dict[str, tuple[object, ...]] = {
    "accelerator": ("auto", "cpu"),
    "devices": (1, "1"),
    "num_nodes": (1,),
}


def run_job(
    engine: Engine,
    inputs: TagInputs,
    trainer: Mapping[str, Any],
    outputs: Outputs,
    saving: Sequence[Path],
    ask: int | None,
    command: list[str],
) -> Tagged:
    """Tag, and on rank 0 write. Every rank gets the result."""
    alone = not {"devices", "num_nodes"} & {*trainer}
    plain = all(value in _PLAIN.get(key, ()) for key, value in trainer.items())
    start = _on_one_device if plain and (alone or launched() is None) else _on_ranks
    with start(engine, inputs.collection, trainer, alone) as found:
        features = found[0].arrays["features"]

        def finish() -> Outcome:
            outcome = engine.label(found, inputs)
            asked = rows_to_judge(features, outcome.results, ask) if ask else None
            results = replace(outcome.results, to_judge=asked, command=command)
            try:
                outputs.save(results)
            finally:  # neither failure costs the other's file
                for path in saving:
                    assert outcome.fitted is not None
                    engine.save(path, outcome.fitted)
            return replace(outcome, results=results)

        if distributed.world_size() == 1:
            return as_tagged(finish(), found)
        results = distributed.all_gather(lambda: None if distributed.rank() else finish().results)
    assert results[0] is not None
    embed = partial(_embeddings, engine, found, len(results[0].ids))
    return Tagged(results[0], found[0].skipped, features, embed)


def as_tagged(outcome: Outcome, found: Sequence[FeatureSet]) -> Tagged:
    """The public form of an outcome."""
    embeddings = outcome.embeddings
    if embeddings.device.type != "cpu":
        embeddings = map_rows(torch.Tensor.float, embeddings, torch.device("cpu"))
    features = found[0].arrays["features"]
    return Tagged(outcome.results, found[0].skipped, features, embeddings.numpy())


@contextmanager
def _on_one_device(
    engine: Engine, collection: Collection, options: Mapping[str, Any], alone: bool
) -> Iterator[list[FeatureSet]]:
    engine.device = torch.device("cpu") if options.get("accelerator") == "cpu" else default_device()
    runners = [] if collection.features is not None else engine.runners
    announce(engine.device, runners[0].precision if runners else 32)
    with distributed.alone():
        yield engine.extract(collection)


@contextmanager
def _on_ranks(
    engine: Engine, collection: Collection, options: Mapping[str, Any], alone: bool
) -> Iterator[list[FeatureSet]]:
    """Lightning starts the ranks and gives each its device, and `predict` has them extract."""
    from mldr.datamodules.images import ImagesDataModule
    from mldr.workflows.trainer import open_trainer

    module, extraction = engine.model.module, engine.extraction
    data = ImagesDataModule(collection, extraction)
    with open_trainer(options, [], alone, trunk=module.trunk, extraction=extraction) as trainer:
        trainer.predict(module, datamodule=data, return_predictions=False)
        engine.device, first = trainer.strategy.root_device, data.target_features
        data.extraction = replace(data.extraction, strict=True)  # another trunk, the same images
        others = engine.model.trunks(engine.names)[1:]
        yield [first, *(data.extract_features(first.collection, trunk) for trunk in others)]


def _embeddings(engine: Engine, found: Sequence[FeatureSet], count: int) -> np.ndarray:
    """Each rank makes its own when it is asked, as they are too large to send."""
    arrays = [each.arrays for each in found]
    return (
        engine.model.embed(engine.names, arrays, torch.device("cpu"))[0].embeddings[:count].numpy()
    )


def save_adapted(
    path: Path, evaluation: "ZeroShotEvaluation", model: "MulDR", checkpoint: Path
) -> None:
    """Save the tagger that the method `adapt` fits to an evaluation's target."""
    tagger = fit_adapted(evaluation.self_training.given, evaluation.target.names)[0]
    about = {"checkpoint": str(checkpoint.resolve()), "weights": weights_digest(model)}
    storage.save_tagger(path, tagger, about)
