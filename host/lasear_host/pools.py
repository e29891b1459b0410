"""Where jobs run: processes on this machine, or the workers of a Dask cluster.

Both give a standard executor whose workers hold the data set already, so that no job carries it.
"""

import logging
import multiprocessing
import os
import pickle
import signal
import warnings
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor, Executor, ProcessPoolExecutor
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from importlib.metadata import version
from multiprocessing.connection import Connection
from threading import RLock, Thread
from typing import Any

from tqdm import tqdm

from lasear.errors import LasearError
from lasear_host.dataset import Dataset
from lasear_host.designs import Design

SCHEDULER_WAIT_S = 20
FIRST_WORKER_WAIT_S = 60

_shared: Dataset  # in a local worker


@dataclass(frozen=True)
class Pool:
    executor: Executor
    data: Any  # what stands for the data set in a call; the worker passes it to `dataset_of`
    size: Callable[[], int]  # how many jobs can run now


@dataclass(frozen=True)
class Workers:
    """A user's choice of workers. The default is all that this machine can run."""

    count: int | None = None
    cluster: str | None = None  # a Dask scheduler's address

    def __post_init__(self) -> None:
        if self.count and self.cluster:
            raise LasearError("--workers counts local processes; pass it or --cluster, not both")

    def open(self, data: Dataset, designs: Iterable[Design]) -> AbstractContextManager[Pool]:
        """A pool with room to train any of `designs` in every worker."""
        if self.cluster:
            return _cluster_pool(data, self.cluster)
        largest = max(worker_bytes(data, design) for design in designs)
        return _local_pool(data, self.count or _local_capacity(data, largest))


def dataset_of(handle: Dataset | None) -> Dataset:
    return _shared if handle is None else handle


def worker_bytes(data: Dataset, design: Design) -> int:
    """An upper estimate of what one worker holds besides the shared arrays."""
    values = data.rig.window_samples if design.convs else len(data.rig.bins)
    channels = max([design.waves, *(conv.channels for conv in design.convs[:1])])
    batch_bytes = 4 * min(design.batch, len(data)) * channels * values
    # torch itself; a batch, in each layer and gradient; the tags and the paired spectra
    return (1 << 30) + 16 * batch_bytes + 1000 * len(data) + data.spectra.nbytes


def _local_capacity(data: Dataset, bytes_each: int) -> int:
    import joblib
    import psutil
    import torch

    free = psutil.virtual_memory().available - data.windows.nbytes - data.spectra.nbytes
    if torch.cuda.is_available():
        free = min(free, torch.cuda.get_device_properties(0).total_memory)
    return max(min(joblib.cpu_count(), free // bytes_each), 1)


@contextmanager
def _local_pool(data: Dataset, count: int) -> Iterator[Pool]:
    # Spawned, because neither OpenMP nor CUDA survives a fork.
    context = multiprocessing.get_context("spawn")
    arrays: list[pickle.PickleBuffer] = []
    rest = pickle.dumps(data, 5, buffer_callback=arrays.append)
    blocks = []
    for view in (memoryview(rest), *(array.raw() for array in arrays)):
        blocks.append(context.RawArray("B", len(view)))  # nameless, so a kill leaves no file
        memoryview(blocks[-1]).cast("B")[:] = view
    lifeline, our_end = context.Pipe(duplex=False)
    executor = ProcessPoolExecutor(count, context, _start_worker, (blocks, lifeline))
    try:
        yield Pool(executor, None, lambda: count)
    except BrokenExecutor as error:
        raise LasearError(
            "a worker was killed, perhaps for want of memory; repeat the command with fewer "
            "--workers"
        ) from error
    finally:
        our_end.close()
        executor.shutdown()
        lifeline.close()


def _start_worker(blocks: list[Any], lifeline: Connection) -> None:
    """The worker ends when the lifeline closes, which it does however its parent ends."""

    def end_with_parent() -> None:
        with suppress(EOFError):
            lifeline.recv()
        os._exit(0)

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to report
    Thread(target=end_with_parent, daemon=True).start()
    tqdm.set_lock(RLock())  # its own is a semaphore, which that abrupt end would leak
    global _shared
    _shared = pickle.loads(blocks[0], buffers=blocks[1:])


@contextmanager
def _cluster_pool(data: Dataset, address: str) -> Iterator[Pool]:
    from distributed import Client, KilledWorker

    for logger in ("distributed", "distributed.client"):  # each failure gets our one line
        logging.getLogger(logger).setLevel(logging.CRITICAL)
    try:
        client = Client(address, timeout=SCHEDULER_WAIT_S, set_as_default=False)
    except (OSError, ValueError) as error:
        raise LasearError(
            f"no Dask scheduler answers at '{address}' ({error}); expected tcp://HOST:PORT"
        ) from error
    with client:
        _require_workers(client, address)
        # A task, not `scatter`: the scheduler can redo it when the workers that held it are lost.
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            sent = client.submit(pickle.loads, pickle.dumps(data, 5), key=f"data-{data.digest}")
        try:
            yield Pool(client.get_executor(pure=False), sent, lambda: len(client.nthreads()))
        except KilledWorker as error:
            raise LasearError(
                f"one job ended several workers of {address}; raise their --memory-limit"
            ) from error
        except Exception as error:
            if client.status == "running":
                raise
            raise LasearError(f"the scheduler at {address} is gone; restart it") from error


def _require_workers(client: Any, address: str) -> None:
    from distributed.exceptions import WorkerStartTimeoutError

    try:
        client.wait_for_workers(1, FIRST_WORKER_WAIT_S)
    except WorkerStartTimeoutError as error:
        raise LasearError(
            f"{address} has no workers; start some with `dask worker {address}`"
        ) from error
    ours = version("lasear")
    for worker, theirs in client.run(version, "lasear", on_error="return").items():
        if theirs != ours:
            found = f"lasear {theirs}" if isinstance(theirs, str) else "no lasear"
            raise LasearError(f"the worker {worker} has {found}; install lasear {ours} there")
