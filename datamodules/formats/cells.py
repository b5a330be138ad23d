"""The one table reader: from a CSV, TSV, xlsx or JSON file to a header and rows of text."""

import csv
import io
import json
import logging
import re
import sys
import zipfile
from collections import Counter
from collections.abc import Callable
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from mldr.utils.errors import MldrError, first_line, some_of
from mldr.utils.text import MAX_BYTES, decode_text, fold, read_bytes

logger = logging.getLogger(__name__)

TABLE_SUFFIXES = (".csv", ".tsv", ".tab", ".xlsx", ".xlsm", ".xls", ".ods", ".jsonl", ".ndjson")
IMAGES = re.compile(r"(?=.)((image|img|photo|picture|source|file) ?)*(file|path|name|id|url)?s?")
LABELS = re.compile(r"(label|tag|keyword|class|categor|subject)(e?s|y|ies)?[ .]?(names?|list|\d*)")
COUNTER = re.compile(r"|unnamed: \d+|index|(.* )?id|#|row|nr?\.?|no\.")
SUMMARY = re.compile(r"(grand |sub ?)?totals?:?|sum|count|mean|average|(#+|//) .*|:?---+:?")
_GUARD = re.compile(r"""\A'(?=[=+\-@\t\r\n'])|\A="(.*)"\Z""")  # against being run as a formula
_TORN = re.compile(r"""(?i)[\t,;|]"|("|\.jpe?g|\.png)[\t,;|]""")  # by a split at the wrong mark
_UNSAVED = re.compile(rb'<c (?![^>]*t="str")[^>]*><f>[^<]*</f>(<v ?/>|<v></v>)?</c>')

Row = tuple[int, list[str]]  # the number of its line, for messages, and its cells
Test = Callable[[str], object]


class Table(NamedTuple):
    """A header, which is blank if the file has none, and the rows of data below it."""

    path: Path
    header: list[str]
    rows: list[Row]

    def column(self, index: int) -> list[str]:
        return [cells[index] for _, cells in self.rows]

    def choose(self, candidates: list[int], what: str, given: str | None = None) -> int:
        """The column that is `given` by heading or number, or else the only candidate."""
        if given:
            named = [i for i, heading in enumerate(self.header) if fold(heading) == fold(given)]
            candidates = named or [i for i in range(len(self.header)) if str(i + 1) == given]
        if len(candidates) == 1:
            return candidates[0]
        columns = some_of([repr(self.header[i] or i + 1) for i in candidates] or self.header, 9)
        advice = f"Head it `{what}`, or give the option `{what}_column` (--{what}-column)."
        raise MldrError(f"{self.path}: which of the columns {columns} has the {what}s? {advice}")


def read_rows(path: Path, encoding: str | None, is_known: Test, marks: str = "\t;,| ") -> list[Row]:
    """The rows, all of one length, less blank rows and columns. `is_known` helps choose a sheet."""
    data = read_bytes(path)
    if data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        rows = _workbook_rows(data, path, is_known)
    else:
        text = decode_text(data, path, encoding)
        is_json = re.match(r'([\s\[]|(#|//).*\n)*\{\s*"', text)
        rows = _json_rows(text, path) if is_json else _text_rows(text, path, marks)
    if " " in marks and not any(any(cells[1:]) for _, cells in rows):  # whole lines in one cell
        rows = _text_rows("\n".join("".join(cells) for _, cells in rows), path, "\t;,")
    if not (used := sorted({i for _, row in rows for i, cell in enumerate(row) if cell.strip()})):
        raise MldrError(f"{path} is empty. Give a table with at least one row.")
    for _, cells in rows:
        cells[:] = [cells[i] if i < len(cells) and cells[i].strip() else "" for i in used]
    return [row for row in rows if any(row[1])]


def find_table(path: Path, rows: list[Row], first: int, is_known: Test) -> Table:
    """Find the header above row `first`. Drop titles, repeated headers, totals and comments."""

    def merit(n: int) -> tuple[int, int]:
        words = {fold(cell) for cell in rows[n][1] if re.search(r"[^\W\d]{2}", cell)}
        return sum(3 if IMAGES.fullmatch(w) or LABELS.fullmatch(w) else 1 for w in words), n

    def is_data(cells: list[str]) -> bool:
        name = next(filter(None, cells))
        is_header = all(fold(a) == fold(b) for a, b in zip(cells, header, strict=True))
        return not is_header and bool(not SUMMARY.fullmatch(fold(name)) or is_known(name))

    above = [n for n in range(first) if any(rows[n][1][1:] or rows[n][1])]
    top = max(above, key=merit, default=first - 1)
    lower = rows[top + 1][1] if above and top + 1 < first else [""]
    if lower[-1] and not (lower[0] or rows[top][1][-1]):  # the headings below a merged one
        lower[:], top = (a or b for a, b in zip(lower, rows[top][1], strict=True)), top + 1
    header = [cell.strip() if above else "" for cell in rows[top][1]]
    if not (body := [row for row in rows[top + 1 :] if is_data(row[1])]):
        raise MldrError(f"{path} has a header and no rows. Fill it in.")
    return Table(path, header, body)


def _text_rows(text: str, path: Path, marks: str) -> list[Row]:
    def parse(text: str, mark: str) -> Any:
        data = io.BytesIO(text.encode(errors="surrogatepass"))  # StringIO takes 4 bytes a letter
        lines = io.TextIOWrapper(data, "utf-8", "surrogatepass", newline="")
        return csv.reader(lines, delimiter=mark, skipinitialspace=True)

    def merit(mark: str) -> tuple[float, int]:
        top = list(islice(parse(text[:1_000_000], mark), 200))
        widths = Counter(len(row) for row in top if row[1:])
        even = widths.total() + max(widths.values(), default=0)  # rows split, and split equally
        torn = sum(any(map(_TORN.search, row)) for row in top)
        return (even - torn / 2) / (2.5 if mark == " " else 1), max(widths, default=0)

    csv.field_size_limit(MAX_BYTES)
    stated = re.match(r'(?:"?sep=|path(?=,))([^"\r\n])', text)  # by Excel, or by mldr's own header
    reader = parse(text, stated[1] if stated else max(marks, key=merit))
    rows, line, at, width = [], 1, 0, None
    for cells in reader:
        for quoted in ('"{}"'.format(cell.replace('"', '""')) for cell in cells if "\n" in cell):
            if (at := text.find(quoted, at)) < 0:
                raise MldrError(f"{path}, line {line}: a quotation mark is not closed. Close it.")
        kept = (_GUARD.sub(r"\1", c) if c[:1] in "'=" else c for c in cells[:width])
        rows.append((line, [sys.intern(c) if len(c) < 8 else c for c in kept]))  # marks repeat
        if line == 1 and cells[1:2] == ["labels"] and {c[:6] for c in cells[2:]} == {"score:"}:
            width = 2  # no reader wants the scores in mldr's output, which may be gigabytes
        line = reader.line_num + 1
    return rows


def _json_rows(text: str, path: Path) -> list[Row]:
    records: list[tuple[int, dict[str, str]]] = []
    text, line, at, end = re.sub(r"(?m)^ *(#|//).*", "", re.sub("\r\n?", "\n", text)), 1, 0, 0
    while start := re.compile(r"[^\s,]").search(text, end):
        line, at = line + text.count("\n", at, start.start()), start.start()
        try:
            value, end = json.JSONDecoder().raw_decode(text, at)
            if isinstance(value, dict) and all(isinstance(v, list) for v in value.values()):
                value = [{"path": name, "labels": labels} for name, labels in value.items()]
            for record in value if isinstance(value, list) else [value]:
                records.append((line, cells := {}))
                for key, cell in record.items():
                    for name, inner in cell.items() if isinstance(cell, dict) else [(key, cell)]:
                        cells["score:" * (key == "scores") + name] = _text(inner)
        except (ValueError, RecursionError, AttributeError) as error:
            cause = f"not valid JSON with a record for each image ({first_line(error)})"
            raise MldrError(f"{path}, line {line}: {cause}. Correct it.") from error
    keys = list(dict.fromkeys(key for _, record in records for key in record))
    return [(1, keys), *((n, [record.get(key, "") for key in keys]) for n, record in records)]


def _text(value: Any) -> str:
    if isinstance(value, list):  # as mldr's CSV has it, and the last `;` shows that it is a list
        return "".join(re.sub(r"[;\\]", r"\\\g<0>", _text(item)) + ";" for item in value)
    return "" if value is None else str(value).removesuffix(".0" if type(value) is float else "")


def _workbook_rows(data: bytes, path: Path, is_known: Test) -> list[Row]:
    from openpyxl import load_workbook

    sheets = []
    try:
        archive = zipfile.ZipFile(io.BytesIO(data))
        if sum(entry.file_size for entry in archive.infolist()) > MAX_BYTES:
            raise ValueError(f"it unpacks to more than {MAX_BYTES / 1e9:g} GB")
        if any(_UNSAVED.search(archive.read(name)) for name in archive.namelist()):
            raise ValueError("its formulas have no saved results")
        for sheet in load_workbook(io.BytesIO(data), read_only=True, data_only=True).worksheets:
            sheet.reset_dimensions()  # some programs record the wrong size
            rows = [[_GUARD.sub(r"\1", _text(cell)) for cell in row] for row in sheet.values]
            if sheet.sheet_state == "visible" and (cells := [c for row in rows for c in row if c]):
                sheets.append((len([*filter(is_known, set(cells))]), len(cells), sheet.title, rows))
    except Exception as error:  # openpyxl lets through whatever its parsers raise
        advice = "Save it as xlsx without a password, or as CSV."
        raise MldrError(f"{path} cannot be read as xlsx ({first_line(error)}). {advice}") from error
    if len(sheets) > 1:
        logger.warning("%s: of its %d sheets, only %r is read", path, len(sheets), max(sheets)[2])
    return list(enumerate(max(sheets)[3], 1)) if sheets else []
