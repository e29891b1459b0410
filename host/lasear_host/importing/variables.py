"""Waveforms among named arrays, as MATLAB, HDF5, NumPy and TDMS files hold them."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from natsort import natsorted

from lasear.errors import LasearError
from lasear.frame import Frame
from lasear.rig import MIN_WINDOW_SAMPLES
from lasear_host.importing import units
from lasear_host.importing.channel import (
    Channel,
    Request,
    choose,
    require_plausible,
    require_real,
)
from lasear_host.importing.exchange import TAG_COLUMNS, from_exchange, text
from lasear_host.importing.frames import frame_of
from lasear_host.importing.timebase import interval_of, is_even

# A variable's name after those of its structs or groups; an attribute's after its owner's.
Name = tuple[str, ...]
# An array, or what has its shape and dtype and is read when sliced or iterated.
Variables = Mapping[Name, Any]

_EXCHANGE_NAMES = (*TAG_COLUMNS, "sample_rate_hz", "volts_per_count")
_BLOCK_BYTES = 1 << 24
_LENGTH_KEYS = ("length", "recordlength", "numpoints")


def from_variables(variables: Variables, request: Request, separator: str) -> Channel:
    top = {name[0].lower(): name for name in variables if len(name) == 1}
    # Someone else's `waves` may lie either way; with our other names beside it, it is ours.
    is_ours = "waves" in top and (len(top) == 1 or not top.keys().isdisjoint(_EXCHANGE_NAMES))
    if is_ours and request.channel in (None, "waves", "1") and request.pulses_in != "columns":
        return _exchange(variables, top["waves"])
    facts = _Facts(variables)
    signals = [name for name in variables if facts.is_signal(name)]
    if long_enough := [n for n in signals if max(variables[n].shape) >= MIN_WINDOW_SAMPLES]:
        signals = long_enough
    if on_axis := [n for n in signals if facts.length(n) in variables[n].shape]:
        signals = on_axis
    channels: dict[str, list[Name]] = {}
    for name in signals:
        # Keysight has a group for each channel, with the time base, and an array for each segment.
        owner = name[:-1] if name[-1].endswith("Data") and (*name[:-1], "XInc") in variables else ()
        channels.setdefault(owner[-1] if owner else separator.join(name), []).append(name)
    # A bare name takes that channel from every group, each as a pulse.
    same_name = [name for name in signals if name[-1] == request.channel]
    if same_name and request.channel not in channels:
        channels = {same_name[0][-1]: same_name}
    if len(signals) == 1 and (table := _as_table(variables[signals[0]], request)) is not None:
        others = {name: value for name, value in variables.items() if name != signals[0]}
        return from_variables(others | table, request, separator)
    chosen = list(channels)[choose(list(channels), request.channel)]
    return _channel(chosen, natsorted(channels[chosen]), variables, facts, request)


def rows_of(matrix: Any, transposed: bool = False) -> Iterator[np.ndarray]:
    """The rows (or columns) of an array that may be on disk, read a block at a time."""
    if len(matrix.shape) == 1 or not (transposed or hasattr(matrix, "__getitem__")):
        yield from [np.asarray(matrix)] if len(matrix.shape) == 1 else matrix
        return
    matrix = matrix if hasattr(matrix, "__getitem__") else np.asarray(matrix)
    count, samples = matrix.shape[::-1] if transposed else matrix.shape
    step = max(_BLOCK_BYTES // (samples * matrix.dtype.itemsize), 1)
    for start in range(0, count, step):
        block = slice(start, start + step)
        yield from np.ascontiguousarray(matrix[:, block].T) if transposed else matrix[block]


def _exchange(variables: Variables, name: Name) -> Channel:
    waves = variables[name]
    require_real(waves.dtype, "waves")
    if len(waves.shape) not in (1, 2):
        raise LasearError(f"waves has the shape {waves.shape}; pulses x samples is expected")
    count, samples = (1, *waves.shape)[-2:]
    require_plausible(count, samples, 0, 0)
    columns = {
        other[0]: np.asarray(values)
        for other, values in variables.items()
        if len(other) == 1 and other != name and len([n for n in values.shape if n > 1]) <= 1
    }
    channel = from_exchange(rows_of(waves), count, columns)
    if channel.sample_rate_hz is None:
        channel.sample_rate_hz = _Facts(variables).rate_hz(name)
    return channel


def _as_table(matrix: Any, request: Request) -> dict[Name, np.ndarray] | None:
    """As variables, the parts of a matrix that begins with its times, or has a few long columns."""
    shape = matrix.shape
    if len(shape) != 2 or min(shape) < 2:
        return None
    if request.pulses_in:
        in_columns = request.pulses_in == "columns"
        first = next(rows_of(matrix, in_columns))
        if len(first) < MIN_WINDOW_SAMPLES or not is_even(first):
            return None
        return {("time",): first, ("1",): np.delete(np.asarray(matrix), 0, int(in_columns))}
    is_tall = shape[1] < shape[0]
    is_narrow = min(shape) < MIN_WINDOW_SAMPLES <= max(shape)
    if not (is_narrow and (is_tall or is_even(next(rows_of(matrix))))):
        return None
    columns = list(np.asarray(matrix).T if is_tall else np.asarray(matrix))
    table: dict[Name, np.ndarray] = {("time",): columns.pop(0)} if is_even(columns[0]) else {}
    table.update(((str(i),), column) for i, column in enumerate(columns, 1))
    return table


def _channel(
    title: str, parts: Sequence[Name], variables: Variables, facts: "_Facts", request: Request
) -> Channel:
    rates = [facts.rate_hz(name) for name in parts]
    if len({rate and float(f"{rate:.5g}") for rate in rates}) > 1:
        raise LasearError(f"the arrays named {title} differ in sample rate; choose one in full")
    shapes = [variables[name].shape for name in parts]
    transposed = [_pulses_in_columns(n, variables[n].shape, facts, request) for n in parts]
    counts = []
    for name, shape, in_columns in zip(parts, shapes, transposed, strict=True):
        count, samples = (1, *(shape[::-1] if in_columns else shape))[-2:]
        require_real(variables[name].dtype, title)
        require_plausible(count, samples, 0, 0)
        counts.append(count)

    def frames() -> Iterator[Frame]:
        for name, in_columns in zip(parts, transposed, strict=True):
            gain, offset = facts.scale(name)
            for samples in rows_of(variables[name], in_columns):
                yield frame_of(samples, gain, offset)

    first = parts[0]
    in_volts = ("Tinterval",) in variables or facts.text(("voltspercount",), first)
    return Channel(
        name=title,
        frames=frames(),
        count=sum(counts),
        sample_rate_hz=rates[0],
        start_s=facts.start_s(first),
        unit=facts.text(units.UNIT_KEYS, first) or units.name_and_unit(first[-1])[1],
        usual_unit="V" if in_volts else None,
    )


def _pulses_in_columns(
    name: Name, shape: tuple[int, ...], facts: "_Facts", request: Request
) -> bool:
    if len(shape) == 1:
        return False
    if len(shape) > 2:
        raise LasearError(f"{name[-1]} has the shape {shape}; one or two dimensions are expected")
    if request.pulses_in:
        return request.pulses_in == "columns"
    if shape.count(facts.length(name) or -1) == 1:
        return shape[0] == facts.length(name)
    if 1 in shape or shape[0] < MIN_WINDOW_SAMPLES <= shape[1]:
        return shape[1] == 1
    raise LasearError(
        f"{name[-1]} is {shape[0]} x {shape[1]}, and nothing says which axis is time; pass "
        f"--pulses-in rows ({shape[0]} pulses) or --pulses-in columns ({shape[1]} pulses)"
    )


class _Facts:
    """What the small variables and the time vectors say about an array: the nearest holds."""

    def __init__(self, variables: Variables) -> None:
        self._variables = variables
        self._singles: dict[tuple[Name, str], Name] = {}
        self._axes: dict[Name, Name] = {}
        for name, values in variables.items():
            length, key = int(np.prod(values.shape)), units.key(name[-1])
            if length == 1:
                self._singles[name[:-1], key] = name
            is_vector = length > 1 and length in values.shape and values.dtype.kind in "iuf"
            if is_vector and key in units.TIME_NAMES and (key != "x" or is_even(self._read(name))):
                self._axes.setdefault(name[:-1], name)

    def is_signal(self, name: Name) -> bool:
        values = self._variables[name]
        is_attribute = name[:-1] in self._variables
        is_numeric = values.dtype.kind in "iufc" and np.prod(values.shape) > 1
        return is_numeric and not is_attribute and self._axes.get(name[:-1]) != name

    def length(self, name: Name) -> float | None:
        if axis := self._axis(name):
            return max(self._variables[axis].shape)
        return self._number(_LENGTH_KEYS, name)

    def rate_hz(self, name: Name) -> float | None:
        rate = self._number(units.RATE_KEYS, name, "Hz")
        stated = self._number(units.INTERVAL_KEYS, name, "s")
        if not stated or stated == 1:  # 1 is what LabVIEW writes for samples with no timing
            stated = rate and 1 / rate
        times = self._times_s(name)
        interval = stated if times is None else interval_of(times, stated)
        return 1 / interval if interval else None

    def start_s(self, name: Name) -> float | None:
        times = self._times_s(name)
        return self._number(units.START_KEYS, name, "s") if times is None else float(times[0])

    def scale(self, name: Name) -> tuple[float, float]:
        """The gain and offset. Keysight states them also for floats, which are volts already."""
        if gain := self._number(("voltspercount", "scalefactor"), name):
            return gain, self._number(("addoffset",), name) or 0.0
        if self._variables[name].dtype.kind == "f":
            return 1.0, 0.0
        gain = self._number(("yinc",), name) or 1.0
        origin, reference = (self._number((key,), name) or 0.0 for key in ("yorg", "yreference"))
        return gain, origin - reference * gain

    def text(self, keys: Sequence[str], name: Name) -> str | None:
        return next((text(self._read(found)[0].item()) for found in self._near(keys, name)), None)

    def _axis(self, name: Name) -> Name | None:
        axes = (self._axes.get(name[:depth]) for depth in reversed(range(len(name))))
        shape = self._variables[name].shape
        return next((a for a in axes if a and max(self._variables[a].shape) in shape), None)

    def _times_s(self, name: Name) -> np.ndarray | None:
        if (axis := self._axis(name)) is None:
            return None
        own = [found for found in self._near(units.UNIT_KEYS, axis) if found[:-1] == axis]
        unit = self.text(units.UNIT_KEYS, axis) if own else units.name_and_unit(axis[-1])[1]
        unit = unit or self.text(units.TIME_UNIT_KEYS, axis)
        if (seconds := units.size_in("s", unit)) is None:
            raise LasearError(f"its horizontal axis is in {unit}; a time is expected")
        times = self._read(axis).astype(float)
        are_ticks = not unit and times[1] - times[0] >= 1
        return None if are_ticks else times * seconds

    def _number(self, keys: Sequence[str], name: Name, base: str | None = None) -> float | None:
        for found in self._near(keys, name):
            unit = units.name_and_unit(found[-1])[1]
            if base == "s" and not unit:
                unit = self.text(units.TIME_UNIT_KEYS, name)
            size = units.size_in(base, unit) if base else 1
            if size and self._variables[found].dtype.kind in "iuf":
                return float(self._read(found)[0]) * size
        return None

    def _near(self, keys: Sequence[str], name: Name) -> Iterator[Name]:
        places = ((name[:depth], key) for depth in reversed(range(len(name) + 1)) for key in keys)
        return (self._singles[place] for place in places if place in self._singles)

    def _read(self, name: Name) -> np.ndarray:
        values = np.ravel(np.asarray(self._variables[name]))
        return np.array(values.tolist()) if values.dtype == object else values
