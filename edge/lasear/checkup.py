"""A few shots, and one verdict on whether a rig is ready."""

import math
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import Literal

import numpy as np
from msgspec import Struct, field

from lasear.frontend import Fault, FrontEnd
from lasear.levels import Level, Levels
from lasear.rig import Rig
from lasear.shots import REMEDIES, SOUND_MM_PER_US, Shot, distance_mm, volts
from lasear.sources import End, Finished, LinkChange, LinkEvent, Origin, Source

RATE_TOLERANCE = 0.1
MOST_FAULTED = 0.05  # of the shots; above it a warning becomes an error
LEAST_PEAK_TO_THRESHOLD = 2.0
MOST_OFFSET = 0.1  # of the input range, as are the next two
MOST_PEAK = 0.7
LEAST_PEAK = 0.005
DISTANCE_SLACK_MM = 3.0
LEVEL_SLACK = 1.2  # a factor beyond the training range; its cube is an error

Severity = Literal["ok", "warning", "error"]


class Finding(Struct, frozen=True):
    kind: str
    severity: Severity
    message: str
    change: str | None = None  # what to do about it


class Series(Struct):
    """What came from the source."""

    wanted: int
    timed: bool  # whether the frames came at the laser's pace
    simulated: bool = False
    shots: list[Shot] = field(default_factory=list)
    times_s: list[float] = field(default_factory=list)
    link: list[LinkEvent] = field(default_factory=list)

    @property
    def usable(self) -> list[Shot]:
        return [shot for shot in self.shots if not shot.fault and not shot.sound_in_noise]

    def count(self, fault: Fault) -> int:
        return sum(shot.fault is fault for shot in self.shots)

    def severity(self, faulted: int) -> Severity:
        return "error" if faulted > MOST_FAULTED * len(self.shots) else "warning"

    def share(self, count: int) -> str:
        return f"{count} of {len(self.shots)} shots"


class Verdict(Struct, frozen=True):
    ready: bool  # no finding is an error
    shots: int
    simulated: bool
    findings: list[Finding]


def gather(
    source: Source, rig: Rig, wanted: int, wait_s: float, show: Callable[[int, Shot], None]
) -> Series:
    """Listen until there are `wanted` shots, or none has come for `wait_s`."""
    front_end = FrontEnd(rig, spectrum=False)
    series = Series(wanted, timed=source.origin is not Origin.REPLAYED)
    deadline_s = time.monotonic() + wait_s
    while len(series.shots) < wanted and (left_s := deadline_s - time.monotonic()) > 0:
        match source.read(min(left_s, 0.1)):
            case End():
                break
            case LinkEvent() as event if event.change is not LinkChange.RECONNECTED:
                series.link.append(event)
            case Finished(frame=frame, heard_s=heard_s, damage=damage):
                series.times_s.append(heard_s)
                if not damage:
                    series.shots.append(Shot.of(frame, front_end))
                    show(len(series.shots), series.shots[-1])
                    deadline_s = time.monotonic() + wait_s
    series.simulated = source.simulated
    return series


def judge(series: Series, rig: Rig, more: Iterable[Finding] = ()) -> Verdict:
    findings = [*_trigger_rate(series, rig), _lost_triggers(series), _link(series)]
    if series.shots:
        findings += [*_noise(series), *_offset(series), *_clipping(series), *_arrival(series, rig)]
    findings += more
    ready = all(finding.severity != "error" for finding in findings)
    return Verdict(ready, len(series.shots), series.simulated, findings)


def against_training(
    series: Series, rig: Rig, trained: Rig, levels: dict[str, Levels], tissue: str | None
) -> Iterator[Finding]:
    """Compare with one tissue's training pulses; with none named, with the range of them all."""
    if differences := trained.differences(rig):
        message = f"the rig is not the model's in {', '.join(differences)}"
        yield Finding("model", "error", message, "use the model's settings, or train for this rig")
        return
    known = [levels[tissue]] if tissue in levels else list(levels.values())
    if not known or not (usable := series.usable):
        why = "there is no usable shot" if known else "the model holds no training levels"
        yield Finding("model", "warning", f"nothing was compared: {why}")
        return
    trained_on = f"{tissue or 'any tissue'} in training"
    for kind, name, change in (
        ("peak", "peak_v", "restore the gain, the sensor's aim and the pulse energy"),
        ("noise", "noise_v", "restore the gain, and look for new interference"),
    ):
        today = _median(getattr(shot, name) for shot in usable)
        low, high = _span(getattr(of_class, name) for of_class in known)
        yield _comparison(
            f"model {kind}",
            f"{volts(today)} today, and {volts(low)} to {volts(high)} for {trained_on}",
            [low / slack <= today <= high * slack for slack in (LEVEL_SLACK, LEVEL_SLACK**3)],
            change,
        )
    today = _median(shot.distance_mm for shot in usable)
    low, high = (distance_mm(onset, rig) for onset in _span(of_class.onset for of_class in known))
    beyond_mm = max(low - today, today - high)
    yield _comparison(
        "model arrival",
        f"{today:.1f} mm today, and {low:.1f} to {high:.1f} mm for {trained_on}",
        [beyond_mm <= slack for slack in (DISTANCE_SLACK_MM, 3 * DISTANCE_SLACK_MM)],
        f"move the sensor {abs(today - (low + high) / 2):.0f} mm "
        + ("away" if today < low else "nearer"),
    )


def _comparison(kind: str, message: str, within: list[bool], change: str) -> Finding:
    near, tolerable = within
    if near:
        return Finding(kind, "ok", message)
    return Finding(kind, "warning" if tolerable else "error", message, f"{change}; or train again")


def _trigger_rate(series: Series, rig: Rig) -> Iterator[Finding]:
    kind = "trigger rate"
    if len(series.shots) < series.wanted:
        message = f"{len(series.shots)} of the {series.wanted} shots came"
        change = "fire the laser; check the trigger's cable, edge and level"
        yield Finding(kind, "warning" if len(series.shots) > 2 else "error", message, change)
    gaps_s, doubles = _gaps_s(series)
    if doubles:
        message = f"{doubles} trigger(s) came right after another"
        yield Finding(kind, "warning", message, "terminate or debounce the trigger line")
    if len(gaps_s):
        rate_hz, expected_hz = 1 / np.median(gaps_s), 1000 / rig.pulse_interval_ms
        message = f"{rate_hz:.3g} Hz, and the rig says {expected_hz:.3g} Hz"
        if math.isclose(rate_hz, expected_hz, rel_tol=RATE_TOLERANCE):
            yield Finding(kind, "ok", message)
        else:
            # The permit's deadline is fitted to the rig's interval: a faster laser outruns it.
            severity: Severity = "error" if rate_hz > expected_hz else "warning"
            change = f"if the laser is set to that, put pulse_interval_ms = {1000 / rate_hz:.4g}"
            yield Finding(kind, severity, message, f"{change} in the rig file")
    elif not series.timed:
        yield Finding(kind, "ok", "not measured on a replay")


def _gaps_s(series: Series) -> tuple[np.ndarray, int]:
    """The gaps between triggers but for those of double triggers, and the number of those."""
    gaps_s = np.diff(series.times_s if series.timed else [])
    double = gaps_s <= (np.percentile(gaps_s, 75) / 4 if len(gaps_s) else 0)
    return gaps_s[~double], int(double.sum())


def _lost_triggers(series: Series) -> Finding:
    kind, change = "lost triggers", "fire more slowly, shorten frame_us, or use a faster link"
    for event in series.link:
        if event.change in (LinkChange.LOST_TRIGGER, LinkChange.SKIPPED):
            return Finding(kind, "error", event.message, change)
    gaps_s, _ = _gaps_s(series)
    if len(gaps_s) and (
        missing := int(np.maximum(np.rint(gaps_s / np.median(gaps_s)) - 1, 0).sum())
    ):
        message = f"the gaps between shots leave room for {missing} more"
        return Finding(kind, "warning", message, f"unless the laser was paused, {change}")
    return Finding(kind, "ok", "none seen")


def _link(series: Series) -> Finding:
    counts = Counter(e.change.value for e in series.link if e.change is not LinkChange.LOST_TRIGGER)
    if not counts:
        return Finding("link", "ok", "no trouble")
    message = ", ".join(f"{name} ({count})" for name, count in counts.items())
    return Finding("link", "error", message, "check the cable, the power and the baud rate")


def _noise(series: Series) -> Iterator[Finding]:
    kind = "noise"
    if broken := series.count(Fault.NOT_FINITE):
        message = f"{series.share(broken)} are not finite"
        yield Finding(kind, "error", message, REMEDIES[Fault.NOT_FINITE])
    clean = [s for s in series.shots if not s.sound_in_noise and math.isfinite(s.noise_v)]
    if not clean:
        return
    noise = f"{volts(_median(shot.noise_v for shot in clean))} RMS"
    if silent := sum(shot.fault is Fault.SILENT for shot in clean):
        message = f"{noise}, and nothing rose above it in {series.share(silent)}"
        yield Finding(kind, series.severity(silent), message, REMEDIES[Fault.SILENT])
    elif not (ratios := [s.peak_v / s.threshold_v for s in series.usable if s.threshold_v]):
        yield Finding(kind, "ok", noise)
    else:
        message = f"{noise}; the peak is {_median(ratios):.3g} times the gate's threshold"
        if _median(ratios) < LEAST_PEAK_TO_THRESHOLD:
            change = "aim the sensor at the cut, or shield and ground its cable"
            yield Finding(kind, "warning", message, change)
        else:
            yield Finding(kind, "ok", message)


def _offset(series: Series) -> Iterator[Finding]:
    if measured := [shot for shot in series.shots if math.isfinite(shot.offset_v)]:
        offset_v = _median(shot.offset_v for shot in measured)
        if (share := abs(offset_v) / measured[0].range_v) > MOST_OFFSET:
            message = f"{volts(offset_v)}, which takes {share:.0%} of the input range"
            yield Finding("offset", "warning", message, "null the amplifier, or couple it by AC")
        else:
            yield Finding("offset", "ok", volts(offset_v))


def _clipping(series: Series) -> Iterator[Finding]:
    kind, lower_gain = "clipping", REMEDIES[Fault.CLIPPED]
    if clipped := series.count(Fault.CLIPPED):
        message = f"{series.share(clipped)} touch full scale"
        yield Finding(kind, series.severity(clipped), message, lower_gain)
    elif (usable := series.usable) and math.isinf(usable[0].range_v):
        message = "it cannot be seen, since no full scale is stated"
        yield Finding(kind, "warning", message, "put full_scale_v in the rig file")
    elif usable:
        used = max(min((shot.peak_v + abs(shot.offset_v)) / shot.range_v, 1) for shot in usable)
        message = f"none; the loudest shot takes {used:.1%} of the input range"
        if used > MOST_PEAK:
            yield Finding(kind, "warning", message, f"another tissue may be louder: {lower_gain}")
        elif used < LEAST_PEAK:
            yield Finding(kind, "warning", message, "raise the gain, or choose a narrower range")
        else:
            yield Finding(kind, "ok", message)


def _arrival(series: Series, rig: Rig) -> Iterator[Finding]:
    kind = "arrival"
    nearest_mm = (rig.noise_us - rig.pretrigger_us) * SOUND_MM_PER_US
    pretrigger = f"put pretrigger_us = {rig.noise_us:g} in the rig file"
    further = f"move the sensor beyond {nearest_mm + DISTANCE_SLACK_MM:.0f} mm, or {pretrigger}"
    if early := sum(shot.sound_in_noise for shot in series.shots):
        message = f"there is sound in the noise samples of {series.share(early)}"
        if nearest_mm > 0:
            message += f": the sensor is within {nearest_mm:.0f} mm, or picks up the flash lamp"
        change = further if nearest_mm > 0 else "trigger at the pulse's start, or before it"
        yield Finding(kind, series.severity(early), message, change)
    if late := series.count(Fault.CUT_SHORT):
        message = f"the window ends past the frame in {series.share(late)}"
        yield Finding(kind, series.severity(late), message, REMEDIES[Fault.CUT_SHORT])
    heard = [s.distance_mm for s in series.shots if s.onset is not None and not s.sound_in_noise]
    if not heard:
        return
    spread = Level.of(heard)
    message = (
        f"{spread.median / SOUND_MM_PER_US:.0f} us after the trigger, which is "
        f"{spread.median:.1f} mm of air ({spread.low:.1f} to {spread.high:.1f})"
    )
    if spread.low < DISTANCE_SLACK_MM:
        change = "no sound is that quick: shield the sensor from the flash lamp, or trigger earlier"
        yield Finding(kind, "warning", message, change)
    elif spread.low < nearest_mm + DISTANCE_SLACK_MM:
        yield Finding(kind, "warning", f"{message}, close to the noise samples", further)
    else:
        yield Finding(kind, "ok", message)


def _median(values: Iterable[float]) -> float:
    return float(np.median(list(values)))


def _span(levels: Iterable[Level]) -> tuple[float, float]:
    lows, highs = zip(*((level.low, level.high) for level in levels), strict=True)
    return min(lows), max(highs)
