import json
import re
import socket
import sqlite3
import stat
import subprocess
import sys
from contextlib import closing, contextmanager

import msgspec
import numpy as np
import pytest
from msgspec.structs import replace

from helpers import invoke, json_lines, refusal, spawn
from lasear.classifier import Classifier
from lasear.frame import Frame
from lasear.live import arming, printer
from lasear.recording import Header, Recording, Tags
from lasear.sources.protocol import EMULATED
from link_faults import Digitizer, flip
from live_runs import RIG, Run, decided, sound, until, write_holes

HOLES = [["bone"] * 6 + ["nerve"] * 4 + ["bone"] * 2, ["bone"] * 12, ["nerve"] * 4]


@pytest.fixture
def data(folder, rng):
    return write_holes(folder / "data.pulses", HOLES, rng)


@contextmanager
def emulated(data, *options):
    with spawn("emulate", data, "--json", *options) as emulator:
        try:
            yield json.loads(emulator.stdout.readline())["source"]
        finally:
            emulator.kill()


def test_classify_answers_as_the_python_interface_does_afresh_at_each_hole(slow_model, data):
    classifier, expected = Classifier.load(slow_model), []
    with Recording.open(data) as recording:
        for pulse in recording.pulses():
            if pulse.tags.pulse == 0:
                classifier.reset()
            result = classifier.push(pulse.frame.samples)
            expected.append((pulse.tags.label, result.tissue, result.probabilities))
    lines = json_lines("classify", slow_model, data)
    assert [(line["label"], line["tissue"], line["probabilities"]) for line in lines] == expected
    assert [line["pulse"] for line in lines if line["tissue"]] == [9, 10, 11] * 2
    assert not {"permit", "stop_score"} & lines[0].keys()


def test_classify_latches_within_a_hole_keeps_scoring_and_arms_at_the_next(tone_model, data):
    lines = json_lines("classify", tone_model, data, "--allow", "bone")
    permits = [line["permit"] for line in lines]
    assert permits[:6] == [True] * 6
    assert permits[8:12] == [False] * 4
    assert permits[12:24] == [True] * 12
    assert not permits[-1]
    assert lines[11]["reason"] == "protected tissue"
    assert [lines[n]["suspect"] for n in (5, 8, 12)] == [None, "nerve", None]
    assert len({line["stop_score"] for line in lines[8:12]}) > 1


@pytest.mark.parametrize("allow", [["bone, nerve"], ["nerve", "--allow", "bone"]])
def test_several_tissues_can_be_allowed(allow, tone_model, data):
    lines = json_lines("classify", tone_model, data, "--allow", *allow)
    assert all(line["permit"] for line in lines[12:])


def test_classify_remarks_on_another_rig_or_unit(tone_model, data, folder, rng):
    assert "The model" not in invoke("classify", tone_model, data).stderr
    header = Header(rig=replace(RIG, median_kernel=3), unit=None)
    other = write_holes(folder / "other.pulses", [["bone"]], rng, header)
    remarks = invoke("classify", tone_model, other).stderr
    assert "median_kernel differ" in remarks
    assert "these are in no unit" in remarks


def test_a_faulted_pulse_is_named_and_stops(tone_model, folder, rng):
    with Recording.create(folder / "d.pulses", RIG) as recording:
        for n, samples in enumerate([sound("bone", rng), np.zeros(6000, np.int16)]):
            recording.append(Tags(specimen="s", hole="1", pulse=n), Frame(samples))
    line = json_lines("classify", tone_model, folder / "d.pulses", "--allow", "bone")[1]
    assert (line["tissue"], line["fault"], line["permit"]) == (None, "silent", False)
    assert line["reason"] == "faulted pulse: silent"


def test_a_slow_model_advises_and_needs_leave_to_permit(slow_model, data, folder):
    advice = ("classify", slow_model, data, "--allow", "bone")
    assert all(line["permit"] for line in json_lines(*advice)[12:24])
    limited = json_lines(*advice, "--max-blind-pulses", 2)
    assert [line["reason"] for line in limited[:3]] == [None, None, "too many unjudged pulses"]

    run = ("run", slow_model, "--source", f"replay:{data}", "--allow", "bone")
    assert decided(json_lines(*run)) == decided(json_lines(*advice))
    run += ("--permit", f"file:{folder}/edges", "--socket", folder / "s")
    assert "--max-blind-pulses 9" in refusal(*run)
    assert not any(line["permit"] for line in json_lines(*run, "--max-blind-pulses", 9))


@pytest.mark.parametrize("link", [("--rate", 2000), ("--rate", 100, "--as", "redpitaya")])
def test_a_run_on_an_emulator_decides_as_classify_does(link, tone_model, data, folder):
    record, expected = (
        folder / "run.pulses",
        json_lines("classify", tone_model, data, "--allow=bone"),
    )
    with emulated(data, *link) as source:
        options = ("--source", source, "--allow", "bone", "--record", record, "--pulses", 26)
        lines = json_lines("run", tone_model, *options)
    assert decided(lines) == decided(expected[:26])
    assert all(0 < line["compute_us"] <= line["latency_us"] for line in lines)
    assert decided(json_lines("classify", tone_model, record)) == decided(lines)
    assert [path.name for path in folder.glob("run.*")] == ["run.pulses"]
    with Recording.open(record) as kept, Recording.open(data) as sent:
        for ours, theirs in zip(kept.pulses(), sent.pulses(1, 26), strict=True):
            assert ours.tags.label == theirs.tags.label
            np.testing.assert_array_equal(ours.frame.samples, theirs.frame.samples)


def test_the_answer_precedes_the_tail_and_damaged_frames_are_kept(tone_model, folder, rng):
    def withhold_tail(data):
        device.send(data[:-2000])
        assert run.until(run.lines)[0]["tissue"] == "bone"
        run.turn_awhile()
        assert not run.log("decision")  # the log never names a frame that it lacks
        return data[-2000:]

    with (
        Digitizer(folder, RIG, EMULATED) as device,
        Run(folder, tone_model, f"{device.url}?stall_ms=60000", "--pulses", 3) as run,
    ):
        for spoil in (withhold_tail, flip(-10), flip(200)):
            device.fire(sound("bone", rng), spoil=spoil)
        assert run.process.wait(60) == 0
    assert [line["tissue"] for line in run.lines()] == ["bone", "bone", None]
    assert decided(run.replayed()) == decided(run.lines())
    with Recording.open(run.record) as recording:
        damage = [tags.meta.get("damage") for _, tags in recording.tags()]
    assert damage == [None, "bad checksum", "bad checksum"]


def test_a_replay_shows_what_other_settings_would_have_done(tone_model, slow_model, data, folder):
    record = folder / "run.pulses"
    options = ("--allow", "bone", "--backend", "onnx-float")
    lines = json_lines(
        "run", tone_model, "--source", f"replay:{data}", "--record", record, *options
    )
    assert decided(json_lines("classify", tone_model, record)) == decided(lines)
    assert invoke("classify", tone_model, record).stderr.startswith("0 of 28 decisions differ")

    for model, allow in ((tone_model, "bone,nerve"), (slow_model, "bone")):
        other = json_lines("classify", model, record, "--allow", allow, "--backend", "onnx-float")
        fresh = json_lines("classify", model, data, "--allow", allow, "--backend", "onnx-float")
        assert decided(other) == decided(fresh) != decided(lines)
        assert [line["recorded"]["permit"] for line in other] == [line["permit"] for line in lines]
    assert "(the run: bone, PERMIT)" in invoke("classify", slow_model, record).stdout


def test_the_text_shows_tissue_confidence_latency_reason_and_simulation(tone_model, folder, rng):
    data = write_holes(folder / "d.pulses", HOLES[:1], rng, simulated=True)
    result = invoke("run", tone_model, "--source", f"replay:{data}", "--allow", "bone")
    lines = result.stdout.splitlines()
    assert re.search(r"pulse 0 +bone +[\d.]+ % +\d+ us .* PERMIT +\[simulated\]$", lines[0])
    assert "STOP: protected tissue" in lines[-1]
    assert "SIMULATED" in result.stderr


def test_an_unpaced_replay_waits_for_its_reader(tone_model, data, monkeypatch):
    monkeypatch.setattr(printer, "BACKLOG_BYTES", 1)
    source = f"replay:{data}?loop=true"
    assert len(json_lines("run", tone_model, "--source", source, "--pulses", 100)) == 100


def test_a_run_ends_quietly_when_its_reader_leaves(tone_model, data):
    with spawn("run", tone_model, "--source", f"replay:{data}?loop=true&rate=100") as run:
        run.stdout.readline()
        run.stdout.close()
        run.wait(60)
        assert run.stderr.read().splitlines()[-1].startswith("Ready")


def test_a_wrong_sample_rate_is_one_line_and_loses_nothing(tone_model, folder, rng):
    rig = msgspec.structs.replace(RIG, sample_rate_hz=2e6)
    data, earlier = write_holes(folder / "d.pulses", HOLES[2:], rng, rig), folder / "run.pulses"
    earlier.write_text("an earlier run")
    words = "has a sample rate of 2000000 Hz, but 1000000 Hz is expected"
    assert words in refusal("classify", tone_model, data)
    with emulated(data) as source:
        assert words in refusal(
            "run", tone_model, "--source", source, "--record", earlier, "--force"
        )
    assert earlier.read_text() == "an earlier run"


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--permit file:{0}/edges", "--permit needs --allow"),
        ("--allow steel", "steel"),
        ("--allow bone,", "empty"),
        ("--backend abacus", "abacus"),
        ("--record {0}/data.pulses", "exists"),
        ("--allow bone --permit file:{0}/data.pulses", "no log of edges"),
        ("--allow bone --permit file:{0}/edges --timer-ms 9000", "must fit in"),
        ("--allow bone --permit file:{0}/edges --timer-ms nan", "positive"),
        ("--socket {0}/data.pulses", "cannot listen"),
    ],
)
def test_bad_settings_are_one_line(options, words, tone_model, data, folder):
    before = data.read_bytes()
    run = ("run", tone_model, "--source", f"replay:{data}", "--socket", folder / "s")
    assert words in refusal(*run, *options.format(folder).split())
    assert data.read_bytes() == before


def test_a_run_with_a_damaged_log_index_does_not_pass_for_a_data_set(tone_model, data, folder):
    record = folder / "run.pulses"
    json_lines("run", tone_model, "--source", f"replay:{data}", "--record", record, "--pulses", 2)
    with closing(sqlite3.connect(record)) as db:
        (page,) = db.execute("SELECT rootpage FROM sqlite_master WHERE name = 'log_by_kind'")
        start = (page[0] - 1) * db.execute("PRAGMA page_size").fetchone()[0]
    whole = record.read_bytes()
    record.write_bytes(whole[:start] + whole[start:].replace(b"settings", b"settingz", 1))
    assert "its log is altered" in refusal("info", record)
    assert "its log is altered" in refusal("classify", tone_model, record)


def test_each_start_records_to_a_file_of_its_own(tone_model, data, tmp_path):
    for _ in range(3):
        json_lines("run", tone_model, "--source", f"replay:{data}", "--record-in", tmp_path)
    assert len(list(tmp_path.glob("*.pulses"))) == 3


def test_plain_arm_finds_a_plain_run_which_feeds_the_watchdog(
    tone_model, data, folder, monkeypatch
):
    monkeypatch.setenv("XDG_RUNTIME_DIR", str(folder))
    monkeypatch.setenv("NOTIFY_SOCKET", str(folder / "systemd"))
    monkeypatch.delenv("LASEAR_SOCKET", raising=False)
    monkeypatch.setattr(arming, "SERVICE_SOCKET", folder / "service")
    assert "no run listens" in refusal("arm")
    edges, source = folder / "edges", f"replay:{data}?rate=0.01"
    command = ("run", tone_model, "--source", source, "--allow=bone", "--permit", f"file:{edges}")
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(str(folder / "systemd"))
        systemd.settimeout(60)
        with spawn(*command, umask=0o077) as run:
            try:
                assert [systemd.recv(99) for _ in range(3)] == [b"READY=1", *[b"WATCHDOG=1"] * 2]
                assert stat.S_IMODE(arming.own_socket().stat().st_mode) == 0o660
                assert "another run listens" in refusal(*command)
                with closing(arming.ArmSocket(folder / "service")):
                    assert "choose one with --socket" in refusal("arm")
                with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as stranger:
                    for junk in (b"", b"arm", b"\xff", b'{"arm_at_s": 0}'):
                        stranger.sendto(junk, str(arming.own_socket()))
                assert not edges.read_text()
                assert invoke("arm").stdout == f"Armed: file:{edges}\n"
                until(edges.read_text)
            finally:
                run.terminate()
            assert run.stderr.read().count("PERMIT") == 1
    assert run.returncode == 0
    assert not arming.own_socket().exists()


def test_a_run_stays_under_100_mb_and_loads_no_training_library(tone_model, data, folder):
    program = (
        "import sys; from lasear.cli import main; main(standalone_mode=False);"
        "print(open('/proc/self/status').read(), *sys.modules, file=sys.stderr)"
    )
    options = ("--source", f"replay:{data}?loop=true", "--allow=bone", "--record", folder / "r")
    words = [sys.executable, "-c", program, "run", tone_model, *options, "--pulses=500"]
    report = subprocess.run(words, capture_output=True, text=True, check=True).stderr
    assert int(re.search(r"VmHWM:\s+(\d+) kB", report)[1]) < 100_000
    assert not {"torch", "scipy", "onnx", "matplotlib"} & set(report.split())


@pytest.mark.parametrize(
    "command",
    [
        "run {model} --source replay:{data}?rate=50 --record {data}",
        "run {model} --source replay:{data} --record {model}",
        "record {data} --source replay:{data} --label bone --specimen s",
        "service {model} --source serial:/dev/ttyACM0 --out {model}",
    ],
)
def test_force_does_not_replace_an_input(command, tone_model, data, folder):
    (model := folder / "m.lasear").write_bytes(tone_model.read_bytes())
    before = model.read_bytes(), data.read_bytes()
    assert "is an input" in refusal(*command.format(model=model, data=data).split(), "--force")
    assert (model.read_bytes(), data.read_bytes()) == before
