import base64
import csv
import json
import os
import re
import signal
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from xml.etree import ElementTree

import numpy as np
import psutil
import pytest
from msgspec.structs import replace

from helpers import invoke, json_of, refusal, spawn
from lasear import Frame, Recording, Rig
from lasear.recording import Header
from lasear_host import designs, pools
from lasear_host.study import paper
from lasear_host.study.results import designs_of, effort
from thread_pool import in_threads
from tones import RIG, gated, tones, written

QUICK = ("--max-epochs", 1)


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    """Three folds, and holes of 10 pulses: one too few for `ann` with 10 waves."""
    pulses = [(replace(tags, simulated=True), frame) for tags, frame in tones(3, pulses=10)]
    return written(tmp_path_factory.mktemp("study") / "tones.pulses", pulses)


@pytest.fixture(scope="module")
@in_threads()
def whole(recording):
    return json_of("study", recording, "--out", recording.parent / "whole", *QUICK)


def findings_of(study):
    """All of a study that must not depend on where or when its jobs ran."""
    rows = json.loads(re.sub(r'"seconds": [^,}]+', '"seconds": 0', json.dumps(study["rows"])))
    return rows, study["explanation"]


def lines_of(path):
    return list(csv.DictReader(path.read_text("utf-8-sig").splitlines()))


def figures_of(page):
    return [base64.b64decode(text).decode() for text in re.findall(r"base64,([^\"]+)", page)]


def wait_for(condition):
    deadline = time.monotonic() + 300
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_the_papers_tables_agree_with_each_other():
    for row in paper.TABLE_II.values():
        assert np.mean(row[:-1]) == pytest.approx(row[-1], abs=0.1)  # each is rounded
    confusion = np.array(paper.TABLE_III)
    recalls = 100 * confusion.diagonal() / confusion.sum(axis=1)
    assert recalls == pytest.approx(paper.TABLE_II["cnn-fcnn", 10, None][:-1], abs=0.06)


def test_rows_follow_the_chosen_models_and_waves():
    def keys(*choice):
        return [(design.name, design.waves, design.band) for design in designs_of(*choice)]

    assert keys(list(designs.PAPER), []) == list(paper.TABLE_II)
    assert keys(["CNN-FFT", "ann"], [3, 1]) == [
        ("ann", 1, None), ("ann", 3, None), ("cnn-fft", 3, None)
    ]  # fmt: skip
    assert keys([], []) == [*paper.TABLE_II, *(("sequential", n, None) for n in (1, 5, 10))]


def test_the_time_networks_with_most_waves_start_first():
    ranked = sorted(designs_of(list(designs.PAPER), []), key=lambda d: -effort(d, Rig()))
    assert {(d.name, d.waves) for d in ranked[:2]} == {("cnn-time", 10), ("cnn-fcnn", 10)}
    assert ranked[-1].name == "ann"


def test_every_row_is_scored_as_crossval_scores_it_or_says_why_not(whole, recording):
    rows = {(row["model"], row["waves"], row["band"]): row for row in whole["rows"]}
    assert set(paper.TABLE_II) <= set(rows)
    assert [key for key, row in rows.items() if not row["report"]] == [("ann", 10, None)]
    assert "11 usable pulses" in rows["ann", 10, None]["not_run"]
    for model, theirs in {"cnn-fcnn": 0.717, "sequential": None}.items():
        row = rows[model, 5, None]
        alone = json_of("crossval", recording, "--model", model, "--waves", 5, *QUICK)
        assert row["paper_accuracy"] == theirs
        assert all(row["report"][key] == alone[key] for key in ("confusion", "interval"))
    explained = whole["explanation"]["balanced_accuracy"]
    assert explained == rows["cnn-fft", 5, None]["report"]["balanced_accuracy"]


def test_the_sheets_hold_the_results_and_say_that_they_are_simulated(whole, recording):
    sheets = {path.stem: lines_of(path) for path in (recording.parent / "whole").glob("*.csv")}
    assert len(sheets) == 5
    assert {line["simulated"] for lines in sheets.values() for line in lines} == {"true"}
    for line, row in zip(sheets["table2"], whole["rows"], strict=True):
        if report := row["report"]:
            assert float(line["balanced_accuracy"]) == pytest.approx(report["balanced_accuracy"])
            assert float(line["accuracy_fat"]) == pytest.approx(report["class_accuracy"]["fat"])
    report = whole["rows"][0]["report"]
    for line in sheets["table3"][:9]:
        truth, predicted = (report["classes"].index(line[key]) for key in ("truth", "predicted"))
        assert int(line["windows"]) == report["confusion"][truth][predicted]
    importance = [float(line["importance"]) for line in sheets["figure5"]]
    assert importance == pytest.approx(whole["explanation"]["importance"])


def test_the_page_stands_alone_and_marks_each_panel_as_simulated(whole, recording):
    page = (recording.parent / "whole" / "report.html").read_text()
    assert all(url.startswith(("data:", "#")) for url in re.findall(r'(?:src|href)="(.*?)"', page))
    assert [figure.count("SIMULATED DATA") for figure in figures_of(page)] == [4, 1]
    assert "Not run: no test hole has 11" in page and "3,609" in page
    assert all(finding["kind"] in page for finding in whole["findings"])


@in_threads()
def test_a_users_words_stay_text_and_gated_windows_need_no_frame(tmp_path):
    names = {"bone": "=1+1", "fat": "<script>alert(1)</script>", "skin": "$\\nope$ 骨"}
    data = gated(tones(2, pulses=3))
    rig = replace(RIG, gated=True, frame_us=RIG.window_us)
    with Recording.create(tmp_path / "<i>.pulses", Header(rig, "$\\nope$ <骨>")) as recording:
        for tags, window in zip(data.tags, data.windows, strict=True):
            tags = replace(tags, label=names[tags.label], specimen=f"<i>{tags.specimen}")
            recording.append(tags, Frame(window))
    options = ("--out", tmp_path, "--model", "fcnn-fft", "--waves", 1, *QUICK)
    assert invoke("study", tmp_path / "<i>.pulses", *options).exit_code == 0
    page = (tmp_path / "report.html").read_text()
    assert "<script" not in page and "<i>" not in page and "&lt;script&gt;" in page
    assert "$\\nope$ 骨" in page and "Simulated" not in page and "Not drawn" in page
    (figure,) = figures_of(page)
    assert ElementTree.fromstring(figure) is not None and "Running median" not in figure
    assert "'=1+1" in {line["truth"] for line in lines_of(tmp_path / "table3.csv")}


@in_threads()
def test_an_audits_warning_heads_the_page(tmp_path):
    pulses = tones(3, pulses=4)
    copied = [(replace(tags, specimen="copy"), frame) for tags, frame in pulses[:4]]
    source = written(tmp_path / "copied.pulses", pulses + copied)
    result = invoke("study", source, "--out", tmp_path, "--model", "ann", "--waves", 1, *QUICK)
    assert "duplicate" in result.stdout
    assert "The accuracies below may be false" in (tmp_path / "report.html").read_text()


@in_threads()
def test_a_report_is_replaced_only_by_force_and_its_jobs_are_used_again(recording, tmp_path):
    command = ("study", recording, "--out", tmp_path, "--model", "ann", "--waves", 1, *QUICK)
    assert json_of(*command)["jobs_reused"] == 0
    assert "--force" in refusal(*command)
    assert json_of(*command, "--force", "--waves", 2)["jobs_reused"] == 3
    assert json_of(*command, "--force", "--seed", 1)["jobs_reused"] == 0


@in_threads()
def test_a_study_that_cannot_run_is_refused(recording, tmp_path):
    command = ("study", recording, "--out", tmp_path)
    assert "has no model 'lstm'" in refusal(*command, "--model", "lstm")
    assert "no row of the study can run" in refusal(*command, "--model", "ann", "--waves", 50)
    assert not (tmp_path / "report.html").exists()


def has_ended(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


def interrupted(recording, out, workers, interrupt):
    """Interrupt a study once it has kept a job, and return its errors when its workers end."""
    options = ("--out", out, *QUICK, "--workers", workers)
    with spawn("study", recording, *options, start_new_session=True) as study:
        wait_for(lambda: any(out.glob("jobs/*.json")) or study.poll() is not None)
        children = psutil.Process(study.pid).children(recursive=True)
        interrupt(study.pid)
        wait_for(lambda: all(map(has_ended, children)))
        assert len(children) >= workers and study.wait() != 0
        assert not (out / "report.html").exists()
        return study.stderr.read()


def test_ctrl_c_ends_the_workers_and_the_study_resumes(whole, recording, tmp_path):
    errors = interrupted(recording, tmp_path, 2, lambda pid: os.killpg(pid, signal.SIGINT))
    assert "Traceback" not in errors and "Warning" not in errors
    kept = len(list(tmp_path.glob("jobs/*.json")))
    with in_threads():
        resumed = json_of("study", recording, "--out", tmp_path, *QUICK)
    assert 0 < kept == resumed["jobs_reused"] < resumed["jobs"]
    assert findings_of(resumed) == findings_of(whole)


def test_a_kill_leaves_no_worker_behind(recording, tmp_path):
    interrupted(recording, tmp_path, 1, lambda pid: os.kill(pid, signal.SIGKILL))


@contextmanager
def dask(folder, *arguments):
    """A process of a cluster on this machine, in a folder of its own."""
    local = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")
    command = [sys.executable, "-m", "dask", *map(str, arguments), *local]
    folder.mkdir()
    with subprocess.Popen(command, cwd=folder, stderr=subprocess.DEVNULL) as process:
        try:
            yield process
        finally:
            process.kill()


def test_a_cluster_that_loses_a_worker_gives_the_same_study(
    whole, recording, tmp_path, monkeypatch
):
    distributed = pytest.importorskip("distributed")
    # The client's paths are relative, so they lead nowhere from the workers' folders.
    monkeypatch.chdir(recording.parent)
    jobs, about = recording.parent / "cluster" / "jobs", tmp_path / "scheduler.json"
    with ExitStack() as stack:
        stack.enter_context(
            dask(tmp_path / "scheduler", "scheduler", "--port", 0, "--scheduler-file", about)
        )
        wait_for(lambda: about.exists() and about.read_text().endswith("}"))
        address = json.loads(about.read_text())["address"]
        command = ("study", recording.name, "--out", "cluster", *QUICK, "--cluster", address)
        with monkeypatch.context() as impatient:
            impatient.setattr(pools, "FIRST_WORKER_WAIT_S", 0.2)
            assert "has no workers" in refusal(*command)
        for name in "ab":
            options = ("--no-nanny", "--nthreads", 2, "--local-directory", ".")
            stack.enter_context(dask(tmp_path / name, "worker", address, *options))
        client = stack.enter_context(distributed.Client(address, set_as_default=False))
        client.wait_for_workers(2, timeout=300)
        pids = client.run(os.getpid)

        def kill_a_busy_worker():
            wait_for(lambda: any(jobs.glob("*.json")))
            busy = []
            wait_for(lambda: busy.extend(w for w, on in client.processing().items() if on) or busy)
            os.kill(pids[busy[0]], signal.SIGKILL)
            return len(list(jobs.glob("*.json")))

        killed = stack.enter_context(ThreadPoolExecutor(1)).submit(kill_a_busy_worker)
        study = json_of(*command)
        assert killed.result() < len(list(jobs.glob("*.json"))) and len(client.nthreads()) == 1
    assert findings_of(study) == findings_of(whole)


def test_an_absent_scheduler_gives_one_line(recording, tmp_path, monkeypatch):
    pytest.importorskip("distributed")
    monkeypatch.setattr(pools, "SCHEDULER_WAIT_S", 0.2)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{deaf.getsockname()[1]}"
        assert "no Dask scheduler" in refusal(
            "study", recording, "--out", tmp_path, "--cluster", address
        )


def test_without_dask_only_a_cluster_is_refused(recording, tmp_path, monkeypatch):
    for library in ("dask", "distributed"):
        monkeypatch.setitem(sys.modules, library, None)
    command = ("study", recording, "--out", tmp_path, "--model", "ann", "--waves", 1, *QUICK)
    assert '".[cluster]"' in refusal(*command, "--cluster", "nowhere")
    with pools.Workers(1).open(gated(tones(pulses=1)), designs.PAPER.values()) as pool:
        assert pool.executor.submit(os.getppid).result() == os.getpid()
