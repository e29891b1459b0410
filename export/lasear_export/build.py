"""Turns a training run into a model file."""

from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import numpy as np
from msgspec.structs import replace

from lasear.errors import LasearError
from lasear.frame import Frame
from lasear.levels import Levels
from lasear.modelfile import Manifest, ModelFile, write_model
from lasear.recording import Recording
from lasear.reference import answer_parts, frame_parts
from lasear_export.compile import plain_files, tuned_parts
from lasear_export.convert import graph_of, sources_of
from lasear_export.quantize import InFloat
from lasear_export.scoring import score, shortfall
from lasear_host.dataset import Dataset
from lasear_host.run import Run, validation_runs
from lasear_host.sequential import SequentialNetwork

_CALIBRATION_VALUES = 1 << 23  # of input; every layer's values for them are in memory at once
_CALIBRATION_RUNS = 2048
_CALIBRATION_RUNS_WITH_CONVS = 512  # their results are ten times their input
_REFERENCE_ANSWERS = 6

T = TypeVar("T")


def build_model(run: Run, source: Path, data: Dataset, path: Path) -> Manifest:
    """Write the model to `path`. If int8 falls short, try again with more of it in float."""
    if not all(value.isfinite().all() for value in run.network.state_dict().values()):
        raise LasearError(f"the training in {run.folder} diverged; train again, with a lower rate")
    for in_float in InFloat if run.about.recipe.design.convs else [InFloat.NOTHING]:
        manifest = _build(run, source, data, path, in_float)
        if not shortfall(manifest.scores, "tflite-int8"):
            break
    return manifest


def _build(run: Run, source: Path, data: Dataset, path: Path, in_float: InFloat) -> Manifest:
    """The file is written in drafts, since its answers and scores come from the file itself."""
    design = run.about.recipe.design
    feeds, parts = tuned_parts(graph_of(run.network), calibration_sources(run, data), in_float)
    parts |= run.arrays()
    held_out = np.isin(data.specimens, run.about.validation_specimens)
    validation = validation_runs(data, design, held_out)
    weights: tuple[float, ...] = ()
    if isinstance(run.network, SequentialNetwork):
        weights = tuple(run.network.evidence_weights.tolist())
    with Recording.open(source) as recording:
        frame_of = _frame_reader(recording)
        manifest = Manifest(
            network=design.name,
            rig=data.rig,
            classes=tuple(data.classes),
            waves=design.waves,
            blind_pulses=design.blind_pulses,
            simulated=data.simulated,
            pulses=len(data),
            unit=recording.header.unit,
            volts_per_count=_only(set(data.scales[~np.isnan(data.scales)].tolist())),
            full_scale_v=_only(data.full_scales_v),
            levels={} if data.rig.gated else _levels(data),
            feeds=feeds,
            features=design.features,
            evidence_weights=weights,
            default_backend="tflite-float",
            provenance=_provenance(run, source) | {"int8_keeps_in_float": in_float.value},
        )
        rows = _spread(np.unique(validation), manifest.blind_pulses + _REFERENCE_ANSWERS)
        parts |= frame_parts([_beginning(frame_of(row), data, row) for row in rows])
        write_model(path, manifest, parts)
        parts |= answer_parts(ModelFile(path))
        write_model(path, manifest, parts)
        trained = run.network.log_probabilities(data, validation).argmax(axis=1)
        scores = score(ModelFile(path), data, frame_of, validation, trained)
    default = "tflite-float" if shortfall(scores, "tflite-int8") else "tflite-int8"
    write_model(path, replace(manifest, scores=scores, default_backend=default), parts)
    return ModelFile(path).manifest


def build_plain(run: Run, data: Dataset, manifest: Manifest) -> dict[str, bytes]:
    """The whole network for other tools. Each file's description says what it takes and gives."""
    names = "network", "classes", "waves", "simulated", "rig", "provenance"
    description = msgspec.json.encode({name: getattr(manifest, name) for name in names})
    return plain_files(graph_of(run.network), calibration_sources(run, data), description.decode())


def calibration_sources(run: Run, data: Dataset) -> dict[str, np.ndarray]:
    """Windows from across the training specimens."""
    design = run.about.recipe.design
    runs = data.runs(design.blind_pulses + 1, np.isin(data.specimens, run.about.train_specimens))
    size = sum(values.size for values in sources_of(run.network, data, runs[:1]).values())
    most = _CALIBRATION_RUNS_WITH_CONVS if design.convs else _CALIBRATION_RUNS
    count = min(max(_CALIBRATION_VALUES // size, 16), most, len(runs))
    return sources_of(run.network, data, _spread(runs, count))


def _frame_reader(recording: Recording) -> Callable[[int], Frame]:
    """Reads the raw frame of a data set's row."""
    ids = [pulse_id for pulse_id, tags in recording.tags() if not tags.discarded]
    return lambda row: recording.pulse(ids[row]).frame


def _beginning(frame: Frame, data: Dataset, row: int) -> Frame:
    end = data.onsets[row] + data.rig.window_samples
    return replace(frame, samples=frame.samples if data.rig.gated else frame.samples[:end])


def _levels(data: Dataset) -> dict[str, Levels]:
    rows = {name: data.usable & (data.labels == i) for i, name in enumerate(data.classes)}
    return {
        name: Levels.of(data.peaks_v[own], data.noises_v[own], data.onsets[own])
        for name, own in rows.items()
    }


def _provenance(run: Run, source: Path) -> dict[str, Any]:
    return {
        "lasear": version("lasear"),
        "recording": source.name,
        "data_digest": run.about.data_digest,
        "recipe": msgspec.to_builtins(run.about.recipe),
        "epochs": len(run.about.history),
        "train_specimens": run.about.train_specimens,
        "validation_specimens": run.about.validation_specimens,
    }


def _spread(items: np.ndarray, count: int) -> np.ndarray:
    return items[np.linspace(0, len(items) - 1, count).round().astype(int)]


def _only(values: set[T]) -> T | None:
    return next(iter(values)) if len(values) == 1 else None
