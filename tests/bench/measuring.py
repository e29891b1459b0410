"""The time and memory of one command, in a process of its own."""

import os
import subprocess
import sys
import time
from dataclasses import dataclass


@dataclass
class Cost:
    wall_s: float
    cpu_s: float
    peak_mb: float
    output: bytes

    def __str__(self):
        return f"{self.wall_s:.2f} s ({self.cpu_s:.2f} s of CPU), {self.peak_mb:.0f} MB"


def measured(*arguments, threads=None):
    command = [sys.executable, "-m", "lasear", *map(str, arguments)]
    environment = os.environ | ({"OMP_NUM_THREADS": str(threads)} if threads else {})
    started = time.perf_counter()
    process = subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, env=environment
    )
    output = process.stdout.read(1 << 20)
    while process.stdout.read(1 << 20):  # kept whole, it would count as the next child's memory
        pass
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"failed: lasear {' '.join(command[3:])}")
    cpu_s = usage.ru_utime + usage.ru_stime
    return Cost(time.perf_counter() - started, cpu_s, usage.ru_maxrss / 1024, output)
