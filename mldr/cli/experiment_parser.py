"""The options of an experiment: a checkpoint's, under the configs, under the flags."""

import os
import re
from collections.abc import Callable
from enum import Enum
from functools import cache, partial
from pathlib import Path
from typing import Any

from jsonargparse import Namespace
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler

from mldr.cli import COMMANDS
from mldr.cli.lightning_classes import in_chosen_package
from mldr.cli.parser import USAGE, Layer, Parser, parse, respelt, take
from mldr.datamodules.sources import absolute_paths
from mldr.datamodules.zero_shot import ZeroShotDataModule
from mldr.inference import Inference
from mldr.models import checkpoint_file, checkpoints
from mldr.models.muldr import MulDR, import_subclass
from mldr.models.vision_language import is_vision_language
from mldr.report.writers import Outputs
from mldr.utils.config import FORMAT, config_text, read_config, read_value, renamed, shipped
from mldr.utils.errors import MldrError
from mldr.utils.hidden_paths import texts_in
from mldr.utils.lightning import pl
from mldr.utils.paths import as_path, refuse_secrets, remote_errors, without_secrets
from mldr.utils.registry import import_named
from mldr.workflows.settings import (
    OPTIMISATION,
    SECTIONS,
    Experiment,
    same_setting,
    stored_settings,
)
from mldr.workflows.trainer import DEFAULTS

_TRAINING = ("run", "fit", "compare", "distil")
# Short and Lightning spellings of flags and config keys.
SHORT_KEYS = {"labels": "data.labels", "data_dir": "data.data_dir", "model.init_args": "model"}
_STOCK = "torch.optim."  # the only classes that a checkpoint may name
_FILES = ("out", "ckpt_path", "init_from")
_SECRET = re.compile(r"(?i)(^|_)(key|token|secret|password|credentials?|storage_options)$")


def parse_experiment(
    command: str, args: list[str], extra: Callable[..., object] | None = None
) -> tuple[Experiment, dict[str, Any]]:
    """The experiment, and the values of the keyword arguments of `extra`, which are flags too."""
    early, flags = take(
        in_chosen_package(respelt(args, SHORT_KEYS)),
        "--config",
        "--model",
        *(f"--{key}" for key in _FILES),
    )
    files = ["distil"] * (command == "distil") + early.get("--config", [])
    layers = [(name, renamed(in_chosen_package(read_config(name)), SHORT_KEYS)) for name in files]
    layers += [("--model", _model_layer(text)) for text in early.get("--model", ())]
    paths = {key: early.get(f"--{key}", [_last(layers, key)])[-1] for key in _FILES}
    checkpoint = _checkpoint(paths["ckpt_path"], paths["out"], resuming=command in _TRAINING)
    start = paths["init_from"] and checkpoint_file.find_checkpoint(paths["init_from"]).resolve()
    if start and command not in ("run", "fit", "distil"):
        start = None  # a run's config may hold it
        if "--init_from" in early:
            raise MldrError("--init-from starts a new run. Use it with `mldr run` or `mldr fit`.")

    said = {key for _, layer in layers for key in _keys(layer)}
    said |= {
        ".".join(flag[2:].partition("=")[0].split(".")[:2]) for flag in flags if flag[:2] == "--"
    }
    stored, read = dict[str, Any](), cache(checkpoint_file.read_checkpoint)
    if source := checkpoint or start:
        stored = stored_settings(read(source))
        safe = {key: stored[key] for key in stored.keys() & {*SECTIONS} - {"model", *OPTIMISATION}}
        layers.insert(0, (str(source), safe))
    elif not files and command in _TRAINING and not {"data.auxiliary", "data.auxiliary+"} & said:
        layers.insert(0, ("demo", read_config("demo")))
        files = ["demo"]

    named, flags = take(flags, "--model.class_path")
    in_configs = [(layer.get("model") or {}).pop("class_path", None) for _, layer in layers]
    class_path = [None, *filter(None, in_configs), *named.get("--model.class_path", ())][-1]
    model_class = import_subclass(class_path) if class_path else MulDR
    parser, added = _parser(command, model_class, extra)
    parsed = parse(parser, [flag for flag in flags if flag != "--print_config"], layers)
    if not 0 <= parsed.seed_everything < 2**32:
        raise MldrError("--seed_everything must be from 0 to 4294967295.")

    config = {key: _plain(parsed.get(key)) for key in SECTIONS}
    config["model"] = {
        **({"class_path": class_path} if class_path else {}),
        **(config["model"] or {}),
    }
    _inherit(config, stored, said, new_run=checkpoint is None)
    for text in texts_in([config["data"], config["model"]]):
        refuse_secrets(text)
    config["data"] = absolute_paths(config["data"])
    config["trainer"] = _without_credentials(config["trainer"])
    if is_vision_language(trunk := config["model"].get("trunk")) and as_path(trunk).is_dir():
        config["model"]["trunk"] = str(as_path(trunk).resolve())
    if checkpoint is None and start:
        config["init_from"] = str(start)
    own = {key: parsed[key] for key in added}
    outputs = {key: parsed[key] for key in vars(Outputs())}
    if "--print_config" in flags:
        print(config_text({**paths, **outputs, **own, **config}), end="")
        raise SystemExit(0)

    pl.seed_everything(config["seed_everything"], verbose=False)
    try:
        built = parser.instantiate(
            Namespace(trainer=parsed.trainer, model=parsed.get("model") or Namespace())
        )
    except Exception as error:  # from any constructor that the options name
        cause = f"{type(error).__name__}: {str(error)[:400]}"
        raise MldrError(f"A class in the options cannot be made as given. {cause}") from error
    experiment = Experiment(
        config,
        trainer=dict(vars(built.trainer)),
        model_class=model_class,
        model_parts={k: v for k, v in vars(built.model).items() if v != _plain(v)},
        factories={key: _factory(config[key]) for key in OPTIMISATION if config[key]},
        name=Path(files[-1] if files else command).stem,
        out=None if paths["out"] is None else as_path(paths["out"]),
        checkpoint=checkpoint,
        outputs=Outputs(**outputs),
        save_tagger=parsed.save_tagger,
        files=tuple(files),
        read=read,
    )
    return experiment, own


def _parser(
    command: str, model: type[MulDR], extra: Callable[..., object] | None
) -> tuple[Parser, list[str]]:
    parser = Parser.of(
        command,
        usage=USAGE.replace(" ", " PHOTOS --labels LABELS ", 1) if command == "distil" else USAGE,
        description=f"mldr {command}: {COMMANDS[command][1]}. --model takes the class path of a "
        "subclass of MulDR. --data-dir and --labels are short for --data.data_dir and "
        "--data.labels.",
    )
    add = parser.add_argument
    configs = [name for name in shipped() if name not in ("awa", "awa2", "usaa")]  # multiview's
    add("--config", action="config", help=f"A file, or one of: {', '.join(configs)}.")
    add("--format", type=int, default=FORMAT, help="The version of the config format.")
    add("--seed_everything", type=int, default=0, help="The seed of the whole run.")
    add(
        "--out",
        type=str | None,
        help="The run folder, local or as s3://...; by default a new one in runs/.",
    )
    add(
        "--ckpt_path",
        type=str | None,
        help="A checkpoint or a run folder, local or remote; or `last`.",
    )
    add("--init_from", type=str | None, help="Start a new run from this checkpoint's weights.")
    add("--save_tagger", type=str | None, help="Save a tagger that is fitted to the target.")
    parser.add_class_arguments(Outputs)
    group = partial(
        parser.add_class_arguments, instantiate=False, fail_untyped=False, sub_configs=True
    )
    group(model, "model", skip=set(checkpoints.NOT_SETTINGS))
    group(ZeroShotDataModule, "data", skip={"seed", "transform", "eval_transform"})
    group(Inference, "inference")
    group(pl.Trainer, "trainer")
    parser.set_defaults({f"trainer.{key}": value for key, value in DEFAULTS.items()})
    for key, kind in zip(OPTIMISATION, (Optimizer, LRScheduler), strict=True):
        parser.add_subclass_arguments(kind, key, instantiate=False, skip={"params", "optimizer"})
    return parser, [] if extra is None else parser.add_function_arguments(extra, skip={1})


def _inherit(config: dict[str, Any], stored: dict[str, Any], said: set[str], new_run: bool) -> None:
    """Take from a checkpoint what was not given. These values never pass through the parser,
    which would import any class that they name."""
    for key, value in stored.get("model", {}).items():
        if key in config["model"] and key != "class_path" and f"model.{key}" not in said:
            config["model"][key] = (
                None if isinstance(value, dict) and "class_path" in value else value
            )
    for key in OPTIMISATION:
        path = str((stored.get(key) or {}).get("class_path"))
        if config[key] is None and key not in said and path.startswith(_STOCK):
            config[key] = stored[key]
    # A run's splits of its labels were made for its own data.
    before = absolute_paths(stored.get("data", {}))
    now = absolute_paths(config["data"])
    splits = {"target": ["unseen", "generalised"]}
    splits |= {"auxiliary": ["unseen", "generalised", "held_out"]} if new_run else {}
    for source, keys in splits.items():
        if source in before and not same_setting(before[source], now[source]):
            for key in keys:
                if f"data.{key}" not in said:
                    config["data"][key] = False if key == "generalised" else None


def _factory(chosen: dict[str, Any]) -> Callable[..., Any]:
    found = import_named(chosen["class_path"])
    if not (isinstance(found, type) and issubclass(found, Optimizer | LRScheduler)):
        raise MldrError(f"{chosen['class_path']} is neither an optimiser nor a scheduler.")
    return partial(found, **chosen.get("init_args", {}), **chosen.get("dict_kwargs", {}))


def _model_layer(text: str) -> dict[str, Any]:
    """`--model` takes a class path, or the section as a mapping or a file."""
    value = read_config(text) if os.path.isfile(text) else read_value(text)  # noqa: PTH113
    return renamed(
        {"model": value if isinstance(value, dict) else {"class_path": text}}, SHORT_KEYS
    )


def _last(layers: list[Layer], key: str) -> str | None:
    return next((str(layer[key]) for _, layer in reversed(layers) if layer.get(key)), None)


def _keys(layer: dict[str, Any]) -> list[str]:
    sections = {key: value for key, value in layer.items() if isinstance(value, dict)}
    return [*layer, *(f"{name}.{key}" for name, section in sections.items() for key in section)]


def _checkpoint(given: str | None, out: str | None, resuming: bool) -> Path | None:
    if given is None:
        return None
    if given != "last":
        with remote_errors(path := as_path(given)):
            moving_on = resuming and path.is_dir()
        return (
            checkpoint_file.last_checkpoint(path)
            if moving_on
            else checkpoint_file.find_checkpoint(path)
        )
    if out is None:
        raise MldrError("--ckpt_path last needs --out, the folder of the run.")
    path = checkpoint_file.last_checkpoint(as_path(out))
    with remote_errors(out):
        # A job that is started again and again has no checkpoint the first time.
        return None if resuming and not path.exists() else path


def _without_credentials(value: Any) -> Any:
    """The Trainer's options as they are recorded. A logger may have been given a secret."""
    if isinstance(value, dict):
        return {k: _without_credentials(v) for k, v in value.items() if not _SECRET.search(str(k))}
    if isinstance(value, list):
        return [*map(_without_credentials, value)]
    return without_secrets(value) if isinstance(value, str) else value


def _plain(value: Any) -> Any:
    """Parsed options in the types that YAML, and a checkpoint read with weights_only, can hold."""
    if isinstance(value, Namespace | dict):
        items = value.as_dict() if isinstance(value, Namespace) else value
        return {key: _plain(item) for key, item in items.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, Enum):
        return value.name
    return value if value is None or isinstance(value, str | int | float) else str(value)
