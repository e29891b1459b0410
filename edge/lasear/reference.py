"""The reference pulses that a model file carries, and the check of a back end against them."""

import math
from collections.abc import Sequence

import numpy as np

from lasear.backends import CPU_BACKENDS, backend_named
from lasear.errors import LasearError
from lasear.frame import Frame
from lasear.listener import Listener
from lasear.modelfile import ModelFile
from lasear.runner import Runner


def frame_parts(frames: Sequence[Frame]) -> dict[str, np.ndarray]:
    """The parts of a model file that hold some usable frames."""
    scales = np.array([(f.volts_per_count, f.full_scale_v or math.inf) for f in frames])
    parts = {f"reference/frame{i}": frame.samples for i, frame in enumerate(frames)}
    return parts | {"reference/scales": scales}


def reference_frames(model: ModelFile) -> list[Frame]:
    scales = model.array("reference/scales").tolist()
    return [Frame(model.array(f"reference/frame{i}"), *scale) for i, scale in enumerate(scales)]


def answer_parts(model: ModelFile) -> dict[str, np.ndarray]:
    """The parts that hold the logits of a model's frames, and how far each precision may stray.

    Another processor rounds int8 differently, by about as much as int8 differs from float here.
    """
    logits = {name: _logits(model, Runner(model, b)) for name, b in CPU_BACKENDS.items()}
    exact = logits["tflite-float"]
    size = max(np.ptp(exact), np.abs(exact).max() / 100)
    rounding = max(np.abs(found - exact).max() for found in logits.values())
    return {
        "reference/logits": exact,
        "reference/tolerance.float": np.array(0.01 * size),  # a GPU may multiply with 10 bits
        "reference/tolerance.int8": np.array(0.05 * size + 3 * rounding),
    }


def check_reference(model: ModelFile, backend: str, runner: Runner) -> None:
    found, expected = _logits(model, runner), model.array("reference/logits")
    tolerance = model.array(f"reference/tolerance.{backend_named(backend).precision}")
    if found.shape != expected.shape or not (np.abs(found - expected) <= tolerance).all():
        raise LasearError(
            f"{backend} answers the reference pulses of {model.path} differently here than at "
            "export; choose another back end, or reinstall the runtime"
        )


def _logits(model: ModelFile, runner: Runner) -> np.ndarray:
    """A row for each reference frame that gets an answer."""
    listener, rows = Listener(model.manifest.rig, runner, model.manifest.features), []
    for frame in reference_frames(model):
        listener.hear(frame.samples, frame.volts_per_count, frame.full_scale_v)
        if listener.answered:
            rows.append(runner.outputs["logits"].copy())
    return np.array(rows)
