"""Binary captures, written here by other libraries or from the vendors' format descriptions."""

import io
import struct
import wave
import zipfile

import h5py
import nptdms
import numpy as np
import pytest
import scipy.io
import soundfile

from helpers import shared
from importing import imported, refused

WAVES = np.random.default_rng(0).normal(size=(20, 50))
COUNTS = (WAVES * 1000).astype(np.int16)
TIMES = np.arange(50) * 1e-6


def write_hdf5(path, variables):
    with h5py.File(path, "w") as file:
        for name, values in variables.items():
            file[name] = values


WRITERS = {
    "v4.mat": lambda path, variables: scipy.io.savemat(path, variables, format="4"),
    "v5.mat": lambda path, variables: scipy.io.savemat(path, {"run": variables}),
    "a.h5": write_hdf5,
    "a.npz": lambda path, variables: np.savez_compressed(path, **variables),
}


@pytest.mark.parametrize("name", WRITERS)
def test_a_matrix_lies_as_its_time_axis_or_the_option_says(name, tmp_path):
    path, write = tmp_path / name, WRITERS[name]
    for matrix, pulses_in in ((WAVES, "rows"), (WAVES.T, "columns")):
        write(path, {"y": matrix, "time_us": TIMES * 1e6, "energy": np.ones(20)})
        found = imported(tmp_path, path)
        assert (found.rate_hz, found.unit) == (pytest.approx(1e6), None)
        np.testing.assert_array_equal(found.volts, WAVES)

        write(path, {"waves": matrix, "Fs": 1e6})
        assert "--pulses-in rows" in refused(tmp_path, path)
        found = imported(tmp_path, path, "--pulses-in", pulses_in)
        np.testing.assert_array_equal(found.volts, WAVES)


@pytest.mark.parametrize("name", WRITERS)
def test_several_vectors_are_channels(name, tmp_path):
    WRITERS[name](path := tmp_path / name, {"left": WAVES[0], "right": WAVES[1], "dt": 1e-6})
    assert all(word in refused(tmp_path, path) for word in ("left", "right", "--channel"))
    for channel in ("right", 2):
        np.testing.assert_array_equal(
            imported(tmp_path, path, "--channel", channel).volts, WAVES[1:2]
        )


def test_a_bare_array_is_a_pulse_or_a_table(tmp_path):
    np.save(path := tmp_path / "a.npy", COUNTS[0])
    assert "--sample-rate" in refused(tmp_path, path)
    (frame,) = imported(tmp_path, path, "--sample-rate", 1e6).frames
    assert frame.samples.dtype == np.int16
    np.save(path, np.column_stack([TIMES, WAVES[0]]))
    found = imported(tmp_path, path)
    assert found.rate_hz == pytest.approx(1e6)
    np.testing.assert_array_equal(found.volts, WAVES[:1])


@pytest.mark.parametrize("name", WRITERS)
def test_the_times_within_a_matrix_are_no_pulse(name, tmp_path):
    path, write = tmp_path / name, WRITERS[name]
    for matrix, options, pulses in (
        (np.vstack([TIMES, WAVES[0]]), (), WAVES[:1]),
        (np.vstack([TIMES, WAVES]), ("--pulses-in", "rows"), WAVES),
        (np.vstack([TIMES, WAVES]).T, ("--pulses-in", "columns"), WAVES),
    ):
        write(path, {"data": matrix})
        found = imported(tmp_path, path, *options)
        assert found.rate_hz == pytest.approx(1e6)
        np.testing.assert_array_equal(found.volts, pulses)


@pytest.mark.parametrize(
    "variables",
    [
        {"mic": WAVES[0], "t": TIMES * 1e3, "t_unit": "ms"},
        {"mic": WAVES[0], "dt": 1e-3, "time_units": "ms"},
        {"mic": WAVES[0], "timeMs": TIMES * 1e3},
        {"table": np.rec.fromarrays([TIMES, WAVES[0]], names="time,mic")},
    ],
    ids=lambda variables: list(variables)[-1],
)
def test_the_time_base_is_found_with_its_unit(variables, tmp_path):
    write_hdf5(path := tmp_path / "a.h5", variables)
    found = imported(tmp_path, path)
    assert found.rate_hz == pytest.approx(1e6)
    np.testing.assert_array_equal(found.volts, WAVES[:1])


@pytest.mark.parametrize("timing", [{"wf_increment": 1.0}, {"t": 10 * np.arange(50)}])
def test_a_count_of_samples_or_ticks_gives_no_rate(timing, tmp_path):
    write_hdf5(path := tmp_path / "a.h5", {"mic": WAVES[0], **timing})
    assert "--sample-rate" in refused(tmp_path, path)
    assert imported(tmp_path, path, "--sample-rate", 1e6).rate_hz == 1e6


@pytest.mark.parametrize(
    "variables",
    [
        {"mic": COUNTS[0], "scale_factor": 1e-4, "units": "V"},
        {"mic": COUNTS[0].astype(float), "volts_per_count": 1e-4},
    ],
)
def test_a_stated_scale_makes_counts_volts(variables, tmp_path):
    write_hdf5(path := tmp_path / "a.h5", variables | {"fs": 1e6})
    found = imported(tmp_path, path)
    assert found.unit == "V"
    np.testing.assert_allclose(found.volts, COUNTS[:1] * 1e-4)


def test_a_cell_array_of_vectors_is_a_sequence(tmp_path):
    cells = np.empty(12, object)
    cells[:] = list(WAVES[:12])
    scipy.io.savemat(path := tmp_path / "a.mat", {"shots": cells, "fs": 1e6})
    np.testing.assert_array_equal(imported(tmp_path, path, "--channel", "shots").volts, WAVES[:12])


def test_keysight_hdf5_gives_every_segment_in_volts(tmp_path):
    with h5py.File(path := tmp_path / "a.h5", "w") as file:
        file["FileType/KeysightH5FileType"] = np.bytes_("Keysight Waveform")
        file["Frame/TheFrame"] = np.array(
            (b"DSOS204A", b"1"), [("Model", "S12"), ("Serial", "S12")]
        )
        for name in ("Channel 1", "Channel 3"):
            group = file.create_group(f"Waveforms/{name}")
            group.attrs.update(XInc=1e-6, XOrg=-1e-5, YInc=1e-4, YOrg=0.25, NumPoints=50, Start=0)
            group.attrs.update(YUnits=np.bytes_("Volt"), XUnits=np.bytes_("Second"))
            for i, counts in enumerate(COUNTS if name == "Channel 3" else -COUNTS, 1):
                group[f"{name} Seg{i}Data"] = counts
    assert "'Channel 1', 'Channel 3'" in refused(tmp_path, path)
    found = imported(tmp_path, path, "--channel", "Channel 3")
    assert (found.rate_hz, found.unit, found.tags[0].meta["start_s"]) == (1e6, "V", -1e-5)
    np.testing.assert_allclose(found.volts, COUNTS * 1e-4 + 0.25, atol=1e-7)


def write_tdms(path):
    properties = {"wf_increment": 1e-6, "unit_string": "Volts"}
    with nptdms.TdmsWriter(path) as writer:
        for shot in (0, 1):
            names = {"mic": WAVES[shot], "diode": WAVES[9]}
            writer.write_segment(
                [nptdms.ChannelObject(f"shot {shot}", n, v, properties) for n, v in names.items()]
            )


def test_tdms_gives_one_channel_or_its_namesake_in_every_group(tmp_path):
    write_tdms(path := tmp_path / "a.tdms")
    assert "'shot 1/diode'" in refused(tmp_path, path)
    found = imported(tmp_path, path, "--channel", "shot 1/mic")
    assert (found.rate_hz, found.unit) == (1e6, "V")
    np.testing.assert_array_equal(found.volts, WAVES[1:2])
    np.testing.assert_array_equal(imported(tmp_path, path, "--channel", "mic").volts, WAVES[:2])


def isf(counts, preamble):
    size = str(counts.nbytes)
    return f"{preamble};:CURVE #{len(size)}{size}".encode() + counts.tobytes()


LONG_PREAMBLE = (
    ':WFMPRE:BYT_NR 2;BIT_NR 16;ENCDG BINARY;BN_FMT RI;BYT_OR MSB;WFID "Ch1, DC";NR_PT 50;'
    'PT_FMT Y;XUNIT "s";'
    'XINCR 1.0E-6;XZERO -1.0E-5;PT_OFF 0;YUNIT "V";YMULT 1.0E-3;YOFF 100;YZERO 0.5'
)
SHORT_PREAMBLE = (
    ':WFMP:NR_P 50;:WFMP:BYT_N 1;BIT_N 8;ENC BIN;BN_F RP;BYT_O LSB;WFI "Ch2, AC";NR_P 50;PT_F Y;'
    'XUN "s";XIN 1.0E-6;XZE 0;PT_O 0;YUN "V";YMU 2.0E-2;YOF 128;YZE 0'
)


def test_isf_is_read_with_long_or_short_names(tmp_path):
    unsigned = np.arange(59, 9, -1, dtype="u1")  # ends in a line feed, which is a sample
    both = isf(COUNTS[0].astype(">i2"), LONG_PREAMBLE) + b";" + isf(unsigned, SHORT_PREAMBLE)
    (path := tmp_path / "a.isf").write_bytes(both)
    found = imported(tmp_path, path, "--channel", "Ch1")
    assert (found.rate_hz, found.unit) == (1e6, "V")
    np.testing.assert_allclose(found.volts, [(COUNTS[0] - 100) * 1e-3 + 0.5], atol=1e-6)
    found = imported(tmp_path, path, "--channel", "Ch2")
    np.testing.assert_allclose(found.volts, [(unsigned - 128.0) * 0.02], atol=1e-6)


def test_counts_at_the_rail_still_clip_when_an_offset_makes_them_volts(tmp_path):
    counts = COUNTS[0].astype(">i2")
    counts[7] = -32768
    (path := tmp_path / "a.isf").write_bytes(isf(counts, LONG_PREAMBLE))
    (frame,) = imported(tmp_path, path).frames
    assert np.flatnonzero(abs(frame.samples) >= frame.full_scale_v).tolist() == [7]


def keysight_bin(segments):
    body = b""
    for label, index, volts in segments:
        body += struct.pack("<5if3d2i", 140, 1, 1, 50, 1, 0, 0, 1e-6, 0, 2, 1)
        body += struct.pack("<56s16sdI", b"", label, 0, index)
        body += struct.pack("<i2hi", 12, 1, 4, 200) + volts.astype("<f4").tobytes()
    return b"AG10" + struct.pack("<2i", 12 + len(body), len(segments)) + body


def test_keysight_bin_gives_every_segment_of_a_channel(tmp_path):
    segments = [
        (label, i + 1, sign * WAVES[i]) for i in range(3) for label, sign in ((b"1", -1), (b"2", 1))
    ]
    (path := tmp_path / "a.bin").write_bytes(keysight_bin(segments))
    np.testing.assert_allclose(imported(tmp_path, path, "--channel", 2).volts, WAVES[:3], rtol=1e-7)


def trc(order, segments=20):
    header = bytearray(b"WAVEDESC".ljust(16, b"\0") + b"LECROY_2_3".ljust(330, b"\0"))
    fields = {32: ("2h", 1, order == "<"), 36: ("i", 346), 60: ("i", COUNTS.nbytes)}
    fields |= {116: ("i", COUNTS.size), 144: ("i", segments), 156: ("f", 0.5), 176: ("f", 2**-20)}
    for at, (kind, *values) in (fields | {196: ("1s", b"V"), 244: ("1s", b"S")}).items():
        struct.pack_into(order + kind, header, at, *values)
    return bytes(header) + COUNTS.astype(f"{order}i2").tobytes()


@pytest.mark.parametrize("order", "<>")
def test_trc_keeps_counts_in_either_byte_order(order, tmp_path):
    (path := tmp_path / "a.trc").write_bytes(trc(order))
    found = imported(tmp_path, path)
    assert (found.rate_hz, found.frames[0].volts_per_count) == (2**20, 0.5)
    np.testing.assert_array_equal([frame.samples for frame in found.frames], COUNTS)


def test_wav_counts_stay_counts(tmp_path):
    with wave.open(str(path := tmp_path / "a.wav"), "wb") as sound:
        sound.setparams((2, 2, 500_000, 0, "NONE", ""))
        sound.writeframes(COUNTS[:2].T.tobytes())
    found = imported(tmp_path, path, "--channel", 2)
    assert (found.rate_hz, found.unit) == (500_000, "full_scale")
    np.testing.assert_array_equal(found.frames[0].samples, COUNTS[1])
    np.testing.assert_array_equal(found.volts[0], COUNTS[1] / 32768)


def absurd_npy():
    header = {"descr": "<f8", "fortran_order": False, "shape": (10**9, 10**4)}
    np.lib.format.write_array_header_1_0(stream := io.BytesIO(), header)
    return stream.getvalue() + bytes(800)


def absurd_npz(path):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("waves.npy", absurd_npy())


def absurd_hdf5(path):
    with h5py.File(path, "w") as file:
        file.create_dataset("waves", (10**9, 10**4), "f8", chunks=(1, 100))


def patched(write, old, new):
    def write_patched(path):
        write(path)
        data = path.read_bytes()
        assert old in data
        path.write_bytes(data.replace(old, new, 1))

    return write_patched


HUGE = struct.pack("<i", 2_000_000_000)
ABSURD = {
    "a.npy": lambda path: path.write_bytes(absurd_npy()),
    "a.npz": absurd_npz,
    "a.h5": absurd_hdf5,
    "a.mat": patched(lambda p: scipy.io.savemat(p, {"y": WAVES}), struct.pack("<i", 50), HUGE),
    "a.wav": patched(lambda p: soundfile.write(p, COUNTS[0], 8000), b"datad\0\0\0", b"data" + HUGE),
    "a.tdms": patched(write_tdms, struct.pack("<q", 50), struct.pack("<q", 10**13)),
    "a.trc": patched(lambda p: p.write_bytes(trc("<")), struct.pack("<i", 1000), HUGE),
    "a.isf": lambda path: path.write_bytes(f"{LONG_PREAMBLE};:CURVE #9999999998".encode()),
    "a.bin": patched(
        lambda p: p.write_bytes(keysight_bin([(b"1", 0, WAVES[0])])), b"2\0\0\0", HUGE
    ),
}


@pytest.mark.parametrize("name", ABSURD)
def test_an_absurd_size_is_refused(name, tmp_path):
    ABSURD[name](path := tmp_path / name)
    line = refused(tmp_path, path, "--channel", 1)
    assert name in line
    assert "declare" in line or "damaged" in line


@pytest.mark.parametrize(
    "name",
    [
        "tektronix_wfm/FF5MhzX100From5Series.wfm",
        "lecroy_trc/pulse_sequence.trc",
        "keysight_bin/dual.bin",
        "picoscope_mat/picoscope_4ch.mat",
        "matlab_v73/exp_data.mat73.mat",
        "wav/GG2018-03-20_19-31-34_062.wav",
    ],
)
def test_a_truncated_file_is_refused(name, tmp_path):
    original = shared(f"scope-files/{name}")
    for size in (0, 30, original.stat().st_size * 3 // 4):
        (path := tmp_path / original.name).write_bytes(original.read_bytes()[:size])
        assert original.name in refused(tmp_path, path, "--channel", 1)
