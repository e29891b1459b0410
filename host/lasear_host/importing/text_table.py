"""The block of numbers in a text file, and the header above it, in whatever dialect."""

import csv
import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np
import pyarrow
import pyarrow.csv
from msgspec import Struct

from lasear.errors import LasearError

_SAMPLE_LINES = 6
_RUN_LINES = 4  # of numbers in a row, which no header has
_SIDE_HEADER_COLUMNS = 3  # Tektronix puts name, value and unit to the left of its first rows
_LINE = re.compile(rb"([^\r\n]*)(?:\r\n?|\n|$)")
_OVER_RANGE = re.compile(r"([-+]?)(?:∞|âˆž|\ufffd+|(?:1[.,])?#INF0*)")
_ONE_COMMA = re.compile(r"[-+]?\d+,\d+(?:[eE][-+]?\d+)?")


class Table(Struct):
    header: list[list[str]]  # its rows that are not empty, cut into cells
    margin: list[list[str]]  # the first rows of data with the numbers blanked: a side header
    columns: dict[int, np.ndarray]  # by position; NaN where a cell is empty
    breaks: list[int]  # the rows of data that follow a repeated header


class _Dialect(Struct, frozen=True):
    delimiter: str
    numeric: tuple[int, ...] = ()  # the columns that hold numbers
    textual: frozenset[int] = frozenset()  # those that hold text in rows of data

    def cells(self, line: str) -> list[str]:
        if line.startswith(("#", "%")) and re.match(r".\s*[^\W\d]", line):
            line = line[1:]  # a header written as a comment
        if self.delimiter == " " and line.rstrip().endswith((")", "]")):
            row = re.split(r"(?<=[)\]])\s+", line.strip())  # "Time (ms) Channel A (V)"
        elif '"' in line:
            row = next(csv.reader([line], delimiter=self.delimiter, skipinitialspace=True))
        else:
            row = line.split(None if self.delimiter == " " else self.delimiter)
        return [cell.strip() for cell in row]

    def is_data(self, cells: Sequence[str]) -> bool:
        first, *others = self.numeric
        if len(cells) <= self.numeric[min(1, len(others))] or number(cells[first]) is None:
            return False
        if first < _SIDE_HEADER_COLUMNS and any(
            cells[i] for i in range(first) if i not in self.textual
        ):
            return False
        return all(not cells[i] or number(cells[i]) is not None for i in others if i < len(cells))


def number(cell: str) -> float | None:
    """The value of a cell, with a decimal point or comma. An over-range mark is infinite."""
    try:
        return None if "_" in cell else float(cell.replace(",", ".").replace("\u2212", "-"))
    except ValueError:
        mark = _OVER_RANGE.fullmatch(cell)
        return float(f"{mark[1]}inf") if mark else None


def read_table(data: bytes) -> Table:
    data = data.removeprefix(b"\xef\xbb\xbf").rstrip(b"\0\x1a")
    if b"\0" in data[:4096]:
        raise LasearError("it is neither a known binary format nor UTF-8 text; save it as CSV")
    dialect = _dialect(data)
    header: list[list[str]] = []
    run: list[tuple[int, list[str]]] = []
    lines = _lines(data)
    for offset, line in lines:
        cells = dialect.cells(line)
        if dialect.is_data(cells):
            run.append((offset, cells))
            if len(run) == _RUN_LINES:
                break
        elif any(cells):
            if run and dialect.numeric[0] == 0 and number(cells[0]) is not None:
                break  # a damaged row near the top, which must not pass for a header
            header += [*(row for _, row in run), cells]
            run, last_text = [], (offset, line)
    if not run:
        raise _no_numbers()
    start, first_row = run[0]
    above = [cell for cell in header[-1] if cell] if header else []
    if dialect.numeric[0] == 0 and len(above) > 1 and number(header[-1][0]) is not None:
        raise _stray(data, *last_text)
    if dialect.delimiter == " " and len(above) > len(first_row):
        header.append([])  # its names have spaces, so they cannot be told apart
    margin = []
    if dialect.numeric[0] >= _SIDE_HEADER_COLUMNS:
        rows = [row for _, row in run] + [dialect.cells(line) for _, line in islice(lines, 30)]
        margin = [[cell * (i not in dialect.numeric) for i, cell in enumerate(r)] for r in rows]
    else:
        middle = [dialect.cells(line) for _, line in islice(_lines(data, len(data) // 2), 1, 2)]
        rows = [first_row, *filter(dialect.is_data, middle)]
        dialect = _with_sparse_columns(dialect, header[-1] if header else [], rows)
    breaks: list[int] = []
    try:
        values = _parse_regular(data, start, dialect, len(first_row))
    except pyarrow.ArrowInvalid:
        values, breaks = _parse_by_line(data, start, dialect, header)
    return Table(header, margin, dict(zip(dialect.numeric, values, strict=True)), breaks)


def _lines(data: bytes, start: int = 0) -> Iterator[tuple[int, str]]:
    """(offset, text) of each line that is not blank."""
    for found in _LINE.finditer(data, start):
        if found[1].strip():
            yield found.start(), found[1].decode(errors="replace")


def _dialect(data: bytes) -> _Dialect:
    """Judged from the last lines with a digit, since a header can be of any length."""
    span = 1024
    while True:
        lines = data[-span:].splitlines()[span < len(data) :]
        lines = [line for line in lines[-200:] if line.strip(b' \t,;|"')]
        if len(lines) >= 2 * _SAMPLE_LINES or span >= len(data):
            break
        span *= 8
    if not lines:
        raise _no_numbers()
    texts = [line.decode(errors="replace") for line in lines[-2 * _SAMPLE_LINES :]]
    best, best_share = None, 0.0
    for delimiter in _delimiters(texts, data):
        rows = [_Dialect(delimiter).cells(line) for line in texts]
        kinds = [tuple(i for i, c in enumerate(row) if c and number(c) is not None) for row in rows]
        numeric_rows = [pair for pair in zip(kinds, rows, strict=True) if pair[0]][-_SAMPLE_LINES:]
        if not numeric_rows:
            continue
        usual = Counter(kind for kind, _ in reversed(numeric_rows)).most_common(1)[0][0]
        typical = [row for kind, row in reversed(numeric_rows) if kind == usual]
        textual = {i for i in range(len(typical[0])) if all(r[i:][:1] > [""] for r in typical)}
        share = len(usual) / len(textual)
        if share > best_share:
            best, best_share = _Dialect(delimiter, usual, frozenset(textual) - set(usual)), share
        if share == 1:
            break
    if best is None:
        raise _no_numbers()
    return best


def _with_sparse_columns(dialect: _Dialect, names: list[str], rows: list[list[str]]) -> _Dialect:
    """Add the columns that the last lines lack: those that end early, and named empty ones."""
    first, last = dialect.numeric[0], dialect.numeric[-1]
    filled = {i for row in rows for i, cell in enumerate(row) if cell}
    more = {i for row in rows for i, cell in enumerate(row) if number(cell) is not None}
    more |= {i for i, name in enumerate(names[:last]) if name and i not in filled}
    numeric = sorted({i for i in more if i > first}.union(dialect.numeric) - dialect.textual)
    return _Dialect(dialect.delimiter, tuple(numeric), dialect.textual)


def _delimiters(lines: list[str], data: bytes) -> list[str]:
    """Those worth trying, the least ambiguous first. ";" also stands for a single column."""
    lines = [line.strip(" ") for line in lines[-_SAMPLE_LINES:]]
    if all(_ONE_COMMA.fullmatch(line) for line in lines):
        # "1,25" is one number, unless it follows "0,25" as an index does or the names are two.
        wholes = [int(line.partition(",")[0]) for line in lines]
        is_index = len(set(np.diff(wholes))) == 1 and wholes[0] < wholes[-1]
        top = next(_lines(data))[1]
        is_fraction = re.search(rb"(?m)^-0,|,0\d|\d[eE]", data[-4096:]) or "," not in top
        return [";"] if is_fraction and not is_index else [","]
    common = [mark for mark in ";\t|, " if 2 * sum(mark in line for line in lines) >= len(lines)]
    return common or ["," if b"," in data[:4096] and "," not in lines[-1] else ";"]


def _parse_regular(data: bytes, start: int, dialect: _Dialect, width: int) -> list[np.ndarray]:
    """The quick way, for rows that all have the same number of cells."""
    body, delimiter = memoryview(data)[start:], dialect.delimiter
    if width <= dialect.numeric[-1]:
        raise pyarrow.ArrowInvalid
    names = [str(i) for i in range(width)]
    wanted = [names[i] for i in dialect.numeric]
    has_commas = delimiter != "," and b"," in data[-256:]
    table = pyarrow.csv.read_csv(
        pyarrow.py_buffer(body),
        pyarrow.csv.ReadOptions(use_threads=False, column_names=names, block_size=1 << 24),
        pyarrow.csv.ParseOptions(delimiter=delimiter),
        pyarrow.csv.ConvertOptions(
            column_types=dict.fromkeys(wanted, pyarrow.float64()),
            include_columns=wanted,
            null_values=[""],
            decimal_point="," if has_commas else ".",
        ),
    )
    columns = [np.concatenate([_floats(chunk) for chunk in column.chunks]) for column in table]
    if all(column.null_count for column in table):
        filled = ~np.isnan(columns).all(axis=0)
        columns = [column[filled] for column in columns]
    return columns


def _floats(chunk: pyarrow.Array) -> np.ndarray:
    # to_numpy loads pandas where that is installed, which costs more than a thousand files do.
    return chunk.to_numpy(zero_copy_only=False) if chunk.null_count else np.from_dlpack(chunk)


def _parse_by_line(
    data: bytes, start: int, dialect: _Dialect, header: list[list[str]]
) -> tuple[list[np.ndarray], list[int]]:
    """The way for all the rest: ragged rows, marks, a footer, a header before each segment."""
    known = {tuple(filter(None, row)) for row in header}
    values: list[float] = []
    breaks: list[int] = []
    stray: tuple[int, str] | None = None
    new_header = False
    width = len(dialect.numeric)
    for offset, line in _lines(data, start):
        cells = dialect.cells(line)
        cells += [""] * (dialect.numeric[-1] + 1 - len(cells))
        if dialect.is_data(cells):
            if new_header:
                breaks.append(len(values) // width)
            elif stray:
                raise _stray(data, *stray)
            values += [_or_nan(cells[i]) for i in dialect.numeric]
            stray, new_header = None, False
        elif any(cells):
            if number(cells[dialect.numeric[0]]) is not None and dialect.numeric[0] == 0:
                raise _stray(data, offset, line)
            stray = stray or (offset, line)
            new_header |= tuple(filter(None, cells)) in known
    return list(np.array(values).reshape(-1, width).T), breaks


def _or_nan(cell: str) -> float:
    value = number(cell)
    return math.nan if value is None else value


def _stray(data: bytes, offset: int, line: str) -> LasearError:
    line_number = len(data[:offset].splitlines()) + 1
    return LasearError(f"line {line_number} is {line[:60]!r}, where numbers are expected")


def _no_numbers() -> LasearError:
    return LasearError("it holds no columns of numbers; a list of files goes to --manifest")
