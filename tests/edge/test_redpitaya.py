"""The Red Pitaya source against the emulator, and the emulator against a naive client."""

import json
import socket
import threading
from contextlib import ExitStack, closing, suppress

import numpy as np
import pytest

from helpers import ringing, spawn
from lasear.emulators.redpitaya import RedPitayaEmulator, to_14_bits
from lasear.errors import LasearError
from lasear.frame import Frame
from lasear.frontend import Fault, FrontEnd
from lasear.recording import Recording
from lasear.rig import Rig
from lasear.sources import End, Finished, LinkChange, Origin, open_source, scpi
from lasear.sources.playback import Playback
from link_faults import changes, finished, is_a, read_until, write_recording

RIG = Rig()
WAVES = np.random.default_rng(2).integers(-8192, 8192, (5, RIG.frame_samples)).astype(np.int16)
FILLED, DATA = "ACQ:AXI:SOUR1:TRIG:FILL?", "ACQ:AXI:SOUR1:DATA:START:N?"


@pytest.fixture
def serve(tmp_path):
    """Start an emulator in a thread. It passes for a real board."""

    def run(emulator):
        with suppress(OSError):
            for _ in emulator.serve():
                pass

    def start(rig=RIG):
        data = write_recording(tmp_path / "d.pulses", rig, WAVES)
        emulator = RedPitayaEmulator(Playback(stack.enter_context(Recording.open(data)), loop=True))
        emulator.board.facts["*IDN?"] = "REDPITAYA,INSTR2024,0,01-16"
        thread = threading.Thread(target=run, args=[emulator], daemon=True)
        thread.start()
        stack.callback(emulator.close)
        stack.callback(thread.join, 30)
        stack.callback(emulator._listener.shutdown, socket.SHUT_RDWR)
        return emulator

    with ExitStack() as stack:
        yield start


def tamper(emulator, command, replacement, after=0):
    """Once, when `command` has come `after` times, reply `replacement(execute, line)` instead."""
    execute, seen = emulator.board.execute, iter(range(10**9))
    emulator.board.execute = lambda line: (
        replacement(execute, line)
        if line.startswith(command) and next(seen) == after
        else execute(line)
    )


def next_frames(source, count):
    return [read_until(source, is_a(Finished))[-1].frame for _ in range(count)]


@pytest.mark.parametrize("block_end", [b"\r\n", b""])
@pytest.mark.parametrize("pretrigger_us", [0, 100])
def test_frames_start_at_the_trigger_with_or_without_a_line_end(serve, block_end, pretrigger_us):
    rig = Rig(pretrigger_us=pretrigger_us)
    emulator = serve(rig)
    emulator.board.block_end = block_end
    with closing(open_source(emulator.url, rig)) as source:
        assert (source.origin, source.simulated) == (Origin.LIVE, False)
        assert np.array_equal([frame.samples for frame in next_frames(source, 5)], WAVES)


def test_replies_may_arrive_a_byte_at_a_time(serve):
    rig = Rig(frame_us=5)
    emulator = serve(rig)
    emulator.reply = lambda client, data: [client.sendall(bytes([byte])) for byte in data]
    with closing(open_source(emulator.url, rig)) as source:
        assert np.array_equal([frame.samples for frame in next_frames(source, 5)], WAVES[:, :39])


@pytest.mark.parametrize(("jumper", "range_v"), [("LV", 1), ("HV", 20)])
def test_the_top_count_is_full_scale(serve, jumper, range_v):
    with closing(open_source(f"{serve().url}?jumper={jumper}", RIG)) as source:
        (frame,) = next_frames(source, 1)
    assert frame.volts_per_count == range_v / 8192
    front_end, pulse = FrontEnd(RIG), ringing(RIG, np.random.default_rng(0))
    for top, fault in (8190, None), (8191, Fault.CLIPPED):
        pulse[2000] = top
        assert front_end.process(pulse, frame.volts_per_count, frame.full_scale_v).fault is fault


def hang_up(*_):
    raise ConnectionResetError


def as_volts(execute, line):
    execute("ACQ:AXI:DATA:UNITS VOLTS")
    return execute(line)


def with_a_wrong_count(execute, line):
    return execute(line)[:-4] + b"\x7f\xff\r\n"


TROUBLES = {
    "a missed re-arm": ("ACQ:START", lambda *_: b"", LinkChange.REPEATED),
    "silence": (FILLED, lambda *_: b"", LinkChange.STALLED),
    "half a block": (DATA, lambda execute, line: execute(line)[:20_000], LinkChange.STALLED),
    "a lost connection": (FILLED, hang_up, LinkChange.UNPLUGGED),
    "nonsense": (FILLED, lambda *_: b"ERR!\r\n", LinkChange.GARBAGE),
    "changed units": (DATA, as_volts, LinkChange.GARBAGE),
    "more than 14 bits": (DATA, with_a_wrong_count, LinkChange.GARBAGE),
    "a reset": (FILLED, lambda run, line: run("ACQ:RST") + run(line), LinkChange.RATE_CHANGED),
}


@pytest.mark.parametrize("name", TROUBLES)
def test_trouble_is_named_and_the_board_is_set_up_again(serve, name):
    command, replacement, change = TROUBLES[name]
    emulator = serve()
    tamper(emulator, command, replacement, after=1)
    with closing(open_source(emulator.url, RIG)) as source:
        events = read_until(source, is_a(LinkChange.RECONNECTED))
        (after,) = next_frames(source, 1)
    assert changes(events) == [change, LinkChange.RECONNECTED]
    good, *damaged = finished(events)
    assert np.array_equal(good.frame.samples, WAVES[0])
    for event in damaged:
        assert event.damage is change
        assert np.array_equal(event.frame.samples, WAVES[1, : len(event.frame.samples)])
    assert len({event.heard_s for event in events if hasattr(event, "heard_s")}) == 1 + len(damaged)
    assert any(np.array_equal(after.samples, wave) for wave in WAVES[1:3])


@pytest.mark.parametrize(
    ("command", "reply", "message"),
    [
        ("*IDN?", b"RIGOL,DS1054Z\r\n", "says it is 'RIGOL"),
        ("SYST:BRD", b"SIGNALlab 250-12\r\n", "only the 125-14"),
        ("ACQ:AXI:DEC?", b"32\r\n", "3906250 Hz, but 7812500 Hz is expected"),
        ("ACQ:AXI:DATA:UNITS RAW", b"", "kept ACQ:AXI:DATA:UNITS at VOLTS"),
        ("ACQ:AXI:SIZE?", b"4096\r\n", "reserves 4,096 bytes"),
        ("ACQ:AXI:START?", b"8\r\n", "refused a setting: -224"),
        ("ACQ:AXI:DEC?", b"", r"no reply to ACQ:AXI:DEC\?"),
    ],
)
def test_opening_reads_every_setting_back(serve, monkeypatch, command, reply, message):
    monkeypatch.setattr(scpi, "REPLY_S", 1.0)
    emulator = serve()
    tamper(emulator, command, lambda *_: reply)
    with pytest.raises(LasearError, match=message):
        open_source(emulator.url, RIG)


def test_a_port_with_no_server_is_refused():
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        with pytest.raises(LasearError, match=r"cannot be opened: .*refused"):
            open_source(f"redpitaya://127.0.0.1:{reserved.getsockname()[1]}", RIG)


def test_the_emulator_has_the_traps_of_the_board(serve):
    host, port = serve().url.removeprefix("redpitaya://").split(":")
    with closing(scpi.Scpi(host, int(port))) as board:

        def download():
            position = board.ask("ACQ:AXI:SOUR1:TRIG:POS?")
            return np.frombuffer(b"".join(board.ask_block(f"{DATA} {position},200", 400)), ">i2")

        board.send("ACQ:NONSENSE?", "*OPC?\n*OPC?")
        assert board.ask("SYST:ERR?").startswith("-113")  # and nothing came before it
        assert board.ask(f"{DATA} 0,2") == "{0.0,0.0}"
        board.send("ACQ:DATA:FORMAT BIN", "ACQ:AXI:DATA:UNITS RAW", "ACQ:AXI:SOUR1:TRIG:DLY 100")
        board.send(
            "ACQ:AXI:SOUR1:SET:BUFFER 16777216,65536", "ACQ:AXI:SOUR1:ENABLE ON", "ACQ:START"
        )
        assert board.ask(FILLED) == "0"
        board.send("ACQ:TRIG EXT_PE")
        for _ in range(2):  # the second time without re-arming
            assert board.ask(FILLED) == "1"
            assert download().tolist() == [*WAVES[0, :100], *[0] * 100]  # stale past the delay


@pytest.mark.parametrize("dtype", [np.int16, np.int32, np.float32])
@pytest.mark.parametrize("amplitude", [5000, 20_000, 60_000])
def test_rescaling_to_14_bits_keeps_the_volts_and_the_clipping(dtype, amplitude):
    samples = ringing(RIG, np.random.default_rng(0), amplitude=amplitude).astype(dtype)
    before = Frame(samples, 0.001, 32.767)
    after = to_14_bits(before)
    assert after.samples.min() >= -8192 and after.samples.max() <= 8191
    error_v = after.samples * after.volts_per_count - samples * 0.001
    assert np.abs(error_v).max() <= after.volts_per_count * 0.501
    front_end = FrontEnd(RIG)
    was, now = (
        front_end.process(f.samples, f.volts_per_count, f.full_scale_v) for f in (before, after)
    )
    assert now.fault is was.fault is (Fault.CLIPPED if amplitude > 32767 else None)


def test_the_command_serves_the_truth_with_each_pulse_and_ends(tmp_path):
    frames = [Frame(wave, 0.002) for wave in WAVES]
    data = write_recording(tmp_path / "d.pulses", RIG, frames, simulated=True)
    with spawn("emulate", data, "--as", "redpitaya", "--rate", 500, "--json") as process:
        try:
            url = json.loads(process.stdout.readline())["source"]
            assert url.startswith("redpitaya://127.0.0.1:")
            with closing(open_source(url, RIG)) as source:
                assert (source.origin, source.simulated) == (Origin.EMULATED, True)
                events = finished(read_until(source, is_a(End)))
            assert process.wait(30) == 0
        finally:
            process.kill()
    assert np.array_equal([event.frame.samples for event in events], WAVES)
    assert [(e.tags.pulse, e.frame.volts_per_count) for e in events] == [
        (n, 0.002) for n in range(5)
    ]
