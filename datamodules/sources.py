"""The table of sources: from a data set's name or a path, and its options, to a Collection."""

import json
import logging
import operator
import os
from collections.abc import Callable, Mapping
from functools import cached_property
from inspect import signature
from pathlib import Path
from typing import Any, get_args, get_type_hints

from mldr.data.collection import Collection
from mldr.datamodules.attribute_task import Task
from mldr.datamodules.formats import class_folders, folder
from mldr.datamodules.formats.cells import TABLE_SUFFIXES
from mldr.datamodules.formats.class_copies import share_labels
from mldr.datamodules.formats.known import format_of
from mldr.datamodules.formats.options import TableOptions, with_options
from mldr.datamodules.formats.parts import role_of
from mldr.datamodules.formats.reading_log import log_collection
from mldr.datamodules.formats.remote import Mirror
from mldr.datamodules.formats.shard_files import find_shards, is_pattern, matches
from mldr.datamodules.formats.shards import CacheDir, ShardSet, read_shards
from mldr.datamodules.formats.table import list_parts, read_labelled
from mldr.datamodules.splits import label_names, merge, seen_part, select_labels
from mldr.utils.config import read_value
from mldr.utils.errors import MldrError
from mldr.utils.files import data_root, locate
from mldr.utils.limits import check_size
from mldr.utils.paths import as_path, is_remote
from mldr.utils.registry import Registry

logger = logging.getLogger(__name__)

# A data set with class attributes gives its zero-shot tasks.
Reader = Callable[..., Collection | list[Task]]

# A reader takes its folder in the data folder or, under a suffix, the file; then its options.
SOURCES: Registry[Reader] = Registry(
    "source",
    {
        "scene": "mldr.datamodules.datasets.scene:read_scene",
        "natural-scene": "mldr.datamodules.datasets.natural_scene:read_natural_scene",
        "iaprtc12": "mldr.datamodules.datasets.iaprtc12:read_iaprtc12",
        "coco": "mldr.datamodules.datasets.coco:read_coco",
        "nus-wide": "mldr.datamodules.datasets.nus_wide:read_nus_wide",
        "landscapes": "mldr.datamodules.datasets.landscapes:open_landscapes",
        "awa": "mldr.datamodules.datasets.awa:open_awa",
        "awa2": "mldr.datamodules.datasets.awa:open_awa2",
        "usaa": "mldr.datamodules.datasets.usaa:open_usaa",
        **dict.fromkeys(
            (*TABLE_SUFFIXES, ".parquet", ".txt", ".json", ".xml", ".yaml", ".yml"),
            "mldr.datamodules.formats.table:read_labelled",
        ),
        ".npz": "mldr.datamodules.formats.npz:read_features",
        ".scores": "mldr.datamodules.formats.scores:read_scores",
    },
)
_WITH_PARTS = (read_labelled, class_folders.read_classes, read_shards)
_THROUGH_A_TABLE = ("coco", "natural-scene")  # whose readers, like those above, log what they read
_SETS = {"train": "auxiliary", "validation": "validation", "test": "target"}
_NEAREST = {  # None is the role of a part with any other name
    "train": ("train", None, "validation", "test"),
    "validation": ("validation", "test", None, "train"),
    "test": ("test", "validation", None, "train"),
}
_KINDS = {
    bool: "true or false",
    int: "a whole number",
    float: "a number",
    str: "text",
    Path: "a path",
}


def register_source(name: str, reader: Callable[..., Collection]) -> None:
    """Add a data set, or a kind of file, to all that take a source.

    Args:
        name: The data set's name, or the files' suffix with its dot.
        reader: A function of the set's folder in the data folder, or of the file. Its other
            arguments, typed as bool, int, float, str or Path, are the source's options.

    Raises:
        MldrError: If one of mldr's own sources has that name.
    """
    SOURCES.register(name, reader)


def read_source(spec: object, data_dir: Path) -> Collection:
    """Read a whole source, downloading it if it is missing. The arguments are `Source`'s."""
    return Source(spec, data_dir).read()


class Source:
    """A source that has been found, with its options checked. Its parts are read on request.

    Args:
        spec: a name in `SOURCES`; a path or a pattern of shards, as given or inside `data_dir`; an
            fsspec address; a Dataset or arrays; or a mapping with one of those under "source",
            beside the reader's options. Every source also takes `labels` (keep only these) and
            `without` (leave out these labels and the images that have them).
        data_dir: holds a folder for each named data set.
        cache_dir: keeps the lists of what shards hold.
    """

    def __init__(self, spec: object, data_dir: Path, cache_dir: CacheDir = None) -> None:
        source, options = _parse(spec)
        labels, self._without = options.pop("labels", None), options.pop("without", None)
        self._names = None if labels is None else label_names(labels)
        self._reader: Reader
        self._mirror = Mirror()
        if isinstance(source, str | Path):
            if source in ("awa", "awa2", "usaa") and Path(source).is_dir():
                source = Path(source)  # the user's own folder of that name
            self.name = str(source)
            self._reader, self._given = self._find(source, options, data_dir, cache_dir)
            dropped = [] if self._without is None else label_names(self._without)
            wanted = self._names and self._names + dropped
            options = _checked_options(source, self._reader, options, data_dir, wanted)
            if is_remote(options.get("images")):
                options["images"] = self._mirror.local(options["images"], labelled=False)
        else:
            from mldr.datamodules.formats.in_memory import read_in_memory

            self.name, self._reader, self._given = type(source).__name__, read_in_memory, source
        self._options = options

    @cached_property
    def parts(self) -> list[str]:
        """The parts that a role may choose among. None if the option `part` has chosen."""
        if self._options.get("part") or self._options.get("classes") is False:
            return []
        if self._reader in (read_labelled, class_folders.read_classes):
            options = _for_reader(self._reader, self._options).get("options")
            with self._mirror.naming():
                return list_parts(self._given, options)
        return self._given.parts if self._reader is read_shards else []

    def read(self, role: str | None = None) -> Collection:
        """The part that suits a role (train, validation or test), or else all. Sorted by id."""
        options = dict(self._options)
        if options.get("part") == "all" and self._reader in _WITH_PARTS:
            del options["part"]
        elif role and (chosen := parts_for(role, self.parts)) != self.parts:
            options["part"] = ",".join(chosen)
            logger.info(
                "%s: using its part %s as the %s set. The option `part` chooses another, or `all`.",
                *(self.name, " and ".join(chosen), _SETS[role]),
            )
        with self._mirror.naming():
            found = self._reader(self._given, **_for_reader(self._reader, options))
        if isinstance(found, list):
            found = merge([found[0].auxiliary.collection, found[0].target.collection])
        found = self._mirror.restore(found)
        if self._reader is class_folders.read_classes:
            found = share_labels(found)  # a remote image can be read only now
        if self._reader not in _WITH_PARTS and self.name not in _THROUGH_A_TABLE:
            kind = "images" if found.features is None else "features"
            log_collection(self.name, kind, found, [options["part"]] if "part" in options else [])
        try:
            if self._without is not None:
                found = seen_part(found, self._without)
            if self._names:
                found = select_labels(found, self._names)
        except MldrError as error:
            raise MldrError(f"{self.name}: {error}") from error
        check_size(images=len(found), labels=len(found.names))
        return found.sorted()

    def _find(
        self, source: str | Path, options: dict[str, Any], data_dir: Path, cache_dir: CacheDir
    ) -> tuple[Reader, Any]:
        """The reader, and what it is to read."""
        if source in data_sets():
            return SOURCES[str(source)], data_dir.absolute() / source
        suffix, is_plain = folder.suffix_of(str(source)), "classes" in options
        if suffix == ".parquet" or suffix not in [*SOURCES]:  # a user may have a reader of .tar
            column = options.get("image_column")
            if shards := find_shards(source, data_dir, self._mirror, column):
                return read_shards, ShardSet(self.name, shards, cache_dir)
        if (path := locate(source, data_dir)) is None:
            raise no_such_source(source, data_dir)
        path = self._mirror.local(path, not is_plain, alone="images" in options).absolute()
        suffix = "" if path.is_dir() else path.suffix.lower()
        if not suffix and not is_plain and format_of(path):
            suffix = ".csv"
        return class_folders.read_classes if suffix not in [*SOURCES] else SOURCES[suffix], path


def parts_for(role: str, parts: list[str]) -> list[str]:
    """The parts that have this role or, if there are none, the nearest role."""
    choices = ([part for part in parts if role_of(part) == kind] for kind in _NEAREST[role])
    return next(filter(None, choices), [])


def read_named(source: str, data_dir: Path, options: dict[str, Any]) -> Collection | list[Task]:
    """What the reader of a named data set gives."""
    reader, path = SOURCES[source], data_dir.absolute() / source
    return reader(path, **_checked_options(source, reader, options, data_dir))


def no_such_source(source: str | Path, data_dir: Path) -> MldrError:
    """The error for a source that is neither a path nor a name."""
    where = "" if is_remote(source) else f", here or in {data_dir}"
    return MldrError(
        f"{source}: there is no such file or folder{where}. "
        f"Give a path or one of {', '.join(data_sets())}."
    )


def data_sets() -> list[str]:
    """The sources that go by a name."""
    return [name for name in SOURCES if not name.startswith(".")]


def absolute_paths(data: Mapping[str, Any]) -> dict[str, Any]:
    """The data settings, such that they mean the same from any working directory."""
    data, root = dict(data), data_root(data.get("data_dir"))
    sources = data.get("auxiliary")
    if sources is not None:
        sources = sources if isinstance(sources, list) else [sources]
        data["auxiliary"] = [absolute_spec(source, root) for source in sources]
    for key in ("target", "validation"):
        if isinstance(data.get(key), str | dict):
            data[key] = absolute_spec(data[key], root)
    for key in ("space", "labels", "unseen", "held_out"):
        if key in data:
            data[key] = _absolute_file(data[key])
    if data.get("data_dir") is not None:
        data["data_dir"] = str(root.resolve())
    return data


def absolute_spec(spec: object, data_dir: Path) -> str | dict[str, Any]:
    """The same source in plain types, readable from any working directory.

    Names, and paths inside `data_dir`, stay as they are, so that the data folder can move.
    """

    def pin(value: Any, exists: Callable[[Path], bool] = os.path.exists) -> Any:
        if is_remote(value) or not isinstance(value, str | Path):
            return str(value) if is_remote(value) else value
        path = as_path(value)
        is_here = matches(str(value), Path()) if is_pattern(value) else exists(path)
        return str(path.absolute() if is_here else value)

    source, options = _parse(spec)
    pinned = source if source in data_sets() else pin(source)
    for name, value in options.items():
        if name in ("images", "names"):
            options[name] = pin(value)
        elif name in ("labels", "without"):
            options[name] = (
                _absolute_file(value) if "{" in str(value) else pin(value, os.path.isfile)
            )
    return {"source": pinned, **options} if isinstance(spec, dict) else pinned


def _absolute_file(value: Any) -> Any:
    """Pin what names a file, alone or as `{source: FILE, ...}`. Inline labels stay as they are."""
    if isinstance(value, str) and value.startswith("{"):
        if isinstance(with_options(value, None)[0], Path):
            return json.dumps(_absolute_file(read_value(value)), ensure_ascii=False)
    elif isinstance(value, dict) and "source" in value:
        path = Path(os.path.expanduser(str(value["source"])))  # noqa: PTH111
        return {**value, "source": str(path.resolve())} if os.path.exists(path) else value  # noqa: PTH110
    elif isinstance(value, str) and "." in value and os.path.exists(value):  # noqa: PTH110
        return str(Path(value).resolve())
    return value


def _parse(spec: object) -> tuple[object, dict[str, Any]]:
    options = dict(spec) if isinstance(spec, dict) else {"source": spec}
    source = options.pop("source", None)
    source = str(source) if is_remote(source) else source
    if not (hasattr(source, "__len__") or isinstance(source, Path)) or str(source) == "":
        raise MldrError(
            f"{spec!r:.200} is not a source of images. Give a path, a Dataset with a length or one "
            f"of {', '.join(data_sets())}, alone or as `source` beside its options."
        )
    return source, {name: value for name, value in options.items() if value is not None}


def _options_of(reader: Reader) -> tuple[dict[str, Any], dict[str, Any]]:
    """The types of a reader's own options, and of those that it takes in a `TableOptions`."""
    hints = get_type_hints(reader)
    own = {name: hints.get(name, str) for name in list(signature(reader).parameters)[1:]}
    is_table = own.get("options") == TableOptions | None
    own = {name: hint for name, hint in own.items() if hint != TableOptions | None}
    return own, get_type_hints(TableOptions) if is_table else {}


def _checked_options(
    source: str | Path,
    reader: Reader,
    options: dict[str, Any],
    data_dir: Path,
    labels: list[str] | None = None,
) -> dict[str, Any]:
    known = operator.or_(*_options_of(reader))
    if unknown := [str(name) for name in options if name not in known]:
        raise MldrError(
            f"{source} has no option {', '.join(map(repr, unknown))}. "
            f"Its options are {', '.join(sorted({*known, 'labels', 'without'}))}."
        )
    options = {k: _checked(source, k, value, known[k], data_dir) for k, value in options.items()}
    return options | ({"labels": labels} if labels and "labels" in known else {})


def _for_reader(reader: Reader, options: dict[str, Any]) -> dict[str, Any]:
    """The same options, with those of a table gathered in `options`."""
    if not (table := _options_of(reader)[1]):
        return options
    own = {name: value for name, value in options.items() if name not in table}
    return own | {"options": TableOptions(**{k: v for k, v in options.items() if k in table})}


def _checked(source: str | Path, name: str, value: Any, hint: Any, data_dir: Path) -> Any:
    if isinstance(value, list) and list[str] in get_args(hint):
        return value
    kind = next(kind for kind in (*get_args(hint), hint) if kind in _KINDS)
    if kind is Path and isinstance(value, str | Path):
        if (path := locate(value, data_dir)) is None:
            raise MldrError(
                f"{source}: there is no such file or folder as {value}. Correct the option {name}."
            )
        return path.absolute()
    if name == "ignore" and isinstance(value, list):
        return ",".join(map(str, value))
    if name.endswith(("_column", "unknown", "sheet", "part")) and type(value) in (int, float):
        return str(value)
    if type(value) is not kind and (kind, type(value)) != (float, int):
        raise MldrError(f"{source}: the option {name} takes {_KINDS[kind]}, not {value!r}.")
    return value
