"""Captures saved as text. The headers follow real files; the numbers are made here."""

import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from helpers import ringing
from importing import imported, refused
from lasear import FrontEnd, Rig
from lasear_host.importing.text_table import read_alike, read_table
from lasear_host.importing.timebase import interval_of

COUNT, STEP_S = 40, 4e-7
TIMES = -2e-6 + STEP_S * np.arange(COUNT)
A, B = np.random.default_rng(0).normal(0, 0.3, (2, COUNT)).round(4)
INDEX = np.arange(COUNT)


def rows(template, *columns):
    return "".join(template.format(*row) + "\n" for row in zip(*columns, strict=True))


def beside(margin, body):
    return "".join(
        f"{margin[i] if i < len(margin) else ',,'},{line}\n" for i, line in enumerate(body.split())
    )


TIME_A = rows("{:.6e},{}", TIMES, A)
TIME_B_A = rows("{:.6e},{},{}", TIMES, B, A)
LECROY = (
    "LECROYWR625Zi,61392,Waveform\nSegments,{},SegmentSize,40\nSegment,TrigTime,TimeSinceSegment1\n"
)
LVM = (
    "LabVIEW Measurement\t\nWriter_Version\t2\nSeparator\tTab\nTime\t09:51:39,19\n"
    "***End_of_Header***\t\n\t\n"
)
LVM_SEGMENT = (
    "Channels\t2\t\t\nSamples\t40\t40\t\nY_Unit_Label\tg\tVolts\t\nX_Dimension\tTime\tTime\t\n"
    "X0\t0.0E+0\t0.0E+0\t\nDelta_X\t4.000000E-7\t4.000000E-7\t\n***End_of_Header***\t\t\t\n"
    "X_Value\tForce\tMic\tComment\n"
)
# The text, what to ask for to get A, and the unit.
DIALECTS = {
    "picoscope": (
        "Time,Channel A,Channel B\n(us),(V),(mV)\n\n"
        + rows("{:.4f},{},{:.1f}", TIMES * 1e6, B, A * 1e3),
        "Channel B",
        "V",
    ),
    "headings wrapped in a spreadsheet": (
        '"Time\n(us)","Channel A\n(V)"\n' + rows("{:.4f},{}", TIMES * 1e6, A),
        "Channel A",
        "V",
    ),
    "picoscope in French": (
        "Temps\tVoie A\n(µs)\t(V)\n\n" + rows("{:.4f}\t{}", TIMES * 1e6, A),
        None,
        "V",
    ),
    "tektronix top": (
        "Model,DPO4104\nFirmware Version,2.48\n\nHorizontal Units,S,\nSample Interval,4e-07,\n"
        "Record Length,40,\nGating,0.0% to 100.0%,\nProbe Attenuation,1,1\nVertical Units,A,V\n"
        "Vertical Offset,0,0\nLabel,,\nTIME,CH1,CH2\n" + TIME_B_A,
        "ch2",
        "V",
    ),
    "tektronix blocks": (
        "Model,MSO64\n\nChannel,CH1,,Channel,CH2\nRecord Length,40,,Record Length,40\n"
        "Vertical Units,A,,Vertical Units,V\n\nLabels,,\nTIME,CH1,CH2\n" + TIME_B_A,
        "CH2",
        "V",
    ),
    "tektronix side": (
        beside(
            [
                "Record Length,4.0e+01,",
                "Sample Interval,4.0e-07,",
                ",,",
                "Source,CH1,",
                "Vertical Units,V,",
            ],
            rows("{:.12f},{},", TIMES, A),
        ),
        "CH1",
        "V",
    ),
    "tektronix quoted side": (
        beside(['"Record Length",40,"Points"', '"Sample Interval",4e-7,s', '"",,'], TIME_A),
        None,
        None,
    ),
    "lecroy": (LECROY.format(1) + "#1,07-Mar-2007 07:39:21,0    \nTime,Ampl\n" + TIME_A, None, "V"),
    "lecroy with spaces": (
        (LECROY.format(1) + "#1,07-Mar-2007 07:39:21,0    \nTime,Ampl\n" + TIME_A).replace(
            ",", " "
        ),
        None,
        "V",
    ),
    "keysight": (
        "x-axis,2,1\nsecond,Volt,Volt\n-2.4E-06,,\n" + rows("{:+.5E},{:+E},{:+E}", TIMES, B, A),
        "1",
        "V",
    ),
    "keysight infiniium": (
        ",Channel 1\nRevision:,0\nType:,raw\nStart:,0\nPoints:,40\nCount:,1\nXDispRange:,1E-5\n"
        "XInc:,4E-7\nXOrg:,-2E-6\nXUnits:,second\nYInc:,1E-5\nYUnits:,Volt\nMax Bandwidth:,1E9\n"
        "Min Bandwidth:,0\nData:,\n" + rows(",{}", A),
        None,
        "V",
    ),
    "rigol index": (
        "X,CH1,Start,Increment,\nSequence,Volt,-2e-06,4e-07\n" + rows("{},{},", INDEX, A),
        None,
        "V",
    ),
    "rigol time": (",CH2,CH4\nSecond,Volt,Volt\n" + rows("{:.5e},{},{}, ", TIMES, B, A), "2", "V"),
    "rigol names with units": ("Time(s),CH1V,CH2V\n" + TIME_B_A, "CH2", "V"),
    "rigol memory": ("CH1V,t0 =-2e-06, tInc = 4.0e-07,\n" + rows("{},,", A), None, "V"),
    "labview": (LVM + LVM_SEGMENT + rows("\t{}\t{}", B, A), "Mic", "V"),
    "labview with comments": (
        LVM + LVM_SEGMENT + rows("{:.6e}\t{}\t{}\t{}", TIMES, B, A, ["", "ok", "", ""] * 10),
        "Mic",
        "V",
    ),
    "labview with times too coarse": (
        LVM + LVM_SEGMENT + rows("{:.6f}\t{}\t{}", TIMES + 2e-6, B, A),
        "Mic",
        "V",
    ),
    "no header": (TIME_A, None, None),
    "aligned": ("# time  signal\n" + rows("  {:14.6e}  {:9}", TIMES, A), None, None),
    "units in names": (
        "n,time_us,mic [mV]\n" + rows("{},{:.1f},{:.1f}", INDEX, TIMES * 1e6, A * 1e3),
        None,
        "V",
    ),
    "time last": ("mic (V),time\n" + rows("{},{:.6e}", A, TIMES), None, "V"),
    "a rate above one column": ("Sample rate,2500000\nUnit,V\n" + rows("{}", A), None, "V"),
    "a stated rate": ("Sample rate: 2.5 MHz\nsignal\n" + rows("{}", A), None, None),
    "a footer": ("time,voltage (V)\n" + TIME_A + "End of data\n", None, "V"),
    "a longer column": (
        "time,long,short\n" + TIME_B_A + rows("{:.6e},1.5,", TIMES + 16e-6),
        "short",
        None,
    ),
}


def with_decimal_commas(text):
    return re.sub(r"(?<=\d)\.(?=\d)", ",", text if "\t" in text else text.replace(",", ";"))


SAVED_AS = {
    "clean": str,
    "windows": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "semicolons": lambda text: text.replace(",", ";"),
    "decimal commas": with_decimal_commas,
    "title": lambda text: "Run 7, hard bone; 2024\n\n" + text,
    "blank rows": lambda text: text.replace("\n", "\n\n") + ",,\n",
}


@pytest.mark.parametrize("dialect", DIALECTS)
def test_a_dialect_reads_alike_however_it_was_saved(dialect, tmp_path):
    text, channel, unit = DIALECTS[dialect]
    for name, save in SAVED_AS.items():
        (path := tmp_path / f"{name}.csv").write_bytes(save(text).encode())
        found = imported(tmp_path, path, *(["--channel", channel] if channel else []))
        assert (found.rate_hz, found.unit) == (pytest.approx(1 / STEP_S), unit), name
        np.testing.assert_allclose(found.volts, [A], atol=1e-12, err_msg=name)


SEQUENCES = {
    "lecroy": LECROY.format(2)
    + "#1,a,0\n#2,b,0.5\nTime,Ampl\n"
    + TIME_A
    + rows("{:.6e},{}", TIMES, B),
    "fastframe": "Record Length,40\nFastFrame Count,2\nTIME,CH1\n"
    + rows("{:.6e},{}", [*TIMES, *TIMES + 16e-6], [*A, *B]),
    "time starts again": TIME_A + rows("{:.6e},{}", TIMES, B),
    "time leaps": "x-axis,1\nsecond,Volt\n" + TIME_A + rows("{:.9e},{}", TIMES + 0.5, B),
    "infiniium": "Segments:,2\nXInc:,4e-7\nData:,\n" + rows(",{},{}", A, B),
    "labview": LVM + "".join(LVM_SEGMENT + rows("\t{}\t{}", x, -x) + "\t\n" for x in (A, B)),
}


@pytest.mark.parametrize("kind", SEQUENCES)
def test_a_sequence_gives_every_segment(kind, tmp_path):
    (path := tmp_path / "sequence.csv").write_text(SEQUENCES[kind])
    found = imported(tmp_path, path, "--channel", 1)
    np.testing.assert_array_equal(found.volts, [A, B])
    assert found.rate_hz == pytest.approx(1 / STEP_S)
    assert [tags.pulse for tags in found.tags] == [0, 1]


def test_pulses_may_be_a_tables_columns_or_rows(tmp_path):
    (tall := tmp_path / "tall.csv").write_text(TIME_B_A)
    np.savetxt(wide := tmp_path / "wide.csv", [B, A], delimiter=",")
    assert "--pulses-in" in refused(tmp_path, wide)
    np.testing.assert_array_equal(imported(tmp_path, tall, "--pulses-in", "columns").volts, [B, A])
    found = imported(tmp_path, wide, "--pulses-in", "rows", "--sample-rate", 1e6)
    np.testing.assert_array_equal(found.volts, [B, A])


def line_of(*cells):
    return ",".join(map(str, cells)) + "\n"


THREE = [A, B, -A]
NUMBERED_ROWS = "".join(line_of(i, *pulse) for i, pulse in enumerate(THREE))


@pytest.mark.parametrize(
    ("text", "pulses_in"),
    [
        (line_of("", *INDEX) + NUMBERED_ROWS, "rows"),
        ("".join(line_of(*row) for row in [INDEX, *THREE]), "rows"),
        ("0,1,2\n" + rows("{},{},{}", *THREE), "columns"),
    ],
    ids=["both", "above rows", "above columns"],
)
def test_a_data_frames_numbering_is_no_sample(text, pulses_in, tmp_path):
    (path := tmp_path / "frame.csv").write_text(text)
    assert "--sample-rate" in refused(tmp_path, path, "--pulses-in", pulses_in)
    found = imported(tmp_path, path, "--pulses-in", pulses_in, "--sample-rate", 1e6)
    np.testing.assert_array_equal(found.volts, THREE)


def test_a_row_of_times_is_no_pulse(tmp_path):
    np.savetxt(path := tmp_path / "wide.csv", [TIMES, *THREE], delimiter=",")
    found = imported(tmp_path, path, "--pulses-in", "rows")
    assert found.rate_hz == pytest.approx(1 / STEP_S)
    np.testing.assert_array_equal(found.volts, THREE)


@pytest.mark.parametrize(
    ("header", "delimiter", "unit"),
    [
        ("time.ms,mic.mV", ",", "V"),
        ("Time-ms,mic-mV", ",", "V"),
        ("Time <ms>,U <mV>", ",", "V"),
        ("Time (Milliseconds),U (Millivolts)", ",", "V"),
        ("timeMs,mic", ",", None),
        ("Time (ms),U (mV)\n# exported on Monday", ",", "V"),
        ("Time,U\n(ms),(mV)\n# exported on Monday", ",", "V"),
        ("Time unit,ms\ntime,mic", ",", None),
        ("# time (ms), voltage (mV)", " ", "V"),
        ("time / ms   U / mV", " ", "V"),
        ("Time in ms Voltage in mV", " ", "V"),
        ("Time (ms) Channel A", " ", None),
    ],
)
def test_a_stated_unit_of_time_is_not_lost(header, delimiter, unit, tmp_path):
    body = rows(f"{{:.4f}}{delimiter}{{}}", TIMES * 1e3, A)
    (path := tmp_path / "a.txt").write_text(f"{header}\n{body}")
    found = imported(tmp_path, path)
    assert (found.rate_hz, found.unit) == (pytest.approx(1 / STEP_S), unit)
    np.testing.assert_allclose(found.volts, [A / 1000 if unit else A])


@pytest.mark.parametrize(
    "header",
    [
        "Sample rate: 2.5 MHz",
        "sample rate (mhz),2.5",
        "Sample interval: 0.4 us",
        "Horizontal Units,us\nSample Interval,0.4",
        "fs=2.5e6\nRecorded at 2.5 MHz",
        "fs=2.5e6\nRange: 500 mV",
    ],
)
def test_a_setting_above_one_column_is_not_its_unit(header, tmp_path):
    (path := tmp_path / "a.txt").write_text(f"{header}\n{rows('{}', A)}")
    found = imported(tmp_path, path)
    assert (found.rate_hz, found.unit) == (pytest.approx(1 / STEP_S), None)
    np.testing.assert_array_equal(found.volts, [A])


@pytest.mark.parametrize(
    "text",
    [
        rows("{}", A),
        rows("{}", A).replace(".", ","),
        rows("{},{}", INDEX, A),
        "timestamp,adc\n" + rows("{},{}", 1000 + 10 * INDEX, A),
        "Delta_X\t1.000000\nX_Value\tMic\n" + rows("{:.6f}\t{}", INDEX, A),
        "Sample rate: 250,000 Hz\n" + rows("{}", A),
        "Abtastrate;250.000 Hz\n" + rows("{}", A).replace(".", ","),
    ],
    ids=lambda text: text[:12],
)
def test_a_rate_is_never_guessed(text, tmp_path):
    (path := tmp_path / "bare.txt").write_text(text)
    assert "--sample-rate" in refused(tmp_path, path)
    found = imported(tmp_path, path, "--sample-rate", 1e6, "--unit", "mV")
    assert (found.rate_hz, found.unit) == (1e6, "V")
    np.testing.assert_allclose(found.volts, [A / 1000])


@pytest.mark.parametrize("mark", ["∞", "-∞", "Infinity", "-inf", "9.9E+37"])
def test_an_over_range_mark_is_a_clipped_pulse_only_in_the_window(mark, tmp_path):
    rig = Rig(frame_us=700)
    cells = (ringing(rig, np.random.default_rng(0)) / 1000).astype(str).tolist()
    faults = []
    for at in (1500, 5400):
        (path := tmp_path / f"{at}.csv").write_text(
            "\n".join([*cells[:at], mark, *cells[at + 1 :]])
        )
        (frame,) = imported(tmp_path, path, "--sample-rate", rig.sample_rate_hz).frames
        faults.append(FrontEnd(rig).process(frame.samples, 1.0, frame.full_scale_v).fault)
    assert faults == ["clipped", None]


def lines_with(line_number, *replacement):
    lines = ("time,mic\n" + TIME_A).splitlines()
    return "\n".join([*lines[: line_number - 1], *replacement, *lines[line_number:]])


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (lines_with(20), "no row missing"),
        (lines_with(20, "5.2e-06,oops"), "line 20"),
        (lines_with(2, "-2e-06,oops"), "line 2"),
        (lines_with(3, "-1.6e-06,oops"), "line 3"),
        (lines_with(20, "oops"), "line 20"),
        ("Time (us),mic (mV)\nn/a,0.1\n" + TIME_A, "line 2"),
        ("Time,mic\n(ms),(V)\n,0.1\n" + TIME_A, "line 3"),
        ("Zeit,Kanal A\nMillisekunden,(V)\n" + TIME_A, "in Millisekunden"),
        ("Frequency (Hz),Level\n" + TIME_A, "a time is expected"),
        ("Record Length,4000000000000\nTIME,CH1\n" + TIME_A, "4,000,000,000,000"),
        (LECROY.format(3) + "Time,Ampl\n" + TIME_A * 2, "3 segments"),
        ("file,label\na.csv,fat\n", "--manifest"),
        ("", "no columns of numbers"),
        ("\0\1\2", "binary"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_table_is_refused_with_its_cause(text, words, tmp_path):
    (path := tmp_path / "bad.csv").write_text(text)
    line = refused(tmp_path, path)
    assert words in line
    assert "bad.csv" in line


@pytest.mark.parametrize(
    "header",
    [
        "TIME (US),MIC (MV)",
        "Time (Us),Mic (Mv)",
        "TIME_US,MIC_MV",
        "Time \uff08us\uff09,mic \uff08mV\uff09",
        "Time (us),mic (mV)\n---------,--------",
    ],
)
def test_units_are_found_however_the_header_was_typed(header, tmp_path):
    body = rows("{:.1f},{}", TIMES * 1e6, A * 1e3)
    (path := tmp_path / "a.csv").write_text(f"{header}\n{body}", encoding="utf-8")
    found = imported(tmp_path, path)
    assert (found.rate_hz, found.unit) == (pytest.approx(1 / STEP_S), "V")
    np.testing.assert_allclose(found.volts, [A])


def test_options_do_not_overrule_what_a_file_states(tmp_path):
    (path := tmp_path / "a.csv").write_text("time (s),mic (V)\n" + TIME_A)
    assert "2500000" in refused(tmp_path, path, "--sample-rate", 1e6)
    assert "--unit" in refused(tmp_path, path, "--unit", "Pa")
    assert "'mic (V)'" in refused(tmp_path, path, "--channel", 2)


@settings(max_examples=40)
@given(st.floats(1e5, 1e7), st.sampled_from(["%.4e", "%.6e", "%.8f", "%.7f"]), st.floats(-0.5, 0))
def test_the_rate_survives_times_printed_with_few_digits(rate_hz, spelling, start):
    times = (np.arange(10_000) + start * 10_000) / rate_hz
    printed = np.char.mod(spelling, times).astype(float)
    assert 1 / interval_of(printed, None) == pytest.approx(rate_hz, rel=2e-4)


@pytest.mark.parametrize("dialect", DIALECTS)
def test_tables_parsed_as_one_equal_those_parsed_alone(dialect):
    text = DIALECTS[dialect][0]
    shorter = "".join(text.splitlines(keepends=True)[:-3])
    for save in SAVED_AS.values():
        texts = [save(text).encode(), save(shorter).encode(), save(text).encode()]
        for together, alone in zip(read_alike(texts) or (), map(read_table, texts), strict=False):
            np.testing.assert_equal(together.columns, alone.columns)
    assert read_alike([TIME_A.encode()] * 2)


NUMBERS = st.one_of(
    st.floats(allow_nan=False).map(repr),
    st.floats(-10, 10).map("{:+.18e}".format),
    st.integers(2**53, 2**64 + 9).map(str),  # many of which lie halfway between two doubles
    st.from_regex(
        r"[-+]?([0-9]{1,22}\.?|[0-9]{0,3}\.[0-9]{1,25})([eE][-+]?[0-9]{1,4})?", fullmatch=True
    ),
)


@given(st.lists(st.tuples(NUMBERS, NUMBERS), min_size=1, max_size=8), st.sampled_from(",;\t "))
def test_numbers_are_parsed_exactly_as_python_parses_them(pairs, delimiter):
    text = "".join(f"0.5{delimiter}{a}{delimiter}{b}\n" for a, b in pairs * 2)
    _, *found = read_table(text.encode()).columns.values()
    expected = [[float(cell) for cell in column] for column in zip(*pairs * 2, strict=True)]
    assert np.array(found).tobytes() == np.array(expected).tobytes()
