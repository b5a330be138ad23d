"""`mldr.tag`, whose signature is also the command's. Nothing heavy is imported before it runs."""

import inspect
import json
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, replace
from typing import Any

from mldr.data.labels import Label
from mldr.datamodules.formats.hierarchy import read_hierarchy
from mldr.datamodules.formats.label_list import read_labels
from mldr.datamodules.formats.options import TableOptions
from mldr.features.preprocessing import ExtractionOptions
from mldr.report.writers import Outputs
from mldr.utils.errors import MldrError, require_positive
from mldr.utils.files import PathLike
from mldr.utils.outputs import TAGGER
from mldr.utils.paths import as_path
from mldr.workflows.tagging.options import TaggerOptions, takes_tagger_options
from mldr.workflows.tagging.tagged import Tagged as Tagged

# The arguments whose fields are flags of the command.
GROUPS: dict[str, type] = {
    "outputs": Outputs,
    "extraction": ExtractionOptions,
    "table": TableOptions,
}


@takes_tagger_options()
def tag(
    images: PathLike | Iterable[PathLike],
    labels: PathLike | Sequence[str] | None = None,
    *,
    out: PathLike | None = None,
    examples: PathLike | Sequence[PathLike] | None = None,
    ask: int | None = None,
    truth: PathLike | None = None,
    limit: int | None = None,
    save_tagger: PathLike | None = None,
    cache_dir: PathLike | None = None,
    trainer: dict[str, Any] | None = None,
    outputs: Outputs | None = None,
    **options: Any,
) -> Tagged:
    """Give each image in a folder a set of your labels, which may be empty.

    Args:
        images: Folders, which are searched to any depth; images; lists or tables of their paths, or
            - for a list on standard input; or one file of ready-made features (.npz).
        options: Those of `TaggerOptions`.
        out: A .csv, .jsonl, .parquet or, for FiftyOne, .json file of the tags; - prints CSV.
        examples: A label table for some images, in the folder or not; or saved corrections.
            It may be repeated, and the later file then wins, cell by cell.
        ask: List this many images whose true labels would help most, and put them first on the
            page.
        truth: A label table to measure the tags against.
        limit: Tag a sample of this many images.
        save_tagger: Where to save the fitted tagger.
        cache_dir: The feature cache.
        trainer: Arguments of Lightning's Trainer, as in --trainer.devices 4; by default one device.
            With several, Lightning runs your script again for each, and each gets the result.
        outputs: Other things to write.

    Returns:
        The tags, with a row for each image in the order of their paths.

    Raises:
        MldrError: If an input is wrong or an output cannot be written, before any image is read.
    """
    settings, sources = TaggerOptions(labels, **options), _sources(images)
    examples = [] if examples is None else _listed(examples)
    if settings.tagger is not None and examples:
        raise MldrError("A saved tagger is not fitted again: --examples goes with --labels.")
    if settings.min_precision is not None and not examples:
        raise MldrError("--min-precision is judged on examples. Give some as --examples.")
    require_positive(**{"--ask": ask, "--limit": limit})
    writing = outputs or Outputs()
    writing = replace(writing, write=[str(name) for name in (out, *writing.write) if name])
    saving = [] if save_tagger is None else [as_path(save_tagger)]
    named = [*sources, *settings.files, *examples, truth]
    writing.check(named, [(path, TAGGER) for path in saving], settings.data_dir)

    import torch

    from mldr.workflows.tagging.engine import Engine
    from mldr.workflows.tagging.inputs import for_lists, read_inputs
    from mldr.workflows.tagging.job import run_job

    table, extraction = settings.table, settings.extraction_into(cache_dir)
    lists = for_lists(table, bool(examples or truth))
    engine = Engine.open(replace(settings, table=lists), extraction, True, torch.device("cpu"))
    names = engine.labels.names
    inputs = read_inputs(
        sources, names, examples, truth, limit, writing, table, extraction.cache_dir
    )
    inputs = inputs._replace(privacy=inputs.privacy | settings.privacy)
    engine.check(keeping=bool(saving))
    command = []
    if settings.tagger is None and "-" not in sources:
        own = {"out": out, "ask": ask, "truth": truth, "limit": limit, "save_tagger": save_tagger}
        own |= {"cache_dir": cache_dir, "trainer": trainer, "outputs": outputs}  # type: ignore[dict-item]
        command = _command(sources, vars(settings) | own)
    saving = [] if writing.dry_run else saving
    return run_job(engine, inputs, trainer or {}, writing, saving, ask, command)


def _sources(images: Any) -> list[Any]:
    several = isinstance(images, Iterable) and not isinstance(images, str | bytes)
    sources = list(images) if several else [images]
    if odd := [each for each in sources if not isinstance(each, str | os.PathLike)]:
        raise MldrError(
            f"mldr.tag takes paths, and not a {type(odd[0]).__name__}. Give images in memory to "
            "mldr.Tagger."
        )
    return sources


def _command(images: Sequence[PathLike], arguments: dict[str, Any]) -> list[str]:
    """The command that repeats a call of `tag` without its examples; empty if there is none."""
    defaults = {name: each.default for name, each in inspect.signature(tag).parameters.items()}
    words = ["mldr", "tag", *map(str, images)]
    for name, kind in GROUPS.items():
        usual = asdict(kind())
        arguments |= {
            k: v for k, v in asdict(arguments.pop(name) or kind()).items() if v != usual[k]
        }
    arguments |= {
        f"trainer.{key}": value for key, value in (arguments.pop("trainer") or {}).items()
    }
    defaults |= {"trainer.devices": 1}
    for name, value in arguments.items():
        if value == defaults.get(name):
            continue
        if name == "labels" and not isinstance(value, PathLike):
            value = _inline(read_labels(value))
        elif name == "exclusive":
            value = [_inline(read_labels(group)) for group in value]
        elif name == "hierarchy" and isinstance(value, Mapping):
            pairs = read_hierarchy(value, [])[1].items()
            value = "; ".join(f"{parent}: {child}" for child, parent in pairs)
        flag = "--" + (name if "." in name or name == "ckpt_path" else name.replace("_", "-"))
        for each in [value] if "." in name else _listed(value):
            try:
                text = str(each) if isinstance(each, PathLike) else json.dumps(each)
            except TypeError:  # an object, such as a Lightning strategy
                return []
            words += [flag] if each is True and "." not in name else [flag, text]
    return words


def _inline(labels: Sequence[Label]) -> str:
    """A comma follows a lone label that could be taken for a file."""
    items = ["|".join((label.name, *label.synonyms)) for label in labels]
    quoted = ['"' + x.replace('"', '""') + '"' if {*x} & {*',;"'} else x for x in items]
    return ",".join(quoted) + "," * (len(items) == 1)


def _listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]
