"""`mldr.tag`, whose signature is also the command's. Nothing heavy is imported before it runs."""

import inspect
import json
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from mldr.datamodules.formats.hierarchy import read_hierarchy
from mldr.datamodules.formats.label_list import Label, read_labels
from mldr.datamodules.formats.options import TableOptions
from mldr.features.preprocessing import ExtractionOptions
from mldr.report.writers import Outputs
from mldr.utils.errors import MldrError, require_positive
from mldr.utils.files import PathLike
from mldr.workflows.tagged import Tagged as Tagged

# The arguments whose fields are flags of the command.
GROUPS: dict[str, type] = {
    "outputs": Outputs,
    "extraction": ExtractionOptions,
    "table": TableOptions,
}


def tag(
    images: PathLike | Iterable[PathLike],
    labels: PathLike | Sequence[str] | None = None,
    *,
    out: PathLike | None = None,
    model: PathLike | None = None,
    ckpt_path: PathLike | None = None,
    space: PathLike | None = None,
    data_dir: PathLike | None = None,
    prompt: Sequence[str] = (),
    hierarchy: Sequence[str] | Mapping[str, Any] | PathLike | None = None,
    examples: PathLike | None = None,
    ask: int | None = None,
    truth: PathLike | None = None,
    method: str = "adapt",
    lean: float | None = None,
    transductive: bool = True,
    max_labels: int | None = None,
    exclusive: Sequence[str | Sequence[str]] = (),
    limit: int | None = None,
    tagger: PathLike | None = None,
    save_tagger: PathLike | None = None,
    cache_dir: PathLike | None = None,
    strict: bool = False,
    trainer: dict[str, Any] | None = None,
    outputs: Outputs | None = None,
    extraction: ExtractionOptions | None = None,
    table: TableOptions | None = None,
) -> Tagged:
    """Give each image in a folder a set of your labels, which may be empty. There is no threshold.

    Args:
        images: Folders, which are searched to any depth; images; lists or tables of their paths, or
            - for a list on standard input; or one file of ready-made features (.npz).
        labels: Names or phrases, with synonyms, as in "sea|ocean,sand dunes"; or a file of them.
            By default a checkpoint's own.
        out: A .csv, .jsonl, .parquet or, for FiftyOne, .json file of the tags; - prints CSV.
        model: A CLIP-style Hugging Face model or its folder; by default SigLIP 2. Beside ckpt_path,
            the class path of your subclass of MulDR.
        ckpt_path: A checkpoint or run folder to tag with.
        space: Where that checkpoint's word vectors are now.
        data_dir: The folder to look for them in.
        prompt: A sentence about the domain, such as "a person wearing {}". It may be repeated.
        hierarchy: Kinds that imply their parent, as in "animal: dog, cat; vehicle: car"; or a file.
        examples: A label table for some images, in the folder or not; or saved corrections.
        ask: List this many images that are best worth judging, and put them first on the page.
        truth: A label table to measure the tags against.
        method: adapt is the tagger. The others, such as dmp, take no examples or rules.
        lean: From -1 (precision) to 1 (recall); by default 0.
        transductive: Use the other images as evidence; --no-transduction does not.
        max_labels: The most labels that an image may get.
        exclusive: Groups such as "day,night", of each of which an image gets one label at most.
            The flag may be repeated.
        limit: Tag a sample of this many images.
        tagger: A saved tagger to apply, in place of labels.
        save_tagger: Where to save the fitted tagger.
        cache_dir: The feature cache.
        strict: Stop at an unreadable image, instead of skipping it.
        trainer: Arguments of Lightning's Trainer, as in --trainer.devices 4; by default one device.
            With several, Lightning runs your script again for each, and each gets the result.
        outputs: Other things to write.
        extraction: How images become features.
        table: What settles a file of labels, examples, truth or kinds that can be read in two ways.

    Returns:
        The tags, with a row for each image in the order of their paths.

    Raises:
        MldrError: If an input is wrong or an output cannot be written, before any image is read.
    """
    given = dict(locals())
    outputs, extraction = outputs or Outputs(), extraction or ExtractionOptions()
    outputs = replace(outputs, write=[str(name) for name in (out, *outputs.write) if name])
    cache = None if cache_dir is None else str(cache_dir)
    extraction = replace(
        extraction, cache_dir=cache or extraction.cache_dir, strict=strict or extraction.strict
    )
    if tagger is not None and examples is not None:
        raise MldrError("A saved tagger is not fitted again: --examples goes with --labels.")
    steered = (examples, ask, hierarchy, lean, max_labels, exclusive, tagger, save_tagger)
    if method != "adapt" and (any(steered) or not transductive):
        raise MldrError("Examples, rules and saved taggers go with --method adapt alone.")
    require_positive(**{"--ask": ask, "--limit": limit})
    trees = hierarchy if isinstance(hierarchy, list | tuple) else [hierarchy]
    listed = [each for each in (labels, *trees) if isinstance(each, PathLike)]
    saving = [] if save_tagger is None else [Path(save_tagger)]
    sources = given["images"] = _sources(images)
    outputs.check([*sources, *listed, ckpt_path, examples, truth, tagger], saving)

    from mldr.workflows.tag_engine import Engine, TaggerSettings
    from mldr.workflows.tag_inputs import for_lists, read_inputs
    from mldr.workflows.tag_job import run_job

    settings = TaggerSettings.among(given | {"table": for_lists(table, bool(examples or truth))})
    engine = Engine(settings, extraction, cached=True)
    inputs = read_inputs(sources, engine.names, examples, truth, limit, outputs, saving, table)
    engine.check_model()
    if not isinstance(labels, PathLike | None):
        given["labels"] = _inline(engine.listed)
    command = _command(given) if tagger is None and method == "adapt" and "-" not in sources else []
    saving = [] if outputs.dry_run else saving
    return run_job(engine, inputs, trainer or {}, outputs, saving, ask, command)


def _sources(images: Any) -> list[Any]:
    several = isinstance(images, Iterable) and not isinstance(images, str | bytes)
    sources = list(images) if several else [images]
    if odd := [each for each in sources if not isinstance(each, str | os.PathLike)]:
        raise MldrError(
            f"mldr.tag takes paths, and not a {type(odd[0]).__name__}. Give images in memory to "
            "mldr.Tagger."
        )
    return sources


def _command(given: dict[str, Any]) -> list[str]:
    """The command that repeats a call of `tag` without its examples; empty if there is none."""
    defaults = {name: each.default for name, each in inspect.signature(tag).parameters.items()}
    words = ["mldr", "tag", *map(str, given.pop("images"))]
    for name, kind in GROUPS.items():
        usual = asdict(kind())
        given |= {k: v for k, v in asdict(given.pop(name) or kind()).items() if v != usual[k]}
    given |= {f"trainer.{key}": value for key, value in (given.pop("trainer") or {}).items()}
    defaults |= {"examples": given["examples"], "trainer.devices": 1}
    for name, value in given.items():
        if value == defaults.get(name):
            continue
        if name == "exclusive":
            value = [_inline(read_labels(group)) for group in value]
        elif name == "hierarchy" and isinstance(value, Mapping):
            pairs = read_hierarchy(value, [])[1].items()
            value = "; ".join(f"{parent}: {kind}" for kind, parent in pairs)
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
