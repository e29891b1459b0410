"""Every command's time and peak memory, on a small recording, the paper's size and ten times that.

The largest needs 30 GB of scratch space. What trains a paper's network is in full_size.py.
"""

import argparse
import tempfile
from pathlib import Path

from measuring import measured

SIZES = {  # pulses: specimens of each tissue, holes, pulses in a hole
    1_000: (10, 1, 20),
    25_000: (10, 5, 100),
    250_000: (100, 5, 100),
}
BONE = "--allow", "hard_bone", "--false-stop-rate", 0.3  # a rate that the smallest can resolve


def timings(folder, specimens, holes, pulses):
    data, run, model, npz = (folder / name for name in ("a.pulses", "run", "a.lasear", "a.npz"))
    size = "--specimens", specimens, "--holes", holes, "--pulses", pulses
    yield "simulate", measured("simulate", data, *size)
    yield "info", measured("info", data)
    yield "label", measured("label", data, "--number", 1, "--as", "hard_bone")
    yield "convert to .npz", measured("convert", data, npz)
    yield "import of .npz", measured("import", npz, "--out", folder / "b.pulses")
    npz.unlink()
    (folder / "b.pulses").unlink()
    yield "audit", measured("audit", data)
    yield "crossval", measured("crossval", data)
    yield "train", measured("train", data, "--out", run)
    yield "export", measured("export", run, "--out", model)
    yield "classify --allow", measured("classify", model, data, *BONE, "--json")
    replay = "run", model, "--source", f"replay:{data}", *BONE, "--json"
    yield "run, to the first answer and out", measured(*replay, "--pulses", 1)
    yield "run --record, replayed", measured(*replay, "--record", folder / "run.pulses")
    (folder / "run.pulses").unlink()
    data.unlink()
    layered = "--specimens", specimens * 5 // 3, "--holes", holes, "--pulses", pulses, "--layered"
    measured("simulate", data, *layered)
    yield "overcut", measured("overcut", data, model, *BONE)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pulses", type=int, nargs="+", choices=SIZES, default=list(SIZES))
    chosen = parser.parse_args().pulses
    print("--help:", min((measured("--help") for _ in range(5)), key=lambda cost: cost.wall_s))
    for count in chosen:
        with tempfile.TemporaryDirectory() as scratch:
            for command, cost in timings(Path(scratch), *SIZES[count]):
                print(f"{count:>7,} pulses, {command}: {cost}", flush=True)
