"""The one way that commands are parsed: typed signatures, then configs, then flags."""

import argparse
import inspect
import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, Self, get_args, get_origin

from docstring_parser import parse as parse_docstring
from jsonargparse import ArgumentError, ArgumentParser, Namespace

from mldr.utils.config import merged
from mldr.utils.errors import MldrError

Layer = tuple[str, dict[str, Any]]  # where some settings come from, and the settings

USAGE = "%(prog)s [--config NAME] [--data-dir DIR] [--out RUN] [options]"
_SWITCHES = {"--no_transduction": "--transductive=false"}
_REPEATED = ("--exclusive", "--hierarchy", "--prompt", "--write")
_HELP_NOISE = (
    r"(?<=\()type:.*?(?=default:)",
    r"(?<=\(required),\s+type:.*?(?=\)$|\)\n)",
    r",\s+(known\s+subclasses:|read\s+a\s+list\s+of\s+paths)[^)]*",
    r"\s+\(default:\s+(null|False|\(\)|\[\]|\{\})\)",
)


def respelt(args: Sequence[str], short: Mapping[str, str] | None = None) -> list[str]:
    """Flags in their one spelling. Before the first dot, a dash stands for an underscore."""
    result = []
    for argument in args:
        if found := re.fullmatch(r"--([a-z][\w-]*)([^=]*)(=.*)?", argument, re.DOTALL):
            key = found[1].replace("-", "_") + found[2]
            for old, new in (short or {}).items():
                key = re.sub(rf"^{re.escape(old)}(?=$|[.+])", new, key)
            argument = f"--{key}{found[3] or ''}"
        result.append(_SWITCHES.get(argument, argument))
    return result


def take(flags: Sequence[str], *names: str) -> tuple[dict[str, list[str]], list[str]]:
    """The values of some flags, which may be repeated, and the other flags."""
    first = argparse.ArgumentParser("mldr", add_help=False, allow_abbrev=False)
    for name in names:
        first.add_argument(name, action="append", dest=name)
    found, rest = first.parse_known_args(flags)
    return {name: values for name, values in vars(found).items() if values}, rest


def parse(parser: ArgumentParser, flags: Sequence[str], layers: Sequence[Layer] = ()) -> Namespace:
    """The defaults, under each layer in turn, under the flags. An error names its layer."""
    config, settings = parser.get_defaults(), dict[str, Any]()
    for source, layer in layers:
        settings = merged(settings, layer)
        with _blaming(source):
            config = _filled(parser, parser.parse_object(settings))
    several = len(take(flags, "--examples")[0].get("--examples", ())) > 1
    repeated, flags = take(flags, *_REPEATED, *["--examples"] * several)
    given = [f"{name}={json.dumps(each, ensure_ascii=False)}" for name, each in repeated.items()]
    switches = [f"--{key}" for key, value in vars(config).items() if isinstance(value, bool)]
    for flag, after in zip(flags, [*flags[1:], ""], strict=False):
        given.append(
            f"{flag}=true" if flag in switches and after not in ("true", "false") else flag
        )
    with _blaming("the command line"):
        return _filled(parser, parser.parse_args(given, config))


def parse_call(
    command: str, args: Sequence[str], function: Callable[..., object], **groups: type
) -> dict[str, Any]:
    """A function's arguments. `groups` are dataclasses among them whose fields are flags too."""
    described = parse_docstring(function.__doc__ or "")
    parser = Parser.of(command, description=described.short_description)
    helps = {each.arg_name: each.description for each in described.params}
    skip: set[Any] = set(groups)
    for name, argument in inspect.signature(function).parameters.items():
        if argument.default is argument.empty and argument.kind != argument.KEYWORD_ONLY:
            kinds = map(get_origin, (argument.annotation, *get_args(argument.annotation)))
            many: dict[str, Any] = {"nargs": "+"} if {list, Iterable} & {*kinds} else {}
            parser.add_argument(name, help=helps.get(name), **many)
            skip.add(name)
    fields = {name: list(inspect.signature(group).parameters) for name, group in groups.items()}
    parser.add_function_arguments(function, skip=skip.union(*fields.values()), as_group=False)
    for group in groups.values():
        parser.add_class_arguments(group)

    found = parse(parser, respelt(args)).as_dict()
    made = {name: groups[name](**{key: found.pop(key) for key in fields[name]}) for name in groups}
    return found | made


class Parser(ArgumentParser):
    """A parser whose mistakes are ours to report, and whose help leaves Python's types out."""

    @classmethod
    def of(cls, command: str, **options: Any) -> Self:
        """The parser of a command."""
        return cls(prog=f"mldr {command}", exit_on_error=False, **options)

    def format_help(self, *options: Any) -> str:
        text = super().format_help(*options)
        for noise in _HELP_NOISE:
            text = re.sub(noise, "", text, flags=re.DOTALL)
        if "--config" in text:
            return text
        text = re.sub(r"--(?!ckpt)\w+", lambda flag: flag[0].replace("_", "-"), text)
        return text.replace("{true,false}", "[true|false]")


def _filled(parser: ArgumentParser, config: Namespace) -> Namespace:
    """In a config, jsonargparse lets null, which `key:` alone also means, pass for any type."""
    defaults = parser.get_defaults()
    for key, default in defaults.items():
        if default is not None and config.get(key, False) is None:
            try:
                optional = parser.parse_args([f"--{key}=null"], defaults.clone())[key] is None
            except ArgumentError:
                optional = False
            if not optional:
                raise ArgumentError(None, f"{key} has no value. Give one, or leave it out")
    return config


@contextmanager
def _blaming(source: str) -> Iterator[None]:
    try:
        yield
    except ArgumentError as error:
        noise = r"Expected a path|Union subtypes|Subtypes:|Errors:|NoneType|Given value type"
        lines = [line.strip() for line in str(error).splitlines() if not re.search(noise, line)]
        cause = " ".join(filter(None, lines))[:400]
        raise MldrError(f"{source}: {cause.rstrip('.')}. --help lists the options.") from error
