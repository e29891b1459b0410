"""From a material and a set-up to the voltage at the digitizer, for a block of pulses at once.

Air and the transducer pass nothing above 1 MHz, and all is quiet 1.3 ms after the arrival. So the
sound is made on a grid four times coarser than the digitizer's, over that span only, and the last
inverse FFT interpolates it. Arrays are float32, a row for each pulse.
"""

from typing import NamedTuple

import numpy as np
from scipy import fft

from lasear.rig import Rig
from lasear_host.simulate.materials import Material

RIG = Rig(full_scale_v=20.0)
SOUND_MM_PER_US = 0.343
AIR_LOSS_DB_PER_MM = 0.17  # at 1 MHz; it grows with the square of the frequency
LASER_PULSE_US = 260.0
NOMINAL_DISTANCE_MM = 50.0
MAX_DEPTH_MM = 6.0  # the beam leaves its focus, and the cut stalls
HALVING_DEPTH_MM = 30.0  # a crater this deep would let out half the sound
ECHO = 0.05  # what is left after a round trip between transducer and specimen
THUMP_KHZ, THUMP_DECAY_US = 25.0, 130.0
# The transducer: (frequency in MHz, quality factor, gain) of a broad response and two modes.
MODES = ((0.40, 0.6, 1.0), (0.19, 10.0, 2.0), (0.35, 14.0, 3.0))

_COARSE = 4
_STEPS = 2560
_STEP_US = _COARSE * 1e6 / RIG.sample_rate_hz
_LEAD_STEPS = 16  # before the first explosion: room for the blur of air loss
_BURST_STEPS = _LEAD_STEPS + round(LASER_PULSE_US / _STEP_US) + 2
_EXPLOSIONS = 144  # more than fit in one laser pulse
_TIME_US = ((np.arange(_STEPS) - _LEAD_STEPS) * _STEP_US).astype(np.float32)
_MHZ = fft.rfftfreq(_STEPS, _STEP_US)


class Setup(NamedTuple):
    """Where the transducer stands, for one hole."""

    distance_mm: float
    coupling: float  # gain from the slope of the surface and the shadow of its edges
    blur_us: float  # off axis, a wave front reaches the two rims of the disc at different times


class Acoustics:
    """The sound of one hole. Each random stream is read row by row, so blocks may be any size."""

    def __init__(self, setup: Setup, rng: np.random.Generator) -> None:
        self._setup = setup
        self._timing, self._strength, self._turbulence = rng.spawn(3)
        round_trip_us = 2 * setup.distance_mm / SOUND_MM_PER_US
        path = (
            setup.coupling
            * (NOMINAL_DISTANCE_MM / setup.distance_mm)
            * 10 ** (-AIR_LOSS_DB_PER_MM * setup.distance_mm * _MHZ**2 / 20)
            * np.exp(-0.5 * (2 * np.pi * _MHZ * setup.blur_us) ** 2)
            / (1 - ECHO * np.exp(-2j * np.pi * _MHZ * round_trip_us))
        )
        # An abrupt end of the band would ring before the arrival.
        path *= np.sin(np.pi / 2 * np.clip((_MHZ[-1] - _MHZ) / 0.2, 0, 1)) ** 2
        modes = sum(gain * _resonance(mhz, quality) for mhz, quality, gain in MODES)
        self._path = path.astype(np.complex64)
        self._transducer = np.asarray(modes, np.complex64)

    def volts(self, material: Material, depth_mm: np.ndarray) -> np.ndarray:
        """Whole noiseless frames, from the trigger on. `depth_mm` is a column, like the fields."""
        # An explosion pushes air for a while: two poles, with the gain at 200 kHz held at 1.
        lag = (2 * np.pi * _MHZ).astype(np.float32) * material.explosion_us
        at_200_khz = 1 + (2 * np.pi * 0.2 * material.explosion_us) ** 2
        explosion = (1 - lag**2 - 2j * lag) * (at_200_khz / (1 + lag**2) ** 2)
        spectrum = fft.rfft(self._burst(material), _STEPS) * explosion * self._transducer
        spectrum += fft.rfft(_thump(material) + _ring(material))
        spectrum *= self._path * (_COARSE / (1 + depth_mm / HALVING_DEPTH_MM))
        sounds = fft.irfft(spectrum, _COARSE * _STEPS)

        # The transducer looks at 45 degrees, so it sees that share of the depth as distance.
        flight_us = (self._setup.distance_mm + depth_mm * 0.5**0.5) / SOUND_MM_PER_US
        frames = np.zeros((len(sounds), RIG.frame_samples), np.float32)
        for frame, sound, arrival_us in zip(
            frames, sounds, (flight_us + material.delay_us).ravel(), strict=True
        ):
            start = RIG.samples_in(float(arrival_us)) - _COARSE * _LEAD_STEPS
            frame[start : start + len(sound)] = sound
        return frames

    def _burst(self, material: Material) -> np.ndarray:
        """Micro-explosions, set off by the spikes of the laser pulse, and the vapour's hiss."""
        pulses = len(material.burst_v)
        gaps_us = material.interval_us * self._timing.gamma(4, 1 / 4, (pulses, _EXPLOSIONS))
        times_us = np.cumsum(gaps_us, axis=1) - gaps_us[:, :1]
        luck = self._strength.standard_normal(times_us.shape).clip(-2.5, 2.5)
        strengths = _envelope(material, times_us) * np.exp(material.scatter * luck)
        strengths[:, :1] = material.crack

        burst = self._turbulence.standard_normal((pulses, _BURST_STEPS), np.float32)
        burst *= material.hiss * _envelope(material, _TIME_US[:_BURST_STEPS])
        steps = _LEAD_STEPS + np.rint(np.minimum(times_us, LASER_PULSE_US) / _STEP_US).astype(int)
        np.add.at(burst, (np.arange(pulses)[:, None], steps), strengths.astype(np.float32))
        return burst * (4 * material.burst_v)  # the transducer spreads a step over about four


def _resonance(mhz: float, quality: float) -> np.ndarray:
    """A damped oscillator's response: causal, and 1 at its resonance."""
    s = 1j * _MHZ / mhz
    return (s / quality) / (s * s + s / quality + 1)


def _envelope(material: Material, time_us: np.ndarray) -> np.ndarray:
    lit = (time_us >= 0) & (time_us < LASER_PULSE_US - material.delay_us)
    age_us = np.maximum(time_us, 0)
    built = 1 - 0.7 * np.exp(-age_us / material.build_us)
    return lit * built * np.exp(-age_us / material.decay_us)


def _thump(material: Material) -> np.ndarray:
    age_us = np.maximum(_TIME_US, 0)
    swing = np.sin(2e-3 * np.pi * THUMP_KHZ * age_us) * np.exp(-age_us / THUMP_DECAY_US)
    return material.thump_v * swing


def _ring(material: Material) -> np.ndarray:
    age_us = np.maximum(_TIME_US - material.ring_delay_us, 0)
    rise, decay = material.ring_rise_us, material.ring_decay_us
    envelope = np.tanh(age_us / rise) ** 2 * np.exp((2 * rise - age_us) / decay)
    return material.ring_v * envelope * np.sin(2e-3 * np.pi * material.ring_khz * age_us)
