"""Times a model on this machine: the front end alone, then `push` and `prepare` by back end."""

import resource
import time
from collections.abc import Callable, Mapping, Sequence
from importlib.util import find_spec
from itertools import cycle, islice

import numpy as np
from msgspec import Struct, structs

from lasear.backends import CPU_BACKENDS
from lasear.classifier import Classifier
from lasear.errors import LasearError
from lasear.frame import Frame
from lasear.frontend import FrontEnd
from lasear.modelfile import ModelFile
from lasear.progress import progress
from lasear.reference import reference_frames

_DISTINCT_FRAMES = 64

_Stages = Mapping[str, Callable[[Frame], object]]  # called in turn for each pulse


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
    manifest, frames = model.manifest, _distinct_frames(model)

    def measure(stages: _Stages, backend: str | None) -> list[Timing]:
        found = _time(stages, backend, frames, pulses, 0)
        return found + _time(stages, backend, frames, paced_pulses, interval_ms / 1e3)

    scan = FrontEnd(manifest.rig).scan
    timings = measure(
        {"front end": lambda f: scan(f.samples, f.volts_per_count, f.full_scale_v)}, None
    )
    shares, resident_mb = {}, 0.0
    for backend in progress(backends, "timing", unit="back end"):
        stages = _stages(Classifier(model, backend, manifest.rig.gated), frames)
        timings += (own := measure(stages, backend))
        worst_us = sum(max(t.max_us for t in own if t.stage == stage) for stage in stages)
        shares[backend] = worst_us / 1e3 / interval_ms
        resident_mb = resident_mb or resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    return Benchmark(
        network=manifest.network,
        waves=manifest.waves,
        default_backend=manifest.default_backend,
        interval_ms=interval_ms,
        timings=sorted(timings, key=lambda timing: timing.paced),
        worst_share_of_interval=shares,
        peak_resident_mb=resident_mb,
    )


def _stages(classifier: Classifier, frames: list[Frame]) -> _Stages:
    """The classifier's two calls, with its history filled so that every push must answer."""

    def push(frame: Frame) -> None:
        if not classifier.push(frame.samples, frame.volts_per_count, frame.full_scale_v).tissue:
            raise LasearError(f"{classifier.backend} left a pulse unanswered, so it was not timed")

    for frame in islice(cycle(frames), classifier.waves + 2):
        classifier.push(frame.samples, frame.volts_per_count, frame.full_scale_v)
    classifier.prepare()
    return {"push": push, "prepare": lambda _: classifier.prepare()}


def _time(
    stages: _Stages, backend: str | None, frames: list[Frame], pulses: int, pause_s: float
) -> list[Timing]:
    times_us: dict[str, list[float]] = {stage: [] for stage in stages}
    for frame in islice(cycle(frames), pulses):
        if pause_s:
            time.sleep(pause_s)
        for stage, call in stages.items():
            start_ns = time.perf_counter_ns()
            call(frame)
            times_us[stage].append((time.perf_counter_ns() - start_ns) / 1e3)
    return [
        Timing(stage, backend, pause_s > 0, pulses, *np.percentile(own, [50, 99, 100]).tolist())
        for stage, own in times_us.items()
        if own
    ]


def _distinct_frames(model: ModelFile) -> list[Frame]:
    """Many frames from the reference ones, each with the end of its window damped at random."""
    rng, quarter = np.random.default_rng(0), model.manifest.rig.window_samples // 4
    varied = []
    for frame in islice(cycle(reference_frames(model)), _DISTINCT_FRAMES):
        samples = frame.samples.copy()
        ending = samples[-quarter:]
        ending[:] = ending.mean() + (ending - ending.mean()) * rng.uniform(0.9, 1, quarter)
        varied.append(structs.replace(frame, samples=samples))
    return varied
