"""Adding channels to a recording: all or nothing, each pulse once, each hole in one piece."""

import hashlib
import shutil
from collections import defaultdict, deque
from collections.abc import Iterable
from contextlib import ExitStack, closing
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from lasear.errors import LasearError
from lasear.files import atomic_output
from lasear.frame import Frame
from lasear.progress import progress
from lasear.recording import Header, Recording, Tags, require_idle
from lasear.rig import Rig
from lasear_host.importing.channel import Channel
from lasear_host.importing.order import hole_order
from lasear_host.importing.plan import Item

# One name for all pulses of no stated specimen, so that no split can lie between them.
NO_SPECIMEN = "unknown"

_Hole = tuple[str | None, str, str]  # label, specimen, hole


class AddedHole(Struct):
    label: str | None
    specimen: str
    hole: str
    first_file: str
    added: int = 0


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
    holes: list[AddedHole] = []


def merge(
    channels: Iterable[tuple[Item, Channel]],
    out: Path | None,
    rig_file: Path | None = None,
    *,
    dry_run: bool = False,
) -> Imported:
    """Add the channels to the recording `out`, which is made if it does not exist."""
    channels = iter(channels)
    first = next(channels)
    with ExitStack() as stack:
        if out is not None and out.exists():
            require_idle(path := out)
        else:
            beside = None if dry_run or out is None else _nearest_folder(out)
            folder = stack.enter_context(TemporaryDirectory(dir=beside, prefix=".partial-"))
            path = Path(folder, "import.pulses")
            with Recording.create(path, _header(*first, rig_file)):
                pass
        recording = stack.enter_context(closing(Recording.open(path, write=not dry_run)))
        if path == out:
            _require_extensible(recording, rig_file)
        adder = _Adder(recording, rig_file is not None, dry_run)
        for item, channel in chain([first], channels):
            adder.add(item, channel)
        if out is not None and not dry_run:
            _keep(recording, out)
        return adder.finish()


def _keep(recording: Recording, out: Path) -> None:
    """Make the pulses added so far part of `out`, through a sorted copy if a hole is in pieces."""
    order = hole_order(recording.tags())
    is_new = recording.path != out
    if order == sorted(order):
        recording.commit()
        recording.close()
        if is_new:
            with atomic_output(out) as scratch:
                recording.path.replace(scratch)
        return
    with atomic_output(out.resolve(), overwrite=not is_new) as scratch:
        with Recording.create(scratch, recording.header) as ordered:
            for stored in progress(map(recording.pulse, order), "ordering", len(order)):
                ordered.append(stored.tags, stored.frame)
            for _, entry in recording.entries():  # only a run's entries point at pulses
                ordered.log(entry)
        recording.close()
        if not is_new:
            shutil.copymode(out, scratch)


def _nearest_folder(path: Path) -> Path:
    return next(folder for folder in path.absolute().parents if folder.exists())


def stated_rate_hz(rig_file: Path) -> float | None:
    rates = {Rig.load(rig_file, sample_rate_hz=default).sample_rate_hz for default in (1.0, 2.0)}
    return rates.pop() if len(rates) == 1 else None


def _header(item: Item, channel: Channel, rig_file: Path | None) -> Header:
    """With the rig file's rig, else the one that came with the data, else the paper's."""
    frames = iter(channel.frames)
    first = next(frames)
    channel.frames = chain([first], frames)
    rate = _rate(item, channel)
    measured = {"sample_rate_hz": rate, "frame_us": max(len(first.samples), 1) / rate * 1e6}
    if rig_file is not None:
        rig = Rig.load(rig_file, gated=bool(channel.rig and channel.rig.gated), **measured)
    elif channel.rig and channel.rig.has_rate(rate):
        rig = channel.rig
    else:
        rig = replace(channel.rig or Rig(), **measured)
    return Header(rig, channel.unit)


def _rate(item: Item, channel: Channel) -> float:
    if channel.sample_rate_hz is None:
        raise LasearError(f"{item.path} states no sample rate; give it with --sample-rate HZ")
    return channel.sample_rate_hz


def _require_extensible(recording: Recording, rig_file: Path | None) -> None:
    if any(recording.entries(kind="settings")):
        raise LasearError(
            f"{recording.path} is the record of a run, so it stays as it is; "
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

    def __init__(self, recording: Recording, has_rig_file: bool, dry_run: bool) -> None:
        self._recording, self._has_rig_file, self._dry_run = recording, has_rig_file, dry_run
        self._result = Imported(pulses=len(recording))
        self._added: dict[_Hole, AddedHole] = {}
        self._next: dict[_Hole, int] = defaultdict(int)
        self._previous: _Hole | None = None
        self._latest_listed: dict[tuple[str, ...], _Hole] = {}
        self._first_file: dict[bytes, int] = {}
        self._unread: dict[str, list[int]] = defaultdict(list)
        self._held: dict[tuple[str, bytes], deque[int]] = defaultdict(deque)
        self._channels: dict[tuple[_Hole, str], str] = {}  # of the files imported earlier
        for pulse_id, tags in recording.tags():
            self._unread[tags.specimen].append(pulse_id)
            self._next[_hole(tags)] = tags.pulse + 1
            if "file" in tags.meta and "channel" in tags.meta:
                self._channels[_hole(tags), str(tags.meta["file"])] = tags.meta["channel"]
        self._known = set(self._unread)
        self._spellings = {specimen.casefold(): specimen for specimen in self._known}

    def add(self, item: Item, channel: Channel) -> None:
        self._require_same_kind(item, channel)
        self._result.files += 1
        rows = channel.tags or [{}] * channel.count
        pulses: Iterable[tuple[dict[str, Any], Frame]] = zip(rows, channel.frames, strict=True)
        if channel.count > 1:
            pulses = progress(pulses, item.path.name, channel.count)
        lost_full_scale_v = None
        if channel.rig and not self._has_rig_file and channel.rig != self._recording.rig:
            lost_full_scale_v = channel.rig.full_scale_v
        defaults = _defaults(item, channel)
        for index, (own, frame) in enumerate(pulses):
            fields = defaults | own | item.tags
            fields["meta"] = (
                _origin(item, channel) | own.get("meta", {}) | item.tags.get("meta", {})
            )
            fields["simulated"] = bool(own.get("simulated") or item.tags.get("simulated"))
            if frame.full_scale_v is None and lost_full_scale_v:
                frame = replace(frame, full_scale_v=lost_full_scale_v)
            if "pulse" in item.tags:
                fields["pulse"] += index
            self._add_pulse(item, fields, frame, index)

    def finish(self) -> Imported:
        result, rig = self._result, self._recording.rig
        result.pulses += result.added
        result.sample_rate_hz, result.unit = rig.sample_rate_hz, self._recording.header.unit
        result.unusable = rig.why_unusable(result.samples)
        result.holes = list(self._added.values())
        return result

    def _add_pulse(self, item: Item, fields: dict[str, Any], frame: Frame, index: int) -> None:
        numbered = "pulse" in fields
        fields.setdefault("pulse", 0)
        tags = Tags(**fields)
        if not numbered:
            tags = replace(tags, pulse=self._next[self._hole_continued(item, tags, index)])
        self._result.samples = max(self._result.samples, len(frame.samples))
        self._result.simulated |= tags.simulated
        if numbered and self._repeats(tags, frame):
            self._result.already_there += 1
            return
        if (twin := self._stored_twin(tags.specimen, frame)) is not None:
            self._meet_again(twin, tags, numbered)
            return
        self._require_no_slip(item, tags)
        if not self._dry_run:
            self._recording.append(tags, frame)
        self._result.added += 1
        self._added.setdefault(_hole(tags), AddedHole(*_hole(tags), item.name)).added += 1
        self._next[_hole(tags)] = tags.pulse + 1

    def _hole_continued(self, item: Item, tags: Tags, index: int) -> _Hole:
        """Under one name, another label is another hole, as in fat/1/1 and skin/1/1.

        It is a new layer of the same hole in a file's next row, and in a manifest within a folder.
        """
        hole, previous = _hole(tags), self._previous
        self._previous = hole
        if item.listed:
            place = (item.name.rpartition("/")[0], *hole[1:])
            previous, self._latest_listed[place] = self._latest_listed.get(place), hole
        is_layer = previous and previous[1:] == hole[1:] and (item.listed or index > 0)
        return previous if previous and is_layer else hole

    def _repeats(self, tags: Tags, frame: Frame) -> bool:
        """Whether an earlier file of this import had the same sound, name and number."""
        key, file = _digest(frame, (*_hole(tags), tags.pulse, tags.simulated)), self._result.files
        return self._first_file.setdefault(key, file) != file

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

    def _require_no_slip(self, item: Item, tags: Tags) -> None:
        """Refuse a second try that would join the first, and a specimen that would split in two."""
        channel = tags.meta.get("channel")
        if (
            channel
            and (earlier := self._channels.get((_hole(tags), item.name), channel)) != channel
        ):
            raise LasearError(
                f"{self._recording.path} already has channel {earlier!r} of {item.path} in this "
                f"hole; for channel {channel!r}, choose a new --out"
            )
        spelling = self._spellings.get(tags.specimen.casefold())
        if spelling and "specimen" in item.tags and tags.specimen not in self._known:
            raise LasearError(
                f"{self._recording.path} has a specimen {spelling!r}, and {item.path} spells it "
                f"{tags.specimen!r}; use that spelling, or another name"
            )

    def _require_same_kind(self, item: Item, channel: Channel) -> None:
        rig, unit = self._recording.rig, self._recording.header.unit
        if not rig.has_rate(_rate(item, channel)):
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
        if rig.gated != (channel.rig.gated if channel.rig else rig.gated and self._has_rig_file):
            raise LasearError(
                f"{item.path} and the recording cannot be merged: one holds gated windows, "
                "the other whole frames"
            )


def _hole(tags: Tags) -> _Hole:
    return tags.label, tags.specimen, tags.hole


def _defaults(item: Item, channel: Channel) -> dict[str, Any]:
    """With no hole stated, a file of several pulses is one, and so is a folder of single pulses."""
    hole = item.name.rpartition("." if channel.count > 1 else "/")[0]
    return {"specimen": NO_SPECIMEN, "hole": hole or item.name}


def _origin(item: Item, channel: Channel) -> dict[str, Any]:
    if channel.tags is not None:
        return {}
    origin = {"file": item.name, "channel": channel.name, "start_s": channel.start_s}
    return {name: value for name, value in origin.items() if value is not None}


def _digest(frame: Frame, under: object = None) -> bytes:
    digest = hashlib.sha1(repr((under, float(frame.volts_per_count))).encode())
    digest.update(frame.samples.astype(frame.samples.dtype.newbyteorder("<"), order="C").data)
    return digest.digest()
