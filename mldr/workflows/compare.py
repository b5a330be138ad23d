"""The paper's comparison: every projection with every method, over several seeds."""

import logging
import re
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from mldr.callbacks import SelfTraining
from mldr.inference import Inference
from mldr.metrics import evaluate, trivial_metrics
from mldr.report.comparison import FILES, ComparisonRow, write_comparison, write_examples
from mldr.report.run_files import RunFiles, run_folder
from mldr.utils import distributed
from mldr.utils.config import merged
from mldr.utils.errors import MldrError
from mldr.utils.ownership import own_folder
from mldr.workflows.experiment import embed_target
from mldr.workflows.settings import Experiment

log = logging.getLogger(__name__)

CONFIG = "comparison.yaml"
_PROJECTIONS = {"muldr": "Mul-DR", "devise": "DeViSE", "svr": "SVR"}
_PAPERS_METHODS = {"exdap": "exDAP", "dmp": "DMP", "tramp": "TraMP"}
_MOST_SEEDS = 1_000

ComparisonRows = dict[tuple[str, str], ComparisonRow]


def compare(
    experiment: Experiment, seeds: int = 3, projections: list[str] | str = "muldr,devise,svr"
) -> tuple[list[ComparisonRow], Path] | None:
    """Train each projection as `mldr run` does, and measure the paper's methods and `inference`'s.

    Args:
        seeds: How many seeds to run, from --seed_everything on.
        projections: The projections to compare.

    Returns:
        On rank 0, the rows and the folder that they were written to.
    """
    if experiment.checkpoint or experiment.outputs != type(experiment.outputs)():
        raise MldrError(
            "compare trains its own models, so it takes no --ckpt_path, --report or other "
            "output. Use those with `mldr test`."
        )
    if experiment.text_model:
        raise MldrError(
            "The baselines regress onto word vectors, so compare needs a timm trunk. "
            "`mldr run` sets this model beside its untrained self."
        )
    if not 1 <= seeds <= _MOST_SEEDS:
        raise MldrError(f"--seeds is how many seeds to run: from 1 to {_MOST_SEEDS:,}.")
    chosen = list(dict.fromkeys(re.findall(r"\w+", str(projections))))
    if not chosen or not set(chosen) <= set(_PROJECTIONS):
        raise MldrError(
            f"--projections takes some of {', '.join(_PROJECTIONS)}, not {projections}."
        )
    folder = run_folder(experiment.out, f"compare-{experiment.name}")
    config = {**experiment.config, "seeds": seeds, "projections": chosen}
    files = RunFiles(folder / CONFIG, config, FILES)
    with own_folder(folder):
        experiment.check_outputs(files.outputs())
        return _compare(experiment, seeds, chosen, files)


def _compare(
    experiment: Experiment, seeds: int, chosen: list[str], files: RunFiles
) -> tuple[list[ComparisonRow], Path] | None:
    measured: ComparisonRows = {}
    measure = partial(_measure, measured, experiment.inference())
    for projection in chosen:
        for step in range(seeds):
            seed = (experiment.config["seed_everything"] + step) % 2**32
            log.info("%s, seed %d", _PROJECTIONS[projection], seed)
            data, encoding = embed_target(_variant(experiment, projection, seed))
            distributed.run_on_rank_zero(partial(measure, _PROJECTIONS[projection], encoding))

    def write() -> tuple[list[ComparisonRow], Path]:
        target, rows = data.target_features.collection, list(measured.values())
        assert target.labels is not None
        data.warn_of_overlap()
        for name, run in trivial_metrics(target.truth).items():
            rows.append(ComparisonRow(None, name, transductive=False, runs=[run]))
        with experiment.privacy(data, training=True).applied():
            files.begin()
            write_comparison(files.folder, rows)
            write_examples(files.folder, rows, target.files, target.names, target.labels)
        return rows, files.folder

    return distributed.run_on_rank_zero(write)


def _variant(experiment: Experiment, projection: str, seed: int) -> Experiment:
    model: dict[str, Any] = {"projection": projection}
    if projection != "muldr":
        # The baselines are defined on fixed features, and have settings of their own.
        model |= {"unfreeze_epoch": None, "learning_rate": None, "loss": None}
    changes = {"seed_everything": seed, "model": model}
    return replace(experiment, config=merged(experiment.config, changes))


def _measure(
    rows: ComparisonRows, settings: Inference, projection: str, encoding: SelfTraining
) -> None:
    """A method that reads the prototypes gets a row without self-training, and one with it."""
    target = encoding.target
    assert target.labels is not None
    for method in dict.fromkeys([*_PAPERS_METHODS, *settings.methods(testing=True)]):
        for self_train in (False, True):
            chosen = replace(settings, self_train=self_train)
            inputs = replace(encoding.inputs, settings=chosen)
            prediction = inputs.predict(method)
            readers = inputs, vars(inputs).get("among_present") or inputs
            only_row = not any("prototypes" in vars(reader) for reader in readers)
            name = _PAPERS_METHODS.get(method, method) + ", self-trained" * self_train
            # The recommended DMP takes its prior on the size of a set from the collection.
            alone = method == "exdap" or (method == "dmp" and settings.literal and not self_train)
            shown = prediction.labels.cpu().numpy() if self_train or only_row else None
            row = rows.setdefault(
                (projection, name), ComparisonRow(projection, name, not alone, shown)
            )
            row.runs.append(
                evaluate(
                    prediction.labels, prediction.scores, target.truth, target.names, settings.top
                )
            )
            if only_row:
                break
