"""The default model beside cnn-fcnn on simulated pulses: errors, over-cut and unknown sounds.

Each seed makes its own specimens and starts its own networks. The layered holes, the foreign sounds
and the ordinary pulses come from yet other specimens. With --keep, trainings are reused.
"""

import argparse
import dataclasses
import json
import tempfile
from pathlib import Path

import numpy as np
import torch

from lasear import Classifier, Recording, StopRule
from lasear_export.build import build_model
from lasear_host.arrays import load_arrays, save_arrays
from lasear_host.crossval import answer_split, report_of
from lasear_host.dataset import Dataset
from lasear_host.designs import design_of
from lasear_host.evidence import evidence_of
from lasear_host.overcut import at_rate, outcomes, traces_of, trade_off
from lasear_host.run import Recipe, Run, train
from lasear_host.simulate import Simulation
from lasear_host.splits import rotations
from lasear_host.training import MAX_EPOCHS, accuracy_of, fit

ALLOW, RATE = ["hard_bone"], 0.05
OURS, PEER = design_of("sequential", 10), design_of("cnn-fcnn", 10)


def simulated(path, **size):
    return path if path.exists() else Simulation(**size).write(path)


def peer_answers(data, seed, folder):
    """cnn-fcnn's log probabilities for each full window, from the fold that tests it."""
    answers = np.zeros((len(data), len(data.classes)))
    for fold, split in enumerate(rotations(data)):
        runs, kept = data.runs(10, split.test), folder / f"fold{fold}.npz"
        if not kept.exists():
            network, _ = fit(data, PEER, split, seed)
            save_arrays(kept, None, {"answers": network.log_probabilities(data, runs)})
        answers[runs[:, -1]] = load_arrays(kept, None)[1]["answers"]
    return answers


def trained(data, source, design, seed, folder):
    if (folder / "run.npz").exists() and not any(folder.glob("checkpoint*")):
        return Run.load(folder)
    return train(data, source, Recipe(design, seed, MAX_EPOCHS, cross_fit=False), folder)


def exported(run, source, data):
    build_model(run, source, data, run.folder / "model.lasear")
    return Classifier.load(run.folder / "model.lasear")


class Plain:
    """The obvious rule for the paper's network: its log odds against the allowed tissue."""

    def __init__(self, classes, summed):
        self.allowed, self.summed = classes.index(ALLOW[0]), summed

    def reset(self):
        self.score = 0.0

    def update(self, result):
        if result.logits:
            others = np.logaddexp.reduce(np.delete(result.logits, self.allowed))
            odds = others - result.logits[self.allowed]
            self.score = max(self.score + odds, 0) if self.summed else np.logaddexp(0, odds)
        return self.score


def overcut(layered, classifier, rule):
    with Recording.open(layered) as recording:
        return list(traces_of(recording, classifier, rule, ALLOW))


def unsure_share(classifier, pulses):
    """By label, the share of pulses that are unknown or faulted."""
    unsure = {}
    for tags, frame in pulses:
        result = classifier.push(frame.samples, frame.volts_per_count, frame.full_scale_v)
        unsure.setdefault(tags.label, []).append(bool(result.fault) or result.tissue == "unknown")
    return {label: float(np.mean(flags)) for label, flags in unsure.items()}


def measure(seed, folder, only_peer):
    source = simulated(folder / "data.pulses", holes=2, pulses=40, seed=seed)
    data = Dataset.load(source)
    windows, splits = data.runs(10), rotations(data)
    answers = peer_answers(data, seed, folder)
    peer_run = trained(data, source, PEER, seed, folder / "cnn-fcnn")
    if only_peer:
        return None
    report = report_of(data, OURS, splits, [answer_split(data, OURS, s, seed) for s in splits])
    ours = exported(trained(data, source, OURS, seed, folder / "sequential"), source, data)
    # The peer's stop rule gets evidence from all five folds, as ours does.
    answered = np.isin(np.arange(len(data)), windows[:, -1])
    peer_run = dataclasses.replace(peer_run, evidence=evidence_of(data, answered, answers))
    peer = exported(peer_run, source, data)

    other = seed + 1000
    layered = simulated(
        folder / "layered.pulses", specimens=40, holes=2, pulses=60, seed=other, layered=True
    )
    rule = StopRule(ours.evidence, ALLOW, RATE)
    traces = overcut(layered, ours, rule)
    (own,), matched = outcomes(traces, [rule.threshold]), at_rate(trade_off(traces), RATE)
    peer_rules = {
        "our rule": StopRule(peer.evidence, ALLOW, RATE),
        "its odds": Plain(peer.classes, summed=False),
        "their CUSUM": Plain(peer.classes, summed=True),
    }
    ordinary = Simulation(specimens=20, holes=2, pulses=100, seed=other)
    foreign = Simulation(specimens=20, holes=1, pulses=20, seed=other, foreign=True)
    return {
        "seed": seed,
        "error": 1 - report.balanced_accuracy,
        "cnn-fcnn error": 1 - accuracy_of(data, windows, answers[windows[:, -1]]),
        "over-cut at 5 %": matched,
        "over-cut at its own threshold": own,
        "cnn-fcnn over-cut at 5 %": {
            name: at_rate(trade_off(overcut(layered, peer, peer_rule)), RATE)
            for name, peer_rule in peer_rules.items()
        },
        "foreign unsure": unsure_share(ours, foreign),
        "ordinary unsure": float(np.mean(list(unsure_share(ours, ordinary).values()))),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=[101, 102, 103])
    parser.add_argument("--keep", type=Path, help="a folder for the recordings and trainings")
    parser.add_argument("--only-peer", action="store_true", help="only train cnn-fcnn, to keep")
    options = parser.parse_args()
    torch.set_num_threads(1)
    for seed in options.seeds:
        with tempfile.TemporaryDirectory() as scratch:
            found = measure(seed, (options.keep or Path(scratch)) / str(seed), options.only_peer)
        print(
            json.dumps(found, default=lambda o: {f: getattr(o, f) for f in o.__struct_fields__}),
            flush=True,
        )
