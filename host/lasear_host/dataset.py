"""A recording after the front end, in memory: what training, scoring and the audit work on."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby, islice
from pathlib import Path

import msgspec
import numpy as np

from lasear.errors import LasearError
from lasear.frame import Frame
from lasear.frontend import Fault, FrontEnd
from lasear.progress import progress
from lasear.recording import Recording, Tags
from lasear.rig import Rig

UNLABELLED = -1
_BATCH_SAMPLES = 1 << 20


@dataclass
class Dataset:
    """A row for each pulse that is not discarded, in order. Faulted rows hold zeros."""

    rig: Rig
    tags: list[Tags]
    faults: list[Fault | None]
    windows: np.ndarray  # (rows, window_samples) volts
    spectra: np.ndarray  # (rows, bins)
    onsets: np.ndarray  # -1 where the gate did not fire
    peaks_v: np.ndarray
    noises_v: np.ndarray
    scales: np.ndarray  # volts_per_count of each row; NaN where the frame holds floats
    full_scales_v: set[float | None]  # those that the frames state

    @classmethod
    def load(cls, path: Path, rig: Rig | None = None) -> "Dataset":
        """Gate a recording with its own rig or, to score it for a model, with the model's."""
        with Recording.open(path) as recording:
            if not len(recording):
                raise LasearError(f"{path} holds no pulses")
            if reason := recording.rig.why_unusable(recording.rig.frame_samples):
                raise LasearError(f"{path} cannot be used: {reason}")
            if rig is not None:
                rig.require_rate(recording.rig.sample_rate_hz, of=str(path))
                rig = msgspec.structs.replace(
                    rig, gated=recording.rig.gated, full_scale_v=recording.rig.full_scale_v
                )
            pulses = ((pulse.tags, pulse.frame) for pulse in recording.pulses())
            return cls.gate(rig or recording.rig, pulses, len(recording))

    @classmethod
    def gate(cls, rig: Rig, pulses: Iterable[tuple[Tags, Frame]], most: int) -> "Dataset":
        """Run the front end over a stream of at most `most` pulses."""
        front_end = FrontEnd(rig)
        tags: list[Tags] = []
        faults: list[Fault | None] = []
        full_scales_v = set()
        windows = np.zeros((most, rig.window_samples), np.float32)
        spectra = np.zeros((most, len(rig.bins)), np.float32)
        onsets, levels = np.zeros(most, int), np.zeros((3, most))
        for batch_tags, frames in _batches(progress(pulses, "gating", most)):
            scales = [frame.volts_per_count for frame in frames]
            samples = np.stack([frame.samples for frame in frames])
            batch = front_end.process_batch(samples, scales, frames[0].full_scale_v)
            rows = slice(len(tags), len(tags) + len(frames))
            usable = np.array([fault is None for fault in batch.faults])[:, None]
            np.copyto(windows[rows], batch.windows, where=usable)
            np.copyto(spectra[rows], batch.spectra, where=usable)
            onsets[rows] = batch.onsets
            levels[:2, rows] = batch.peaks_v, batch.noises_v
            levels[2, rows] = np.nan if samples.dtype.kind == "f" else scales
            tags += batch_tags
            faults += batch.faults
            full_scales_v.add(frames[0].full_scale_v)
        n = len(tags)
        peaks_v, noises_v, row_scales = levels[:, :n]
        return cls(
            rig, tags, faults, windows[:n], spectra[:n], onsets[:n], peaks_v, noises_v, row_scales,
            full_scales_v,
        )  # fmt: skip

    def __len__(self) -> int:
        return len(self.tags)

    @cached_property
    def classes(self) -> list[str]:
        return sorted({tags.label for tags in self.tags if tags.label is not None})

    @cached_property
    def labels(self) -> np.ndarray:
        """Each row's index in `classes`, or UNLABELLED."""
        index: dict[str | None, int] = {name: i for i, name in enumerate(self.classes)}
        return np.array([index.get(tags.label, UNLABELLED) for tags in self.tags], int)

    @cached_property
    def specimens(self) -> np.ndarray:
        """Each row's specimen, by name."""
        return np.array([tags.specimen for tags in self.tags])

    @cached_property
    def holes(self) -> np.ndarray:
        """Each row's hole, counted from 0 through the recording."""
        pairs = zip(self.tags, [None, *self.tags], strict=False)
        return np.cumsum([not tags.follows(previous) for tags, previous in pairs], dtype=int) - 1

    @cached_property
    def usable(self) -> np.ndarray:
        return np.array([fault is None for fault in self.faults], bool)

    @cached_property
    def simulated(self) -> bool:
        return any(tags.simulated for tags in self.tags)

    @property
    def rejected(self) -> dict[str, int]:
        """How many pulses each fault took out."""
        return dict(Counter(fault.value for fault in self.faults if fault))

    @cached_property
    def digest(self) -> str:
        """Identifies the pulses, their labels and their grouping, on any machine."""
        digest = hashlib.sha256(msgspec.json.encode([self.rig, self.tags, self.faults]))
        digest.update(self.windows.data)
        return digest.hexdigest()

    def runs(self, span: int, rows: np.ndarray | None = None, *, pure: bool = True) -> np.ndarray:
        """Every run of `span` usable pulses within a hole, as (runs, span) row numbers.

        Runs slide by one pulse and step over faulted ones, as `Classifier.push` does. `rows` is a
        mask of whole specimens. A pure run has one label throughout; only those train or score.
        """
        kept = np.flatnonzero(self.usable if rows is None else self.usable & rows)
        if len(kept) < span:
            return np.zeros((0, span), int)
        runs = np.lib.stride_tricks.sliding_window_view(kept, span)
        whole = self.holes[runs[:, 0]] == self.holes[runs[:, -1]]
        if pure:
            labels = self.labels[runs]
            whole &= (labels == labels[:, -1:]).all(axis=1) & (labels[:, -1] != UNLABELLED)
        return runs[whole]

    @cached_property
    def paired_spectra(self) -> np.ndarray:
        """For each row, the spectrum of the mean of its window and the usable one before it."""
        front_end = FrontEnd(msgspec.structs.replace(self.rig, gated=True, full_scale_v=None))
        spectra = np.zeros_like(self.spectra)
        for before, row in self.runs(2, pure=False):
            front_end.scan((self.windows[before] + self.windows[row]) / 2)
            spectra[row] = front_end.latest.spectrum
        return spectra


def _batches(pulses: Iterable[tuple[Tags, Frame]]) -> Iterator[tuple[list[Tags], list[Frame]]]:
    """Successive pulses whose frames stack into one array."""

    def layout(pulse: tuple[Tags, Frame]) -> tuple[int, np.dtype, float | None]:
        return len(pulse[1].samples), pulse[1].samples.dtype, pulse[1].full_scale_v

    for (length, _, _), alike in groupby(pulses, layout):
        while batch := list(islice(alike, _BATCH_SAMPLES // (length + 1) + 1)):
            yield [tags for tags, _ in batch], [frame for _, frame in batch]
