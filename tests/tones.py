"""A small, easy data set on a small rig: each class rings at its own pitch."""

import numpy as np

from helpers import ringing
from lasear import Frame, Recording, Rig, Tags
from lasear_host.dataset import Dataset

RIG = Rig(sample_rate_hz=1e6, frame_us=700, noise_us=100, window_us=384, band_hz=(0, 250e3))
PITCHES = {"bone": 0.15, "fat": 0.45, "skin": 0.8}


def tone(label, rng, gain=1.0):
    pitch = PITCHES[label] * rng.uniform(0.97, 1.03)
    return Frame(ringing(RIG, rng, tone=pitch, amplitude=gain * rng.uniform(2500, 3500)), 1e-4)


def tones(specimens=5, holes=1, pulses=12, seed=0):
    """(tags, frame) pairs, with `specimens` of each class."""
    rng = np.random.default_rng(seed)
    return [
        (Tags(specimen=f"{label}{s}", hole=str(h), pulse=p, label=label), tone(label, rng))
        for label in PITCHES
        for s in range(specimens)
        for h in range(holes)
        for p in range(pulses)
    ]


def gated(pulses):
    return Dataset.gate(RIG, pulses, len(pulses))


def written(path, pulses):
    with Recording.create(path, RIG) as recording:
        for tags, frame in pulses:
            recording.append(tags, frame)
    return path
