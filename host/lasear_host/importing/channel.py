"""What every reader is asked, and what it gives back."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from msgspec import Struct

from lasear.errors import LasearError
from lasear.frame import Frame
from lasear.rig import MAX_FRAME_SAMPLES, Rig
from lasear_host.importing import units

_NAMES_SHOWN = 12


class Request(Struct, frozen=True, kw_only=True):
    """What the user says about the files, for where they do not say it themselves."""

    channel: str | None = None
    sample_rate_hz: float | None = None
    unit: str | None = None
    pulses_in: str | None = None  # "rows" or "columns" of a matrix
    resample_hz: float | None = None
    rig_rate_hz: float | None = None  # the rig file's, if it gives one


class Channel(Struct, kw_only=True):
    """The frames of one signal of one file. `frames` may be read only once."""

    name: str | None
    frames: Iterable[Frame]
    count: int
    sample_rate_hz: float | None = None
    start_s: float | None = None  # of the first sample, from the trigger
    unit: str | None = None  # as the file spells it
    usual_unit: str | None = None  # the format's convention, which the user may overrule
    rig: Rig | None = None
    tags: Sequence[dict[str, Any]] | None = None  # fields of Tags, for each frame


def choose(names: Sequence[str], wanted: str | None) -> int:
    """The index of a channel, given by name or else by its position counted from 1."""
    if not names:
        raise LasearError("it holds no waveform")
    if wanted is None and len(names) == 1:
        return 0
    if wanted is not None:
        for spell in (str, str.casefold, units.key):
            matches = [i for i, name in enumerate(names) if spell(name) == spell(wanted)]
            if len(matches) == 1:
                return matches[0]
        if wanted.isdecimal() and 1 <= int(wanted) <= len(names):
            return int(wanted) - 1
    found = "several channels" if wanted is None else f"no single channel {wanted!r}"
    shown = ", ".join(map(repr, names[:_NAMES_SHOWN]))
    more = f" and {len(names) - _NAMES_SHOWN} more" if len(names) > _NAMES_SHOWN else ""
    many = "; if they are pulses, pass --pulses-in rows or columns" if more else ""
    raise LasearError(
        f"it has {found}; choose from {shown}{more} with --channel, by name or by position{many}"
    )


def require_plausible(pulses: int, samples: int, itemsize: int, room_bytes: int) -> None:
    """Refuse a declared size before any memory is set aside for it."""
    if pulses < 1 or samples < 1:
        raise LasearError(f"it declares {pulses:,} waveforms of {samples:,} samples: no data")
    if samples > MAX_FRAME_SAMPLES:
        raise LasearError(
            f"it declares a waveform of {samples:,} samples; the limit is {MAX_FRAME_SAMPLES:,}"
        )
    if pulses * samples * itemsize > room_bytes:
        raise LasearError(
            f"it declares {pulses:,} x {samples:,} samples, more than it can hold; "
            "it is truncated or damaged"
        )


def require_real(dtype: np.dtype, what: str) -> None:
    if dtype.kind not in "iuf":
        raise LasearError(f"{what} holds {dtype} values; integer counts or floats are expected")
