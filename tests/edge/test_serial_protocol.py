"""The decoder against the Python and C encoders, docs/protocol.md, and damage at any byte."""

import re
import struct
import subprocess
import zlib
from itertools import pairwise

import numpy as np
import pytest
from cffi import FFI
from hypothesis import given
from hypothesis import strategies as st

from helpers import ROOT
from lasear.frame import Frame
from lasear.recording import Tags
from lasear.rig import Rig
from lasear.sources import Beginning, End, Finished, LinkChange, LinkEvent
from lasear.sources.decoder import Decoder
from lasear.sources.protocol import EMULATED, SAMPLE_TYPES, Encoder, Kind, packet
from link_faults import changes, drop, finished, flip, insert

RIG = Rig()
SAMPLES = np.random.default_rng(0).integers(-32768, 32768, (4, 1300)).astype(np.int16)


def decode(*pieces):
    decoder = Decoder(RIG)
    for now_s, piece in enumerate(pieces):
        decoder.feed(piece, now_s)
    return list(decoder.events)


def started(flags=0):
    encoder = Encoder(RIG.sample_rate_hz, flags)
    return encoder, encoder.keep_alive()


def documented(kind, payload, version=1):
    """A packet built from the manual alone."""
    start = b"\xe7\x4c" + struct.pack("<BBH", version, kind, len(payload))
    body = start + struct.pack("<H", zlib.crc32(start) & 0xFFFF) + payload
    return body + struct.pack("<I", zlib.crc32(body))


def state(frames=1, triggers=None, uptime_ms=0, samples=0, sample_type=b"i\2", scale=0.5):
    counts = struct.pack("<4I", uptime_ms, frames, triggers or frames, samples)
    return b"\0\0" + sample_type + counts + struct.pack("<3d", RIG.sample_rate_hz, scale, 4.0)


def test_the_example_of_the_manual_decodes():
    manual = (ROOT / "docs/protocol.md").read_text()
    example = re.search(r"## Example.*?```\n(.*?)```", manual, re.DOTALL)[1]
    (event,) = decode(bytes.fromhex(re.sub("#.*", "", example)))
    assert event.frame.samples.tolist() == [1, -2, 8191]
    assert (event.frame.volts_per_count, event.frame.full_scale_v) == (1 / 8192, 8191 / 8192)


@pytest.mark.parametrize("dtype", [*SAMPLE_TYPES.values(), ">i2"], ids=str)
def test_every_sample_type_arrives_unchanged(dtype):
    encoder, hello = started()
    samples = (SAMPLES[0] / 7).astype(dtype if np.dtype(dtype).kind == "f" else int).astype(dtype)
    (event,) = decode(hello + b"".join(encoder.frame(Frame(samples, 0.1, 2.5))))
    assert event.frame.samples.dtype == np.dtype(dtype).newbyteorder("<")
    assert np.array_equal(event.frame.samples, samples)
    assert (event.frame.volts_per_count, event.frame.full_scale_v) == (0.1, 2.5)


def test_beginnings_grow_in_one_buffer_and_keep_the_time_of_the_first_sign():
    encoder, hello = started()
    events = decode(hello, *encoder.frame(Frame(SAMPLES[0])))
    assert [type(event) for event in events] == [Beginning] * 3 + [Finished]
    assert [len(event.frame.samples) for event in events] == [0, 512, 1024, 1300]
    assert {event.heard_s for event in events} == {1}
    assert np.shares_memory(events[1].frame.samples, events[3].frame.samples)


@given(st.lists(st.integers(0, 12_000), max_size=30))
def test_where_the_bytes_are_cut_makes_no_difference(cuts):
    encoder, stream = started()
    stream += b"".join(part for samples in SAMPLES for part in encoder.frame(Frame(samples)))
    edges = [0, *sorted(cuts), len(stream)]
    events = decode(*(stream[a:b] for a, b in pairwise(edges)))
    assert not changes(events)
    assert np.array_equal([event.frame.samples for event in finished(events)], SAMPLES)


@pytest.mark.parametrize("spoil", [flip, drop, insert])
def test_damage_at_any_byte_is_reported_gives_no_wrong_sample_and_spares_the_next_frame(spoil):
    encoder, hello = started()
    first, second = (b"".join(encoder.frame(Frame(samples))) for samples in SAMPLES[:2, :600])
    for at in range(len(first) - 7):
        events = decode(hello, spoil(at)(first), second)
        *spoilt, spared = finished(events)
        assert changes(events), at
        assert spared.damage is None and np.array_equal(spared.frame.samples, SAMPLES[1, :600])
        for event in spoilt:
            assert np.array_equal(event.frame.samples, SAMPLES[0, : len(event.frame.samples)])
            assert (event.damage is None) == (len(event.frame.samples) == 600)


def test_a_damaged_tail_keeps_the_good_samples_and_the_link_event_comes_first():
    encoder, hello = started()
    link, frame = decode(hello + flip(-10)(b"".join(encoder.frame(Frame(SAMPLES[0])))))
    assert link.change is frame.damage is LinkChange.CRC
    assert np.array_equal(frame.frame.samples, SAMPLES[0, :1024])


@given(st.lists(st.tuples(st.integers(0, 6), st.binary(max_size=60)), max_size=12))
def test_well_formed_packets_of_any_content_raise_nothing_and_every_frame_ends(packets):
    encoder, hello = started(EMULATED)
    begun = encoder.frame(Frame(SAMPLES[0]))[0]
    events = decode(hello, begun, *(documented(*p) for p in packets), packet(Kind.END))
    assert isinstance(events[-1], End)
    assert len(finished(events)) == len({e.heard_s for e in events if hasattr(e, "heard_s")})


@pytest.mark.parametrize(
    "payload",
    [
        state(2, samples=2**32 - 1),
        state(2, sample_type=b"c\x08"),
        state(2, scale=float("nan")),
        state(2, scale=0),
        state(2)[:20],
    ],
)
def test_a_frame_that_makes_no_sense_is_garbage(payload):
    (event,) = decode(documented(1, state()), documented(2, payload))
    assert event.change is LinkChange.GARBAGE


def test_counters_may_wrap():
    last = 2**32 - 1
    events = decode(
        documented(1, state(last, uptime_ms=last)), documented(2, state(0, uptime_ms=5))
    )
    assert [type(event) for event in events] == [Finished]


def test_a_restart_is_seen_from_the_uptime_alone():
    events = decode(documented(1, state(0, uptime_ms=900)), documented(1, state(0, uptime_ms=3)))
    assert changes(events) == [LinkChange.RESET]


def test_boot_noise_and_half_a_frame_from_before_opening_are_no_trouble():
    encoder, _ = started()
    half = b"".join(encoder.frame(Frame(SAMPLES[0])))[900:]
    (event,) = decode(
        b"ets Jul 29 rst:0x1\r\n\xe7L" + half + b"".join(encoder.frame(Frame(SAMPLES[1])))
    )
    assert np.array_equal(event.frame.samples, SAMPLES[1])


def test_later_kinds_and_longer_states_are_passed_over():
    events = decode(
        documented(1, state(0)), documented(77, b"new"), documented(2, state() + b"new")
    )
    assert [type(event) for event in events] == [Finished]


def test_only_an_emulator_may_name_a_hole_or_end_a_run():
    tags = Tags(specimen="s", hole="1", pulse=0, label="fat")
    for flags, expected in (EMULATED, [tags, End()]), (0, [None]):
        encoder, hello = started(flags)
        events = decode(hello + b"".join(encoder.frame(Frame(SAMPLES[0]), tags)) + packet(Kind.END))
        assert [getattr(event, "tags", event) for event in events] == expected


def test_the_c_encoder_speaks_to_the_decoder(tmp_path):
    strict = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Wconversion", "-Wshadow", "-Werror"]
    library = tmp_path / "link.so"
    source = ROOT / "firmware/lasear_link.c"
    subprocess.run(["cc", *strict, "-O2", "-shared", "-fPIC", source, "-o", library], check=True)
    ffi = FFI()
    header = source.with_suffix(".h").read_text()
    ffi.cdef(re.sub(r"(?m)#ifdef __cplusplus\n.*\n|^#.*", "", header))
    c, wire = ffi.dlopen(str(library)), bytearray()
    write = ffi.callback(
        "void(void *, const uint8_t *, size_t)", lambda _, data, n: wire.extend(ffi.buffer(data, n))
    )
    scale = {"sample_rate_hz": RIG.sample_rate_hz, "volts_per_count": 0.5, "full_scale_v": 4.0}
    link = ffi.new("lasear_link *", {"write": write, **scale})

    c.lasear_keep_alive(link, 7)
    assert wire == documented(1, state(0, uptime_ms=7))
    for samples, pieces in zip(SAMPLES, (1, 2, 7, 1300), strict=True):
        c.lasear_begin_frame(link, 8, len(samples))
        for piece in np.array_split(samples, pieces):
            c.lasear_send_samples(link, ffi.from_buffer("int16_t[]", piece), len(piece))
            c.lasear_keep_alive(link, 8)
    c.lasear_drop_trigger(link)
    c.lasear_keep_alive(link, 9)

    *frames, lost = decode(bytes(wire))
    assert np.array_equal([event.frame.samples for event in frames], SAMPLES)
    assert lost == LinkEvent(LinkChange.LOST_TRIGGER, "1 trigger(s) were not captured")
