"""The serial source and `lasear emulate`, over real pseudo-terminals."""

import json
import threading
import time
from contextlib import closing, contextmanager

import numpy as np
import pytest

from helpers import refusal, shared, spawn
from lasear.errors import LasearError
from lasear.frame import Frame
from lasear.recording import Recording
from lasear.rig import Rig
from lasear.sources import End, Finished, LinkChange, Origin, open_source, protocol, serial
from lasear.sources.playback import LEAD_S
from link_faults import FAULTS, Digitizer, changes, finished, is_a, read_until, write_recording

RIG = Rig()
SAMPLES = np.random.default_rng(1).integers(-8192, 8192, (6, 700)).astype(np.int16)


@contextmanager
def emulating(data, *options):
    with spawn("emulate", data, "--json", *options) as process:
        try:
            yield process, json.loads(process.stdout.readline())["source"]
        finally:
            process.kill()


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_is_named_and_the_next_frame_is_whole(tmp_path, name):
    fault = FAULTS[name]
    with Digitizer(tmp_path, RIG) as device, closing(open_source(device.url, RIG)) as source:
        device.fire(SAMPLES[0])
        read_until(source, is_a(Finished))
        fault.inject(device, SAMPLES[1])
        events = read_until(source, lambda event: changes([event]))
        assert changes(events) == [fault.change]
        assert source.connected == (fault.repair is None)
        if fault.repair:
            fault.repair(device)
            read_until(source, is_a(LinkChange.RECONNECTED))
        device.fire(SAMPLES[2])
        events += read_until(
            source,
            lambda e: isinstance(e, Finished) and np.array_equal(e.frame.samples, SAMPLES[2]),
        )
        assert (source.connected, source.origin, source.simulated) == (True, Origin.LIVE, False)
    *spoilt, _ = finished(events)
    assert len(spoilt) <= 1
    assert all(np.array_equal(e.frame.samples, SAMPLES[1, : len(e.frame.samples)]) for e in spoilt)


def test_frames_at_another_rate_are_withheld(tmp_path):
    with Digitizer(tmp_path, RIG) as device, closing(open_source(device.url, RIG)) as source:
        device.change_rate()
        device.fire(SAMPLES[0])
        device.restore_rate()
        events = read_until(source, is_a(LinkChange.RECONNECTED))
    assert changes(events) == [LinkChange.RATE_CHANGED, LinkChange.RECONNECTED]
    assert len(events) == 2


def test_a_frame_cut_off_by_unplugging_ends_with_its_good_samples(tmp_path):
    with Digitizer(tmp_path, RIG) as device, closing(open_source(device.url, RIG)) as source:
        device.fire(SAMPLES[0], spoil=lambda data: data[:1200])
        read_until(source, lambda event: len(event.frame.samples) == 512)
        device.unplug()
        last = read_until(source, is_a(Finished))[-1]
    assert last.damage and np.array_equal(last.frame.samples, SAMPLES[0, :512])


def test_an_emulator_in_the_place_of_the_device_is_noticed_for_good(tmp_path):
    with Digitizer(tmp_path, RIG) as device, closing(open_source(device.url, RIG)) as source:
        for flags in protocol.EMULATED | protocol.SIMULATED, 0:
            device.encoder.flags = flags
            device.fire(SAMPLES[0])
            read_until(source, is_a(Finished))
            assert (source.origin, source.simulated) == (Origin.EMULATED, True)


def test_reading_does_not_wait_for_a_port_that_hangs_in_opening(tmp_path, monkeypatch):
    opening, release = threading.Event(), threading.Event()

    def hanging(*_, **__):
        opening.set()
        release.wait(60)
        raise OSError

    with Digitizer(tmp_path, RIG) as device, closing(open_source(device.url, RIG)) as source:
        monkeypatch.setattr(serial.serial, "Serial", hanging)
        device.unplug()
        read_until(source, is_a(LinkChange.UNPLUGGED))
        while not opening.is_set():
            assert source.read(0.01) is None
        assert source.read(0.01) is None
        release.set()


def test_a_slow_reader_does_not_blame_the_device(tmp_path):
    with (
        Digitizer(tmp_path, RIG) as device,
        closing(open_source(f"{device.url}?stall_ms=200", RIG)) as source,
    ):
        time.sleep(0.3)
        device.fire(SAMPLES[0])
        assert not changes(read_until(source, is_a(Finished)))


def test_opening_refuses_in_one_line(tmp_path, monkeypatch):
    with pytest.raises(LasearError, match="cannot be used as a serial port"):
        open_source(f"serial:{tmp_path}/absent", RIG)
    with Digitizer(tmp_path, RIG) as device:
        with pytest.raises(LasearError, match="7812500 Hz, but 500000 Hz is expected"):
            open_source(device.url, Rig(sample_rate_hz=5e5))
        with closing(open_source(device.url, RIG)), pytest.raises(LasearError, match="lock"):
            open_source(device.url, RIG)
        device.stall()
        monkeypatch.setattr(serial, "OPENING_S", 0.2)
        with pytest.raises(LasearError, match=r"no keep-alive .* baud rate"):
            open_source(device.url, RIG)
        monkeypatch.undo()
        newer = bytearray(protocol.HEADER.pack(protocol.MAGIC, 2, 1, 0, 0))
        newer[6:] = protocol.header_check(newer).to_bytes(2, "little")
        device.encoder.keep_alive = lambda: bytes(newer)
        device.resume()
        with pytest.raises(LasearError, match="speaks protocol version 2"):
            open_source(device.url, RIG)


@pytest.mark.parametrize("options", [(), ("--baud", 3_000_000)])
def test_the_emulator_waits_for_its_reader_loses_nothing_and_ends(tmp_path, options):
    frames = [Frame(SAMPLES[0], 0.25, 9.0), Frame(SAMPLES[1:].ravel() / np.float32(3))] * 5
    data = write_recording(tmp_path / "d.pulses", Rig(full_scale_v=2), frames, simulated=True)
    with emulating(data, "--rate", 1000, *options) as (process, url):
        time.sleep(0.1)  # long enough for all of its pulses, had it not waited
        opening_s = time.monotonic()
        with closing(open_source(url, RIG)) as source:
            assert (source.origin, source.simulated) == (Origin.EMULATED, True)
            events = read_until(source, is_a(End))
        assert process.wait(30) == 0
        assert json.loads(process.stdout.read())["sent"] == 10
    assert finished(events)[0].heard_s >= opening_s + LEAD_S
    assert not changes(events)
    assert [(e.tags.pulse, e.tags.label) for e in finished(events)] == [
        (n, "bone") for n in range(10)
    ]
    for event, frame in zip(finished(events), frames, strict=True):
        assert event.frame.samples.tobytes() == frame.samples.tobytes()
        assert event.frame.volts_per_count == frame.volts_per_count
        assert event.frame.full_scale_v == (frame.full_scale_v or 2)


def test_a_looping_emulator_serves_one_reader_after_another(tmp_path):
    data = write_recording(tmp_path / "d.pulses", RIG, SAMPLES[:2])
    with emulating(data, "--rate", 200, "--loop") as (_, url):
        for _ in range(2):
            with closing(open_source(url, RIG)) as source:
                frames = [read_until(source, is_a(Finished))[-1].frame.samples for _ in range(4)]
                assert not source.simulated
            assert any(np.array_equal(frames, SAMPLES[order * 2]) for order in ([0, 1], [1, 0]))


@pytest.mark.parametrize("name", ["impact_echo", "plant_clicks"])
def test_real_recordings_cross_the_link_bit_for_bit(tmp_path, name):
    waves = np.load(shared(f"data/{name}.npz"))["waves"][:200]
    rig = Rig.load(shared(f"data/{name}.toml"))
    data = write_recording(tmp_path / "d.pulses", rig, waves)
    with emulating(data, "--rate", 1e5) as (_, url), closing(open_source(url, rig)) as source:
        arrived = [event.frame.samples for event in finished(read_until(source, is_a(End)))]
    assert np.array(arrived).tobytes() == waves.tobytes()


def test_emulate_refuses_in_one_line(tmp_path):
    data = write_recording(tmp_path / "d.pulses", Rig(sample_rate_hz=1e7), SAMPLES)
    assert "nearest rate is 7812500 Hz" in refusal("emulate", data, "--as", "redpitaya")
    assert "above 0" in refusal("emulate", data, "--rate", "nan")
    assert "--baud" in refusal("emulate", data, "--as", "redpitaya", "--baud", 9600)
    with Recording.create(tmp_path / "empty.pulses", RIG):
        pass
    assert "no pulses" in refusal("emulate", tmp_path / "empty.pulses")
    gated = write_recording(tmp_path / "g.pulses", Rig(gated=True), SAMPLES)
    assert "already cut out" in refusal("emulate", gated)
