"""Each file through the reader of its kind, many files on all cores."""

import math
import multiprocessing
import os
import signal
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future, ProcessPoolExecutor
from contextlib import contextmanager
from functools import partial
from importlib import import_module
from itertools import zip_longest
from pathlib import Path

from msgspec.structs import asdict

from lasear.errors import LasearError
from lasear.frame import Frame
from lasear.recording import Recording
from lasear.rig import RATE_TOLERANCE
from lasear_host.heap import reuse_freed_memory
from lasear_host.importing import authors, sheets
from lasear_host.importing.channel import Channel, Request, require_plausible
from lasear_host.importing.frames import resampled
from lasear_host.importing.plan import Item
from lasear_host.importing.units import base_unit

# Module and function, so that only the libraries of the formats at hand are loaded.
_READERS = {
    ".npz": "array_files.read_npz",
    ".npy": "array_files.read_npy",
    ".mat": "array_files.read_mat",
    ".h5": "array_files.read_hdf5",
    ".hdf5": "array_files.read_hdf5",
    ".hdf": "array_files.read_hdf5",
    ".tdms": "array_files.read_tdms",
    ".wav": "wav_files.read",
    ".trc": "vendor_files.read_trc",
    ".wfm": "vendor_files.read_wfm",
    ".isf": "vendor_files.read_isf",
    ".bin": "vendor_files.read_bin",
}
_TEXT_READER = "text_files.read"
_BEGINNING_BYTES = 2048
_FILES_FOR_WORKERS = 100
_BATCH_FILES, _BATCH_BYTES = 64, 4 << 20


def read_all(
    items: Sequence[Item], request: Request
) -> Generator[tuple[Item, Channel], None, None]:
    """The channels in order. Workers run only a few batches ahead, so memory stays flat."""
    workers = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    if len(items) < _FILES_FOR_WORKERS or not workers:
        yield from ((item, read(item.path, request)) for item in items)
        return
    ahead: deque[tuple[list[Item], Future[list[Channel]] | None]] = deque()

    def oldest() -> Iterable[tuple[Item, Channel]]:
        batch, job = ahead.popleft()
        return zip(batch, job.result() if job else [read(batch[0].path, request)], strict=True)

    reuse_freed_memory()  # forked workers inherit it
    with ProcessPoolExecutor(workers, initializer=_serve_parent) as pool:
        pool.submit(int)  # starts the workers before any recording is open
        for batch, size in _batches(items):
            paths = [item.path for item in batch]
            # A large file is read here instead, as a stream.
            job = pool.submit(_read_batch, paths, request) if size <= _BATCH_BYTES else None
            ahead.append((batch, job))
            if len(ahead) > 3 * workers:
                yield from oldest()
        while ahead:
            yield from oldest()


def read(
    path: Path, request: Request, reader: Callable[[Request], Channel] | None = None
) -> Channel:
    """A file's channel, with its rate and unit settled."""
    with _reporting(path):
        channel = reader(request) if reader else _reader(path)(path, request)
        rate = channel.sample_rate_hz = _rate(channel, request)
        channel.unit, size = _unit(channel, request)
    target = request.resample_hz
    if target and rate and not math.isclose(target, rate, rel_tol=RATE_TOLERANCE):
        channel.sample_rate_hz = target
        channel.frames = (resampled(frame, rate, target) for frame in channel.frames)
    channel.frames = _checked(path, channel.frames, size)
    return channel


def _reader(path: Path) -> Callable[[Path, Request], Channel]:
    if authors.is_theirs(path):
        return authors.read
    if (reader := _READERS.get(path.suffix.lower())) is None:
        with path.open("rb") as file:
            reader = _reader_by_content(path, file.read(_BEGINNING_BYTES))
    module, function = reader.split(".")
    return getattr(import_module(f"lasear_host.importing.{module}"), function)


def _reader_by_content(path: Path, beginning: bytes) -> str:
    if beginning.startswith(b"SQLite") or path.suffix == ".pulses":
        return "readers.read_recording"
    if sheets.is_exchange(beginning):
        return "sheets.read"
    return "vendor_files.read_trc" if b"WAVEDESC" in beginning[:64] else _TEXT_READER


def read_recording(path: Path, request: Request) -> Channel:
    def frames() -> Iterator[Frame]:
        with Recording.open(path) as recording:
            yield from (pulse.frame for pulse in recording.pulses(1, len(tags), discarded=True))

    with Recording.open(path) as recording:
        tags = [asdict(tags) for _, tags in recording.tags()]
    if not tags:
        raise LasearError("it holds no pulses")
    return Channel(
        name=None,
        frames=frames(),
        count=len(tags),
        sample_rate_hz=recording.rig.sample_rate_hz,
        unit=recording.header.unit,
        rig=recording.rig,
        tags=tags,
    )


def _rate(channel: Channel, request: Request) -> float | None:
    stated, given = channel.sample_rate_hz, request.sample_rate_hz
    if stated is None:
        return given or request.rig_rate_hz
    if not 0 < stated < 1e15:
        raise LasearError(f"it states a sample rate of {stated} Hz; a positive rate is expected")
    if given and not math.isclose(stated, given, rel_tol=RATE_TOLERANCE):
        raise LasearError(
            f"it states a sample rate of {stated:.10g} Hz, not {given:.10g}; "
            "leave out --sample-rate, or change the rate with --resample"
        )
    return given or float(f"{stated:.12g}")


def _unit(channel: Channel, request: Request) -> tuple[str | None, float]:
    stated = base_unit(channel.unit)
    if stated[0] is None:
        return base_unit(request.unit or channel.usual_unit)
    if request.unit and base_unit(request.unit)[0] != stated[0]:
        raise LasearError(f"it is in {channel.unit}, not {request.unit}; leave out --unit")
    return stated


def _checked(path: Path, frames: Iterable[Frame], size: float) -> Iterator[Frame]:
    """The frames in the base unit, and any error that reading them brings as one line."""
    with _reporting(path):
        for frame in frames:
            require_plausible(1, max(len(frame.samples), 1), 0, 0)
            full_scale_v = frame.full_scale_v and frame.full_scale_v * size
            yield Frame(frame.samples, frame.volts_per_count * size, full_scale_v)


@contextmanager
def _reporting(path: Path) -> Iterator[None]:
    try:
        yield
    except (ModuleNotFoundError, FileNotFoundError, PermissionError):
        raise
    except LasearError as error:
        raise LasearError(str(error) if str(path) in str(error) else f"{path}: {error}") from error
    except Exception as error:  # each library has its own for a damaged file
        detail = str(error)[:200] or type(error).__name__
        raise LasearError(
            f"{path} cannot be read ({detail}); it is truncated, damaged or of another kind"
        ) from error


def _batches(items: Sequence[Item]) -> Iterator[tuple[list[Item], int]]:
    batch: list[Item] = []
    total = 0
    for item in items:
        size = item.path.stat().st_size
        if batch and (len(batch) == _BATCH_FILES or total + size > _BATCH_BYTES):
            yield batch, total
            batch, total = [], 0
        batch.append(item)
        total += size
    yield batch, total


def _read_batch(paths: list[Path], request: Request) -> list[Channel]:
    channels = []
    for path, reader in zip_longest(paths, _text_readers(paths)):
        channels.append(channel := read(path, request, reader))
        channel.frames = list(channel.frames)
    return channels


def _text_readers(paths: list[Path]) -> list[Callable[[Request], Channel]]:
    """For a batch of text captures that can be parsed as one, what makes each a channel."""
    if any(path.suffix.lower() in _READERS for path in paths):
        return []
    from lasear_host.importing.text_files import from_table
    from lasear_host.importing.text_table import read_alike

    texts = [path.read_bytes() for path in paths]
    kinds = set(map(_reader_by_content, paths, (text[:_BEGINNING_BYTES] for text in texts)))
    tables = read_alike(texts) if kinds == {_TEXT_READER} else None
    return [partial(from_table, table) for table in tables or ()]


def _serve_parent() -> None:
    """Leave Ctrl-C to the parent, and end with it even if it is killed."""

    def watch() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()
