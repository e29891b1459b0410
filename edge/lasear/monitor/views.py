"""What the page shows, read from a recording. No query grows with the recording's size."""

from functools import lru_cache
from itertools import islice
from typing import Any

import msgspec
import numpy as np

from lasear.frontend import FrontEnd
from lasear.recording import LogEntry, Recording, StoredPulse, Tags, holes
from lasear.rig import Rig

HOLE_REACH = 150  # pulses shown to either side of the chosen one
STOPS_SHOWN = 500
_PLOT_COLUMNS = 900

_front_end = lru_cache(4)(FrontEnd)


def status(recording: Recording) -> dict[str, Any]:
    """The present. The page takes a run for live only while `log_length` grows."""
    log_length = recording.log_length()  # first, so that the state is no older than it
    newest = {kind: _newest(recording, kind) for kind in ("settings", "alive", "permit", "end")}
    states = [found[1] for kind in ("alive", "permit") if (found := newest[kind])]
    states.sort(key=lambda entry: entry.time_s)
    return {
        "name": recording.path.name,
        "pulses": len(recording),
        "log_length": log_length,
        "settings": newest["settings"] and newest["settings"][1].data,
        "started_s": newest["settings"] and newest["settings"][1].time_s,
        "now": {name: value for entry in states for name, value in entry.data.items()},
        "last_change": newest["permit"] and newest["permit"][0],
        "end": newest["end"] and newest["end"][1].data,
    }


def stops(recording: Recording) -> list[dict[str, Any]]:
    """The latest stops and alarms, newest first, each with the last pulse decided before it."""
    changes = recording.entries(kind="permit", newest_first=True)
    halts = (change for change in changes if change[1].data["state"] in ("stopped", "alarm"))
    pulses, found = len(recording), []
    for entry_id, entry in islice(halts, STOPS_SHOWN):
        _, following = next(recording.entries(after=entry_id, kind="decision"), (0, None))
        pulse_id = following.pulse_id - 1 if following and following.pulse_id else pulses
        tags = next(recording.tags(pulse_id, pulse_id))[1] if pulse_id else None
        found.append(entry.data | {"time_s": entry.time_s, "id": pulse_id, "tags": tags})
    return found


def pulse(recording: Recording, pulse_id: int) -> dict[str, Any]:
    """A pulse as the front end saw it, and the decisions across its hole."""
    stored = recording.pulse(pulse_id)
    nearby = recording.tags(pulse_id - HOLE_REACH, pulse_id + HOLE_REACH)
    hole = next(hole for hole in holes(nearby) if hole[-1][0] >= pulse_id)
    ids = range(hole[0][0], hole[-1][0] + 1)
    decided = {e.pulse_id: e for _, e in recording.entries(kind="decision", pulse_ids=ids)}
    return {
        "id": pulse_id,
        "tags": stored.tags,
        "unit": recording.header.unit,
        "hole": [_in_hole(i, tags, decided.get(i)) for i, tags in hole],
    } | _signal(recording, stored)


def _in_hole(pulse_id: int, tags: Tags, decision: LogEntry | None) -> dict[str, Any]:
    return {
        "id": pulse_id,
        "pulse": tags.pulse,
        "label": tags.label,
        "time_s": decision.time_s if decision else tags.time_s,
        "decision": decision and decision.data,
    }


def _signal(recording: Recording, stored: StoredPulse) -> dict[str, Any]:
    rig, frame = _deciding_rig(recording), stored.frame
    volts = frame.samples * np.float64(frame.volts_per_count)
    us_per_sample = 1e6 / rig.sample_rate_hz
    if unusable := rig.why_unusable():
        return {"frame": _outline(volts, 0, us_per_sample), "fault": f"unusable rig: {unusable}"}
    full_scale_v = frame.full_scale_v or recording.rig.full_scale_v
    heard = _front_end(rig).process(frame.samples, frame.volts_per_count, full_scale_v)
    seen: dict[str, Any] = {
        "frame": _outline(volts, 0, us_per_sample),
        "fault": heard.fault,
        "offset": heard.offset_v,
        "threshold": None if rig.gated else heard.threshold_v,
        "noise_us": None if rig.gated else rig.noise_samples * us_per_sample,
    }
    if heard.onset is not None:
        end = heard.onset + rig.window_samples
        seen["window_us"] = [heard.onset * us_per_sample, end * us_per_sample]
        seen["beginning"] = _outline(volts[: end + rig.window_samples // 4], 0, us_per_sample)
    if heard.spectrum is not None:
        bin_khz = rig.bin_hz / 1e3
        seen["spectrum"] = _outline(heard.spectrum, rig.bins.start * bin_khz, bin_khz)
    return seen


def _deciding_rig(recording: Recording) -> Rig:
    """A run gates with its model's rig."""
    if settings := _newest(recording, "settings"):
        rig = msgspec.convert(settings[1].data["rig"], Rig)
        return msgspec.structs.replace(rig, gated=recording.rig.gated)
    return recording.rig


def _outline(values: np.ndarray, start: float, step: float) -> dict[str, Any]:
    """The extremes in each column of a plot, so that no spike is lost between two pixels."""
    stride = max(-(-len(values) // _PLOT_COLUMNS), 1)
    starts = np.arange(0, len(values), stride)
    low, high = (extreme.reduceat(values, starts).tolist() for extreme in (np.fmin, np.fmax))
    return {"start": start, "step": step * stride, "low": low, "high": high}


def _newest(recording: Recording, kind: str) -> tuple[int, LogEntry] | None:
    return next(recording.entries(kind=kind, newest_first=True), None)
