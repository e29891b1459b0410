"""How far the laser cuts past a boundary before it stops, and how often it stops too soon."""

import math
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

import numpy as np
from msgspec import Struct

from lasear.classifier import UNKNOWN, Classifier
from lasear.errors import LasearError
from lasear.progress import progress
from lasear.recording import Recording, holes
from lasear.stoprule import FALSE_STOP_RATE, STRETCH_PULSES, StopRule

_CURVE_POINTS = 400


class Trace(Struct, frozen=True):
    """One hole, armed at its first pulse."""

    scores: np.ndarray  # the stop score of each pulse; infinite for a fault or an unknown sound
    boundary: int  # the first pulse in a protected tissue; past the last if there is none


class Outcome(Struct, frozen=True):
    """What one threshold does. The over-cut is of the boundaries reached; None if none was."""

    threshold: float
    false_stop_rate: float  # per STRETCH_PULSES allowed pulses fired
    false_stops_per_hole: float
    boundaries: int
    missed_stops: int
    mean_pulses: float | None
    p95_pulses: float | None
    worst_pulses: int | None


class ModelOutcomes(Struct, frozen=True):
    name: str
    network: str
    own: Outcome  # at the threshold that the model's evidence sets
    matched: Outcome | None  # see `at_rate`
    curve: list[Outcome]


class Comparison(Struct, frozen=True):
    simulated: bool
    holes: int
    specimens_left_out: list[str]
    false_stop_rate: float
    mm_per_pulse: float | None
    models: list[ModelOutcomes]


def compare(
    data: Path,
    models: Sequence[Path],
    allow: Sequence[str],
    false_stop_rate: float | None = None,
    mm_per_pulse: float | None = None,
) -> Comparison:
    """Run every model through the same holes, as a board would."""
    rate, found = false_stop_rate or FALSE_STOP_RATE, []
    with Recording.open(data) as recording:
        classifiers = [Classifier.load(path, gated=recording.rig.gated) for path in models]
        rules = [StopRule(classifier.evidence, allow, rate) for classifier in classifiers]
        specimens = {(tags.specimen, tags.simulated) for _, tags in recording.tags()}
        left_out = {name for name, _ in specimens} & {
            name
            for classifier in classifiers
            for side in ("train_specimens", "validation_specimens")
            for name in classifier.manifest.provenance[side]
        }
        for path, classifier, rule in zip(models, classifiers, rules, strict=True):
            traces = list(traces_of(recording, classifier, rule, allow, left_out))
            (own,), curve = outcomes(traces, [rule.threshold]), trade_off(traces)
            network = classifier.manifest.network
            found.append(ModelOutcomes(str(path), network, own, at_rate(curve, rate), curve))
    simulated = any(flag for _, flag in specimens) or any(c.simulated for c in classifiers)
    return Comparison(simulated, len(traces), sorted(left_out), rate, mm_per_pulse, found)


def traces_of(
    recording: Recording,
    classifier: Classifier,
    rule: StopRule,
    allow: Sequence[str],
    left_out: Collection[str] = (),
) -> Iterator[Trace]:
    """Every labelled hole, but for those of the specimens `left_out`."""
    classifier.rig.require_rate(recording.rig.sample_rate_hz, str(recording.path))
    kept = ((pulse_id, tags) for pulse_id, tags in recording.tags() if not tags.discarded)
    for hole in progress(list(holes(kept)), classifier.manifest.network, unit="hole"):
        labels = [tags.label for _, tags in hole]
        if None in labels or hole[0][1].specimen in left_out:
            continue
        classifier.reset()
        rule.reset()
        scores = []
        for pulse in recording.pulses(hole[0][0], hole[-1][0]):
            frame = pulse.frame
            full_scale_v = frame.full_scale_v or recording.rig.full_scale_v
            result = classifier.push(frame.samples, frame.volts_per_count, full_scale_v)
            unsure = result.fault or result.tissue == UNKNOWN
            scores.append(math.inf if unsure else rule.update(result))
        protected = (i for i, label in enumerate(labels) if label not in allow)
        yield Trace(np.array(scores), next(protected, len(labels)))


def outcomes(traces: Sequence[Trace], thresholds: Sequence[float]) -> list[Outcome]:
    """The pulse that first touches the wrong tissue counts as 1; a miss counts all that remain."""
    if not any(trace.boundary < len(trace.scores) for trace in traces):
        raise LasearError(
            "no labelled hole of an unseen specimen reaches a protected tissue; record layered "
            "holes, and mark their boundaries with `lasear label`"
        )
    boundaries = np.array([trace.boundary for trace in traces])
    lengths = np.array([len(trace.scores) for trace in traces])
    peaks = (np.maximum.accumulate(trace.scores) for trace in traces)
    all_stops = np.array([np.searchsorted(peak, thresholds, side="right") for peak in peaks])
    found = []
    for threshold, stops in zip(thresholds, all_stops.T, strict=True):
        early, fired = stops < boundaries, np.minimum(stops + 1, lengths)
        reached = ~early & (boundaries < lengths)
        cuts = (fired - boundaries)[reached]
        allowed_fired = max(np.minimum(fired, boundaries).sum(), 1)
        found.append(
            Outcome(
                threshold=float(threshold),
                false_stop_rate=float(early.sum() * STRETCH_PULSES / allowed_fired),
                false_stops_per_hole=float(early.mean()),
                boundaries=len(cuts),
                missed_stops=int((stops == lengths)[reached].sum()),
                mean_pulses=float(cuts.mean()) if len(cuts) else None,
                p95_pulses=float(np.percentile(cuts, 95)) if len(cuts) else None,
                worst_pulses=int(cuts.max()) if len(cuts) else None,
            )
        )
    return found


def trade_off(traces: Sequence[Trace]) -> list[Outcome]:
    """From the keenest threshold to the dullest, at the scores where a false stop drops out."""
    peaks = np.array([trace.scores[: trace.boundary].max(initial=0) for trace in traces])
    levels = np.unique([0, *peaks[np.isfinite(peaks)]])
    picks = np.unique(np.linspace(0, len(levels) - 1, _CURVE_POINTS).round().astype(int))
    return outcomes(traces, levels[picks].tolist())


def at_rate(curve: Sequence[Outcome], false_stop_rate: float) -> Outcome | None:
    """The keenest threshold that keeps to a rate on these very holes: for comparing models."""
    return next((point for point in curve if point.false_stop_rate <= false_stop_rate), None)
