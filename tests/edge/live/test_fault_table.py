"""The fault table of docs/safety.md, a test a row: a real process on a real pseudo-terminal."""

import fcntl
import os
import resource
import signal
import socket
import subprocess
import sys
import time

import pytest

from lasear.recording import Recording
from lasear.sources.protocol import EMULATED
from link_faults import FAULTS, Digitizer
from live_runs import RIG, Run, decided, sound


@pytest.fixture
def device(folder):
    with Digitizer(folder, RIG, EMULATED) as device:
        yield device


@pytest.fixture
def start(folder, tone_model, device):
    source = f"{device.url}?stall_ms=2000"
    return lambda *options, **more: Run(folder, tone_model, source, *options, **more)


@pytest.fixture
def cut(device, rng):
    return lambda run, tissue="bone": run.decision_on(lambda: device.fire(sound(tissue, rng)))


def assert_latched(run, cut, reason):
    """Good pulses do not bring the permit back, and the pin rests low."""
    edges = run.edges()
    decision = cut(run)
    run.turn_awhile()
    assert (decision["tissue"], decision["permit"], decision["reason"]) == ("bone", False, reason)
    assert run.edges() == edges
    assert edges[-1] == 0


def assert_ends_and_replays(run):
    assert run.end() == 0, run.remarks()
    assert run.edges()[-1] == 0
    assert decided(run.replayed()) == decided(run.lines())


@pytest.mark.parametrize("name", FAULTS)
def test_a_link_fault_stops_with_its_reason_and_the_source_recovers(name, start, device, cut, rng):
    fault = FAULTS[name]
    reason = f"link: {fault.change.value}"
    with start() as run:
        run.arm_and_see_edges()
        assert cut(run)["permit"]
        fault.inject(device, sound("bone", rng))
        assert run.stop_reason() == reason
        if fault.repair:
            assert run.arm().stderr == f"lasear: not armed: {reason}\n"
            fault.repair(device)
            run.until(lambda: run.log("link")[-1]["up"])
        run.turn_awhile()
        assert_latched(run, cut, reason)
        run.arm_and_see_edges()
        assert cut(run)["permit"]
        assert_ends_and_replays(run)


def test_protected_tissue_stops_and_a_further_pulse_is_an_alarm(start, cut):
    with start() as run:
        run.arm_and_see_edges()
        assert cut(run)["permit"]
        assert not [cut(run, "nerve") for _ in range(3)][-1]["permit"]
        assert run.stop_reason() == "protected tissue"
        run.until(lambda: cut(run)["state"] == "alarm" or run.turn_awhile())
        assert "ALARM" in run.until(lambda: run.remarks().partition("STOP: protected")[2])
        assert_latched(run, cut, "protected tissue")
        assert_ends_and_replays(run)


def test_a_pulled_trigger_cable_lets_the_permit_lapse(start, cut, folder):
    rig = folder / "rig.toml"
    rig.write_text("sample_rate_hz = 1e6\npulse_interval_ms = 3000")
    with start("--rig", rig, "--deadline-ms", 900, "--silent-intervals", 1) as run:
        run.arm_and_see_edges()
        assert cut(run)["permit"]
        assert run.stop_reason() == "no pulse heard"  # while the keep-alives went on
        assert_latched(run, cut, "no pulse heard")
        assert_ends_and_replays(run)


def test_a_frame_that_dawdles_past_the_deadline_stops(start, device, cut, rng):
    def dawdle(data):
        device.send(data[:200])
        assert run.stop_reason() == "late decision"
        return data[200:]

    with start("--deadline-ms", 100) as run:
        run.arm_and_see_edges()
        late = run.decision_on(lambda: device.fire(sound("bone", rng), spoil=dawdle))
        assert not late["permit"]
        assert late["latency_us"] > 50_000
        assert_latched(run, cut, "late decision")
        assert_ends_and_replays(run)


def test_a_full_disk_stops_for_good_and_leaves_a_good_recording(start, cut):
    with start() as run:
        run.arm_and_see_edges()
        assert cut(run)["permit"]
        run.until(lambda: run.log("decision"))
        room = run.record.with_suffix(".pulses-wal").stat().st_size
        resource.prlimit(run.process.pid, resource.RLIMIT_FSIZE, (room, room))
        run.until(lambda: "STOP: the recording failed" in run.remarks())
        edges = run.edges()
        assert cut(run)["reason"].startswith("the recording failed")
        assert "not armed: the recording failed" in run.arm().stderr
        assert run.end() == 1
        assert run.edges() == edges
        assert run.remarks().splitlines()[-1].startswith("lasear: the recording ends early")
        assert decided(run.replayed()) == decided(run.lines()[:1])


def test_a_blocked_standard_output_holds_up_nothing(start, device, rng):
    with start(stdout=subprocess.PIPE) as run, run.process.stdout as unread:
        fcntl.fcntl(unread, fcntl.F_SETPIPE_SZ, 4096)
        run.arm_and_see_edges()
        for _ in range(20):  # of over 250 bytes a line
            device.fire(sound("bone", rng))
        run.until(lambda: len(run.log("decision")) == 20)
        assert run.log("decision")[-1]["permit"]
        edges = len(run.edges())
        run.until(lambda: len(run.edges()) > edges)
        for _ in range(3):
            device.fire(sound("nerve", rng))
        assert run.stop_reason() == "protected tissue"
        assert run.end() == -signal.SIGTERM
        assert run.log("end")[0]["reason"] == "SIGTERM"


STEPPING_CLOCK = """
import signal, time
from lasear.cli import main
true_time, steps = time.time, [0, -86400, 86400]
time.time = lambda: true_time() + steps[0]
signal.signal(signal.SIGUSR1, lambda *_: steps.pop(0))
main()
"""


def test_a_clock_step_changes_no_decision(start, cut):
    with start(command=[sys.executable, "-c", STEPPING_CLOCK]) as run:
        run.arm_and_see_edges()
        for _ in range(2):
            run.process.send_signal(signal.SIGUSR1)
            edges = len(run.edges())
            run.until(lambda edges=edges: len(run.edges()) > edges + 1)
            assert cut(run)["permit"]
        assert_ends_and_replays(run)
    with Recording.open(run.record) as recording:
        days = [round((tags.time_s - time.time()) / 86400) for _, tags in recording.tags()]
        logged_s = [entry.time_s for _, entry in recording.entries(kind="alive")]
    assert days == [-1, 1]
    assert logged_s == sorted(logged_s)
    assert logged_s[-1] - logged_s[0] < 600


def test_after_sigkill_there_is_no_edge_and_after_a_restart_none_until_armed(start, cut):
    with start() as run:
        run.arm_and_see_edges()
        run.process.kill()
        run.process.wait()
        edges = run.edges()
    with start(name="again") as run:  # where the killed run's socket still lies
        decision = cut(run)
        run.turn_awhile()
        assert (decision["permit"], decision["reason"]) == (False, "not armed")
        assert run.edges() == edges
        run.arm_and_see_edges()


def test_after_sigstop_there_is_no_edge_and_waking_neither_permits_nor_arms(start, cut):
    with start() as run, socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as impatient:
        run.arm_and_see_edges()
        run.process.send_signal(signal.SIGSTOP)
        os.waitpid(run.process.pid, os.WUNTRACED)
        edges = run.edges()
        impatient.bind("")
        impatient.sendto(b'{"arm_at_s": %f}' % time.monotonic(), str(run.socket))
        time.sleep(2.1)  # the timer drops out, and the request goes stale
        assert run.edges() == edges
        run.process.send_signal(signal.SIGCONT)
        assert run.stop_reason() == "the heartbeat stalled"
        assert_latched(run, cut, "the heartbeat stalled")
        assert run.edges()[len(edges) :] in ([], [0])
        assert_ends_and_replays(run)


@pytest.mark.parametrize("pulses", [1, 4, 12])
def test_a_killed_run_leaves_a_recording_that_replays(pulses, start, device, cut, rng):
    with start() as run:
        run.arm_and_see_edges()
        for _ in range(pulses):
            cut(run)
        run.turn_awhile()
        for _ in range(pulses):
            device.fire(sound("bone", rng))
    replayed = run.replayed()
    assert len(replayed) >= pulses
    assert decided(replayed[:pulses]) == decided(run.lines()[:pulses])
    assert all(line["recorded"]["stop_score"] == line["stop_score"] for line in replayed)
    assert [path.name for path in run.record.parent.glob("run.pulses*")] == ["run.pulses"]
