"""`lasear import` of many CSV captures, beside a loop of `pandas.read_csv` that stores nothing.

Both run as whole processes on the same cached files, in turn; each keeps its best time.
"""

import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import click
import numpy as np

PANDAS_LOOP = """
import pathlib, sys, pandas
for path in sorted(pathlib.Path(sys.argv[1]).rglob("*.csv")):
    pandas.read_csv(path, skiprows=[1]).iloc[:, 1].to_numpy()
"""
DISTINCT = 50  # the rest are hard links, so that the captures of any size fit on the disk


def write_captures(root, files, samples):
    rng, times_us = np.random.default_rng(0), np.arange(samples) * 0.128
    paths = [root / f"fat/{i // 500}/{i // 100 % 5}/{i % 100}.csv" for i in range(files)]
    for i, path in enumerate(paths):
        path.parent.mkdir(parents=True, exist_ok=True)
        if i < DISTINCT:
            table = np.column_stack([times_us, rng.normal(0, 0.5, samples)])
            np.savetxt(path, table, "%.8f", ",", header="Time,Channel A\n(us),(V)\n", comments="")
        else:
            os.link(paths[i % DISTINCT], path)


def measure(*arguments):
    """Seconds of wall and of CPU, and the peak megabytes of the largest process."""
    start = time.perf_counter()
    process = subprocess.Popen([sys.executable, *map(str, arguments)], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    return time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


@click.command(help=__doc__)
@click.option("--files", default=25_000, show_default=True)
@click.option("--samples", default=3000, show_default=True, help="The paper's frame has 17969.")
@click.option("--repeats", default=2, show_default=True)
def main(files, samples, repeats):
    ours, theirs = [], []
    with TemporaryDirectory() as folder:
        root, out = Path(folder, "captures"), Path(folder, "out.pulses")
        write_captures(root, files, samples)
        for _ in range(repeats):
            pattern = root / "{label}/{specimen}/{hole}/*.csv"
            ours.append(measure("-m", "lasear", "import", pattern, "--out", out))
            out.unlink()
            theirs.append(measure("-c", PANDAS_LOOP, root))
    print(f"{files:,} files of {samples:,} samples, {len(os.sched_getaffinity(0))} cores")
    for name, runs in (("lasear import", ours), ("pandas loop", theirs)):
        print("{:<14} {:7.2f} s  {:7.2f} CPU s  {:5.0f} MB".format(name, *min(runs)))
    print(f"{min(theirs)[0] / min(ours)[0]:.2f} times as fast")


if __name__ == "__main__":
    main()
