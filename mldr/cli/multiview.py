"""`mldr multiview`: configs, then flags, into the options of a run."""

import argparse
from pathlib import Path
from typing import Any

from jsonargparse import ArgumentError, ArgumentParser

from mldr.config import merged, read_config
from mldr.errors import MldrError, first_line
from mldr.workflows.folder import run_folder
from mldr.workflows.multiview_options import Options


def main(command: str, args: list[str]) -> None:
    """Run the study, and print its tables."""
    first = argparse.ArgumentParser(f"mldr {command}", add_help=False, allow_abbrev=False)
    first.add_argument("-c", "--config", action="append", default=[])
    first.add_argument("--out")
    first.add_argument("--data-dir")
    early, flags = first.parse_known_args(args)
    if early.data_dir is not None:
        flags.append(f"--data_dir={early.data_dir}")
    options = _options(command, early.config, flags)
    folder = run_folder(early.out, Path(early.config[-1]).stem if early.config else command)

    from mldr.workflows.multiview import run

    print(run(options, folder, early.config))
    print(f"\nThe run is in {folder}")


def _options(command: str, configs: list[str], flags: list[str]) -> Options:
    parser = ArgumentParser(
        prog=f"mldr {command}",
        usage=f"mldr {command} [--config NAME] [--data-dir DIR] [--out RUN] [options]",
        epilog="--config takes a file, or awa, awa2 or usaa. --out is the run folder; by default "
        "a new one in runs/.",
        exit_on_error=False,
    )
    parser.add_class_arguments(Options)
    settings: dict[str, Any] = {}
    try:
        config = parser.get_defaults()
        for source in configs:
            settings = merged(settings, read_config(source))
            config = parser.parse_object(settings)
        source = "the command line"
        config = parser.parse_args(flags, config)
    except ArgumentError as error:
        cause = " ".join(line.strip() for line in str(error).splitlines()[:3])
        raise MldrError(f"{source}: {cause.rstrip('.')}. --help lists the options.") from error
    try:
        return Options(**vars(parser.instantiate_classes(config)))
    except ValueError as error:
        raise MldrError(first_line(error.__cause__ or error)) from error
