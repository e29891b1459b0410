"""Times a model on this machine: the front end alone, then `push` and `prepare` by back end."""

import resource
import time
from collections.abc import Callable, Iterator, Sequence
from importlib.util import find_spec
from itertools import cycle, islice

import numpy as np
from msgspec import Struct

from lasear.backends import CPU_BACKENDS
from lasear.classifier import Classifier
from lasear.errors import LasearError
from lasear.frame import Frame
from lasear.frontend import FrontEnd
from lasear.modelfile import ModelFile
from lasear.progress import progress
from lasear.reference import reference_frames

_DISTINCT_FRAMES = 64


class Timing(Struct, frozen=True):
    stage: str  # "front end", "push" (which includes the front end) or "prepare"
    backend: str | None
    paced: bool  # with a pulse interval of idleness before each pulse, so that caches are cold
    pulses: int
    p50_us: float
    p99_us: float
    max_us: float


class Benchmark(Struct, frozen=True):
    network: str
    waves: int
    default_backend: str
    interval_ms: float
    timings: list[Timing]
    worst_share_of_interval: dict[str, float]  # the slowest push plus the slowest prepare
    peak_resident_mb: float  # of this process, after the first back end


def installed_backends(model: ModelFile) -> list[str]:
    """The CPU back ends whose runtime is there, the model's default first."""
    names = dict.fromkeys([model.manifest.default_backend, *CPU_BACKENDS])
    return [name for name in names if name.startswith("tflite") or find_spec("onnxruntime")]


def benchmark(
    model: ModelFile, backends: Sequence[str], pulses: int, paced_pulses: int, interval_ms: float
) -> Benchmark:
    frames = _distinct(reference_frames(model))
    paces = [(pulses, 0.0), (paced_pulses, interval_ms / 1e3)][: 2 if paced_pulses else 1]
    timings, shares, resident_mb = [], {}, 0.0
    with progress(None, "timing", (pulses + paced_pulses) * (len(backends) + 1)) as bar:

        def measure(backend: str | None, *stages: tuple[str, Callable[[Frame], object]]) -> None:
            names, calls = zip(*stages, strict=True)
            for count, pause_s in paces:
                times_us = []
                for frame in islice(cycle(frames), count):
                    times_us.append(list(_timed(calls, frame, pause_s)))
                    bar.update()
                for name, column in zip(names, np.transpose(times_us), strict=True):
                    spread = np.percentile(column, [50, 99, 100]).round(1).tolist()
                    timings.append(Timing(name, backend, pause_s > 0, count, *spread))

        for backend in backends:
            measure(backend, *_stages(Classifier(model, backend, model.manifest.rig.gated), frames))
            own = [timing for timing in timings if timing.backend == backend]
            worst = (
                max(t.max_us for t in own if t.stage == stage) for stage in ("push", "prepare")
            )
            shares[backend] = sum(worst) / 1e3 / interval_ms
            resident_mb = resident_mb or resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        scan = FrontEnd(model.manifest.rig).scan
        measure(None, ("front end", lambda frame: scan(frame.samples, frame.volts_per_count)))
    manifest = model.manifest
    timings.sort(key=lambda timing: (timing.paced, timing.backend is not None))
    default = manifest.default_backend
    return Benchmark(
        manifest.network, manifest.waves, default, interval_ms, timings, shares, resident_mb
    )


def _stages(
    classifier: Classifier, frames: list[Frame]
) -> list[tuple[str, Callable[[Frame], object]]]:
    """The classifier's two calls, with its history filled so that every push must answer."""

    def push(frame: Frame) -> None:
        if classifier.push(frame.samples, frame.volts_per_count).tissue is None:
            raise LasearError(f"{classifier.backend} left a pulse unanswered, so it was not timed")

    for frame in islice(cycle(frames), classifier.blind_pulses + 2):
        classifier.push(frame.samples, frame.volts_per_count)
    classifier.prepare()
    return [("push", push), ("prepare", lambda _: classifier.prepare())]


def _timed(
    calls: Sequence[Callable[[Frame], object]], frame: Frame, pause_s: float
) -> Iterator[float]:
    if pause_s:
        time.sleep(pause_s)
    for call in calls:
        start_ns = time.perf_counter_ns()
        call(frame)
        yield (time.perf_counter_ns() - start_ns) / 1e3


def _distinct(frames: list[Frame]) -> list[Frame]:
    """Many frames from few. Each gets its own damped ending, which moves no onset."""
    rng = np.random.default_rng(0)
    varied = []
    for frame in islice(cycle(frames), _DISTINCT_FRAMES):
        samples = frame.samples.copy()
        ending = samples[-(len(samples) // 16 + 1) :]
        ending[:] = ending.mean() + (ending - ending.mean()) * rng.uniform(0.9, 1, len(ending))
        varied.append(Frame(samples, frame.volts_per_count))
    return varied
