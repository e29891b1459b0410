"""The exchange layout: a matrix `waves` beside columns that describe its rows.

It is the same in .npz, .mat, .h5 and .csv, and it is what `lasear convert` writes.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import msgspec
import numpy as np

from lasear.errors import LasearError
from lasear.frame import Frame
from lasear.rig import Rig
from lasear_host.importing.channel import Channel

TAG_COLUMNS = ("label", "specimen", "hole", "pulse", "day", "time_s", "simulated", "discarded")
FRAME_COLUMNS = ("volts_per_count", "full_scale_v", "length", "dtype")
SINGLE_VALUES = ("sample_rate_hz", "unit", "rig")
NUMBER_COLUMNS = ("pulse", "time_s", "volts_per_count", "full_scale_v", "length", "sample_rate_hz")
_TRUTHS = {"1": True, "true": True, "yes": True, "0": False, "false": False, "no": False}


def from_exchange(waves: Iterable[np.ndarray], count: int, arrays: Mapping[str, Any]) -> Channel:
    """The channel that `count` rows make with the other arrays of their file."""
    columns = {name.lower(): np.ravel(values).tolist() for name, values in arrays.items()}
    for name in (*TAG_COLUMNS, *FRAME_COLUMNS, "meta"):
        if name in columns and len(columns[name]) not in (1, count):
            raise LasearError(
                f"{name} has {len(columns[name])} values and waves has {count} rows; "
                "give one value, or one for each row"
            )
    single = {name: _single(name, columns.pop(name)) for name in SINGLE_VALUES if name in columns}
    columns = {
        name: values * count if len(values) == 1 else values for name, values in columns.items()
    }
    scales = {name: columns.pop(name) for name in FRAME_COLUMNS if name in columns}
    columns = {name: values for name, values in columns.items() if len(values) == count}
    return Channel(
        name="waves",
        frames=_frames(waves, scales),
        count=count,
        sample_rate_hz=_parse("sample_rate_hz", single.get("sample_rate_hz"), float),
        unit=text(single.get("unit", "V" if "volts_per_count" in scales else None)),
        usual_unit=None if "unit" in single else "V",
        rig=_parse("rig", single.get("rig"), lambda body: msgspec.json.decode(body, type=Rig)),
        tags=[
            tag_fields({name: values[i] for name, values in columns.items()}) for i in range(count)
        ],
    )


def tag_fields(row: Mapping[str, Any]) -> dict[str, Any]:
    """Fields of Tags from a row of a table. Empty cells are left out; other columns go to meta."""
    fields: dict[str, Any] = {}
    meta: dict[str, Any] = {}
    for name, value in row.items():
        if text(value) is None:
            continue
        if name in _PARSERS:
            fields[name] = _parse(name, value, _PARSERS[name])
        elif name == "meta":
            meta |= _parse(name, value, lambda body: msgspec.json.decode(body, type=dict))
        else:
            meta[name] = value if isinstance(value, int | float) else text(value)
    return fields | {"meta": meta}


def text(value: object) -> str | None:
    """A name as text, whichever type its file gave it: 3.0 is "3", and an empty cell is None."""
    if isinstance(value, float):
        value = None if math.isnan(value) else int(value) if value.is_integer() else value
    if isinstance(value, bytes):
        value = value.decode()
    return None if value is None else str(value).strip() or None


def _whole(value: object) -> int:
    number = float(str(value))
    if not (number.is_integer() and 0 <= number < 2**63):
        raise ValueError(value)
    return int(number)


def _parse(name: str, value: Any, parser: Callable[[Any], Any]) -> Any:
    try:
        return None if text(value) is None else parser(value)
    except (KeyError, TypeError, ValueError):
        raise LasearError(f"{name} is {repr(value)[:60]}, which is not a valid {name}") from None


def _single(name: str, values: list[Any]) -> Any:
    distinct = {value for value in values if text(value) is not None}
    if len(distinct) > 1:
        raise LasearError(f"{name} has {len(distinct)} different values; one is expected")
    return distinct.pop() if distinct else None


def _frames(waves: Iterable[np.ndarray], scales: Mapping[str, list[Any]]) -> Iterator[Frame]:
    for row, samples in enumerate(waves):
        scale = {name: values[row] for name, values in scales.items()}
        volts_per_count = _parse("volts_per_count", scale.get("volts_per_count", 1.0), float)
        if volts_per_count is None or not 0 < abs(volts_per_count) < math.inf:
            raise LasearError(f"volts_per_count of row {row + 1} is missing, zero or not finite")
        samples = samples[: _parse("length", scale.get("length"), _whole)]
        samples = samples.astype(text(scale.get("dtype")) or samples.dtype, copy=False)
        full_scale_v = _parse("full_scale_v", scale.get("full_scale_v"), float)
        yield Frame(samples, volts_per_count, full_scale_v)


def _truth(value: object) -> bool:
    return _TRUTHS[str(text(value)).lower().removesuffix(".0")]


_PARSERS: dict[str, Callable[[Any], Any]] = {
    **dict.fromkeys(("label", "specimen", "hole", "day"), text),
    **dict.fromkeys(("simulated", "discarded"), _truth),
    "pulse": _whole,
    "time_s": float,
}
