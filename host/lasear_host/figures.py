"""The paper's Figures 3 and 5, and the over-cut curve, drawn from a lab's own pulses."""

import io
import warnings

import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure

from lasear.frame import Frame
from lasear.frontend import FrontEnd, median_abs
from lasear.rig import Rig
from lasear_host.gradcam import Explanation
from lasear_host.overcut import Comparison

SIMULATED_MARK = "SIMULATED DATA"

_INK, _WINDOW, _THRESHOLD, _ONSET = "#1f4e79", "#a23b8f", "#2e7d32", "#c62828"
_BAND_COLOURS = {"low": "#7fbf7b", "mid": "#7fcde0", "high": "#f0d264"}  # the paper's hues
_STYLE: dict = {
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 10,
    "axes.xmargin": 0,
    "figure.constrained_layout.use": True,
    "legend.frameon": False,
    "svg.hashsalt": "lasear",  # the same figure, the same bytes
    "text.parse_math": False,  # a unit is the user's text
}


def front_end_figure(rig: Rig, frame: Frame, unit: str | None, simulated: bool) -> bytes:
    """Figure 3, as SVG: a usable frame, its gate, its window and its spectrum."""
    pulse = FrontEnd(rig).process(frame.samples, frame.volts_per_count, frame.full_scale_v)
    assert pulse.onset is not None and pulse.window is not None and pulse.spectrum is not None
    us_per_sample, unit = 1e6 / rig.sample_rate_hz, unit or "as recorded"
    with rc_context(_STYLE):
        figure = Figure(figsize=(9, 2.8 if rig.gated else 5.4))
        *gate_axes, window, spectrum = figure.subplots(1 if rig.gated else 2, 2).flat
        if gate_axes:
            raw, gate = gate_axes
            end = pulse.onset + rig.window_samples
            signal = frame.samples[: end + rig.window_samples] * float(frame.volts_per_count)
            time_us = np.arange(len(signal)) * us_per_sample
            raw.plot(time_us, signal, color=_INK, linewidth=0.5)
            raw.set(title="Frame", ylabel=f"Signal ({unit})")
            filtered = median_abs(signal - pulse.offset_v, rig.median_kernel)
            gate.plot(time_us, filtered, color=_INK, linewidth=0.5)
            gate.axhline(pulse.threshold_v, color=_THRESHOLD, linestyle=":", label="threshold")
            onset_us = time_us[pulse.onset]
            gate.plot(onset_us, filtered[pulse.onset], "o", color=_ONSET, ms=5, label="onset")
            gate.set(title=f"Running median of {rig.median_kernel}", ylabel=f"Magnitude ({unit})")
            for axes in gate_axes:
                axes.axvspan(0, rig.noise_us, color="#000000", alpha=0.06, lw=0, label="noise")
                axes.axvspan(
                    onset_us, end * us_per_sample, color=_WINDOW, alpha=0.1, lw=0, label="window"
                )
                axes.set_xlabel("Time in the frame (µs)")
            gate.legend(loc="upper right")
        since_us = np.arange(rig.window_samples) * us_per_sample
        window.plot(since_us, pulse.window, color=_WINDOW, linewidth=0.6)
        window.set(title="Window", xlabel="Time from the onset (µs)", ylabel=f"Signal ({unit})")
        amplitude = pulse.spectrum * 2 / np.hamming(rig.window_samples).sum()
        spectrum.plot(np.array(rig.bins) * rig.bin_hz / 1e3, amplitude, color=_INK, linewidth=0.9)
        spectrum.set(title="Spectrum", xlabel="Frequency (kHz)", ylabel=f"Amplitude ({unit})")
        spectrum.set_ylim(bottom=0)
        return _rendered(figure, simulated, "svg")


def gradcam_figure(explanation: Explanation, file_format: str = "svg") -> bytes:
    """Figure 5: the map, with the area of each band."""
    khz, importance = np.array(explanation.frequencies_hz) / 1e3, np.array(explanation.importance)
    with rc_context(_STYLE):
        figure = Figure(figsize=(9, 3.4))
        axes = figure.subplots()
        axes.plot(khz, importance, color=_INK, linewidth=0.9)
        for name, band in explanation.bands.items():
            first, last = np.searchsorted(explanation.frequencies_hz, [band.low_hz, band.high_hz])
            part = slice(first, last + 2)  # up to the next band's first bin, to leave no gap
            label = f"{name} band: {band.area:.1%} of the area"
            axes.fill_between(
                khz[part], importance[part], color=_BAND_COLOURS[name], linewidth=0, label=label
            )
        axes.set(xlabel="Frequency (kHz)", ylabel="Importance", ylim=(0, 1.05))
        axes.set_title(
            f"Grad-CAM, N = {explanation.waves}: {explanation.balanced_accuracy:.1%} right, "
            f"where chance is {explanation.chance:.1%}"
        )
        figure.legend(loc="outside lower center", ncols=len(explanation.bands))
        return _rendered(figure, explanation.simulated, file_format)


def trade_off_figure(comparison: Comparison, file_format: str) -> bytes:
    """Each model's mean over-cut against its false stops, with a dot at its own threshold."""
    with rc_context(_STYLE):
        figure = Figure(figsize=(6.5, 4))
        axes, lines = figure.subplots(), []
        for model in comparison.models:
            points = [point for point in model.curve if point.mean_pulses is not None]
            rates, cuts = np.reshape(
                [(p.false_stop_rate, p.mean_pulses or 0) for p in points], (-1, 2)
            ).T
            lines += axes.plot(rates, cuts, linewidth=1.2)
            own = model.own.false_stop_rate, model.own.mean_pulses or np.nan
            axes.plot(*own, "o", color=lines[-1].get_color(), clip_on=False)
        axes.axvline(comparison.false_stop_rate, color="#777777", linestyle=":", linewidth=0.9)
        axes.set(
            title="Over-cut against false stops",
            xlabel="False stops in 30 pulses of allowed tissue",
            ylabel="Mean pulses past the boundary",
            xlim=(0, max(0.3, 2 * comparison.false_stop_rate)),
            ylim=(0, None),
        )
        if mm := comparison.mm_per_pulse:
            scales = (lambda pulses: np.multiply(pulses, mm)), (lambda depth: np.divide(depth, mm))
            axes.secondary_yaxis("right", functions=scales).set_ylabel("mm")
        axes.legend(lines, [f"{model.network}: {model.name}" for model in comparison.models])
        return _rendered(figure, comparison.simulated, file_format)


def _rendered(figure: Figure, simulated: bool, file_format: str) -> bytes:
    if simulated:
        for axes in figure.axes:  # on each panel, so that no crop loses it
            axes.set_title(SIMULATED_MARK, loc="right", color=_ONSET, weight="bold", size=8)
    file = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        undated = {"Date": None} if file_format == "svg" else None
        figure.savefig(file, format=file_format, dpi=160, metadata=undated)
    return file.getvalue()
