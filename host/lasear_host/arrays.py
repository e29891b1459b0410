"""Named arrays with a JSON description, in one checksummed file and without pickle."""

import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import numpy as np

from lasear.errors import LasearError
from lasear.files import atomic_output

FORMAT_VERSION = 1

T = TypeVar("T")


def save_arrays(path: Path, about: object, arrays: Mapping[str, Any]) -> None:
    """Write or replace an .npz, whole or not at all."""
    description = np.frombuffer(msgspec.json.encode(about), np.uint8)
    with atomic_output(path, overwrite=True) as scratch:
        np.savez(scratch, format_version=FORMAT_VERSION, about=description, **arrays)


def load_arrays(path: Path, about: type[T]) -> tuple[T, dict[str, np.ndarray]]:
    try:
        with path.open("rb") as file, np.load(file) as stored:
            arrays = dict(stored)
        version = int(arrays.pop("format_version"))
        if version <= FORMAT_VERSION:
            return msgspec.json.decode(arrays.pop("about").tobytes(), type=about), arrays
    except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, RuntimeError, ValueError) as error:
        raise LasearError(f"{path} is damaged ({error}); restore it or make it again") from error
    raise LasearError(
        f"{path} has format version {version}, and this lasear reads up to {FORMAT_VERSION}; "
        f"upgrade lasear"
    )


def under(prefix: str, arrays: Mapping[str, Any]) -> dict[str, Any]:
    """Rename each array to `prefix/name`, so that several sets share a file."""
    return {f"{prefix}/{name}": array for name, array in arrays.items()}


def part(prefix: str, arrays: Mapping[str, Any]) -> dict[str, Any]:
    """The set that `under` put in."""
    start = f"{prefix}/"
    return {name[len(start) :]: array for name, array in arrays.items() if name.startswith(start)}
