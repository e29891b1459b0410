"""Which pulses make a hole, and in which order."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import NamedTuple

from lasear.errors import LasearError
from lasear.recording import Tags


class _Row(NamedTuple):
    pulse: int
    id: int
    label: str | None
    day: str | None


def hole_order(tagged: Iterable[tuple[int, Tags]]) -> list[int]:
    """The ids, with each hole's pulses adjacent and rising, and the holes as they first appear."""
    named: dict[tuple[str, str], list[_Row]] = defaultdict(list)
    for pulse_id, tags in tagged:
        named[tags.specimen, tags.hole].append(_Row(tags.pulse, pulse_id, tags.label, tags.day))
    holes = [hole for name, rows in named.items() for hole in _holes_named(name, rows)]
    holes.sort(key=lambda hole: min(row.id for row in hole))
    return [row.id for hole in holes for row in sorted(hole)]


def _holes_named(name: tuple[str, str], rows: list[_Row]) -> list[list[_Row]]:
    """Rows that share a name are one hole, through all its layers, unless a number repeats.

    Then the name was used again: for another tissue, on another day, or in a later drilling.
    """
    if _numbered_once(rows):
        return [rows]
    runs = list(_rising_runs(rows))
    restarts = len({run[0].pulse for run in runs}) == 1
    for field in ("day", "label"):
        parts: dict[str | None, list[_Row]] = defaultdict(list)
        for row in rows:
            parts[getattr(row, field)].append(row)
        same_start = len({min(part).pulse for part in parts.values()}) == 1
        if all(map(_numbered_once, parts.values())) and (same_start or not restarts):
            return list(parts.values())
    if restarts:
        return runs
    raise LasearError(
        f"hole {name[1]!r} of specimen {name[0]!r} has different pulses under one number; "
        "give each hole a name of its own"
    )


def _numbered_once(rows: list[_Row]) -> bool:
    return len({row.pulse for row in rows}) == len(rows)


def _rising_runs(rows: list[_Row]) -> Iterator[list[_Row]]:
    starts = [i for i, (a, b) in enumerate(pairwise(rows), 1) if b.pulse <= a.pulse]
    return (rows[start:stop] for start, stop in pairwise([0, *starts, len(rows)]))
