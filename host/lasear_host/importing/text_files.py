"""Captures saved as text, by any vendor: what a table's header says about its columns."""

import re
from bisect import bisect_right
from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from lasear.errors import LasearError
from lasear.rig import MIN_WINDOW_SAMPLES
from lasear_host.importing import units
from lasear_host.importing.channel import Channel, Request, choose, require_plausible
from lasear_host.importing.frames import frame_of
from lasear_host.importing.text_table import Table, number, read_table
from lasear_host.importing.timebase import interval_of, is_even, segment_starts

MAX_TEXT_BYTES = 2 << 30
_INDEX_NAMES = ("sample", "samples", "index", "idx", "n", "nr", "no", "i", "point", "sequence")
_LENGTH_KEYS = ("segmentsize", "recordlength", "points", "samples", "numberofdatapoints")
_SEGMENT_KEYS = ("segments", "fastframecount")
_INLINE = re.compile(r"\s*[=:,;\t][\s,]*")  # between a key and its value within one cell
_QUANTITY = re.compile(r"([-+]?[\d.,]+(?:[eE][-+]?\d+)?)\s*(\S*)")
_THOUSANDS = re.compile(r"\d{1,3}[.,]\d{3}(?!\d|[eE])")
_SETTING = re.compile(r".*[=:]\s*[-+]?[\d.,]+\s+\S+")  # such as "Range: 500 mV"
_FACT_KEYS = (*units.RATE_KEYS, *units.INTERVAL_KEYS, *units.UNIT_KEYS)
_REMARK_ROWS = 3  # that may lie between the names and the numbers


def read(path: Path, request: Request) -> Channel:
    if (size := path.stat().st_size) > MAX_TEXT_BYTES:
        raise LasearError(f"it has {size:,} bytes; the limit for text is {MAX_TEXT_BYTES:,}")
    return from_table(read_table(path.read_bytes()), request)


def from_table(table: Table, request: Request) -> Channel:
    if request.pulses_in == "rows":
        return _from_rows(table, request)
    if not table.header and _is_numbering([values[0] for values in table.columns.values()]):
        table = replace(table, columns={i: values[1:] for i, values in table.columns.items()})
    header = _Header(table)
    segments = header.fact(_SEGMENT_KEYS, 0) or 1
    require_plausible(1, int(header.fact(_LENGTH_KEYS, 0) or 1), 1, 1 << 62)
    require_plausible(int(segments), 1, 1, sum(map(len, table.columns.values())))
    chosen = header.signals
    if not (request.pulses_in == "columns" or segments == len(chosen) > 1) or not chosen:
        chosen = [chosen[choose([header.name(i) for i in chosen], request.channel)]]
    else:
        segments = 1
    axis = max((i for i in header.axes if i < chosen[0]), default=min(header.axes, default=None))
    channel = header.channel(chosen[0], axis)
    times = None if axis is None else table.columns[axis]
    length = len(table.columns[chosen[0]])
    starts = [0, *table.breaks]
    if segments > 1 and not table.breaks:
        if length % segments or header.fact(_LENGTH_KEYS, 0) not in (
            None,
            length / segments,
            length,
        ):
            raise LasearError(
                f"its {length:,} rows do not make the {segments:.0f} segments declared"
            )
        starts = list(range(0, length, int(length // segments)))
    elif times is not None and not table.breaks:
        starts = segment_starts(times)
    frames = []
    for column in chosen:
        for start, stop in pairwise([*starts, length]):
            skipped, samples = _trimmed(table.columns[column][start:stop])
            frames.append(frame_of(samples))
            if axis is not None and times is not None:
                span = times[start + skipped :][: len(samples)]
                header.apply_axis(channel, axis, span, request, is_first=len(frames) == 1)
    channel.frames, channel.count = frames, len(frames)
    return channel


def _from_rows(table: Table, request: Request) -> Channel:
    """A pulse in each row, perhaps after its number, and perhaps under a row of times."""
    channel = _Header(table).channel(min(table.columns), None)
    rows = np.column_stack(list(table.columns.values()))
    rows = rows[:, 1:] if _is_numbering(rows[:, 0]) else rows
    if len(rows) > 1 and rows.shape[1] >= MIN_WINDOW_SAMPLES and is_even(rows[0]):
        interval, rows = interval_of(rows[0], None), rows[1:]
        is_bare = 0 in table.columns  # text before the times may give them another unit
        if interval and is_bare and _are_seconds(interval, request):
            channel.sample_rate_hz = channel.sample_rate_hz or 1 / interval
    channel.frames, channel.count = [frame_of(_trimmed(row)[1]) for row in rows], len(rows)
    return channel


def _is_numbering(values: Sequence[float] | np.ndarray) -> bool:
    """Whether they are what a data frame writes where it has no names: 0, 1, 2 or 1, 2, 3."""
    return len(values) > 2 and values[0] in (0, 1) and bool((np.diff(values) == 1).all())


def _are_seconds(interval: float, request: Request) -> bool:
    """Times with no unit are seconds, unless they are a clock's ticks or the user overrules."""
    return interval < 1 and not request.sample_rate_hz


def _trimmed(samples: np.ndarray) -> tuple[int, np.ndarray]:
    """Without the empty cells at either end, and how many of those came first."""
    if not (np.isnan(samples[0]) or np.isnan(samples[-1])):
        return 0, samples
    filled = np.flatnonzero(~np.isnan(samples))
    if not len(filled):
        raise LasearError("the channel is empty")
    return int(filled[0]), samples[filled[0] : filled[-1] + 1]


class _Header:
    """The names, units and stated facts of a table's columns."""

    def __init__(self, table: Table) -> None:
        self._rows = table.header + table.margin
        self._places: dict[str, list[tuple[int, int]]] = {}
        for row, cells in enumerate(self._rows):
            for column, cell in enumerate(cells[:64]):
                if cell[:1] not in "0123456789+-.":
                    self._places.setdefault(_key_of(cell), []).append((row, column))
        self._names, self._units = _names_and_units(table)
        self._is_side = bool(table.margin)
        self.signals: list[int] = []
        self.axes: dict[int, bool] = {}  # whether each is in time, not a count of samples
        for column, values in table.columns.items():
            leads = column - 1 not in table.columns and column + 1 in table.columns
            if len(table.columns) > 1 and (kind := self._axis(column, values, leads)) is not None:
                self.axes[column] = kind
        self.signals = [column for column in table.columns if column not in self.axes]
        if any(self.axes.values()):
            self.axes = {column: True for column, in_time in self.axes.items() if in_time}

    def name(self, column: int) -> str:
        stated = self._text(("source",), column) if self._is_side else None
        return stated or self._names.get(column) or str(bisect_right(self.signals, column))

    def channel(self, column: int, axis: int | None) -> Channel:
        """What the header alone says of a column."""
        rate = self.fact(units.RATE_KEYS, column, "Hz")
        interval = self.fact(units.INTERVAL_KEYS, column, "s")
        if interval == 1:
            interval = None  # what LabVIEW writes for samples with no timing
        heading_unit = units.name_and_unit(self._names.get(column, ""))[1]
        if units.base_unit(heading_unit)[0] in ("s", "Hz"):  # such as "Recorded at 5 MHz"
            heading_unit = None
        usual_unit = "V" if any(name.startswith("lecroy") for name in self._places) else None
        if units.base_unit(heading_unit)[0] not in units.KNOWN:  # such as "Mic (left)"
            heading_unit, usual_unit = None, heading_unit or usual_unit
        return Channel(
            name=self.name(column) if column in self.signals else None,
            frames=[],
            count=0,
            sample_rate_hz=1 / interval if interval else rate,
            start_s=self.fact(units.START_KEYS, column, "s"),
            unit=self._units.get(column) or self._text(units.UNIT_KEYS, column) or heading_unit,
            usual_unit=usual_unit,
        )

    def apply_axis(
        self, channel: Channel, axis: int, times: np.ndarray, request: Request, is_first: bool
    ) -> None:
        """Check a waveform's column of times or indices, and take the time base from it."""
        stated = channel.sample_rate_hz and 1 / channel.sample_rate_hz
        if not self.axes[axis]:
            interval_of(times, None)
            if is_first and stated and channel.start_s is not None:
                channel.start_s += float(times[0]) * stated
            return
        unit = self._unit_of_axis(axis)
        seconds = units.size_in("s", unit)
        if seconds is None:
            raise LasearError(f"its horizontal axis is in {unit}; a time is expected")
        interval = interval_of(times * seconds, stated)
        if not is_first and stated and interval and abs(interval / stated - 1) > 0.01:
            raise LasearError("its segments differ in sample rate; save them as separate files")
        if is_first and interval and (unit or stated or _are_seconds(interval, request)):
            channel.sample_rate_hz, channel.start_s = 1 / interval, float(times[0]) * seconds

    def fact(self, keys: tuple[str, ...], column: int, base: str | None = None) -> float | None:
        """A stated number, in the unit `base`."""
        for heading, cells in self._statements(keys, column):
            for cell, after in pairwise([*cells, ""]):
                found = _QUANTITY.fullmatch(cell)
                if found and (value := number(found[1])) is not None:
                    unit = found[2] or units.name_and_unit(heading)[1]
                    unit = unit or (after if units.base_unit(after)[0] == base else None)
                    if base == "s" and not unit:
                        unit = self._text(units.TIME_UNIT_KEYS, 0)
                    size = units.size_in(base, unit) if base else 1
                    if (base, size) == ("Hz", 1) and _THOUSANDS.match(f"{cell},{after}"):
                        return None  # "250,000" is 250 to some, and a quarter million to others
                    if size:
                        return value * size
        return None

    def _text(self, keys: tuple[str, ...], column: int) -> str | None:
        return next((cells[0] for _, cells in self._statements(keys, column) if cells[0]), None)

    def _statements(self, keys: tuple[str, ...], column: int) -> list[tuple[str, list[str]]]:
        """Each key that is present, with the cells that may hold its value for this column."""
        found = []
        for name in keys:
            if places := self._places.get(name):
                # One header for each channel, side by side; or one row with a value for each.
                places = [place for place in places if place[0] == places[0][0]]
                nth = self.signals.index(column) if column in self.signals else 0
                row, at = places[min(nth, len(places) - 1)]
                cells, below = self._rows[row], (self._rows[row + 1 :] or [[]])[0]
                heading, *inline = _INLINE.split(cells[at], maxsplit=1)
                per_column = len(places) == 1 and at == 0 < column < len(cells)
                values = [*filter(None, inline), *cells[at + 1 : at + 3]] or [""]
                if per_column and not any(inline) and not self._is_side:
                    values = cells[column : column + 1] + values
                found.append((heading, values + (below[at : at + 1] if at else [])))
        return found

    def _unit_of_axis(self, column: int) -> str | None:
        heading_unit = units.name_and_unit(self._names.get(column, ""))[1]
        return self._units.get(column) or heading_unit or self._text(units.TIME_UNIT_KEYS, 0)

    def _axis(self, column: int, values: np.ndarray, leads: bool) -> bool | None:
        """True for a column of times, False for one that counts samples, None for a signal."""
        heading = self._names.get(column, "")
        name, own_unit = units.key(heading), self._units.get(column)
        own_unit = own_unit or units.name_and_unit(heading)[1]
        if own_unit and units.size_in("s", own_unit):
            return True
        is_named = name in units.TIME_NAMES or name in _INDEX_NAMES
        if not (is_named or leads):
            return None
        if own_unit and units.base_unit(own_unit)[0] == "Hz":
            return True  # a spectrum, which is refused by its unit
        if units.base_unit(own_unit)[0] in units.KNOWN:
            return None
        if values[0].is_integer() and not own_unit and (np.diff(values[:64]) == 1).all():
            return False
        if name in _INDEX_NAMES:
            return None
        is_time = (is_named and name != "x") or self._is_side or is_even(values[:32])
        return True if is_time else None


@lru_cache(1024)
def _key_of(cell: str) -> str:
    return units.key(_INLINE.split(cell)[0])


def _names_and_units(table: Table) -> tuple[dict[int, str], dict[int, str]]:
    """From the header's last two rows: names, names over units, or neither."""
    rows = [[], [], *_without_remarks(table.header)]
    last, above = (
        {i: row[i] for i in table.columns if i < len(row) and row[i]} for row in rows[:-3:-1]
    )
    if table.margin or any(map(_is_statement, last.values())):
        return {}, {}
    if len(last) < len(table.columns) - 1 or max(table.columns) not in last:
        return {i: name for i, name in last.items() if _names_the_time(name)}, {}
    stated = {
        i: cell.strip("()[] ")
        for i, cell in last.items()
        if cell[0] + cell[-1] in ("()", "[]") or units.base_unit(cell)[0] in ("s", "V")
    }
    if not stated or (len(stated) < len(last) and not _names_over(above, last)):
        return last, {i: unit for i, unit in stated.items() if unit not in ("s", "S") or i == 0}
    more = {i: cell for i, cell in last.items() if units.base_unit(cell)[0] in ("A", "Pa")}
    if not _names_over(above, last):
        return last, more | stated
    # Whatever stands under the time's name is its unit, and one that is not known is refused.
    names = (*units.TIME_NAMES, *_INDEX_NAMES)
    for i, cell in last.items():
        if units.key(above.get(i, "")) in units.TIME_NAMES and units.key(cell) not in names:
            more[i] = cell
    return above, more | stated


def _without_remarks(header: list[list[str]]) -> list[list[str]]:
    """Up to the row that gives the time's unit, if only a few single cells follow that."""
    for end in range(len(header), max(len(header) - _REMARK_ROWS - 1, 0), -1):
        first, *others = header[end - 1] or [""]
        if _names_the_time(first) and all(number(cell) is None for cell in others):
            return header[:end]
        if any(others):
            break
    return header


def _names_the_time(heading: str) -> bool:
    return units.is_in_time(heading) and units.key(heading) in ("", *units.TIME_NAMES)


def _is_statement(cell: str) -> bool:
    """Whether a cell above the numbers states a setting, and so is no name with a unit."""
    has_value = len(_INLINE.split(cell)) > 1
    return has_value and (_key_of(cell) in _FACT_KEYS or bool(_SETTING.fullmatch(cell)))


def _names_over(above: dict[int, str], last: dict[int, str]) -> bool:
    """Whether a row has a name above each signal's unit."""
    return all(i in above for i in list(last)[len(last) > 1 :])
