"""NumPy, MATLAB, HDF5 and TDMS files, each opened as a set of variables."""

import logging
import math
import re
import warnings
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np

from lasear.errors import LasearError
from lasear_host.importing.channel import Channel, Request
from lasear_host.importing.variables import Name, Variables, from_variables

_BEST_COMPRESSION = 1100  # deflate reaches 1032 to 1, on zeros


class _StoredArray:
    """An array in the .npy format, read a row at a time so that it never has to fit in memory."""

    def __init__(self, name: str, opener: Callable[[], IO[bytes]], size: int) -> None:
        self._open = opener
        with opener() as stream:
            is_first_version = np.lib.format.read_magic(stream) == (1, 0)
            read = getattr(np.lib.format, f"read_array_header_{1 if is_first_version else 2}_0")
            self.shape, self._by_column, self.dtype = read(stream)
            self._start = stream.tell()
        if self.dtype.hasobject:
            raise LasearError(
                f"{name} holds pickled objects, which could run code; save it with .astype(str)"
            )
        _require_room(name, self, size - self._start)

    def __array__(self, dtype: object = None, copy: object = None) -> np.ndarray:
        with self._open() as stream:
            return np.lib.format.read_array(stream)

    def __iter__(self) -> Iterator[np.ndarray]:
        if self._by_column:
            yield from np.asarray(self)
            return
        with self._open() as stream:
            stream.read(self._start)
            for _ in range(self.shape[0]):
                yield np.frombuffer(stream.read(self.shape[1] * self.dtype.itemsize), self.dtype)


def read_npy(path: Path, request: Request) -> Channel:
    array = _StoredArray("it", lambda: path.open("rb"), path.stat().st_size)
    if array.dtype.names:
        table = np.asarray(array)
        return from_variables({(name,): table[name] for name in array.dtype.names}, request, ".")
    return from_variables({("array",): array}, request, ".")


def read_npz(path: Path, request: Request) -> Channel:
    def opener(member: str) -> Callable[[], IO[bytes]]:
        def open_member() -> IO[bytes]:
            with zipfile.ZipFile(path) as archive:  # the member keeps the file open
                return archive.open(member)

        return open_member

    with zipfile.ZipFile(path) as archive:
        members = [member for member in archive.infolist() if member.filename.endswith(".npy")]
    variables: dict[Name, Any] = {}
    for member in members:
        name = member.filename.removesuffix(".npy")
        room = min(member.file_size, _BEST_COMPRESSION * path.stat().st_size)
        variables[(name,)] = _StoredArray(name, opener(member.filename), room)
    return from_variables(variables, request, ".")


def read_hdf5(path: Path, request: Request) -> Channel:
    import h5py

    # The arrays are read later; the file closes when the last of them is dropped.
    return from_variables(_hdf5_variables(h5py.File(path, "r"), path), request, "/")


def read_mat(path: Path, request: Request) -> Channel:
    return from_variables(matlab_variables(path), request, ".")


def read_tdms(path: Path, request: Request) -> Channel:
    import nptdms

    for module in ("reader", "tdms_segment"):
        logging.getLogger(f"nptdms.{module}").addFilter(_refuse_partial_tdms)
    file = nptdms.TdmsFile.read(path)
    variables = _attributes((), file.properties)
    for group in file.groups():
        variables |= _attributes((group.name,), group.properties)
        for channel in group.channels():
            name = group.name, channel.name
            variables |= {name: channel[:]} | _attributes(name, channel.properties)
    return from_variables(variables, request, "/")


def _refuse_partial_tdms(record: logging.LogRecord) -> bool:
    """npTDMS reads on where a size is wrong, and says so only in its log."""
    if re.search("chunk size|less data|unknown size|Last segment", record.getMessage()):
        raise LasearError("it declares more samples than it holds; it is truncated or damaged")
    return False


def matlab_variables(path: Path) -> Variables:
    import h5py
    import scipy.io

    if h5py.is_hdf5(path):
        import pymatreader

        with h5py.File(path, "r") as file:
            _hdf5_variables(file, path)  # for its check of the sizes
        return dict(_flattened((), pymatreader.read_mat(str(path))))
    for name, shape, _ in scipy.io.whosmat(path):
        if math.prod(map(int, shape)) > _BEST_COMPRESSION * path.stat().st_size:
            raise _too_large(name, shape)
    # MATLAB saves whole-numbered doubles in an integer type, whose limits are not an ADC's.
    with warnings.catch_warnings():
        warnings.simplefilter("error", np.exceptions.ComplexWarning)
        return dict(_flattened((), scipy.io.loadmat(path, mat_dtype=True, simplify_cells=True)))


def _flattened(owner: Name, struct: dict[str, Any]) -> Iterator[tuple[Name, np.ndarray]]:
    for field, value in struct.items():
        name = (*owner, field)
        is_cell = isinstance(value, list) or getattr(value, "dtype", None) == np.dtype(object)
        cells = list(value if isinstance(value, list) else np.ravel(value)) if is_cell else []
        if isinstance(value, dict):
            yield from _flattened(name, value)
        elif cells and all(isinstance(cell, dict) for cell in cells):
            yield from _flattened(name, {str(i): cell for i, cell in enumerate(cells, 1)})
        elif is_cell:
            if all(np.size(cell) <= 1 for cell in cells):  # names, some of which may be empty
                yield name, np.array([c if np.size(c) else "" for c in cells], object)
            else:
                for i, cell in enumerate(cells, 1):
                    yield (*owner, f"{field}{{{i}}}", field), np.asarray(cell)
        elif not field.startswith("__"):
            yield name, np.asarray(value)


def _hdf5_variables(file: Any, path: Path) -> Variables:
    import h5py

    variables = _attributes((), file.attrs)

    def visit(where: str, node: Any) -> None:
        name = tuple(where.split("/"))
        if isinstance(node, h5py.Dataset) and node.shape is not None:
            if node.external or node.is_virtual:
                raise LasearError(f"{where} lies in another file; save it into this one")
            _require_room(where, node, _BEST_COMPRESSION * path.stat().st_size)
            if node.dtype.names and node.size > 1:
                variables.update(((*name, field), node[field]) for field in node.dtype.names)
            else:
                variables[name] = node
        variables.update(_attributes(name, node.attrs))

    file.visititems(visit)
    return variables


def _attributes(owner: Name, attributes: Any) -> dict[Name, Any]:
    arrays = {(*owner, name): np.asarray(value) for name, value in attributes.items()}
    return {name: array for name, array in arrays.items() if array.size == 1}


def _require_room(name: str, array: Any, room_bytes: int) -> None:
    if math.prod(array.shape) * array.dtype.itemsize > room_bytes:
        raise _too_large(name, array.shape)


def _too_large(name: str, shape: tuple[int, ...]) -> LasearError:
    size = " x ".join(f"{length:,}" for length in shape)
    return LasearError(
        f"{name} is declared as {size}, more than the file can hold; it is truncated or damaged"
    )
