"""Runs a model's graphs on the front end's buffers, and keeps the earlier waves they need."""

from collections.abc import Mapping

import numpy as np

from lasear.backends import Backend
from lasear.errors import LasearError
from lasear.modelfile import Feed, ModelFile
from lasear.native import aligned_floats, ffi, floats, lib

_scale = lib.lasear_scale


class Runner:
    """A network, whole or split, that reads the newest wave from buffers which others fill.

    The buffers must hold the same wave from `push` until the next `prepare` or `reset`.
    """

    def __init__(self, model: ModelFile, backend: Backend) -> None:
        self._newest = _Stage(model, backend, "push")
        self._earlier = None
        self._histories = {}
        self._waves = 1
        if "prepare" in model.manifest.feeds:
            self._earlier = _Stage(model, backend, "prepare")
            self._histories = {feed.source: _History(feed) for feed in self._earlier.feeds}
            self._earlier.bind({name: past.values for name, past in self._histories.items()})
            self._waves += self._earlier.feeds[0].waves
        self.sources = {feed.source for feed in self._newest.feeds}
        self.outputs = self._newest.session.outputs  # by name; overwritten by each push
        self.reset()

    def listen(self, buffers: Mapping[str, np.ndarray]) -> None:
        """Name the buffers, by source, and start afresh."""
        self._wave = {
            feed.source: buffers[feed.source][feed.start :][: feed.length]
            for feed in self._newest.feeds
        }
        self._newest.bind(self._wave)
        self.reset()

    def reset(self) -> None:
        self._missing = self._waves - 1  # earlier waves that an answer still lacks
        self.unprepared = False

    def push(self) -> bool:
        """Take the wave that is in the buffers. Returns whether `outputs` hold an answer."""
        self.unprepared = self._earlier is not None
        if self._missing:
            return False
        stage = self._newest
        _scale(stage.jobs, stage.job_count)
        stage.invoke()
        return True

    def prepare(self) -> None:
        """Add the last wave to the history, and compute the history's share of the next answer."""
        if not (self.unprepared and (stage := self._earlier)):
            return
        self.unprepared = False
        for source, history in self._histories.items():
            history.append(self._wave[source])
        self._missing = max(self._missing - 1, 0)
        if not self._missing:
            _scale(stage.jobs, stage.job_count)
            stage.invoke()
            for name, share in stage.session.outputs.items():
                self._newest.session.inputs[name][:] = share


class _Stage:
    """One graph, with the scaling that fills its inputs."""

    def __init__(self, model: ModelFile, backend: Backend, name: str) -> None:
        stem = f"{backend.precision}/{name}"
        self.feeds = model.manifest.feeds[name]
        self.session = backend.open(model.read(f"{stem}.{backend.format}"))
        self.invoke = self.session.invoke
        self._norms = [model.array(f"{stem}.{feed.source}") for feed in self.feeds]

    def bind(self, values: Mapping[str, np.ndarray]) -> None:
        jobs = []
        for feed, (gain, bias) in zip(self.feeds, self._norms, strict=True):
            x, out = values[feed.source], self.session.inputs[feed.source]
            hop = feed.waves * feed.block
            rows = feed.steps - feed.span + 1 if feed.span > 1 else 1
            width = len(gain) - (rows - 1) * hop
            if len(x) > len(gain) or rows < 1 or not 0 < hop <= width or rows * width != len(out):
                raise LasearError(f"the model's {feed.source} input does not fit its graph")
            pointers = ffi.from_buffer(out), floats(x), floats(gain), floats(bias)
            jobs.append((*pointers, len(x), rows, width, hop, out.dtype == np.int8))
        self.jobs, self.job_count = ffi.new("lasear_feed[]", jobs), len(jobs)
        self._pointers = jobs  # they keep the arrays alive


class _History:
    """The earlier waves of one source, already in the order of the graph's input."""

    def __init__(self, feed: Feed) -> None:
        self.values = aligned_floats(feed.steps * feed.waves * feed.block)
        self._shift = self.values[: -feed.block], self.values[feed.block :]
        self._last = self.values.reshape(feed.steps, feed.waves, feed.block)[:, -1]
        self._padded = np.zeros((feed.steps, feed.block), np.float32)
        self._wave = self._padded.reshape(-1)[: feed.length]

    def append(self, wave: np.ndarray) -> None:
        # Moving everything one block down ages each wave. The oldest lands in the newest's place.
        ffi.memmove(*self._shift, self._shift[0].nbytes)
        self._wave[:] = wave
        self._last[:] = self._padded
