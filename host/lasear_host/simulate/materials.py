"""What the laser can hit, and how much each property varies.

No per-tissue Er:YAG spectra are published, so the differences between tissues are invented. Their
directions follow water content and strength; their sizes are calibrated (docs/simulator.md).
"""

from typing import Any, NamedTuple


class Material(NamedTuple):
    """Every property is positive, and varies and mixes on a log scale.

    A field holds one number, or a column with a row for each pulse.
    """

    burst_v: Any  # what one typical micro-explosion gives at the amplifier's output
    delay_us: Any  # heating before the first one
    crack: Any  # the first one, which opens the surface, relative to the others
    build_us: Any  # the explosions grow while the heat builds up ...
    decay_us: Any  # ... and fade as debris screens the beam
    interval_us: Any  # between explosions: strong tissue takes several laser spikes to burst
    scatter: Any  # standard deviation of the log of their strengths
    explosion_us: Any  # how long one lasts; longer sounds duller
    hiss: Any  # turbulence of the escaping vapour, relative to the explosions
    thump_v: Any  # the specimen's recoil
    ring_v: Any  # the plume's push, which rings the transducer's lowest mode
    ring_delay_us: Any  # from the first explosion
    ring_rise_us: Any
    ring_decay_us: Any
    ring_khz: Any
    cut_mm: Any  # depth removed by one pulse


def _table(columns: str, **rows: tuple[float, ...]) -> dict[str, Material]:
    return {
        column: Material(**{name: row[i] for name, row in rows.items()})
        for i, column in enumerate(columns.split())
    }


# fmt: off
TISSUES = _table(
    "              hard_bone soft_bone fat    skin   muscle",
    burst_v=      (1.40,     1.15,     0.88,  1.25,  0.98),
    delay_us=     (26,       19,       22,    17,    14),
    crack=        (1.8,      1.6,      1.0,   1.4,   1.1),
    build_us=     (4,        5,        17,    10,    11),
    decay_us=     (74,       98,       125,   88,    112),
    interval_us=  (4.5,      3.5,      3.1,   4.0,   3.1),
    scatter=      (0.45,     0.35,     0.25,  0.40,  0.30),
    explosion_us= (0.55,     0.70,     0.80,  0.62,  0.68),
    hiss=         (0.06,     0.10,     0.14,  0.08,  0.10),
    thump_v=      (0.27,     0.39,     0.30,  0.31,  0.38),
    ring_v=       (2.45,     3.0,      2.25,  2.35,  2.55),
    ring_delay_us=(194,      201,      215,   205,   210),
    ring_rise_us= (15,       16,       18,    17,    17),
    ring_decay_us=(65,       62,       57,    61,    59),
    ring_khz=     (62,       62,       62,    62,    62),
    cut_mm=       (0.05,     0.12,     0.20,  0.15,  0.25),
)

# Air: the beam meets only a few droplets of spray, and no surface recoils or throws a plume.
# Water: no strength to overcome, so every laser spike boils it at once, evenly and to the pulse's
# end; a vapour cavity takes the plume's place, and heaves the surface.
# Metal: reflects the beam. Its film of water flashes off, and the instrument rings, high and long.
FOREIGN = _table(
    "              air    water  metal",
    burst_v=      (0.04,  1.3,   0.5),
    delay_us=     (30,    4,     6),
    crack=        (1.0,   1.0,   4.0),
    build_us=     (4,     2,     2),
    decay_us=     (200,   400,   12),
    interval_us=  (30,    2.2,   3.0),
    scatter=      (0.6,   0.15,  0.3),
    explosion_us= (0.3,   1.3,   0.3),
    hiss=         (0.01,  0.25,  0.02),
    thump_v=      (0.001, 0.9,   0.02),
    ring_v=       (0.001, 0.5,   0.5),
    ring_delay_us=(200,   290,   3),
    ring_rise_us= (16,    25,    3),
    ring_decay_us=(60,    50,    220),
    ring_khz=     (62,    62,    140),
    cut_mm=       (1e-6,  1e-6,  1e-6),
)

# Standard deviations of the logs: between specimens, and from one pulse to the next.
SPREAD = _table(
    "              specimen pulse",
    burst_v=      (0.07,    0.12),
    delay_us=     (0.10,    0.10),
    crack=        (0.10,    0.25),
    build_us=     (0.18,    0.35),
    decay_us=     (0.085,   0.15),
    interval_us=  (0.05,    0.08),
    scatter=      (0.07,    0.10),
    explosion_us= (0.045,   0.08),
    hiss=         (0.10,    0.10),
    thump_v=      (0.14,    0.27),
    ring_v=       (0.11,    0.20),
    ring_delay_us=(0.021,   0.048),
    ring_rise_us= (0.045,   0.12),
    ring_decay_us=(0.04,    0.10),
    ring_khz=     (0.005,   0.008),
    cut_mm=       (0.15,    0.10),
)
# fmt: on
