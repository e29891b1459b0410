"""Sound files."""

import re
from pathlib import Path

import soundfile

from lasear.errors import LasearError
from lasear.frame import Frame
from lasear_host.importing.channel import Channel, Request, choose, require_plausible
from lasear_host.importing.frames import frame_of

_BITS = {"PCM_U8": 8, "PCM_S8": 8, "PCM_16": 16, "PCM_24": 24, "PCM_32": 32}


def read(path: Path, request: Request) -> Channel:
    with soundfile.SoundFile(path) as sound:
        # libsndfile reads whatever is there, and only its log tells that more was declared.
        if short := re.search(r"^data : (\d+) \(should be (\d+)\)", sound.extra_info, re.MULTILINE):
            require_plausible(1, int(short[1]), 1, int(short[2]))
        require_plausible(1, sound.frames, 1, sound.frames)
        chosen = choose([str(i + 1) for i in range(sound.channels)], request.channel)
        if bits := _BITS.get(sound.subtype):
            width = 16 if bits <= 16 else 32  # libsndfile shifts counts to the top of the type
            counts = sound.read(dtype=f"int{width}", always_2d=True)[:, chosen]
            frame = Frame(counts, 2.0 ** (1 - width), 1 - 2.0 ** (1 - bits))
        elif sound.subtype in ("FLOAT", "DOUBLE"):
            dtype = "float32" if sound.subtype == "FLOAT" else "float64"
            frame = frame_of(sound.read(dtype=dtype, always_2d=True)[:, chosen])
        else:
            raise LasearError(f"it is compressed as {sound.subtype}; PCM or floats are expected")
        return Channel(
            name=str(chosen + 1),
            frames=[frame],
            count=1,
            sample_rate_hz=sound.samplerate,
            usual_unit="full_scale",
        )
