"""Runs trainings side by side on any pool, and keeps each result so that none is run twice."""

import hashlib
import io
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import contextmanager, redirect_stderr, suppress
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from threading import Lock
from typing import Any, Generic, TypeVar, get_type_hints

import msgspec
import numpy as np
import torch

from lasear.errors import LasearError
from lasear.files import atomic_output
from lasear.progress import progress
from lasear_host.dataset import Dataset
from lasear_host.pools import Pool, dataset_of

T = TypeVar("T")

_VERSION = version("lasear")
_RECOUNT_S = 5  # how soon a worker that joins a cluster is given a job
_ONE_JOB_A_PROCESS = Lock()  # torch has one random state, and a Dask worker may have many threads


class Job(msgspec.Struct, Generic[T], frozen=True):
    """`function(data, *arguments)`, whose result depends on nothing else and encodes as JSON."""

    function: Callable[..., T]
    arguments: tuple[Any, ...]

    def key(self, data: Dataset) -> str:
        recipe = (_VERSION, self.function.__name__, data.digest, self.arguments)
        encoded = msgspec.json.encode(recipe, enc_hook=lambda mask: np.packbits(mask).tobytes())
        return hashlib.sha256(encoded).hexdigest()[:32]


@dataclass(frozen=True)
class Ticket(Generic[T]):
    key: str


class Runner:
    """Starts jobs in the order given, one for each free worker."""

    def __init__(self, data: Dataset, pool: Pool, folder: Path | None, bar: Any) -> None:
        self._data, self._pool, self._folder, self._bar = data, pool, folder, bar
        self._waiting: dict[str, Job] = {}
        self._running: dict[Future, str] = {}
        self._outcomes: dict[str, Any] = {}
        self.reused = 0  # the jobs that were found finished

    def submit(self, function: Callable[..., T], *arguments: Any) -> Ticket[T]:
        job = Job(function, arguments)
        key = job.key(self._data)
        if key in self._outcomes or key in self._waiting or key in self._running.values():
            self._bar.total -= 1
        elif (kept := self._kept(key, job)) is not None:
            self._outcomes[key] = kept
            self._bar.total -= 1  # or the time left would be judged by jobs that took none
            self.reused += 1
        else:
            self._waiting[key] = job
        return Ticket(key)

    def finish(self) -> None:
        while self._waiting or self._running:
            self._step()

    def result(self, ticket: Ticket[T]) -> T:
        """Wait for a job. One that refused the data raises its LasearError here, and only here."""
        while ticket.key not in self._outcomes:
            self._step()
        if isinstance(outcome := self._outcomes[ticket.key], LasearError):
            raise outcome
        return outcome

    def _step(self) -> None:
        for key in list(self._waiting)[: max(self._pool.size() - len(self._running), 0)]:
            future = self._pool.executor.submit(_work, self._pool.data, self._waiting.pop(key))
            self._running[future] = key
        # With no worker left nothing runs, and a future that never ends makes this a pause.
        done, _ = wait(self._running or [Future()], _RECOUNT_S, FIRST_COMPLETED)
        for future in sorted(done, key=lambda future: future.exception() is not None):
            self._keep(self._running.pop(future), future.result())

    def _kept(self, key: str, job: Job[T]) -> T | None:
        if self._folder:
            with suppress(FileNotFoundError, msgspec.DecodeError, UnicodeDecodeError):
                kept = (self._folder / f"{key}.json").read_bytes()
                return msgspec.json.decode(kept, type=get_type_hints(job.function)["return"])
        return None

    def _keep(self, key: str, outcome: object) -> None:
        if self._folder and not isinstance(outcome, LasearError):
            with atomic_output(self._folder / f"{key}.json", overwrite=True) as scratch:
                scratch.write_bytes(msgspec.json.encode(outcome))
        self._outcomes[key] = outcome
        self._bar.update()


@contextmanager
def running(data: Dataset, pool: Pool, folder: Path | None, jobs: int) -> Iterator[Runner]:
    """A runner for about so many jobs, which keeps their results in `folder` if there is one."""
    if folder:
        folder.mkdir(parents=True, exist_ok=True)  # fail now, not after the first training
    bar: Any
    with progress(None, "training", jobs, unit="job") as bar:
        yield Runner(data, pool, folder, bar)


def _work(handle: Dataset | None, job: Job[T]) -> T | LasearError:
    with _ONE_JOB_A_PROCESS, redirect_stderr(io.StringIO()):  # the runner's is the only bar
        torch.set_num_threads(1)  # so the sums, and the result, do not depend on the cores
        try:
            return job.function(dataset_of(handle), *job.arguments)
        except LasearError as refusal:
            return refusal
