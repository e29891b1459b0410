"""The binary formats of LeCroy, Tektronix and Keysight oscilloscopes.

RigolWFM's parsers decode the headers. Its own readers drop or merge segments, so the samples are
cut out here. Each parser is given bytes, where a declared size cannot outgrow the file.
"""

import re
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np

from lasear.errors import LasearError
from lasear_host.importing import units
from lasear_host.importing.channel import Channel, Request, choose, require_plausible
from lasear_host.importing.frames import frame_of

_TEKTRONIX_TYPES = ("i2", "i4", "u4", "u8", "f4", "f8", "u1", "i1")
_KEYSIGHT_UNITS = {1: "V", 2: "s", 4: "A", 5: "dB", 6: "Hz"}
_LECROY_SWEEPS = (0, 1, 7, 8, 9)  # record types that are one value for each instant


def read_trc(path: Path, request: Request) -> Channel:
    from RigolWFM import lecroy_1_0_be_trc, lecroy_1_0_le_trc, lecroy_2_3_be_trc, lecroy_2_3_le_trc

    data = path.read_bytes()
    if (start := data.find(b"WAVEDESC", 0, 64)) < 0:
        raise LasearError("it has no WAVEDESC block, with which a LeCroy trace begins")
    data = data[start:]
    order = "<" if data[34] else ">"
    if data[16:26] == b"LECROY_1_0":
        parsers = lecroy_1_0_le_trc.Lecroy10LeTrc, lecroy_1_0_be_trc.Lecroy10BeTrc
    else:
        parsers = lecroy_2_3_le_trc.Lecroy23LeTrc, lecroy_2_3_be_trc.Lecroy23BeTrc
    trace = parsers[order == ">"].from_bytes(data)
    header = trace.wavedesc
    dtype = np.dtype(order + ("i2" if header.comm_type else "i1"))
    segments = max(header.subarray_count, 1)
    require_plausible(segments, header.wave_array_count // segments, dtype.itemsize, len(data))
    _require_sweep(header.record_type in _LECROY_SWEEPS, _string(header.hor_unit))
    source = int(header.wave_source)
    name = f"C{source + 1}" if source < 8 else _string(header.trace_label) or "1"
    choose([name], request.channel)
    counts = np.frombuffer(trace.wave_array_1, dtype, header.wave_array_count).reshape(segments, -1)
    return Channel(
        name=name,
        frames=(frame_of(row, header.vertical_gain, -header.vertical_offset) for row in counts),
        count=segments,
        sample_rate_hz=1 / header.horiz_interval,
        start_s=header.horiz_offset,
        unit=_string(header.vert_unit),
    )


def read_wfm(path: Path, request: Request) -> Channel:
    from RigolWFM import tektronix_wfm_001_be_wfm as be1
    from RigolWFM import tektronix_wfm_001_le_wfm as le1
    from RigolWFM import tektronix_wfm_002_be_wfm as be2
    from RigolWFM import tektronix_wfm_002_le_wfm as le2

    data = path.read_bytes()
    if data[2:7] != b":WFM#":
        raise LasearError("it is not a Tektronix .wfm; save other makers' waveforms as CSV")
    order = "<" if data[0] == 0x0F else ">"
    if data[7:10] == b"001":
        parsers = le1.TektronixWfm001LeWfm, be1.TektronixWfm001BeWfm
    else:
        parsers = le2.TektronixWfm002LeWfm, be2.TektronixWfm002BeWfm
    waveform = parsers[order == ">"].from_bytes(data)
    layout, header = waveform.static_file_info, waveform.wfm_header
    vertical, horizontal, curve = header.exp_dim1, header.imp_dim1, header.curve
    _require_sweep(header.data_type == 2 and vertical.storage_type == 0, _string(horizontal.units))
    choose([_string(layout.waveform_label) or "1"], request.channel)
    dtype = np.dtype(order + _TEKTRONIX_TYPES[vertical.format])
    # Each frame has samples before and after it that are there only for interpolation.
    samples = (curve.postcharge_start_offset - curve.data_start_offset) // dtype.itemsize
    count, start = layout.n_fast_frames_minus_1 + 1, layout.byte_offset_to_curve_buffer
    require_plausible(count, samples, dtype.itemsize, len(data) - start)
    strides = curve.end_of_curve_buffer_offset, dtype.itemsize
    rows = np.ndarray((count, samples), dtype, data, start + curve.data_start_offset, strides)
    if getattr(header, "summary_frame_type", 0) and count > 1:
        rows = rows[:-1]  # the average or envelope of the others
    return Channel(
        name=_string(layout.waveform_label),
        frames=(frame_of(row, vertical.dim_scale, vertical.dim_offset) for row in rows),
        count=len(rows),
        sample_rate_hz=1 / horizontal.dim_scale,
        start_s=horizontal.dim_offset,
        unit=_string(vertical.units),
    )


def read_isf(path: Path, request: Request) -> Channel:
    """The scope's answer to WAVFRM?: a text preamble and a block of samples, for each channel."""
    data = path.read_bytes()
    curves, start = [], 0
    while found := re.compile(rb":?CURVE? #(\d)", re.IGNORECASE).search(data, start):
        preamble = data[start : found.start()].decode(errors="replace")
        # Names may be cut short, but never to fewer letters than tell them apart.
        pairs = re.findall(r'(\w+) ("[^"]*"|[^;]*);', preamble.strip() + ";")
        fields = {re.match("..._.|.._.|...|", k.upper())[0]: v.strip('"') for k, v in pairs}  # type: ignore[index]
        start = found.end() + int(found[1])
        size = int(data[found.end() : start])
        require_plausible(1, size // int(fields["BYT_N"]), int(fields["BYT_N"]), len(data) - start)
        curves.append((fields, data[start : start + size]))
        start += size
    names = [fields.get("WFI", "1").split(",")[0] for fields, _ in curves]
    chosen = choose(names, request.channel)
    fields, curve = curves[chosen]
    _require_sweep(fields.get("PT_F", "Y").upper() == "Y", fields.get("XUN"))
    order = "<" if fields.get("BYT_O", "MSB").upper() == "LSB" else ">"
    kind = {"RI": "i", "RP": "u", "FP": "f"}[fields.get("BN_F", "RI").upper()]
    samples = np.frombuffer(curve, f"{order}{kind}{fields['BYT_N']}")
    require_plausible(1, int(fields.get("NR_P", 1)), 1, len(samples))
    gain, interval = float(fields["YMU"]), float(fields["XIN"])
    offset = float(fields.get("YZE", 0)) - gain * float(fields.get("YOF", 0))
    return Channel(
        name=names[chosen],
        frames=[frame_of(samples, gain, offset)],
        count=1,
        sample_rate_hz=1 / interval,
        start_s=float(fields.get("XZE", 0)) - interval * float(fields.get("PT_O", 0)),
        unit=fields.get("YUN"),
    )


def read_bin(path: Path, request: Request) -> Channel:
    from RigolWFM.agilent_agxx_bin import AgilentAgxxBin

    data = path.read_bytes()
    if not data.startswith(b"AG"):
        raise LasearError("it is not a Keysight .bin; save other makers' waveforms as CSV")
    segments: dict[str, list[Any]] = defaultdict(list)
    for position, waveform in enumerate(AgilentAgxxBin.from_bytes(data).waveforms, 1):
        header = waveform.wfm_header
        unnamed = "1" if header.segment_index else str(position)
        segments[header.waveform_label.strip() or unnamed].append(waveform)
    name = list(segments)[choose(list(segments), request.channel)]
    frames = []
    for waveform in segments[name]:
        header, buffer = waveform.wfm_header, waveform.buffers[0]
        _require_sweep(buffer.data_header.buffer_type == 1, _KEYSIGHT_UNITS.get(header.x_units))
        require_plausible(1, header.n_pts, 4, len(buffer.data_raw))
        frames.append(frame_of(np.frombuffer(buffer.data_raw, "<f4", header.n_pts)))
    header = segments[name][0].wfm_header
    return Channel(
        name=name,
        frames=frames,
        count=len(frames),
        sample_rate_hz=1 / header.x_increment,
        start_s=header.x_origin,
        unit=_KEYSIGHT_UNITS.get(header.y_units),
    )


def _string(field: bytes | str) -> str | None:
    text = field if isinstance(field, str) else field.decode(errors="replace")
    return text.partition("\0")[0].strip() or None


def _require_sweep(is_sampled: bool, horizontal_unit: str | None) -> None:
    if not is_sampled or units.size_in("s", horizontal_unit) != 1:
        raise LasearError(
            "it holds an envelope, a spectrum, a histogram or logic levels; "
            "a waveform sampled in time is expected"
        )
