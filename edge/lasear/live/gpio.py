"""`gpio:CHIP?line=N[&readback=N][&pedal=N][&arm=N]`: the permit's pins, through gpiod 2."""

from datetime import timedelta
from pathlib import Path
from urllib.parse import parse_qsl, unquote

import gpiod

from lasear.errors import LasearError

DEVICES = Path("/dev")
_SWITCHES = ("pedal", "arm")
_DEBOUNCE = timedelta(milliseconds=10)


def parse(url: str) -> tuple[str, dict[str, str]]:
    """The chip's label, and the offset or name of each line by its job."""
    label, _, query = url.partition(":")[2].partition("?")
    pairs = parse_qsl(query, keep_blank_values=True)
    lines = dict(pairs)
    known = lines.keys() <= {"line", "readback", *_SWITCHES} and len(lines) == len(pairs)
    if not (label and known and "line" in lines and all(lines.values())):
        raise LasearError(
            f"{url!r} is not of the form gpio:CHIP?line=N, with &readback=N, &pedal=N and &arm=N "
            "if they are wired"
        )
    return unquote(label), lines


def find_chip(label: str) -> str:
    """The device of a chip. Its number changes with the kernel; its label does not."""
    found: dict[Path, str] = {}
    for device in sorted({path.resolve() for path in DEVICES.glob("gpiochip*")}):
        try:
            with gpiod.Chip(str(device)) as chip:
                found[device] = chip.get_info().label
        except OSError as error:
            found[device] = f"{device} ({error.strerror})"
    matches = [device for device in found if found[device] == label]
    if len(matches) != 1:
        raise LasearError(
            f"{len(matches)} GPIO chips have the label {label!r}, where one is needed; "
            f"this machine has {', '.join(found.values()) or 'none'}"
        )
    return str(matches[0])


class GpioPins:
    """Inputs are active high and pulled down, so a loose wire reads as low."""

    def __init__(self, url: str) -> None:
        if not hasattr(gpiod, "request_lines"):
            raise LasearError("gpiod 1 is installed, and gpiod 2 is needed: pip install -U gpiod")
        from gpiod.line import Bias, Direction, Value

        self._levels = {False: Value.INACTIVE, True: Value.ACTIVE}
        label, lines = parse(url)
        settings = {
            job: gpiod.LineSettings(
                direction=Direction.INPUT,
                bias=Bias.PULL_DOWN,
                debounce_period=_DEBOUNCE if job in _SWITCHES else timedelta(),
            )
            for job in lines
        }
        settings["line"] = gpiod.LineSettings(
            direction=Direction.OUTPUT, output_value=Value.INACTIVE
        )
        device = find_chip(label)
        try:
            with gpiod.Chip(device) as chip:
                self._offsets = {job: chip.line_offset_from_id(line) for job, line in lines.items()}
                if len(set(self._offsets.values())) < len(lines):
                    raise ValueError("one line has two jobs")
                self._request = chip.request_lines(
                    {offset: settings[job] for job, offset in self._offsets.items()}, "lasear"
                )
        except (OSError, ValueError, OverflowError) as error:
            raise LasearError(
                f"the lines of {url} cannot be had: {error}; `gpioinfo` lists lines and their users"
            ) from error

    def set(self, high: bool) -> None:
        self._request.set_value(self._offsets["line"], self._levels[high])

    def get(self, name: str) -> bool | None:
        if name not in self._offsets:
            return None
        return self._request.get_value(self._offsets[name]) == self._levels[True]

    def close(self) -> None:
        with self._request:  # a Raspberry Pi goes on driving the last level after the release
            self.set(False)
