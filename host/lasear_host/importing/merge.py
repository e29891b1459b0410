"""Adding channels to a recording: all or nothing, each pulse once, each hole in one piece."""

import hashlib
from collections import Counter, defaultdict, deque
from collections.abc import Iterable
from contextlib import ExitStack, closing
from itertools import chain
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from typing import Any

from msgspec import Struct, field
from msgspec.structs import replace

from lasear.errors import LasearError
from lasear.files import atomic_output
from lasear.frame import Frame
from lasear.progress import progress
from lasear.recording import Header, Recording, Tags
from lasear.rig import Rig
from lasear_host.importing.channel import Channel
from lasear_host.importing.order import hole_order
from lasear_host.importing.plan import Item

# One name for all pulses of no stated specimen, so that no split can lie between them.
NO_SPECIMEN = "unknown"


class Imported(Struct):
    """What an import did, or would do."""

    files: int = 0
    added: int = 0
    already_there: int = 0
    kept_their_label: int = 0  # of those already there, which the files label otherwise
    pulses: int = 0  # now in the recording
    samples: int = 0  # of the longest frame read
    sample_rate_hz: float = 0.0
    unit: str | None = None
    simulated: bool = False
    unusable: str | None = None
    holes: list[dict[str, Any]] = field(default_factory=list)  # label, specimen, hole, added


def merge(
    channels: Iterable[tuple[Item, Channel]],
    out: Path,
    rig_file: Path | None = None,
    *,
    dry_run: bool = False,
) -> Imported:
    """Add the channels to the recording `out`, which is made if it does not exist."""
    channels = iter(channels)
    item, channel = next(channels)
    frames = iter(channel.frames)
    first = next(frames)
    channel.frames = chain([first], frames)
    with ExitStack() as stack:
        is_new = not out.exists()
        path = out
        if is_new:
            header = Header(_rig(item, channel, first, rig_file), channel.unit)
            out.parent.mkdir(parents=True, exist_ok=True)
            folder = stack.enter_context(TemporaryDirectory(dir=out.parent, prefix=".partial-"))
            path = Path(folder, out.name)
            with Recording.create(path, header):
                pass
        recording = stack.enter_context(closing(Recording.open(path, write=True)))
        if not is_new:
            _require_extensible(recording, rig_file)
        adder = _Adder(recording, dry_run)
        for item, channel in chain([(item, channel)], channels):  # noqa: B020
            adder.add(item, channel)
        result = adder.finish()
        order = hole_order(recording.tags())
        if dry_run:
            return result
        if order != list(range(1, len(recording) + 1)):
            with (
                atomic_output(out, overwrite=not is_new) as scratch,
                Recording.create(scratch, recording.header) as ordered,
            ):
                for stored in progress(map(recording.pulse, order), "ordering", len(order)):
                    ordered.append(stored.tags, stored.frame)
                recording.close()
        else:
            recording.commit()
            recording.close()
            if is_new:
                with atomic_output(out) as scratch:
                    recording.path.replace(scratch)
    return result


def _rig(item: Item, channel: Channel, first: Frame, rig_file: Path | None) -> Rig:
    """The rig file's, else the one that came with the data, else the paper's at the data's rate."""
    rate = channel.sample_rate_hz
    if rate is None:
        raise LasearError(f"{item.path} states no sample rate; give it with --sample-rate")
    measured = {"sample_rate_hz": rate, "frame_us": len(first.samples) / rate * 1e6}
    if rig_file is None:
        return channel.rig or replace(Rig(), **measured)
    return Rig.load(rig_file, gated=bool(channel.rig and channel.rig.gated), **measured)


def _require_extensible(recording: Recording, rig_file: Path | None) -> None:
    if next(recording.entries(kind="settings"), None):
        raise LasearError(
            f"{recording.path} is the record of a run, which stays as it was; "
            "name it as a source, with a new --out"
        )
    if rig_file is not None:
        rig = Rig.load(rig_file, sample_rate_hz=recording.rig.sample_rate_hz)
        if differences := recording.rig.differences(rig):
            raise LasearError(
                f"{rig_file} differs from the rig of {recording.path} in {', '.join(differences)}; "
                "leave out --rig, or choose a new --out"
            )


class _Adder:
    """Gives pulses their tags, and appends those that the recording does not hold yet."""

    def __init__(self, recording: Recording, dry_run: bool) -> None:
        self._recording, self._dry_run = recording, dry_run
        self._result = Imported(pulses=len(recording))
        self._added: Counter[tuple[str | None, str, str]] = Counter()
        self._next: dict[tuple[str | None, str, str], int] = defaultdict(int)
        self._previous: Tags | None = None
        self._numbered: set[bytes] = set()
        self._unread: dict[str, list[int]] = defaultdict(list)
        self._held: dict[tuple[str, bytes], deque[int]] = defaultdict(deque)
        for pulse_id, tags in recording.tags():
            self._unread[tags.specimen].append(pulse_id)
            self._next[_hole(tags)] = tags.pulse + 1
        self._known = set(self._unread)

    def add(self, item: Item, channel: Channel) -> None:
        self._require_same_kind(item, channel)
        self._result.files += 1
        rows = channel.tags or [{}] * channel.count
        pulses: Iterable[tuple[dict[str, Any], Frame]] = zip(rows, channel.frames, strict=True)
        if channel.count > 1:
            pulses = progress(pulses, item.path.name, channel.count)
        for index, (own, frame) in enumerate(pulses):
            fields = _defaults(item, channel) | own | item.tags
            fields["meta"] = (
                _origin(item, channel) | own.get("meta", {}) | item.tags.get("meta", {})
            )
            fields["simulated"] = bool(own.get("simulated") or item.tags.get("simulated"))
            if "pulse" in item.tags:
                fields["pulse"] += index
            self._add_pulse(fields, frame, layered=item.layered or index > 0)

    def finish(self) -> Imported:
        result, rig = self._result, self._recording.rig
        result.pulses += result.added
        result.sample_rate_hz, result.unit = rig.sample_rate_hz, self._recording.header.unit
        result.unusable = rig.why_unusable(result.samples)
        result.holes = [
            {"label": label, "specimen": specimen, "hole": hole, "added": added}
            for (label, specimen, hole), added in self._added.items()
        ]
        return result

    def _add_pulse(self, fields: dict[str, Any], frame: Frame, layered: bool) -> None:
        numbered = "pulse" in fields
        tags = Tags(**{"pulse": 0} | fields)
        if not numbered:
            last = self._previous
            same_hole = layered and last is not None and _hole(last)[1:] == _hole(tags)[1:]
            tags = replace(tags, pulse=self._next[_hole(last if last and same_hole else tags)])
        self._result.samples = max(self._result.samples, len(frame.samples))
        self._result.simulated |= tags.simulated
        if numbered and self._repeats(tags, frame):
            self._result.already_there += 1
            return
        if (twin := self._stored_twin(tags.specimen, frame)) is not None:
            self._meet_again(twin, tags, numbered)
            return
        if not self._dry_run:
            self._recording.append(tags, frame)
        self._result.added += 1
        self._added[_hole(tags)] += 1
        self._next[_hole(tags)], self._previous = tags.pulse + 1, tags

    def _repeats(self, tags: Tags, frame: Frame) -> bool:
        """Whether this import has had the same sound under the same name and number."""
        key, before = _digest(frame, (*_hole(tags), tags.pulse)), len(self._numbered)
        self._numbered.add(key)
        return len(self._numbered) == before

    def _stored_twin(self, specimen: str, frame: Frame) -> int | None:
        """The id of this specimen's equal pulse from an earlier import. Each is matched once.

        An equal pulse of another specimen is no twin: it is a leak, for `audit` to find.
        """
        if specimen not in self._known:
            return None
        for stored in map(self._recording.pulse, self._unread.pop(specimen, ())):
            self._held[specimen, _digest(stored.frame)].append(stored.id)
        twins = self._held.get((specimen, _digest(frame)))
        return twins.popleft() if twins else None

    def _meet_again(self, twin: int, tags: Tags, numbered: bool) -> None:
        ((_, stored),) = self._recording.tags(twin, twin)
        self._result.already_there += 1
        self._result.kept_their_label += tags.label not in (None, stored.label)
        changed = replace(stored, simulated=stored.simulated or tags.simulated)
        if not numbered and _hole(stored) in self._added:
            # A file that was missing last time has just gone in before this one.
            changed = replace(changed, pulse=self._next[_hole(stored)])
            self._next[_hole(stored)] += 1
        if changed != stored and not self._dry_run:
            self._recording.retag(twin, changed)

    def _require_same_kind(self, item: Item, channel: Channel) -> None:
        rig, unit = self._recording.rig, self._recording.header.unit
        if channel.sample_rate_hz is None:
            raise LasearError(f"{item.path} states no sample rate; give it with --sample-rate")
        if not rig.has_rate(channel.sample_rate_hz):
            raise LasearError(
                f"{item.path} has a sample rate of {channel.sample_rate_hz:.10g} Hz, but the "
                f"recording's rig has {rig.sample_rate_hz:.10g} Hz; correct the rig, or pass "
                f"--resample {rig.sample_rate_hz:.10g}"
            )
        if channel.unit != unit:
            raise LasearError(
                f"{item.path} is in {channel.unit or 'no unit'}, but the recording is in "
                f"{unit or 'no unit'}; state a missing unit with --unit, or import them apart"
            )
        if rig.gated != bool(channel.rig.gated if channel.rig else rig.gated):
            raise LasearError(
                f"{item.path} and the recording cannot be merged: one holds gated windows, "
                "the other whole frames"
            )


def _hole(tags: Tags) -> tuple[str | None, str, str]:
    return tags.label, tags.specimen, tags.hole


def _defaults(item: Item, channel: Channel) -> dict[str, Any]:
    """With no hole stated, a file of several pulses is one, and so is a folder of single pulses."""
    path = PurePosixPath(item.name)
    hole = path.with_suffix("") if channel.count > 1 else path.parent
    return {"specimen": NO_SPECIMEN, "hole": str(hole)}


def _origin(item: Item, channel: Channel) -> dict[str, Any]:
    if channel.tags is not None:
        return {}
    origin = {"file": item.name, "channel": channel.name, "start_s": channel.start_s}
    return {name: value for name, value in origin.items() if value is not None}


def _digest(frame: Frame, under: object = None) -> bytes:
    digest = hashlib.sha1(repr((under, float(frame.volts_per_count))).encode())
    digest.update(frame.samples.astype(frame.samples.dtype.newbyteorder("<"), order="C").data)
    return digest.digest()
