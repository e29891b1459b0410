"""The recording: one SQLite file that is both a data set and the log of a run.

Frames, their tags and the log lie in separate tables, so that listing a recording reads no samples.
Every row carries a checksum, because SQLite itself does not notice a changed byte in a value.
"""

import sqlite3
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import chain
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import numpy as np

from lasear.errors import LasearError
from lasear.files import atomic_output, require_vacant
from lasear.frame import Frame
from lasear.rig import Rig

FORMAT_VERSION = 1
_APPLICATION_ID = int.from_bytes(b"LSER", "big")
_CHECKED_ROW = "id INTEGER PRIMARY KEY, body TEXT NOT NULL, crc INTEGER NOT NULL"
_SCHEMA = (
    f"CREATE TABLE header ({_CHECKED_ROW})",
    f"CREATE TABLE tags ({_CHECKED_ROW})",
    f"CREATE TABLE frames ({_CHECKED_ROW}, samples BLOB NOT NULL)",
    f"CREATE TABLE log ({_CHECKED_ROW}, kind TEXT NOT NULL, pulse_id INTEGER)",
    "CREATE INDEX log_by_kind ON log (kind)",
    "CREATE INDEX log_by_pulse ON log (pulse_id)",
)
_LAST_ID = 2**63 - 1

T = TypeVar("T")


class Tags(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """What is known about a pulse besides its sound."""

    specimen: str
    hole: str  # unique within its specimen
    pulse: int  # counted from 0 within its hole
    label: str | None = None
    day: str | None = None
    time_s: float | None = None  # Unix time of the capture
    simulated: bool = False
    discarded: bool = False  # kept in the file, left out of training and scoring
    meta: dict[str, Any] = {}  # free, such as the animal or the pulse energy

    def follows(self, previous: "Tags | None") -> bool:
        """Whether this pulse continues the hole of the pulse stored before it."""
        return (
            previous is not None
            and (self.specimen, self.hole) == (previous.specimen, previous.hole)
            and self.pulse > previous.pulse
        )


class StoredPulse(msgspec.Struct, frozen=True):
    id: int  # counted from 1, in the order of recording
    tags: Tags
    frame: Frame


class LogEntry(msgspec.Struct, frozen=True, omit_defaults=True):
    """A decision or event of a run."""

    kind: str
    time_s: float
    data: dict[str, Any] = {}
    pulse_id: int | None = None


class Header(msgspec.Struct, frozen=True):
    rig: Rig
    unit: str | None = "V"  # of samples x volts_per_count; None where the source stated none
    meta: dict[str, Any] = {}


class _Layout(msgspec.Struct, frozen=True, omit_defaults=True):
    dtype: str
    volts_per_count: float
    full_scale_v: float | None = None


class Recording:
    """An open recording. Use `create`, `begin` or `open`, each as a context manager.

    What a writer adds is kept at each `commit` and when the block ends well; an exception drops
    whatever came after the last commit. Use a recording from one thread at a time.
    """

    def __init__(self, path: Path, connection: sqlite3.Connection) -> None:
        self.path = path
        self._db = connection
        with self._reporting():
            self._require_whole()
            rows = connection.execute("SELECT id, body, crc FROM header").fetchall()
        if len(rows) != 1:
            raise self._damaged("it has no header")
        self.header = self._decode(Header, "the header", *rows[0])
        self.rig = self.header.rig

    @classmethod
    @contextmanager
    def create(
        cls, path: Path | str, header: Header | Rig, *, overwrite: bool = False
    ) -> Iterator["Recording"]:
        """A new recording that appears at `path` whole, when the block ends."""
        path = Path(path)
        require_vacant(path, overwrite)
        if path.exists():
            require_idle(path)  # or SQLite would apply a killed writer's side file to the new one
        with atomic_output(path, overwrite) as scratch:
            db = sqlite3.connect(scratch)
            db.executescript(
                f"PRAGMA synchronous = OFF; PRAGMA page_size = 8192; {'; '.join(_SCHEMA)};"
                f"PRAGMA application_id = {_APPLICATION_ID}; PRAGMA user_version = {FORMAT_VERSION}"
            )
            body = _encode(header if isinstance(header, Header) else Header(header))
            db.execute("INSERT INTO header VALUES (1, ?, ?)", (body, _checksum(1, body)))
            with cls(path, db) as recording:
                yield recording

    @classmethod
    def begin(
        cls, path: Path | str, header: Header | Rig, *, overwrite: bool = False
    ) -> "Recording":
        """A new recording for a live run: see `go_live`."""
        with cls.create(path, header, overwrite=overwrite):
            pass
        return cls.open(path, write=True).go_live()

    @classmethod
    def open(cls, path: Path | str, *, write: bool = False) -> "Recording":
        """An existing recording. Opening and closing one whose writer was killed settles it."""
        path = Path(path)
        if not path.is_file():
            raise LasearError(f"there is no recording at {path}")
        try:
            db = sqlite3.connect(
                f"{path.resolve().as_uri()}?mode=rw", uri=True, check_same_thread=False
            )
        except sqlite3.Error as error:
            raise LasearError(f"{path} cannot be opened: {error}") from error
        try:
            db.execute(f"PRAGMA query_only = {not write}")
            return cls(path, db)
        except BaseException:
            db.close()
            raise

    def go_live(self) -> "Recording":
        """Let others read during writing; each commit then survives a kill or a power cut."""
        with self._reporting():
            # Only a read takes the lock that keeps a closing reader from switching the mode back.
            for _ in range(10):
                self._db.executescript("PRAGMA journal_mode = WAL; SELECT id FROM header")
                if self._logs_ahead():
                    return self
        raise LasearError(f"{self.path} cannot be written live here; choose a local disk")

    def _logs_ahead(self) -> bool:
        return bool(self._db.execute("PRAGMA journal_mode").fetchone() == ("wal",))

    def __enter__(self) -> "Recording":
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        try:
            if failure is None:
                self.commit()
        finally:
            self.close()

    def close(self) -> None:
        """Drop what is not committed. The last to close folds the side files into the one."""
        with suppress(sqlite3.Error):  # another process has it open, or the medium is read-only
            self._db.rollback()
            if self._logs_ahead():
                self._db.executescript("PRAGMA busy_timeout = 0; PRAGMA journal_mode = DELETE")
        self._db.close()

    def commit(self) -> None:
        with self._reporting():
            self._db.commit()

    def append(self, tags: Tags, frame: Frame) -> int:
        """Add a pulse and return its id."""
        dtype = frame.samples.dtype.newbyteorder("<")
        samples = np.ascontiguousarray(frame.samples, dtype).data
        full_scale_v = None if frame.full_scale_v is None else float(frame.full_scale_v)
        layout = _encode(_Layout(dtype.str, float(frame.volts_per_count), full_scale_v))
        pulse_id = len(self) + 1
        with self._reporting():
            self._db.execute(
                "INSERT INTO frames VALUES (?, ?, ?, ?)",
                (pulse_id, layout, _checksum(pulse_id, layout, samples), samples),
            )
        self.retag(pulse_id, tags)
        return pulse_id

    def retag(self, pulse_id: int, tags: Tags) -> None:
        """Replace a pulse's tags. Nothing ever changes a stored frame."""
        body = _encode(tags)
        with self._reporting():
            self._db.execute(
                "REPLACE INTO tags VALUES (?, ?, ?)", (pulse_id, body, _checksum(pulse_id, body))
            )

    def log(self, entry: LogEntry) -> None:
        entry_id, body = self.log_length() + 1, _encode(entry)
        with self._reporting():
            self._db.execute(
                "INSERT INTO log VALUES (?, ?, ?, ?, ?)",
                (entry_id, body, _checksum(entry_id, body), entry.kind, entry.pulse_id),
            )

    def __len__(self) -> int:
        """The number of pulses, discarded ones included. Their ids run from 1 to this."""
        return self._last_id("frames")

    def log_length(self) -> int:
        return self._last_id("log")

    def tags(self, first: int = 1, last: int = _LAST_ID) -> Iterator[tuple[int, Tags]]:
        """(id, tags) of the pulses `first` to `last`, discarded ones included."""
        for row in self._rows("tags", first, min(last, len(self))):
            yield row[0], self._decode(Tags, f"pulse {row[0]}", *row)

    def pulses(
        self, first: int = 1, last: int = _LAST_ID, *, discarded: bool = False
    ) -> Iterator[StoredPulse]:
        """The pulses `first` to `last`, one at a time; the discarded ones only if asked for."""
        last = min(last, len(self))
        frames = self._rows("frames", first, last)
        for (pulse_id, tags), row in zip(self.tags(first, last), frames, strict=True):
            if discarded or not tags.discarded:
                layout = self._decode(_Layout, f"pulse {pulse_id}", *row)
                samples = np.frombuffer(row[3], layout.dtype)
                frame = Frame(samples, layout.volts_per_count, layout.full_scale_v)
                yield StoredPulse(pulse_id, tags, frame)

    def pulse(self, pulse_id: int) -> StoredPulse:
        if not 1 <= pulse_id <= len(self):
            raise LasearError(f"{self.path} has pulses 1 to {len(self)}, not {pulse_id}")
        return next(self.pulses(pulse_id, pulse_id, discarded=True))

    def entries(
        self,
        *,
        after: int = 0,
        kind: str | None = None,
        pulse_ids: range | None = None,
        newest_first: bool = False,
    ) -> Iterator[tuple[int, LogEntry]]:
        """(id, entry) from the log in order: past id `after`, of one kind, about some pulses."""
        if kind is None and pulse_ids is None and not newest_first:
            rows = self._rows("log", after + 1, self.log_length())
        else:
            rows = self._log_rows(after, kind, pulse_ids, newest_first)
        for row in rows:
            yield row[0], self._decode(LogEntry, f"log entry {row[0]}", *row)

    def require_sound_log(self) -> None:
        """No checksum covers the log's indexes, and through a damaged one entries go missing."""
        with self._reporting():
            if self._db.execute("PRAGMA integrity_check(log)").fetchall() != [("ok",)]:
                raise self._damaged("its log is altered")

    def _log_rows(
        self, after: int, kind: str | None, pulse_ids: range | None, newest_first: bool
    ) -> Iterator[Any]:
        conditions: dict[str, list[object]] = {"id > ?": [after]}
        if kind is not None:
            conditions["kind = ?"] = [kind]
        if pulse_ids is not None:
            conditions["pulse_id >= ? AND pulse_id < ?"] = [pulse_ids.start, pulse_ids.stop]
        index = "" if pulse_ids is None else "INDEXED BY log_by_pulse"  # the narrower one
        query = (
            f"SELECT id, body, crc FROM log {index} WHERE {' AND '.join(conditions)} "
            f"ORDER BY id {'DESC' if newest_first else 'ASC'}"
        )
        with self._reporting():
            # Not `yield from`: closing this would then close a cursor that may have no connection.
            for row in self._db.execute(query, [*chain(*conditions.values())]):  # noqa: UP028
                yield row

    def _rows(self, table: str, first: int, last: int) -> Iterator[Any]:
        """The rows with ids `first` to `last`, none of which may be missing."""
        expected = max(first, 1)
        with self._reporting():
            columns = "id, body, crc, samples" if table == "frames" else "id, body, crc"
            query = f"SELECT {columns} FROM {table} WHERE id BETWEEN ? AND ? ORDER BY id"
            for row in self._db.execute(query, (first, last)):
                if row[0] != expected:
                    break
                yield row
                expected += 1
        if expected <= last:
            raise self._damaged(f"row {expected} of its {table} is missing")

    def _last_id(self, table: str) -> int:
        with self._reporting():
            return int(self._db.execute(f"SELECT max(id) FROM {table}").fetchone()[0] or 0)

    def _decode(self, kind: type[T], what: str, row_id: int, body: str, crc: int, *rest: Any) -> T:
        with suppress(AttributeError, TypeError, msgspec.DecodeError):  # even a type was altered
            if crc == _checksum(row_id, body, *rest):
                return msgspec.json.decode(body, type=kind)
        raise self._damaged(f"{what} does not match its checksum")

    def _require_whole(self) -> None:
        application, version, pages, page_size, journal = (
            self._db.execute(f"PRAGMA {name}").fetchone()[0]
            for name in (
                "application_id",
                "user_version",
                "page_count",
                "page_size",
                "journal_mode",
            )
        )
        if application != _APPLICATION_ID:
            raise self._foreign()
        if version > FORMAT_VERSION:
            raise LasearError(
                f"{self.path} has format version {version}, and this lasear reads up to "
                f"{FORMAT_VERSION}; upgrade lasear"
            )
        settled = journal != "wal" and not self._db.in_transaction
        if settled and self.path.stat().st_size < pages * page_size:
            raise self._damaged("it is truncated")
        tables = {sql for (sql,) in self._db.execute("SELECT sql FROM sqlite_master")}
        level = "SELECT (SELECT max(id) FROM tags) IS (SELECT max(id) FROM frames)"
        if not tables.issuperset(_SCHEMA) or self._db.execute(level).fetchone() != (1,):
            raise self._damaged("its tables are altered")

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, UnicodeDecodeError) as error:
            if "not a database" in str(error):
                raise self._foreign() from error
            if any(sign in str(error) for sign in ("malformed", "no such", "decode")):
                raise self._damaged("it is truncated or altered") from error
            raise LasearError(f"{self.path}: {error}") from error

    def _foreign(self) -> LasearError:
        return LasearError(f"{self.path} is not a recording; `lasear import` makes one")

    def _damaged(self, how: str) -> LasearError:
        return LasearError(f"{self.path} is damaged: {how}; restore it from a copy")


def require_idle(path: Path) -> None:
    """Settle what a killed writer left, and refuse a recording that is still being written."""
    with suppress(LasearError), Recording.open(path):
        pass
    if Path(f"{path.resolve()}-wal").exists():
        raise LasearError(f"{path} is in use; close what has it open first")


def holes(tagged: Iterable[tuple[int, Tags]]) -> Iterator[list[tuple[int, Tags]]]:
    """Group the (id, tags) of a recording by hole, in order."""
    hole: list[tuple[int, Tags]] = []
    for pulse_id, tags in tagged:
        if hole and not tags.follows(hole[-1][1]):
            yield hole
            hole = []
        hole.append((pulse_id, tags))
    if hole:
        yield hole


def _encode(value: msgspec.Struct) -> str:
    return msgspec.json.encode(value, enc_hook=lambda number: number.item()).decode()


def _checksum(row_id: int, body: str, samples: bytes | memoryview = b"") -> int:
    return zlib.crc32(samples, zlib.crc32(f"{row_id}{body}".encode()))
