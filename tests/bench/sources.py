"""What each link costs its reader, with the paper's frames and the emulator in another process.

These are a pseudo-terminal and the loopback: they bound lasear's share, not a device's.
"""

import json
import math
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from lasear.frontend import FrontEnd
from lasear.sources import Beginning, Finished, LinkEvent, open_source
from lasear_host.simulate import RIG, Simulation

LINKS = {
    "serial, unthrottled": (1000, ["--rate", "1e6"]),
    "serial, 3 Mbaud": (40, ["--rate", "8", "--baud", "3000000"]),
    "Red Pitaya": (1000, ["--rate", "1e6", "--as", "redpitaya"]),
}


def measure(url, frames):
    front_end = FrontEnd(RIG)
    window_ms, whole_ms, window_s = [], [], math.inf
    with closing(open_source(url, RIG)) as source:
        started_s, cpu_s = time.monotonic(), time.process_time()
        while len(whole_ms) < frames:
            event = source.read(1)
            assert not isinstance(event, LinkEvent), event
            if isinstance(event, Beginning | Finished) and window_s == math.inf:
                fault = front_end.scan(event.frame.samples)
                if not (fault and fault.awaits_samples):
                    window_s = time.monotonic()
            if isinstance(event, Finished):
                whole_ms.append((time.monotonic() - event.heard_s) * 1000)
                window_ms.append((window_s - event.heard_s) * 1000)
                window_s = math.inf
        rate_hz = frames / (time.monotonic() - started_s)
        cpu_us = (time.process_time() - cpu_s) / frames * 1e6
    return rate_hz, cpu_us, np.median(window_ms), np.median(whole_ms)


def main():
    print("| Link | Frames/s | CPU us a frame | First sign to window, ms | To whole frame, ms |")
    print("|---|---|---|---|---|")
    with TemporaryDirectory() as folder:
        data = Simulation(specimens=1, holes=1, pulses=20).write(Path(folder) / "d.pulses")
        for name, (frames, options) in LINKS.items():
            command = [
                sys.executable,
                "-m",
                "lasear",
                "emulate",
                data,
                "--loop",
                "--json",
                *options,
            ]
            with subprocess.Popen(command, stdout=subprocess.PIPE) as emulator:
                try:
                    figures = measure(json.loads(emulator.stdout.readline())["source"], frames)
                finally:
                    emulator.kill()
            print("| {} | {:.0f} | {:.0f} | {:.2f} | {:.2f} |".format(name, *figures))


if __name__ == "__main__":
    main()
