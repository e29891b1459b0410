"""What a recording holds, found by reading and checking every row of it."""

from collections import Counter
from pathlib import Path

from msgspec import Struct

from lasear.progress import progress
from lasear.recording import Recording, Tags
from lasear.rig import Rig


class Summary(Struct, kw_only=True):
    pulses: int  # discarded ones included
    samples: int  # of the longest frame
    shortest_samples: int
    sample_rate_hz: float
    unit: str | None
    classes: dict[str, int]  # pulses of each label, without the discarded ones
    unlabelled: int
    discarded: int
    specimens: int
    holes: int
    days: int
    simulated: bool  # any pulse is
    simulated_pulses: int
    log: dict[str, int]  # entries of each kind
    rig: Rig
    window_samples: int
    usable: bool
    notes: list[str]


def summarize(path: Path) -> Summary:
    """Also settles a recording whose writer was killed, as any opening and closing does."""
    labels: Counter[str | None] = Counter()
    lengths: Counter[int] = Counter()
    specimens, days = set(), set()
    holes = simulated = 0
    previous: Tags | None = None
    with Recording.open(path) as recording:
        for pulse in progress(recording.pulses(discarded=True), "checking", len(recording)):
            tags = pulse.tags
            lengths[len(pulse.frame.samples)] += 1
            labels[tags.label] += not tags.discarded
            specimens.add(tags.specimen)
            days.add(tags.day)
            holes += not tags.follows(previous)
            simulated += tags.simulated
            previous = tags
        log = Counter(entry.kind for _, entry in recording.entries())
        recording.require_sound_log()
    rig = recording.rig
    longest = max(lengths, default=rig.frame_samples)
    return Summary(
        pulses=lengths.total(),
        samples=longest,
        shortest_samples=min(lengths, default=longest),
        sample_rate_hz=rig.sample_rate_hz,
        unit=recording.header.unit,
        classes={label: labels[label] for label in sorted(filter(None, +labels))},
        unlabelled=labels[None],
        discarded=lengths.total() - labels.total(),
        specimens=len(specimens),
        holes=holes,
        days=len(days - {None}),
        simulated=simulated > 0,
        simulated_pulses=simulated,
        log=log,
        rig=rig,
        window_samples=rig.window_samples,
        usable=rig.why_unusable(longest) is None,
        notes=rig_notes(rig) + _length_notes(rig, lengths),
    )


def rig_notes(rig: Rig) -> list[str]:
    notes = ["The frames are windows that were gated before import."] if rig.gated else []
    if (asked := rig.samples_in(rig.window_us)) != rig.window_samples:
        notes.append(
            f"The window of {asked} samples is rounded to {rig.window_samples}, "
            "a length that the FFT takes."
        )
    return notes


def _length_notes(rig: Rig, lengths: Counter[int]) -> list[str]:
    short = {length: count for length, count in lengths.items() if rig.why_unusable(length)}
    if not short:
        return []
    which = "The" if len(short) == len(lengths) else f"{sum(short.values()):,} of the"
    return [f"{which} pulses cannot be used: {rig.why_unusable(max(short))}."]
