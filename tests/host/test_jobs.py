import os
import signal
from types import SimpleNamespace

import joblib
import numpy as np
import psutil
import pytest

from lasear.errors import LasearError
from lasear_host import pools
from lasear_host.designs import design_of
from lasear_host.jobs import running
from lasear_host.pools import Workers, worker_bytes
from thread_pool import in_threads
from tones import gated, tones

DATA = gated(tones(pulses=3))
DESIGN = design_of("cnn-fcnn")
calls = []


def count_rows(data, mask, bonus) -> int:
    calls.append(bonus)
    if bonus < 0:
        raise LasearError("a refusal")
    return int(data.usable[mask].sum()) + bonus


@in_threads()
def run(folder, *argument_lists, data=DATA):
    calls.clear()
    with Workers().open(data, []) as pool, running(data, pool, folder, 9) as runner:
        tickets = [runner.submit(count_rows, *arguments) for arguments in argument_lists]
        runner.finish()
        return [runner.result(ticket) for ticket in tickets]


def first(rows):
    return np.arange(len(DATA)) < rows


def test_jobs_start_in_the_order_given_and_a_repeated_one_runs_once():
    assert run(None, *((first(2), bonus) for bonus in (30, 10, 20, 10))) == [32, 12, 22, 12]
    assert calls == [30, 10, 20]


def test_a_kept_job_is_used_only_for_the_same_data_and_arguments(tmp_path):
    run(tmp_path, (first(2), 10))
    assert run(tmp_path, (first(2), 10), (first(3), 10), (first(2), 20)) == [12, 13, 22]
    assert calls == [10, 20]
    run(tmp_path, (first(2), 10), data=gated(tones(pulses=3, seed=1)))
    assert calls == [10]


@pytest.mark.parametrize("damage", [b"", b"\xff\xfe", b'"text"'])
def test_a_damaged_job_is_run_again(tmp_path, damage):
    run(tmp_path, (first(2), 10))
    (kept,) = tmp_path.iterdir()
    kept.write_bytes(damage)
    assert run(tmp_path, (first(2), 10)) == [12]


def test_a_refusal_is_not_kept_and_does_not_stop_the_other_jobs(tmp_path):
    with pytest.raises(LasearError, match="a refusal"):
        run(tmp_path, (first(2), -1), (first(2), 10))
    assert [kept.read_text() for kept in tmp_path.iterdir()] == ["12"]


@pytest.mark.parametrize(("cores", "room", "workers"), [(8, 100, 8), (8, 3.5, 3), (8, 0.2, 1)])
def test_local_workers_are_as_many_as_cores_and_memory_allow(monkeypatch, cores, room, workers):
    memory = SimpleNamespace(available=int(room * worker_bytes(DATA, DESIGN)))
    monkeypatch.setattr(psutil, "virtual_memory", lambda: memory)
    monkeypatch.setattr(joblib, "cpu_count", lambda: cores)
    with Workers().open(DATA, [DESIGN]) as pool:
        assert pool.size() == workers


def test_local_workers_share_one_copy_of_the_windows():
    """One worker writes to its data set, and another reads it."""
    data = "__import__('lasear_host.pools').pools.dataset_of(None)"
    with Workers(2).open(DATA, [DESIGN]) as pool:
        reading = pool.executor.submit(
            exec, f"import time\nwhile {data}.windows[0, 0] != 42: time.sleep(0.02)", {}
        )
        pool.executor.submit(exec, f"{data}.windows[0, 0] = 42", {})
        reading.result(timeout=120)
        assert (pool.executor.submit(pools.dataset_of, None).result().spectra == DATA.spectra).all()


def test_a_killed_local_worker_gives_one_line():
    with (
        pytest.raises(LasearError, match="fewer --workers"),
        Workers(1).open(DATA, [DESIGN]) as pool,
    ):
        worker = pool.executor.submit(os.getpid).result()
        pool.executor.submit(os.kill, worker, signal.SIGKILL).result()
