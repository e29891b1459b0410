"""A recording, played as if its pulses were being fired now."""

import math
import time
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

from msgspec import Meta

from lasear.files import home_expanded
from lasear.recording import Recording
from lasear.rig import Rig
from lasear.sources import End, Event, Finished, Origin
from lasear.sources.playback import Playback
from lasear.sources.url import Options, split_url


class ReplayOptions(Options, frozen=True):
    rate: Annotated[float, Meta(gt=0)] = math.inf  # pulses a second
    loop: bool = False


def replayed_file(url: str) -> Path | None:
    """The recording that a source's URL plays; None for any other kind of source."""
    if not url.lower().startswith("replay:"):
        return None
    return home_expanded(split_url(url, ReplayOptions)[0])


class ReplaySource:
    origin = Origin.REPLAYED
    connected = True

    def __init__(self, url: str, rig: Rig) -> None:
        path, options = split_url(url, ReplayOptions)
        with ExitStack() as opening:
            recording = opening.enter_context(Recording.open(home_expanded(path)))
            rig.require_rate(recording.rig.sample_rate_hz, path)
            self._playback = Playback(recording, options.rate, options.loop)
            self._opened = opening.pop_all()
        self.simulated = self._playback.simulated

    def read(self, timeout_s: float) -> Event | None:
        if self._playback.finished:
            return End()
        if wait_s := self._playback.wait_s():
            time.sleep(max(min(wait_s, timeout_s), 0))
            if wait_s > timeout_s:
                return None
        frame, tags = self._playback.take()
        return Finished(frame, time.monotonic(), tags)

    def close(self) -> None:
        self._opened.close()
