"""Corrects what a recording says about its holes. Frames stay as they are, and edits are logged."""

import time
from collections.abc import Collection, Iterator
from itertools import groupby

from msgspec import Struct, structs, to_builtins

from lasear.errors import LasearError
from lasear.recording import LogEntry, Recording, Tags, holes

LOG_KIND = "label"

Pulses = list[tuple[int, Tags]]


class Layer(Struct, frozen=True):
    """Successive pulses of a hole, `first` to `last`, that are tagged alike."""

    label: str | None
    first: int
    last: int
    discarded: bool


class Hole(Struct, frozen=True):
    number: int  # counted from 1 through the recording, since a name may occur twice
    specimen: str
    hole: str
    layers: list[Layer]

    @classmethod
    def of(cls, number: int, pulses: Pulses) -> "Hole":
        layers = []
        tagged = (tags for _, tags in pulses)
        for (label, discarded), run in groupby(tagged, lambda tags: (tags.label, tags.discarded)):
            numbers = [tags.pulse for tags in run]
            layers.append(Layer(label, numbers[0], numbers[-1], discarded))
        return cls(number, pulses[0][1].specimen, pulses[0][1].hole, layers)

    def describe_layers(self) -> str:
        return ", ".join(
            f"{layer.label or 'no label'} {layer.first}-{layer.last}"
            + " (discarded)" * layer.discarded
            for layer in self.layers
        )


class Change(Struct, frozen=True):
    """The data of a log entry."""

    before: Hole
    after: Hole
    note: str | None = None


class Edit(Struct, frozen=True, kw_only=True):
    label: str | None = None  # for the whole hole, before any boundary is drawn
    boundary: int | None = None  # the first pulse into the tissue `below`
    below: str | None = None  # None: that of the hole's last pulse
    discarded: bool | None = None

    def applied_to(self, hole: list[Tags]) -> list[Tags]:
        labels = [self.label or tags.label for tags in hole]
        if self.boundary is not None:
            labels = self._layered(labels, [tags.pulse for tags in hole])
        flag = {} if self.discarded is None else {"discarded": self.discarded}
        return [
            structs.replace(tags, label=label, **flag)
            for tags, label in zip(hole, labels, strict=True)
        ]

    def _layered(self, labels: list[str | None], pulses: list[int]) -> list[str | None]:
        if self.boundary not in pulses[1:]:
            raise LasearError(
                f"the hole has pulses {pulses[0]} to {pulses[-1]}; the boundary must be one of "
                f"them after the first, not {self.boundary}"
            )
        below = self.below or labels[-1]
        at = end = pulses.index(self.boundary)
        while end and labels[end - 1] == below:  # a boundary that moves deeper gives these back
            end -= 1
        if not end or labels[end - 1] is None or below is None:
            raise LasearError(
                "a boundary needs two different tissues; name the upper one with --as and the "
                "lower one with --below"
            )
        return labels[:end] + [labels[end - 1]] * (at - end) + [below] * (len(labels) - at)


def find_holes(
    recording: Recording,
    specimen: str | None = None,
    names: Collection[str] = (),
    numbers: Collection[int] = (),
) -> Iterator[tuple[int, Pulses]]:
    """(number, pulses) of the holes that match all that is given."""
    for number, pulses in enumerate(holes(recording.tags()), 1):
        tags = pulses[0][1]
        if (
            specimen in (None, tags.specimen)
            and (not names or tags.hole in names)
            and (not numbers or number in numbers)
        ):
            yield number, pulses


def require_one_each(found: list[Hole], names: Collection[str], numbers: Collection[int]) -> None:
    """Refuse a choice of holes that names one that is not there, or could mean two."""
    for name in names:
        if len(matching := [hole.number for hole in found if hole.hole == name]) != 1:
            raise LasearError(
                f"{len(matching)} holes are named {name!r}; add --specimen, or choose by --number "
                "from what `lasear label DATA` lists"
                if matching
                else f"there is no such hole {name!r}; `lasear label DATA` lists them"
            )
    if not found or set(numbers) - {hole.number for hole in found}:
        raise LasearError("there is no such hole; `lasear label DATA` lists them")


def edit_hole(
    recording: Recording, number: int, pulses: Pulses, edit: Edit, note: str | None = None
) -> Change:
    ids, before = zip(*pulses, strict=True)
    after = edit.applied_to(list(before))
    change = Change(
        Hole.of(number, pulses), Hole.of(number, list(zip(ids, after, strict=True))), note
    )
    if change.before != change.after or note:
        for pulse_id, tags in zip(ids, after, strict=True):
            recording.retag(pulse_id, tags)
        recording.log(LogEntry(LOG_KIND, time.time(), to_builtins(change)))
    return change
