"""Outputs that appear whole or not at all."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from lasear.errors import LasearError


def home_expanded(path: str) -> Path:
    """The path in a URL, where no shell expands a ~."""
    return Path(os.path.expanduser(path))  # noqa: PTH111, as Path's raises for an unknown user


def require_vacant(path: Path, overwrite: bool = False) -> None:
    """Refuse to lose what is at `path`. Call it before long work, so that the refusal is quick."""
    if path.is_dir():
        raise LasearError(f"{path} is a folder; name a file")
    if path.exists() and not overwrite:
        raise LasearError(f"{path} exists; choose another name, or pass --force to replace it")
    if (orphans := _orphans(path)) and not overwrite:
        raise LasearError(
            f"{orphans[0]} holds the last writes to an earlier {path.name}; move it beside that "
            "recording, or delete it"
        )


def _orphans(path: Path) -> list[Path]:
    """Side files whose recording is gone. SQLite would apply them to a new one of that name."""
    sides = (Path(f"{path}-{suffix}") for suffix in ("wal", "journal"))
    return [] if path.exists() else [side for side in sides if side.exists()]


def require_apart(output: Path, *inputs: Path | None) -> None:
    """Refuse to write over what the same command reads, which no --force can have meant."""
    present = (path for path in inputs if path and path.exists())
    if output.exists() and any(map(output.samefile, present)):
        raise LasearError(f"{output} is an input of this command; choose another name")


@contextmanager
def atomic_output(path: Path, overwrite: bool = False) -> Iterator[Path]:
    """Yield a scratch path of the same name, which becomes `path` if the block succeeds."""
    require_vacant(path, overwrite)
    path.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=path.parent, prefix=".partial-") as folder:
        scratch = Path(folder) / path.name
        yield scratch
        with scratch.open("rb") as written:
            os.fsync(written.fileno())
        require_vacant(path, overwrite)
        for orphan in _orphans(path):
            orphan.unlink()
        scratch.replace(path)
