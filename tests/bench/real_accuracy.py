"""The default model beside MiniRocket on the real data sets: same folds, same windows."""

import argparse
import statistics
import tempfile
from pathlib import Path

import numpy as np
from sklearn.linear_model import RidgeClassifierCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from lasear.cli import main as lasear
from lasear_host.crossval import Answers, answer_split, report_of
from lasear_host.dataset import Dataset
from lasear_host.designs import design_of
from lasear_host.splits import rotations

SHARED = Path(__file__).parents[3] / "shared" / "data"
WAVES = {"plant_clicks": 5, "impact_echo": 1}


def imported(name):
    with tempfile.TemporaryDirectory() as folder:
        path, source = f"{folder}/data.pulses", SHARED / name
        words = ["import", f"{source}.npz", "--rig", f"{source}.toml", "--out", path]
        lasear(words, standalone_mode=False)
        return Dataset.load(Path(path))


def minirocket(data, design, split, seed, standardise):
    """Class-weighted ridge, its scores summed over the waves. Like ours, it learns from every
    specimen that is not tested."""
    from aeon.transformations.collection.convolution_based import MiniRocket  # slow to load

    waves = data.windows[:, None]
    if standardise:
        waves = waves / (waves.std(axis=2, keepdims=True) + np.float32(1e-30))
    train, runs = ~split.test & data.usable, data.runs(design.span, split.test)
    ridge = RidgeClassifierCV(np.logspace(-3, 6, 19), class_weight="balanced")
    model = make_pipeline(MiniRocket(random_state=seed), StandardScaler(), ridge)
    model.fit(waves[train], data.labels[train])
    found = model.decision_function(waves[split.test])
    scores = np.zeros((len(data), len(data.classes)))
    scores[split.test] = np.column_stack([-found, found]) if found.ndim == 1 else found
    return Answers(runs[:, -1].tolist(), scores[runs].sum(axis=1).argmax(axis=1).tolist(), 0, 0)


MODELS = {
    "sequential": answer_split,
    "MiniRocket": lambda *job: minirocket(*job, standardise=False),
    "MiniRocket, unit variance": lambda *job: minirocket(*job, standardise=True),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=[101, 102, 103])
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    options = parser.parse_args()
    for name, waves in WAVES.items():
        data, design = imported(name), design_of("sequential", waves)
        splits = rotations(data)
        for model in options.models:
            reports = [
                report_of(
                    data, design, splits, [MODELS[model](data, design, s, seed) for s in splits]
                )
                for seed in options.seeds
            ]
            scores = [report.balanced_accuracy for report in reports]
            print(
                f"{name}, N = {waves}, {model}: {statistics.mean(scores):.3f} "
                f"({', '.join(f'{score:.3f}' for score in scores)}); the first seed's interval "
                f"{reports[0].interval[0]:.2f} to {reports[0].interval[1]:.2f}, "
                f"unknown {reports[0].unknown_rate:.2%}",
                flush=True,
            )
