"""Check that the paper's networks score on simulated pulses about as they did on tissue.

    python tests/bench/calibration.py [--seed S] [--keep FOLDER]

Cross-validates each of ROWS, on all cores, and exits 1 on a miss.
"""

import argparse
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from lasear_host.dataset import Dataset
from lasear_host.designs import BANDS, design_of
from lasear_host.pools import Workers
from lasear_host.simulate import Simulation
from lasear_host.study.results import conduct
from lasear_host.training import MAX_EPOCHS

SIZE = {"specimens": 10, "holes": 2, "pulses": 40}
ROWS = [(model, waves, None) for model in ("cnn-fcnn", "fcnn-fft", "ann") for waves in (1, 10)] + [
    ("fcnn-fft", 5, band) for band in BANDS
]


def fold_scores(row):
    return [fold.balanced_accuracy for fold in row.report.folds]


def checks(rows):
    def score(model, waves, band=None):
        return rows[model, waves, band].report.balanced_accuracy

    for n in (1, 10):
        miss = abs(score("cnn-fcnn", n) - rows["cnn-fcnn", n, None].paper_accuracy)
        yield f"cnn-fcnn is within 5 points of the paper at N = {n}", miss <= 0.05
        in_order = score("cnn-fcnn", n) > score("fcnn-fft", n) > score("ann", n)
        yield f"cnn-fcnn is ahead of fcnn-fft, and ann is last, at N = {n}", in_order
    low, *others = (score("fcnn-fft", 5, band) for band in BANDS)
    yield "the low band leads the others by 15 points or more", low - max(others) >= 0.15
    folds = fold_scores(rows["cnn-fcnn", 10, None])
    yield "the folds of cnn-fcnn span 5 points or more at N = 10", max(folds) - min(folds) >= 0.05


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seed", type=int, default=0, help="of the simulated specimens")
    parser.add_argument("--keep", type=Path, help="a folder for the recording and finished jobs")
    options = parser.parse_args()
    simulation = Simulation(**SIZE, seed=options.seed)
    with TemporaryDirectory() as scratch:
        folder = options.keep or Path(scratch)
        path = simulation.write(folder / "calibration.pulses", overwrite=True)
        designs = [design_of(*row) for row in ROWS]
        study = conduct(
            path, Dataset.load(path), designs, Workers(None, None), folder / "jobs",
            max_epochs=MAX_EPOCHS,
        )  # fmt: skip

    print(f"{simulation}\n{'network':<15}{'N':>3}{'simulated':>11}{'paper':>8}   folds")
    for row in study.rows:
        print(
            f"{row.model + ' ' + (row.band or ''):<15}{row.waves:>3}"
            f"{row.report.balanced_accuracy:>11.1%}{row.paper_accuracy:>8.1%}  ",
            *(f"{score:.0%}" for score in fold_scores(row)),
        )
    results = dict(checks(dict(zip(ROWS, study.rows, strict=True))))
    for claim, holds in results.items():
        print(f"{'ok' if holds else 'MISS':<6}{claim}")
    return 0 if all(results.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
