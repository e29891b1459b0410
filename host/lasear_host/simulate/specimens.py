"""Specimens and their holes: what each pulse meets, and how that varies."""

import zlib
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from lasear.frame import Frame
from lasear.recording import Tags
from lasear_host.simulate import electronics
from lasear_host.simulate.acoustics import MAX_DEPTH_MM, NOMINAL_DISTANCE_MM, Acoustics, Setup
from lasear_host.simulate.materials import FOREIGN, SPREAD, TISSUES, Material

NOMINAL_SETUP = Setup(distance_mm=NOMINAL_DISTANCE_MM, coupling=1.0, blur_us=0.22)
# Standard deviations of the logs. Each specimen is placed anew; each hole is another spot on it.
SETUP_SPREAD = {"specimen": Setup(0.02, 0.09, 0.15), "hole": Setup(0.01, 0.04, 0.10)}
# Tissue varies within a specimen, from spot to spot and along a hole: as shares of its spread
# between specimens.
SPOT_SHARE, GRAIN_SHARE, GRAIN_PULSES = 0.5, 0.4, 15
ENERGY_SPREAD = 0.05  # of the laser, from pulse to pulse
# Spray comes by hand. Its film takes a share of the pulse, and each pulse blows half of it away.
SPRAY_CHANCE, MAX_FILM_SHARE = 0.06, 0.15
BOUNDARY_RANGE = (0.3, 0.7)  # as shares of the hole's pulses
BREAKTHROUGH_RANGE = (0.4, 1.0)  # the share of the remaining floor that each pulse then opens

_BLOCK_PULSES = 16  # keeps a block's frames in the processor's cache
_DRIVEN_BY_ENERGY = np.array([name.endswith("_v") for name in Material._fields])


class Kind(NamedTuple):
    """What a specimen is made of, and what is wrong with the rig while it is cut."""

    name: str
    layers: tuple[str, ...]  # materials, from the top
    label: str | None = None  # in place of the material's name
    gain_db: tuple[float, float] = (0, 0)  # each hole draws one from this range
    loose_cable: bool = False


def specimen_pulses(
    kind: Kind, number: int, holes: int, pulses: int, seed: int
) -> Iterator[tuple[Tags, Frame]]:
    """One specimen. More holes or pulses only add to it, though they move a layer's boundary."""
    rng = np.random.default_rng([seed, zlib.crc32(kind.name.encode()), number])
    setup = np.log(NOMINAL_SETUP) + _vary(SETUP_SPREAD["specimen"], rng)
    materials = TISSUES | FOREIGN
    layers = [np.log(materials[name]) + _vary(SPREAD["specimen"], rng) for name in kind.layers]
    for hole in range(1, holes + 1):
        (hole_rng,) = rng.spawn(1)
        lower_share = _lower_share(pulses, hole_rng) if len(layers) > 1 else np.zeros(pulses)
        properties = _properties(layers, lower_share, hole_rng)
        for pulse, frame in enumerate(_frames(kind, setup, properties, hole_rng)):
            tags = Tags(
                specimen=f"{kind.name}-{seed}-{number:02d}",
                hole=str(hole),
                pulse=pulse,
                label=kind.label or kind.layers[int(lower_share[pulse] > 0)],
                simulated=True,
            )
            yield tags, frame


def _vary(spread: tuple[float, ...], rng: np.random.Generator, *rows: int) -> np.ndarray:
    """Deviations of the logs. Bounded, since no tissue or set-up is arbitrarily odd."""
    return np.multiply(spread, rng.standard_normal((*rows, len(spread))).clip(-2.5, 2.5))


def _lower_share(pulses: int, rng: np.random.Generator) -> np.ndarray:
    """For each pulse, the share of the crater's floor that is the lower tissue."""
    boundary = np.clip(round(rng.uniform(*BOUNDARY_RANGE) * pulses), 1, max(pulses - 1, 1))
    touches = np.maximum(np.arange(pulses) - boundary + 1, 0)
    return 1 - (1 - rng.uniform(*BREAKTHROUGH_RANGE)) ** touches


def _properties(
    layers: list[np.ndarray], lower_share: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """The material that each pulse of a hole meets: pulses x the fields of `Material`."""
    pulses = len(lower_share)
    grain_rng, pulse_rng, energy_rng, spray_rng = rng.spawn(4)
    spots = [layer + SPOT_SHARE * _vary(SPREAD["specimen"], rng) for layer in layers]
    logs = spots[0] + lower_share[:, None] * (spots[-1] - spots[0])

    grain = GRAIN_SHARE * _vary(SPREAD["specimen"], grain_rng, pulses)
    kept = np.exp(-1 / GRAIN_PULSES)
    for pulse in range(1, pulses):
        grain[pulse] = kept * grain[pulse - 1] + np.sqrt(1 - kept**2) * grain[pulse]
    logs += grain + _vary(SPREAD["pulse"], pulse_rng, pulses)

    sprayed, amount = spray_rng.random((pulses, 2)).T
    film = np.convolve((sprayed < SPRAY_CHANCE) * amount, 0.5 ** np.arange(8))[:pulses, None]
    logs += MAX_FILM_SHARE * np.minimum(film, 1) * (np.log(FOREIGN["water"]) - logs)
    logs += _DRIVEN_BY_ENERGY * _vary((ENERGY_SPREAD,), energy_rng, pulses)
    return np.exp(logs).astype(np.float32)


def _frames(
    kind: Kind, specimen_setup: np.ndarray, properties: np.ndarray, rng: np.random.Generator
) -> Iterator[Frame]:
    setup = Setup(*np.exp(specimen_setup + _vary(SETUP_SPREAD["hole"], rng)))
    gain = 10 ** (rng.uniform(*kind.gain_db) / 20)
    acoustics = Acoustics(setup, rng)
    cable_rng, noise_rng = rng.spawn(2)
    cut_mm = Material(*properties.T).cut_mm
    depth_mm = MAX_DEPTH_MM * np.tanh((np.cumsum(cut_mm) - cut_mm) / MAX_DEPTH_MM)
    for start in range(0, len(properties), _BLOCK_PULSES):
        block = slice(start, start + _BLOCK_PULSES)
        volts = acoustics.volts(Material(*properties[block].T[..., None]), depth_mm[block, None])
        if kind.loose_cable:
            volts = electronics.through_loose_cable(volts, cable_rng)
        for counts in electronics.digitize(volts, noise_rng, gain):
            yield Frame(counts, electronics.VOLTS_PER_COUNT, electronics.FULL_SCALE_V)
