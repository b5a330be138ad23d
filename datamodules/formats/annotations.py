"""What a source of any format says about images, and the label matrix that follows from it."""

import logging
import os
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mldr.data.collection import Collection
from mldr.datamodules.formats.fields import ABSENT, PRESENT, UNKNOWN, WITHDRAWN
from mldr.datamodules.formats.matching import ImageIndex, image_stem, locate_images
from mldr.datamodules.formats.near_names import near_spellings, other_forms
from mldr.datamodules.formats.parts import choose_parts
from mldr.datamodules.formats.reading_log import log_reading
from mldr.utils.errors import MldrError, some_of
from mldr.utils.limits import check_size
from mldr.utils.text import fold, tidy

logger = logging.getLogger(__name__)

_UNSAID = -3
_STRENGTH = {ABSENT: 0, UNKNOWN: 1, PRESENT: 2}


class Claim(NamedTuple):
    """What one row or record says about one image.

    Attributes:
        verdicts: For each of `labels`, 1 (present), 0 (absent) or -1 (unknown).
        complete: The source's other labels are absent, and not unknown.
        part: The part of the source that it belongs to, if any.
        line: Its line in a table, for messages.
    """

    image: str
    labels: list[str]
    verdicts: Sequence[int]
    complete: bool = True
    part: str = ""
    line: int = 0

    @property
    def says_something(self) -> bool:
        """False for an image that is only listed."""
        return self.complete or bool(self.labels)


@dataclass(frozen=True)
class Annotations:
    """The labels of a file or folder, and its claims about images.

    Attributes:
        folder: Where the images' names start from.
        closed: A complete claim also rules out labels that the source never names.
        files: The files and folders that the reader has accounted for, beside `path`.
        kind: The format's name.
        unwanted: Its other labels, which were not asked for and so are not read.
    """

    path: Path
    folder: Path
    names: list[str]
    claims: list[Claim]
    closed: bool = False
    files: Sequence[Path] = ()
    kind: str = "table"
    unwanted: Sequence[str] = ()

    @property
    def images(self) -> list[str]:
        """The names of the images, of which there must be one."""
        if not self.claims:
            raise MldrError(f"{self.path} annotates no image. Export it with its annotations.")
        return list(dict.fromkeys(claim.image for claim in self.claims))

    @property
    def parts(self) -> list[str]:
        """The parts in which some image is annotated."""
        return list(dict.fromkeys(x.part for x in self.claims if x.part and x.says_something))

    def only(self, part: str | None) -> "Annotations":
        """The claims of the parts that the option `part` asks for."""
        if part is None:
            return self
        chosen = choose_parts(self.parts, part, self.path)
        return replace(self, claims=[claim for claim in self.claims if claim.part in chosen])

    def judge(
        self, rows: Mapping[str, int], count: int, names: Sequence[str], least: int = UNKNOWN
    ) -> np.ndarray:
        """int8 (count, names) from `least` to 1, given the row of each image that is wanted."""
        check_size(images=count, labels=len(names))
        columns = self._columns(names)
        unlisted, doubtful = self._unlisted(names, columns), self._doubtful(names, columns)
        judged = np.full((count, len(names)), _UNSAID, dtype=np.int8)
        self._enter_claims(judged, rows, columns, doubtful)
        complete = {rows.get(claim.image) for claim in self.claims if claim.complete}
        images = unknown = 0
        for row, cells in enumerate(judged):
            default = unlisted if row in complete else UNKNOWN
            cells[:] = np.where(cells == _UNSAID, default, np.maximum(cells, least))
            if (missing := np.count_nonzero(cells < 0)) < len(names):
                images, unknown = images + 1, unknown + int(missing)
        log_reading(self.path, self.kind, self.parts, images, len(names), unknown)
        return judged

    def collection(self, folder: Path | None = None, names: list[str] | None = None) -> Collection:
        """The images of which something is known, with these labels or else with all."""
        root, ids, rows = locate_images(self.images, folder or self.folder, self.path)
        first_spelling = {fold(name): name for name in reversed(self.names)}
        names = names or list(dict.fromkeys(first_spelling[fold(name)] for name in self.names))
        judged = self.judge(rows, len(ids), names)
        known = None if judged.min() >= 0 else judged >= 0
        collection = Collection(ids, names, judged > 0, root, known=known)
        is_judged = judged.max(1) >= 0
        if not is_judged.any():
            raise MldrError(f"{self.path} judges no image for {some_of(names)}. Write 1 or 0.")
        if is_judged.all():
            return collection
        unjudged = some_of(ids[row] for row in np.flatnonzero(~is_judged))
        logger.warning("%s: left out, being not judged: %s", self.path, unjudged)
        return collection.take(np.flatnonzero(is_judged))

    def split(
        self, index: ImageIndex, names: Sequence[str]
    ) -> tuple[np.ndarray, list[Path], np.ndarray]:
        """The judgements on the images of `index`; the files elsewhere; and those on them."""
        count, files = len(index.ids), self._files_named(index)
        row_of_file = {}
        if files and index.root:
            row_of_file = {os.path.realpath(index.root / i): row for row, i in enumerate(index.ids)}
        outside = sorted({f for f in files.values() if os.path.realpath(f) not in row_of_file})
        row_of_file |= {os.path.realpath(file): count + n for n, file in enumerate(outside)}
        rows = {name: row_of_file[os.path.realpath(file)] for name, file in files.items()}
        if rest := [name for name in self.images if name not in rows]:
            taken = [index.ids[row] for row in rows.values() if row < count]  # they fit better
            matches = index.match([*taken, *rest], self.path, others=len(rows) - len(taken))
            rows |= {name: matches[name] for name in rest if name in matches}
        judged = self.judge(rows, count + len(outside), names, WITHDRAWN)
        return judged[:count], list(map(Path, outside)), judged[count:]

    def _enter_claims(
        self,
        judged: np.ndarray,
        rows: Mapping[str, int],
        columns: Mapping[str, int],
        doubtful: Mapping[str, int],
    ) -> None:
        """The rows of a wide table share one list of labels, and are entered at once."""
        shared = self.claims[0].labels
        wanted = np.array([i for i, name in enumerate(shared) if name in columns], int)
        places = np.array([columns[shared[i]] for i in wanted], int)
        is_simple = len(set(places)) == len(places) and not doubtful
        entered = set()
        for claim in self.claims:
            if (row := rows.get(claim.image)) is None:
                continue
            if is_simple and claim.labels is shared and row not in entered:
                judged[row, places] = np.asarray(claim.verdicts)[wanted]
                entered.add(row)
                continue
            entered.add(row)
            for name, verdict in zip(claim.labels, claim.verdicts, strict=True):
                if name in columns:
                    before = judged.item(row, columns[name])
                    if {before, verdict} == {ABSENT, PRESENT}:
                        raise self._conflict(claim.image, name, rows)
                    judged[row, columns[name]] = max(before, verdict)
                elif name in doubtful and verdict == PRESENT:
                    judged[row, doubtful[name]] = max(judged.item(row, doubtful[name]), UNKNOWN)

    def _files_named(self, index: ImageIndex) -> dict[str, str]:
        """The names that lead from `folder` to a file, and so do not mean a namesake in the index.

        There are none if the index has every name, and only some of them lie here.
        """
        images = self.images
        paths = {n: os.path.abspath(self.folder / n.replace("\\", "/")) for n in images}  # noqa: PTH100
        files = {name: path for name, path in paths.items() if os.path.isfile(path)}  # noqa: PTH113
        if index.root is None or (len(files) < len(images) and {*images} <= {*index.ids}):
            return {}
        return files

    def _conflict(self, image: str, name: str, rows: Mapping[str, int]) -> MldrError:
        lines = [
            claim.line
            for claim in self.claims
            if claim.line and rows.get(claim.image) == rows[image]
            if fold(name) in map(fold, claim.labels)
        ]
        where = f", line{'s' * (len(lines) > 1)} {some_of(lines)}" if lines else ""
        return MldrError(f"{self.path}{where}: {image} has and lacks {name!r}. Keep one.")

    def _columns(self, names: Sequence[str]) -> dict[str, int]:
        """The place in `names` of each of the source's labels that is wanted."""
        if not names:
            raise MldrError(f"{self.path} gives no image a label. Fill in its labels.")
        places = {fold(n): i for i, n in enumerate(names)} | {n: i for i, n in enumerate(names)}
        columns = {n: places.get(n, places[fold(n)]) for n in self.names if fold(n) in places}
        missing = some_of(names[i] for i in sorted({*range(len(names))} - {*columns.values()}))
        others = some_of(name for name in self.names if name not in columns) or "none"
        if self.names and not columns:
            raise MldrError(
                f"{self.path} has none of the labels {missing}; it has {others}. "
                "Use the same names in both."
            )
        if missing:
            logger.warning("%s does not mention %s. Its others: %s", self.path, missing, others)
        return columns

    def _unlisted(self, names: Sequence[str], columns: Mapping[str, int]) -> np.ndarray:
        """What each label is where a complete claim leaves it out."""
        unlisted = np.full(len(names), ABSENT if self.closed else UNKNOWN)
        if self.closed:
            near = near_spellings(names, (name for name in self.names if name not in columns))
            unlisted[[name in near for name in names]] = UNKNOWN
        unlisted[list(columns.values())] = ABSENT
        return unlisted

    def _doubtful(self, names: Sequence[str], columns: Mapping[str, int]) -> dict[str, int]:
        """Where lists have both `dog` and `dogs`, a row with `dogs` does not rule out `dog`."""
        others = [name for name in self.names if name not in columns] if self.closed else []
        forms = other_forms(others, names) if others else {}
        for theirs, ours in list(forms.items())[:3]:
            logger.warning("%s: %r is unknown where it lists %r", self.path, ours, theirs)
        return {theirs: names.index(ours) for theirs, ours in forms.items()}


def claim(
    image: str,
    found: Mapping[str, int] | Iterable[tuple[str, int | None]],
    complete: bool = True,
    part: str = "",
) -> Claim:
    """A claim from the label and the verdict of each box, shape or tag in an image.

    One object that is present makes its label present. One with no name or no verdict is dropped.
    """
    verdicts: dict[str, int] = {}
    for label, verdict in found.items() if isinstance(found, Mapping) else found:
        if (name := tidy(label)) and verdict is not None:
            verdicts[name] = max(verdicts.get(name, ABSENT), verdict, key=_STRENGTH.__getitem__)
    return Claim(image, list(verdicts), list(verdicts.values()), complete, part)


def label_names(claims: Iterable[Claim], declared: Iterable[str] = ()) -> list[str]:
    """The declared labels in their order, and then the others that the claims use, sorted."""
    used = sorted({name for claim in claims for name in claim.labels})
    return list(dict.fromkeys([*filter(None, map(tidy, declared)), *used]))


def consensus(claims: Iterable[Claim]) -> list[Claim]:
    """One claim for each image, from several annotators'. What they disagree on is unknown."""
    by_image: dict[str, list[Claim]] = defaultdict(list)
    for each in claims:
        by_image[each.image].append(each)
    return [_agreed(group) if group[1:] else group[0] for group in by_image.values()]


def _agreed(claims: list[Claim]) -> Claim:
    opinions = [(dict(zip(c.labels, c.verdicts, strict=True)), c.complete) for c in claims]
    verdicts = []
    for name in (names := label_names(claims)):
        votes = {said.get(name, ABSENT if complete else UNKNOWN) for said, complete in opinions}
        votes.discard(UNKNOWN)
        verdicts.append(votes.pop() if len(votes) == 1 else UNKNOWN)
    complete = any(each.complete for each in claims)
    return claims[0]._replace(labels=names, verdicts=verdicts, complete=complete)


def disagreement(first: Annotations, second: Annotations) -> str | None:
    """An image that the two label differently, if any. Images are matched by their file's stem."""
    ours, theirs = _labels_by_stem(first), _labels_by_stem(second)
    for stem in sorted(ours.keys() & theirs.keys()):
        for name in ours[stem].keys() ^ theirs[stem].keys():
            if ours[stem].get(name, theirs[stem].get(name)) == PRESENT:
                return stem
    return None


def _labels_by_stem(annotations: Annotations) -> dict[str, dict[str, int]]:
    """The labels of each image that are not absent."""
    labels: dict[str, dict[str, int]] = defaultdict(dict)
    for each in (each for each in annotations.claims if each.says_something):
        pairs = zip(each.labels, each.verdicts, strict=True)
        labels[image_stem(each.image)] |= {fold(n): v for n, v in pairs if v != ABSENT}
    return labels
