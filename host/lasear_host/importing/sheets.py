"""Tables with named columns, as spreadsheets save them: manifests and the exchange layout."""

import csv
import re
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path

import numpy as np

from lasear.errors import LasearError
from lasear_host.importing.channel import Channel, Request
from lasear_host.importing.exchange import NUMBER_COLUMNS, from_exchange

_MAX_TITLE_ROWS = 50
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "'")
_FIRST_SAMPLE, _RATE = re.compile(rb"\bs0\b"), re.compile(rb"sample.rate.hz")


def as_text(cell: str) -> str:
    """A cell that a spreadsheet will not run as a formula."""
    return f"'{cell}" if cell.startswith(_FORMULA_STARTS) else cell


def named_rows(path: Path, is_header: Callable[[list[str]], bool]) -> Iterator[list[str]]:
    """The header, in lower case, then each row below it that is not empty. Nothing if none fits."""
    with path.open(encoding="utf-8-sig", newline="") as file:
        for line in islice(file, _MAX_TITLE_ROWS):
            for delimiter in sorted(",;\t|", key=line.count, reverse=True):
                (cells,) = csv.reader([line], delimiter=delimiter, skipinitialspace=True)
                names = [re.sub(r"[\s-]+", "_", cell.strip().lower()) for cell in cells]
                if is_header(names):
                    yield names
                    rows = csv.reader(file, delimiter=delimiter, skipinitialspace=True, strict=True)
                    yield from _rows(rows, names)
                    return


def _rows(reader: Iterator[list[str]], names: list[str]) -> Iterator[list[str]]:
    if repeated := {name for name in names[:200] if name and names.count(name) > 1}:
        raise LasearError(f"it has more than one column named {min(repeated)}")
    for row in reader:
        if any(cell.strip() for cell in row[len(names) :]):
            raise LasearError(f"the row that begins {row[0]!r} has more cells than the header")
        if any(cell.strip() for cell in row):
            yield row[: len(names)] + [""] * (len(names) - len(row))


def plain(name: str, cell: str) -> str:
    """What a cell says: without the guard of `as_text`, and a number with a decimal point."""
    if name in NUMBER_COLUMNS:
        return cell.replace(",", ".")
    return cell[1:] if cell.startswith("'") and cell[1:].startswith(_FORMULA_STARTS) else cell


def typed(name: str, cell: str) -> str:
    """What a cell that a person typed says, whatever their locale."""
    cell = plain(name, cell).replace("\xa0", " ").strip()
    return cell.replace(",", ".") if re.fullmatch(r"[-+]?\d+,\d+", cell) else cell


def is_exchange(beginning: bytes) -> bool:
    beginning = beginning.lower()
    return bool(_RATE.search(beginning) and _FIRST_SAMPLE.search(beginning))


def read(path: Path, request: Request) -> Channel:
    """A pulse in each row: its tags, and its samples in the columns s0, s1 and so on."""
    rows = named_rows(path, lambda names: "s0" in names)
    names = next(rows)
    numbered = sorted((int(n[1:]), i) for i, n in enumerate(names) if re.fullmatch(r"s\d+", n))
    sample_columns = [i for _, i in numbered]
    others = sorted(set(range(len(names))) - set(sample_columns))
    described = [[plain(names[i], row[i]) for i in others] for row in rows]
    if not described:
        raise LasearError("it has a header and no pulses")

    def waves() -> Iterator[np.ndarray]:
        for row in islice(named_rows(path, lambda names: "s0" in names), 1, None):
            samples = [row[i] for i in sample_columns]
            cells = " ".join(samples).replace(",", ".").split()
            if "".join(samples[len(cells) :]).strip():
                raise LasearError(
                    f"the row that begins {row[:4]} has an empty cell among its samples"
                )
            yield np.array(cells, float)

    columns = dict(zip([names[i] for i in others], np.array(described, object).T, strict=True))
    return from_exchange(waves(), len(described), {k: v for k, v in columns.items() if k})
