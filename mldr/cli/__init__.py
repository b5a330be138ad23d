"""The `mldr` command: a dispatcher that imports a subcommand only when it is run."""

import atexit
import gc
import io
import logging
import os
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module

from mldr import __version__
from mldr.utils.errors import MldrError, first_line
from mldr.utils.registry import import_named

__all__ = ["main"]

# name: (the module whose `main(command, args)` runs it, summary)
COMMANDS = {
    "tag": ("tag", "give each image in a folder a set of your labels"),
    "evaluate": ("evaluate", "measure and compare files of predictions, with intervals"),
    "audit": ("audit", "list the labels of a labelled set that are most likely wrong"),
    "run": ("experiment", "train Mul-DR, then test it on unseen labels"),
    "fit": ("experiment", "train Mul-DR"),
    "validate": ("experiment", "measure a checkpoint on the validation set"),
    "test": ("experiment", "measure a checkpoint on a labelled set"),
    "predict": ("experiment", "label a set with a checkpoint"),
    "distil": ("experiment", "train a small, fast model on the tagger's scores"),
    "export": ("export", "write a tagger or a checkpoint as one ONNX file"),
    "compare": ("experiment", "every projection and method, as a table and charts"),
    "multiview": ("multiview", "transductive multi-view embedding, for single labels"),
    "vectors": ("vectors", "train, convert and query word vectors"),
    "cache": ("cache", "show or clear the feature cache"),
}
_QUIET_ENVIRONMENT = {
    "TRANSFORMERS_VERBOSITY": "error",
    "HF_HUB_VERBOSITY": "error",
    "TOKENIZERS_PARALLELISM": "false",
    "TORCH_CPP_LOG_LEVEL": "ERROR",
}


def main(args: Sequence[str] | None = None) -> None:
    """Run the `mldr` command.

    Args:
        args: The words after `mldr`; by default those of the process.

    Raises:
        SystemExit: With status 2 on bad input, after printing the cause, or 130 on Ctrl-C.
    """
    if args is None:
        _collect_garbage_less()
    args = list(sys.argv[1:] if args is None else args)
    _print_any_text()
    if args[:1] in (["-h"], ["--help"]):
        print(_usage())
        return
    if args[:1] == ["--version"]:
        print(f"mldr {__version__}")
        return
    from mldr.cli.parser import take

    command = args.pop(0) if args and not args[0].startswith("-") else "run"
    try:
        if command not in COMMANDS:
            raise MldrError(f"{command!r} is not a command. Choose from {', '.join(COMMANDS)}.")
        with console():
            plugins, args = take(args, "--plugin")
            for name in plugins.get("--plugin", ()):
                import_named(name)
            if COMMANDS[command][0] == "experiment":
                from mldr.cli.lightning_classes import import_named_classes

                import_named_classes(args)
            import_module(f"mldr.cli.{COMMANDS[command][0]}").main(command, args)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise SystemExit(141) from None
    except (MldrError, OSError) as error:
        if os.environ.get("MLDR_DEBUG"):
            raise
        print(f"mldr: error: {error}", file=sys.stderr)
        raise SystemExit(2) from None
    except (MemoryError, RuntimeError) as error:
        if os.environ.get("MLDR_DEBUG") or (message := _out_of_memory(error)) is None:
            raise
        print(f"mldr: error: {message}", file=sys.stderr)
        raise SystemExit(2) from None
    except KeyboardInterrupt:
        print("mldr: interrupted. The same command carries on from here.", file=sys.stderr)
        raise SystemExit(130) from None


def _collect_garbage_less() -> None:
    """Searching the libraries' objects for cycles, as they load and at exit, takes seconds."""
    gc.set_threshold(20_000)
    atexit.register(gc.freeze)


def _print_any_text() -> None:
    """Redirected output has the locale's code page on Windows. Make it UTF-8, like the files."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            keep = stream.isatty() or os.environ.get("PYTHONIOENCODING")
            stream.reconfigure(encoding=None if keep else "utf-8", errors="backslashreplace")


def _out_of_memory(error: Exception) -> str | None:
    """What to say if the error is that of a full memory, the machine's or a GPU's."""
    if isinstance(error, MemoryError) or re.search("can't allocate|not enough memory", str(error)):
        return "out of memory. Split the collection, or give the job more memory."
    if re.search("out of memory|CU[A-Z]+_STATUS_ALLOC_FAILED", str(error)):
        return (
            f"the GPU is out of memory ({first_line(error).partition('. GPU')[0].rstrip('.')}). "
            "Lower the batch size (--data.batch_size when training), split the collection, close "
            "other programs on the GPU, or give --trainer.accelerator cpu."
        )
    return None


def _usage() -> str:
    commands = "\n".join(f"  {name:<11}{summary}" for name, (_, summary) in COMMANDS.items())
    return (
        "usage: mldr COMMAND [options]\n\n"
        "Tag images with labels that were never seen in training.\n\n"
        f"{commands}\n\n"
        "With no command, mldr runs a small demo. `mldr COMMAND --help` lists the options.\n"
        "--plugin MODULE imports a module of yours that registers methods or sources.\n\n"
        '  mldr tag photos/ --labels "sea,sunset,sand dunes" --out tags.csv\n'
        "  mldr run --config natural-scene --out runs/scene"
    )


class _Terminal(logging.Handler):
    announced = ""  # a command may open several Trainers, and names its devices once

    def emit(self, record: logging.LogRecord) -> None:
        if record.name == "mldr.utils.devices":
            before, self.announced = self.announced, record.getMessage()
            if before == self.announced:
                return
        if all(os.environ.get(name, "0") == "0" for name in ("RANK", "LOCAL_RANK", "SLURM_PROCID")):
            prefix = "warning: " if record.levelno >= logging.WARNING else ""
            print(prefix + record.getMessage(), file=sys.stderr, flush=True)


@contextmanager
def console() -> Iterator[None]:
    """Print the `mldr` logger's messages once, on rank 0. `MLDR_DEBUG=1` lets libraries speak."""
    logger, handler = logging.getLogger("mldr"), _Terminal()
    level = logger.level
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    try:
        for name, value in () if os.environ.get("MLDR_DEBUG") else _QUIET_ENVIRONMENT.items():
            os.environ.setdefault(name, value)
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)
