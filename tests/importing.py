"""What the tests of `import` share."""

import numpy as np

from helpers import json_of, refusal
from lasear.recording import Recording


class Contents:
    """All of a recording, in memory."""

    def __init__(self, path):
        with Recording.open(path) as recording:
            pulses = list(recording.pulses(discarded=True))
        self.rig, self.unit = recording.rig, recording.header.unit
        self.rate_hz = self.rig.sample_rate_hz
        self.tags = [pulse.tags for pulse in pulses]
        self.frames = [pulse.frame for pulse in pulses]
        self.volts = [frame.samples * np.float64(frame.volts_per_count) for frame in self.frames]

    def column(self, *names):
        return [tuple(getattr(tags, name) for name in names) for tags in self.tags]


def imported(folder, *arguments):
    """The contents of a new recording, imported with these arguments."""
    out = folder / f"{len(list(folder.glob('*.pulses')))}.pulses"
    json_of("import", *arguments, "--out", out)
    return Contents(out)


def refused(folder, *arguments):
    """The line with which an import is refused, having left nothing behind."""
    before = set(folder.iterdir())
    line = refusal("import", *arguments, "--out", folder / "refused.pulses")
    assert set(folder.iterdir()) == before
    return line
