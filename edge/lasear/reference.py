"""The reference pulses that a model file carries, and the check of a back end against them."""

from collections.abc import Iterator, Sequence

import numpy as np

from lasear.backends import backend_named
from lasear.errors import LasearError
from lasear.frame import Frame
from lasear.listener import Listener
from lasear.modelfile import ModelFile
from lasear.runner import Runner


def reference_frames(model: ModelFile) -> list[Frame]:
    """Successive usable pulses, each cut off soon after its window."""
    scales = model.array("reference/volts_per_count").tolist()
    return [Frame(model.array(f"reference/frame{i}"), scale) for i, scale in enumerate(scales)]


def answers(listener: Listener, runner: Runner, frames: Sequence[Frame]) -> Iterator[np.ndarray]:
    """The logits of each frame that gets any."""
    for frame in frames:
        listener.hear(frame.samples, frame.volts_per_count, None)
        if listener.answered:
            yield runner.outputs["logits"].copy()


def check_reference(model: ModelFile, backend: str, runner: Runner) -> None:
    """Refuse a back end whose logits are not, within the file's tolerance, those of export."""
    expected, tolerance = model.array(f"reference/{backend_named(backend).precision}")
    listener = Listener(model.manifest.rig, runner)
    found = np.array(list(answers(listener, runner, reference_frames(model))))
    if found.shape != expected.shape or not (np.abs(found - expected) <= tolerance).all():
        raise LasearError(
            f"{backend} answers the reference pulses of {model.path} differently here than at "
            "export; choose another back end, or reinstall the runtime"
        )
