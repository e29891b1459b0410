"""The block of numbers in a text file, and the header above it, in whatever dialect."""

import csv
import math
import re
from array import array
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import islice

import numpy as np
import pyarrow
import pyarrow.csv
from msgspec import Struct

from lasear.errors import LasearError
from lasear_host.importing import units

_SAMPLE_LINES = 6
_RUN_LINES = 4  # of numbers in a row, which no header has
_SIDE_HEADER_COLUMNS = 3  # Tektronix puts name, value and unit to the left of its first rows
_LINE = re.compile(rb"([^\r\n]*)(?:\r\n?|\n|$)")
_OVER_RANGE = re.compile(r"([-+]?)(?:∞|âˆž|\ufffd+|(?:1[.,])?#INF0*)")
_ONE_COMMA = re.compile(rb" *[-+]?\d+,\d+(?:[eE][-+]?\d+)? *")
_RULE = re.compile(r"[-=_+|,;\s]*")  # a line drawn under the names
_QUOTED = re.compile(rb'(?<![^,;\t\r\n])"[^"]{0,80}"')
_DIGITS = re.compile(rb"\d+")
_BETWEEN_NAMES = re.compile(r"\s*[,;\t]\s*|\s{2,}|(?<=[)\]])\s+|(?<=[ /][mµμun]s)\s+")

pyarrow.enable_signal_handlers(False)  # else it starts a thread for each file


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
        if line[:1] in "#%" and re.match(r".\s*[^\W\d]", line):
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
        if len(cells) <= (others[0] if others else first) or number(cells[first]) is None:
            return False
        # Text to the left of the numbers makes a row of the header, such as "Samples,100,100".
        left = range(first if first < _SIDE_HEADER_COLUMNS else 0)
        if left and any(cells[i] for i in left if i not in self.textual):
            return False
        return all(not cells[i] or number(cells[i]) is not None for i in others if i < len(cells))


_Form = tuple[_Dialect, int, bool]  # then the cells in a row, and whether decimals are commas


class _Layout(Struct):
    data: bytes
    start: int  # of the first row of numbers
    header: list[list[str]]
    margin: list[list[str]]
    form: _Form

    def body(self) -> memoryview:
        """The rows of numbers, with no line end after the last, and not copied."""
        tail = self.data[-64:]
        ends = len(tail) - len(tail.rstrip(b"\r\n"))
        return memoryview(self.data)[self.start : len(self.data) - ends]

    def table(self, columns: Sequence[np.ndarray], breaks: list[int]) -> Table:
        numbered = dict(zip(self.form[0].numeric, columns, strict=True))
        return Table(self.header, self.margin, numbered, breaks)


@lru_cache(256)
def number(cell: str) -> float | None:
    """The value of a cell, with a decimal point or comma. An over-range mark is infinite."""
    try:
        return None if "_" in cell else float(cell.replace(",", ".").replace("\u2212", "-"))
    except ValueError:
        mark = _OVER_RANGE.fullmatch(cell)
        return float(f"{mark[1]}inf") if mark else None


def read_table(data: bytes) -> Table:
    layout = _layout(data)
    if columns := _parse_regular(layout.body(), layout.form):
        return layout.table(columns, [])
    return layout.table(*_parse_by_line(layout.data, layout.start, layout.form[0], layout.header))


def read_alike(texts: Sequence[bytes]) -> list[Table] | None:
    """Regular tables of one form, parsed as one; else None.

    Starting the parser takes as long as 3000 rows do, so this halves the cost of a usual capture.
    """
    try:
        layouts = [_layout(text) for text in texts]
    except Exception:  # each is then read alone, and the error is reported with its file's name
        return None
    if len({layout.form for layout in layouts}) != 1:
        return None
    bodies = [layout.body() for layout in layouts]
    ends = np.cumsum([_count(body, "\n") + 1 for body in bodies])
    columns = _parse_regular(b"\n".join(bodies), layouts[0].form)
    # A row that is blank, or ends in a bare carriage return, would shift the others.
    if not columns or len(columns[0]) != ends[-1] or any(map(_has_bare_return, layouts)):
        return None
    parts = zip(*(np.split(column, ends[:-1]) for column in columns), strict=True)
    return [layout.table(part, []) for layout, part in zip(layouts, parts, strict=True)]


def _has_bare_return(layout: _Layout) -> bool:
    return b"\r" in layout.data and _count(layout.body(), "\r") > _count(layout.body(), "\n")


def _count(body: memoryview, character: str) -> int:
    """Several times as fast as `bytes.count`."""
    return int(np.count_nonzero(np.frombuffer(body, np.uint8) == ord(character)))


def _layout(data: bytes) -> _Layout:
    data = data.removeprefix(b"\xef\xbb\xbf").rstrip(b"\0\x1a")
    if b"\0" in data[:4096]:
        raise LasearError("it is neither a known binary format nor UTF-8 text; save it as CSV")
    data = _unwrapped(data)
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
        elif any(cells) and (run or not _RULE.fullmatch(line)):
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
    if _ends_in_data(header, dialect):
        raise _stray(data, *last_text)
    if dialect.delimiter == " " and header and len(above) != len(first_row):
        names = _BETWEEN_NAMES.split(last_text[1].strip(" #%"))
        if len(names) == len(first_row) and units.is_in_time(names[0]):
            header[-1] = names
        elif len(above) > len(first_row):
            # Its names have spaces, so they cannot be told apart; only the time's is clear.
            header.append([names[0]] if units.is_in_time(names[0]) else [])
    margin = []
    if dialect.numeric[0] >= _SIDE_HEADER_COLUMNS:
        rows = [row for _, row in run] + [dialect.cells(line) for _, line in islice(lines, 30)]
        margin = [[cell * (i not in dialect.numeric) for i, cell in enumerate(r)] for r in rows]
    else:
        middle = [dialect.cells(line) for _, line in islice(_lines(data, len(data) // 2), 1, 2)]
        rows = [first_row, *filter(dialect.is_data, middle)]
        if max(map(len, rows)) > len(dialect.numeric):
            dialect = _with_sparse_columns(dialect, header[-1] if header else [], rows)
    has_commas = dialect.delimiter != "," and b"," in data[-256:]
    return _Layout(data, start, header, margin, (dialect, len(first_row), has_commas))


def _unwrapped(data: bytes) -> bytes:
    """With a heading that a spreadsheet wrapped within its cell on one line."""
    head = data[:4096]
    if b'"' not in head:
        return data
    return _QUOTED.sub(lambda cell: b" ".join(cell[0].splitlines()), head) + data[len(head) :]


def _ends_in_data(header: list[list[str]], dialect: _Dialect) -> bool:
    """Whether its last row is the first sample with a damaged time, which would hide the units."""
    if len(header) < 2 or dialect.numeric[:2] != (0, 1) or min(map(len, header[-2:])) < 2:
        return False
    names, last = header[-2:]
    return units.is_in_time(names[0]) and number(names[1]) is None and number(last[1]) is not None


def _lines(data: bytes, start: int = 0) -> Iterator[tuple[int, str]]:
    """(offset, text) of each line that is not blank."""
    for found in _LINE.finditer(data, start):
        if found[1].strip():
            yield found.start(), found[1].decode(errors="replace")


def _dialect(data: bytes) -> _Dialect:
    """Judged from the last lines, since a header can be of any length."""
    span = 512
    while True:
        lines = data[-span:].splitlines()[span < len(data) :]
        lines = [line for line in lines if line.strip(b' \t,;|"')][-2 * _SAMPLE_LINES :]
        if len(lines) == 2 * _SAMPLE_LINES or span >= len(data):
            break
        span *= 8
    if not lines:
        raise _no_numbers()
    if all(map(_ONE_COMMA.fullmatch, lines[-_SAMPLE_LINES:])):
        return _dialect_of(b"0" if _is_decimal_comma(lines[-_SAMPLE_LINES:], data) else b"0,0")
    # Only the lines' form counts, and a thousand captures share it.
    return _dialect_of(_DIGITS.sub(b"0", b"\n".join(lines).translate(None, b"+-")))


@lru_cache(64)
def _dialect_of(form: bytes) -> _Dialect:
    texts = form.decode(errors="replace").split("\n")
    last = [text.strip(" ") for text in texts[-_SAMPLE_LINES:]]
    # The least ambiguous first. A single column has none, and may have decimal commas.
    delimiters = [mark for mark in ";\t|, " if 2 * sum(mark in text for text in last) >= len(last)]
    best, best_share = None, 0.0
    for delimiter in delimiters or ";":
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


def _is_decimal_comma(lines: list[bytes], data: bytes) -> bool:
    """Whether "1,25" is one number: not if it follows "0,25" as an index, or has two names."""
    wholes = [int(line.partition(b",")[0]) for line in lines]
    is_index = len(set(np.diff(wholes))) == 1 and wholes[0] < wholes[-1]
    has_fractions = re.search(rb"(?m)^-0,|,0\d|\d[eE]", data[-4096:])
    return not is_index and bool(has_fractions or "," not in next(_lines(data))[1])


def _parse_regular(body: bytes | memoryview, form: _Form) -> list[np.ndarray] | None:
    """The quick way, for rows that all have as many cells as the first. None for any others."""
    dialect, width, _ = form
    if width <= dialect.numeric[-1]:
        return None
    try:
        table = pyarrow.csv.read_csv(pyarrow.py_buffer(body), *_options(*form))
    except pyarrow.ArrowInvalid:
        return None
    columns = [_floats(column) for column in table.columns]
    if table.column(0).null_count:
        if not np.isnan(columns)[:, np.isnan(columns[0])].all():
            return None
        columns = [column[~np.isnan(columns[0])] for column in columns]
    return columns


@lru_cache(8)
def _options(dialect: _Dialect, width: int, has_commas: bool) -> tuple[object, ...]:
    names = [str(i) for i in range(width)]
    wanted = [names[i] for i in dialect.numeric]
    return (
        pyarrow.csv.ReadOptions(use_threads=False, column_names=names),
        pyarrow.csv.ParseOptions(delimiter=dialect.delimiter),
        pyarrow.csv.ConvertOptions(
            column_types=dict.fromkeys(wanted, pyarrow.float64()),
            include_columns=wanted,
            null_values=[""],
            decimal_point="," if has_commas else ".",
        ),
    )


def _floats(column: pyarrow.ChunkedArray) -> np.ndarray:
    # to_numpy loads pandas where that is installed, which costs as much as reading 300 files.
    if column.null_count:
        return column.to_numpy()
    return np.concatenate([np.from_dlpack(chunk) for chunk in column.chunks])


def _parse_by_line(
    data: bytes, start: int, dialect: _Dialect, header: list[list[str]]
) -> tuple[list[np.ndarray], list[int]]:
    """The way for all the rest: ragged rows, marks, a footer, a header before each segment."""
    known = {tuple(filter(None, cells)) for cells in header}
    values, breaks, width = array("d"), [], len(dialect.numeric)
    text: list[tuple[int, str]] = []  # the lines since the last row of numbers
    for offset, line in _lines(data, start):
        row = dialect.cells(line)
        if dialect.is_data(row):
            if text:
                if not any(tuple(filter(None, dialect.cells(line))) in known for _, line in text):
                    raise _stray(data, *text[0])
                breaks.append(len(values) // width)
                text = []
            values.extend([_or_nan(row[i] if i < len(row) else "") for i in dialect.numeric])
        elif any(row):
            if dialect.numeric[0] == 0 and number(row[0]) is not None:
                raise _stray(data, offset, line)
            text.append((offset, line))
    return list(np.asarray(values).reshape(-1, width).T), breaks


def _or_nan(cell: str) -> float:
    value = number(cell)
    return math.nan if value is None else value


def _stray(data: bytes, offset: int, line: str) -> LasearError:
    line_number = len(data[:offset].splitlines()) + 1
    return LasearError(f"line {line_number} is {line[:60]!r}, where numbers are expected")


def _no_numbers() -> LasearError:
    return LasearError("it holds no columns of numbers; a list of files goes to --manifest")
