"""`mldr run`, `fit`, `test` and `predict`."""

import logging
import shlex
from pathlib import Path

from mldr.cli.lightning import ExperimentCLI
from mldr.report.tables import metrics_table
from mldr.workflows.experiment import evaluate, train

log = logging.getLogger(__name__)

_DEMO = (
    "The demo trains and tests for real, but on synthetic landscapes, and its new labels are\n"
    "close kin of the old ones (ocean, then sea). Its figures say nothing about photographs."
)
_NEXT = """
Next:
  tensorboard --logdir {folder}
  mldr tag PHOTOS --labels "sea,sunset,sand dunes" --out tags.csv   # your own photos
  mldr run --config natural-scene                                   # the paper's experiment"""


def main(command: str, args: list[str]) -> None:
    """Run one of the four commands, and print what it measured and where it wrote."""
    cli = ExperimentCLI(command, args)
    if cli.is_demo:
        log.info(_DEMO)
    if command in ("run", "fit"):
        outcome = train(cli.experiment, then_test=command == "run")
    else:
        outcome = evaluate(cli.experiment, testing=command == "test")
    if outcome is None:
        return
    measure = outcome.measure
    if measure.metrics:
        print(metrics_table({**measure.metrics, **measure.trivial}))
    if command == "fit":
        print(f"Trained. Test it with: mldr test --ckpt_path {_quoted(outcome.folder)}")
    else:
        method = measure.predict.settings.method
        print(f"\nThe labels by {method} are in {outcome.folder / 'predictions.csv'}.")
    if cli.is_demo:
        print(_NEXT.format(folder=_quoted(outcome.folder)))


def _quoted(path: Path) -> str:
    return shlex.quote(str(path))
