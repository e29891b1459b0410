"""A recording in the exchange layout, for NumPy, MATLAB, HDF5 or a spreadsheet.

Each writer takes the columns that describe the pulses, and the samples as a stream.
"""

import csv
import struct
import zipfile
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from lasear.errors import LasearError
from lasear.files import atomic_output, require_apart, require_vacant
from lasear.progress import progress
from lasear.recording import Recording
from lasear_host.importing.sheets import as_text

MAX_MAT_BYTES = 2**31 - 1024  # MATLAB's limit for one variable
_BLOCK_BYTES = 1 << 24
# The class of a MATLAB array, and the type of its data element.
_MAT_TYPES = {
    "i1": (8, 1),
    "u1": (9, 2),
    "i2": (10, 3),
    "u2": (11, 4),
    "i4": (12, 5),
    "u4": (13, 6),
    "i8": (14, 12),
    "u8": (15, 13),
    "f2": (7, 7),
    "f4": (7, 7),
    "f8": (6, 9),
}


class _Waves:
    """The samples as one matrix. Shorter frames are filled up with zeros."""

    def __init__(self, recording: Recording, lengths: list[int], dtypes: list[str]) -> None:
        self._recording = recording
        self.shape = len(lengths), max(lengths)
        widest = np.result_type(*set(dtypes))
        self.dtype = np.dtype("<f4" if widest == np.float16 else widest).newbyteorder("<")

    def frames(self) -> Iterator[np.ndarray]:
        pulses = self._recording.pulses(1, self.shape[0], discarded=True)
        return (pulse.frame.samples for pulse in progress(pulses, "writing", self.shape[0]))

    def blocks(self) -> Iterator[tuple[int, np.ndarray]]:
        """(first row, rows)."""
        frames, (count, samples) = self.frames(), self.shape
        step = max(_BLOCK_BYTES // max(samples * self.dtype.itemsize, 1), 1)
        for start in range(0, count, step):
            block = np.zeros((min(step, count - start), samples), self.dtype)
            for row, frame in zip(block, islice(frames, len(block)), strict=True):
                row[: len(frame)] = frame
            yield start, block


def convert(source: Path, out: Path, overwrite: bool = False) -> dict[str, Any]:
    """Write a recording's pulses, though not a run's log, in the format that `out` names."""
    if (write := _WRITERS.get(out.suffix.lower())) is None:
        raise LasearError(f"{out} must end in one of {', '.join(_WRITERS)}")
    require_vacant(out, overwrite)
    require_apart(out, source)
    with Recording.open(source) as recording:
        if not len(recording):
            raise LasearError(f"{source} holds no pulses")
        columns, waves = _described(recording)
        with atomic_output(out, overwrite) as scratch:
            write(scratch, columns, waves)
    pulses, samples = waves.shape
    simulated = bool(np.any(columns["simulated"]))
    return {"path": out, "pulses": pulses, "samples": samples, "simulated": simulated}


def _described(recording: Recording) -> tuple[dict[str, Any], _Waves]:
    """A list for each column that says anything; a single value where one holds for all."""
    rows = [
        (
            *(tags.label or "", tags.specimen, tags.hole, tags.pulse, tags.day or ""),
            np.nan if tags.time_s is None else tags.time_s,
            *(tags.simulated, tags.discarded, _json(tags.meta) if tags.meta else ""),
            *(frame.volts_per_count, frame.full_scale_v or np.nan),
            *(len(frame.samples), frame.samples.dtype.name),
        )
        for pulse in progress(recording.pulses(discarded=True), "reading", len(recording))
        for tags, frame in [(pulse.tags, pulse.frame)]
    ]
    names = "label specimen hole pulse day time_s simulated discarded meta"
    names += " volts_per_count full_scale_v length dtype"
    columns: dict[str, Any] = dict(
        zip(names.split(), map(list, zip(*rows, strict=True)), strict=True)
    )
    waves = _Waves(recording, columns["length"], columns["dtype"])
    blank = {"day": "", "time_s": np.nan, "discarded": False, "meta": "", "full_scale_v": np.nan}
    for name, nothing in (blank | {"length": waves.shape[1], "dtype": waves.dtype.name}).items():
        if set(columns[name]) == {nothing}:
            del columns[name]
    for name in ("simulated", "volts_per_count"):
        if len(set(columns[name])) == 1:
            columns[name] = columns[name][0]
    rig = recording.rig
    single = {"rig": _json(rig), "unit": recording.header.unit or ""}
    return columns | single | {"sample_rate_hz": rig.sample_rate_hz}, waves


def _json(value: object) -> str:
    return msgspec.json.encode(value).decode()


def _write_npz(path: Path, columns: dict[str, Any], waves: _Waves) -> None:
    with zipfile.ZipFile(path, "w") as archive:
        with archive.open("waves.npy", "w", force_zip64=True) as member:
            header = {"descr": waves.dtype.str, "fortran_order": False, "shape": waves.shape}
            np.lib.format.write_array_header_1_0(member, header)
            for _, block in waves.blocks():
                member.write(block.tobytes())
        for name, values in columns.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, np.array(values))


def _write_hdf5(path: Path, columns: dict[str, Any], waves: _Waves) -> None:
    import h5py

    with h5py.File(path, "w") as file:
        for name, values in columns.items():
            file.create_dataset(name, data=values)
        matrix = file.create_dataset("waves", waves.shape, waves.dtype)
        for start, block in waves.blocks():
            matrix[start : start + len(block)] = block


def _write_mat(path: Path, columns: dict[str, Any], waves: _Waves) -> None:
    """SciPy writes the columns. It would need all of `waves` in memory twice, so that is added."""
    import scipy.io

    (count, samples), itemsize = waves.shape, waves.dtype.itemsize
    size = count * samples * itemsize
    if size > MAX_MAT_BYTES:
        raise LasearError(
            f"the samples take {size:,} bytes, and a .mat file holds {MAX_MAT_BYTES:,}; "
            "convert to .h5, which MATLAB reads with h5read"
        )
    cells = {
        name: np.array(values, object)
        for name, values in columns.items()
        if isinstance(values, list) and isinstance(values[0], str)
    }
    array_class, data_type = _MAT_TYPES[waves.dtype.str[1:]]
    padded = -(-size // 8) * 8
    with path.open("wb") as file:
        scipy.io.savemat(file, columns | cells, oned_as="column")
        # A level 5 matrix: its tag, then flags, dimensions, name and data, each with a tag.
        file.write(struct.pack("<2I", 14, 56 + padded))
        file.write(struct.pack("<4I", 6, 8, array_class, 0))
        file.write(struct.pack("<4I", 5, 8, count, samples))
        file.write(struct.pack("<2I8s2I", 1, 5, b"waves", data_type, size))
        origin = file.tell()
        file.truncate(origin + padded)
        for start, block in waves.blocks():
            for sample, column in enumerate(np.ascontiguousarray(block.T)):
                file.seek(origin + (sample * count + start) * itemsize)
                file.write(column.data)


def _write_csv(path: Path, columns: dict[str, Any], waves: _Waves) -> None:
    columns = {"dtype": waves.dtype.name} | columns
    columns = dict(
        sorted(columns.items(), key=lambda c: (c[0] == "sample_rate_hz", c[0] == "dtype"))
    )
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.writer(file)
        writer.writerow([*columns, *(f"s{i}" for i in range(waves.shape[1]))])
        for row, frame in enumerate(waves.frames()):
            values = [v[row] if isinstance(v, list) else v for v in columns.values()]
            # As text, a float32 has its own few digits, not those of the double nearest to it.
            samples = frame.astype(str) if frame.dtype == np.float32 else frame
            writer.writerow([*map(_cell, values), *samples.tolist()])
            columns["rig"] = ""  # once is enough


def _cell(value: object) -> object:
    if isinstance(value, str):
        return as_text(value)
    return "" if value != value else int(value) if isinstance(value, bool) else value


_WRITERS: dict[str, Callable[[Path, dict[str, Any], _Waves], None]] = {
    ".npz": _write_npz,
    ".mat": _write_mat,
    ".h5": _write_hdf5,
    ".hdf5": _write_hdf5,
    ".csv": _write_csv,
}
