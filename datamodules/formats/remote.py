"""Folders, tables and features at an fsspec address.

The readers of local files serve them too, through a temporary mirror. It has a copy of each file
of labels, and an empty file in place of each image. The images are read from where they are.
"""

import logging
import posixpath
import re
import shutil
import tempfile
import weakref
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from mldr.data.collection import Collection
from mldr.data.stored import StoredImage
from mldr.features.formats import IMAGE_SUFFIXES
from mldr.utils.errors import MldrError
from mldr.utils.limits import check_size
from mldr.utils.paths import as_path, is_remote, remote_errors
from mldr.utils.progress import progress
from mldr.utils.threads import map_ahead

REQUESTS = 16  # that are under way at a time
_ANNOTATIONS = (
    *(".txt", ".csv", ".tsv", ".json", ".jsonl", ".xml", ".yaml", ".yml", ".names", ".labels"),
)
_STANDALONE = (".npz", ".scores")
# The backends' names for what changes when a file is written again.
_VALIDATORS = re.compile("etag|md5|blob_id|generation|last_?modified|mtime|created", re.IGNORECASE)


def remote_version(info: Mapping[str, Any]) -> str | None:
    """From a backend's `info`, what tells two states of a file apart; None if it gives nothing."""
    found = sorted((k, str(v)) for k, v in info.items() if v and _VALIDATORS.fullmatch(k))
    return f"{info.get('size')} {found}" if found else None


def size_in_version(version: str | None) -> str | None:
    """The file's size, from what `remote_version` gave."""
    return version and version.partition(" ")[0]


@dataclass(frozen=True)
class RemoteFolder:
    """The container of the image files below an address."""

    address: str

    def read(self, images: Sequence[StoredImage]) -> Iterator[bytes]:
        folder: Any = as_path(self.address)

        def download(image: StoredImage) -> bytes:
            with remote_errors(str(image)):
                return folder.fs.cat_file(posixpath.join(folder.path, image.name))

        return map_ahead(download, images, REQUESTS, REQUESTS)

    def seek_cost(self) -> int:
        return 0


class Mirror:
    """Local stand-ins for remote paths. They are deleted with this object."""

    def __init__(self) -> None:
        self._listings: dict[str, dict[str, Any]] = {}
        self._images: dict[Path, StoredImage] = {}

    def listing(self, folder: Any) -> dict[str, Any]:
        """The backend's `info` on every file in a remote folder, by its path below that."""
        if str(folder) not in self._listings:
            with remote_errors(folder):
                folder.fs.invalidate_cache()
                found = folder.fs.find(folder.path, detail=True)
            self._listings[str(folder)] = {
                posixpath.relpath(name, folder.path): info
                for name, info in sorted(found.items())
                if not name.endswith("/")
            }
        return self._listings[str(folder)]

    def local(self, path: Any, labelled: bool, alone: bool = False) -> Path:
        """A local path itself, or the stand-in for a remote one that exists.

        Args:
            labelled: whether a folder's files of labels are needed.
            alone: a table's images are not in its folder.
        """
        if not is_remote(path):
            return path
        suffix = path.suffix.lower()
        with remote_errors(path):
            if path.is_dir():
                self._add(path, self.listing(path), _ANNOTATIONS if labelled else ())
            elif suffix in IMAGE_SUFFIXES:
                self._add(path.parent, {path.name: path.fs.info(path.path)}, ())
            else:
                if not alone and suffix not in _STANDALONE:
                    others = _ANNOTATIONS if suffix in (".yaml", ".yml") else ()
                    self._add(path.parent, self.listing(path.parent), others)
                self._place(path).parent.mkdir(parents=True, exist_ok=True)
                path.fs.get_file(path.path, str(self._place(path)))
        return self._place(path)

    def restore(self, collection: Collection) -> Collection:
        """What a reader made of the stand-ins, with the remote images in their place."""
        if not self._images or collection.images is not None or collection.root is None:
            return collection
        images: list[Any] = [self._images.get(path, path) for path in collection.paths]
        return replace(collection, root=None, images=images)

    @contextmanager
    def naming(self) -> Iterator[None]:
        """Make the readers' errors and log lines name the addresses, and not their stand-ins."""
        if "_root" not in vars(self):
            yield
            return
        rename = partial(re.sub, re.escape(str(self._root)) + r"[\\/]([^\\/]+)[\\/]", r"\1://")

        def renamed(record: logging.LogRecord) -> bool:
            record.msg, record.args = rename(record.getMessage()), None
            return True

        names = [x for x in [*logging.root.manager.loggerDict] if x.startswith("mldr.datamodules.")]
        with ExitStack() as stack:
            for logger in map(logging.getLogger, names):
                logger.addFilter(renamed)
                stack.callback(logger.removeFilter, renamed)
            try:
                yield
            except MldrError as error:
                raise MldrError(rename(str(error))) from error

    @cached_property
    def _root(self) -> Path:
        folder = Path(tempfile.mkdtemp(prefix="mldr-remote-")).resolve()
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        return folder

    def _place(self, path: object) -> Path:
        return self._root.joinpath(*(x for x in re.split(r"[:/\\]+", str(path)) if x != ".."))

    def _add(self, folder: Any, files: Mapping[str, Any], copied: tuple[str, ...]) -> None:
        top, container, copies = self._place(folder), RemoteFolder(str(folder).rstrip("/")), []
        top.mkdir(parents=True, exist_ok=True)
        for number, (name, info) in enumerate(progress(files.items(), "Listing", unit="file")):
            if ".." in re.split(r"[/\\]", name) or "." not in posixpath.basename(name):
                continue
            (path := top / name).parent.mkdir(parents=True, exist_ok=True)
            path.touch()
            if path.suffix.lower() in IMAGE_SUFFIXES:
                self._images[path] = StoredImage(container, name, remote_version(info), number)
                check_size(images=len(self._images))
            elif path.suffix.lower() in copied:
                copies.append(name)

        def download(name: str) -> None:
            folder.fs.get_file(posixpath.join(folder.path, name), str(top / name))

        done = map_ahead(download, copies, REQUESTS, REQUESTS)
        list(progress(done, "Downloading labels", total=len(copies), unit="file"))
