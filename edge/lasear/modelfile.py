"""The model file: a zip of a manifest, graphs and arrays. Reading one loads no runtime."""

import hashlib
import io
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import Any

import msgspec
import numpy as np
from msgspec import Struct

from lasear.errors import LasearError
from lasear.features import FeatureSet
from lasear.levels import Levels
from lasear.rig import Rig

FORMAT_VERSION = 1
MAX_BYTES = 1 << 30  # unpacked; the paper's largest network takes 25 MB
_MANIFEST, _SEAL = "manifest.json", "manifest.sha256"
_MAX_MANIFEST_BYTES = 1 << 24
_METHODS = zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED


class Feed(Struct, frozen=True):
    """One input of a graph: `steps` x `waves` x `block` values, from the front end's `source`."""

    source: str  # also the input's name
    start: int
    length: int  # of each wave; zeros follow, up to steps x block
    waves: int
    steps: int
    block: int
    span: int  # the input has a row for every `span` successive steps, so its rows overlap


class Score(Struct, frozen=True):
    """How one back end did on the validation specimens, pulse by pulse."""

    balanced_accuracy: float
    agreement: float  # the share of its answers that the trained network also gave
    answers: int


class Manifest(Struct, frozen=True, kw_only=True):
    format_version: int = FORMAT_VERSION
    network: str
    rig: Rig
    classes: tuple[str, ...]
    waves: int
    blind_pulses: int  # usable pulses that get no answer after a reset
    simulated: bool  # whether any pulse of the training recording was
    pulses: int  # in the training recording
    unit: str | None = "V"
    volts_per_count: float | None = None  # of its counts, if they all had one scale
    full_scale_v: float | None = None  # likewise
    levels: dict[str, Levels] = {}  # of its pulses, by class; none if they came gated
    feeds: dict[str, list[Feed]]  # of the stage "push" and, if the graph is split, of "prepare"
    features: FeatureSet | None = None  # with these, the graph judges each wave alone, and ...
    evidence_weights: tuple[float, ...] = ()  # ... [n - 1] calibrates the sum of n waves' logits
    default_backend: str
    scores: dict[str, Score] = {}  # by back end
    provenance: dict[str, Any] = {}
    checksums: dict[str, str] = {}  # SHA-256 of every other member


class _Versioned(Struct):
    format_version: int


class ModelFile:
    """A model file whose every member has been checked. It holds nothing open."""

    def __init__(self, path: Path | str) -> None:
        self.path = Path(path)
        if not self.path.is_file():
            raise LasearError(f"there is no model at {self.path}")
        if not is_model(self.path):
            raise LasearError(f"{self.path} is not a model; `lasear export` makes one")
        with self._archive() as archive:
            text = archive.open(_MANIFEST).read(_MAX_MANIFEST_BYTES)
            version = msgspec.json.decode(text, type=_Versioned).format_version
            if version > FORMAT_VERSION:
                raise LasearError(
                    f"{self.path} has format version {version}, and this lasear reads up to "
                    f"{FORMAT_VERSION}; upgrade lasear"
                )
            self.digest = hashlib.sha256(text).hexdigest()
            if archive.open(_SEAL).read(100) != self.digest.encode():
                raise self._damaged("its manifest does not match its checksum")
            self.manifest = msgspec.json.decode(text, type=Manifest)
            for name in self.manifest.checksums:
                for _ in self._chunks(archive, name):
                    pass

    def read(self, name: str) -> bytes:
        with self._archive() as archive:
            return b"".join(self._chunks(archive, name))

    def array(self, name: str) -> np.ndarray:
        return np.load(io.BytesIO(self.read(f"{name}.npy")), allow_pickle=False)

    def arrays(self, folder: str) -> dict[str, np.ndarray]:
        """Those in one folder of the zip, by their names within it."""
        members = map(PurePosixPath, self.manifest.checksums)
        return {
            m.stem: self.array(f"{folder}/{m.stem}") for m in members if str(m.parent) == folder
        }

    def _chunks(self, archive: zipfile.ZipFile, name: str) -> Iterator[bytes]:
        checksum = hashlib.sha256()
        with archive.open(name) as member:
            while chunk := member.read(1 << 18):
                checksum.update(chunk)
                yield chunk
        if checksum.hexdigest() != self.manifest.checksums[name]:
            raise self._damaged(f"{name} does not match its checksum")

    @contextmanager
    def _archive(self) -> Iterator[zipfile.ZipFile]:
        try:
            with zipfile.ZipFile(self.path) as archive:
                size = sum(member.file_size for member in archive.infolist())
                if size > MAX_BYTES:
                    raise _too_large(self.path, size)
                if any(member.compress_type not in _METHODS for member in archive.infolist()):
                    raise zipfile.BadZipFile
                yield archive
        except (LasearError, PermissionError):
            raise
        except KeyError as error:
            raise self._damaged("a part of it is missing") from error
        # Between them, what zipfile raises for a changed header, and msgspec for changed text.
        except (
            zipfile.BadZipFile,
            zlib.error,
            msgspec.DecodeError,
            EOFError,
            OSError,
            RuntimeError,
            ValueError,
        ) as error:
            raise self._damaged("it is truncated or altered") from error

    def _damaged(self, how: str) -> LasearError:
        return LasearError(f"{self.path} is damaged: {how}; copy or export it again")


def is_model(path: Path | str) -> bool:
    """Whether the file begins as a model does, be it whole or not."""
    with Path(path).open("rb") as file:
        start = file.read(1024)
    return start.startswith(b"PK") and (
        _MANIFEST.encode() in start or Path(path).suffix == ".lasear"
    )


def write_model(path: Path, manifest: Manifest, parts: Mapping[str, bytes | np.ndarray]) -> None:
    """Write graphs (bytes) and arrays under their names. The same input gives the same bytes."""
    members = {}
    for name, part in parts.items():
        if isinstance(part, np.ndarray):
            np.save(buffer := io.BytesIO(), part, allow_pickle=False)
            name, part = f"{name}.npy", buffer.getvalue()
        members[name] = part
    if (size := sum(map(len, members.values()))) > MAX_BYTES - _MAX_MANIFEST_BYTES:
        raise _too_large("this model", size)
    checksums = {name: hashlib.sha256(data).hexdigest() for name, data in members.items()}
    text = msgspec.json.encode(msgspec.structs.replace(manifest, checksums=checksums))
    text = msgspec.json.format(text)
    members = {_MANIFEST: text, _SEAL: hashlib.sha256(text).hexdigest().encode()} | members
    with zipfile.ZipFile(path, "w") as archive:
        for name, data in members.items():
            archive.writestr(zipfile.ZipInfo(name), data)


def _too_large(what: Path | str, size: int) -> LasearError:
    return LasearError(f"{what} unpacks to {size:,} bytes, past a model's limit of {MAX_BYTES:,}")
