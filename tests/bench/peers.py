"""lasear against the best that libraries give, on one thread, through the Python interface.

Trains every network briefly on simulated pulses, then times it on frames of another seed. The
pipelines take turns in short rounds, so that a drift of the machine meets them all. Every answer
is checked against the trained network's. Figures are medians.

    python tests/bench/peers.py [MODEL...] [--json]
"""

import os

os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"

import gc
import platform
import time
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory

import click
import numpy as np
from msgspec.structs import replace
from peer_pipelines import LibraryFrontEnd, PaperFrontEnd, Torch, Whole, runtimes
from peers_plot import plot

from lasear import Classifier, FrontEnd
from lasear.commands import INPUT_FILE, OUTPUT_FILE, json_option, print_json
from lasear.progress import progress
from lasear.stoprule import StopRule
from lasear_export.build import build_model, calibration_sources
from lasear_export.convert import graph_of
from lasear_host.dataset import Dataset
from lasear_host.designs import PAPER, design_of
from lasear_host.run import Recipe, train
from lasear_host.simulate import RIG, Simulation

HEADLINE = "cnn-fcnn", 10
ROUNDS, ROUND_PULSES, WARM_UP = 10, 30, 5
HISTORY = 11  # pulses before the first that every pipeline must answer
PAUSE_S = 0.5
LOOSEST_MATCH = 0.35  # RMS error of a pipeline's answers, over their own spread; int8 gives 0.02


class Ours:
    def __init__(self, model, backend=None, stop_rule=False):
        self.classifier = classifier = Classifier.load(model, backend)
        self.prepare, self.push = classifier.prepare, classifier.push
        if stop_rule:
            # The loosest rate, which little evidence can resolve. It sets only the threshold.
            self.update = StopRule(classifier.evidence, classifier.classes[:1], 0.9).update
            self.push = self.push_and_score

    def push_and_score(self, frame):
        result = self.classifier.push(frame)
        self.update(result)
        return result


class OurFrontEnd:
    def __init__(self, volts_per_count):
        self.process, self.volts_per_count = FrontEnd(RIG).process, volts_per_count

    def push(self, frame):
        return self.process(frame, self.volts_per_count).spectrum

    def prepare(self):
        pass


class Bench:
    def __init__(self, folder, paced_pulses, clock):
        self.folder, self.paced_pulses, self.clock = folder, paced_pulses, clock
        self.source = Simulation(specimens=3, holes=1, pulses=40).write(folder / "train.pulses")
        self.data = Dataset.load(self.source)
        pulses = list(Simulation(specimens=4, holes=1, pulses=20, seed=1))
        self.volts_per_count = pulses[0][1].volts_per_count
        gate = FrontEnd(RIG)
        pulses = [p for p in pulses if not gate.scan(p[1].samples, self.volts_per_count)]
        pulses = pulses[: HISTORY + ROUNDS * (WARM_UP + ROUND_PULSES)]
        self.frames = [frame.samples for _, frame in pulses]
        self.unseen = Dataset.gate(RIG, pulses, len(pulses))
        self.unseen.holes = np.zeros(len(pulses), int)  # one long hole, as the pipelines hear it
        self.timings = []

    def model(self, name, waves):
        stem = self.folder / f"{name}-{waves}"
        design = replace(design_of(name, waves), batch=16, rate=1e-3)  # to learn in few epochs
        recipe = Recipe(design, seed=0, max_epochs=2, cross_fit=False)
        run = train(self.data, self.source, recipe, stem)
        build_model(run, self.source, self.data, stem.with_suffix(".lasear"))
        return run, stem.with_suffix(".lasear")

    def front_ends(self):
        pipelines = {
            "lasear": OurFrontEnd(self.volts_per_count),
            "bottleneck + scipy.fft": LibraryFrontEnd(RIG, self.volts_per_count),
            "scipy medfilt + scipy.fft": PaperFrontEnd(RIG, self.volts_per_count),
        }
        found = self.time("front end", pipelines, dict.fromkeys(pipelines, self.unseen.spectra))
        return ratio("Front end against the best library front end", 6, found, "push_us")

    def network(self, name, waves, extras=None):
        """The ratios of one network. With `extras`, other models by name, the headline ones."""
        run, model = self.model(name, waves)
        graph, sources = graph_of(run.network), calibration_sources(run, self.data)
        library = LibraryFrontEnd(RIG, self.volts_per_count)
        peers = runtimes(graph, sources, "int8")
        if extras:
            peers |= runtimes(graph, sources, "float")
        pipelines = {"lasear": Ours(model, "tflite-int8")}
        pipelines |= {label: Whole(library, runtime, waves) for label, runtime in peers.items()}
        if extras:
            paper = PaperFrontEnd(RIG, self.volts_per_count)
            pipelines["medfilt + torch"] = Whole(paper, Torch(run.network, sources), waves)
        span = run.about.recipe.design.span
        logs = run.network.log_probabilities(self.unseen, self.unseen.runs(span, pure=False))
        expected = dict.fromkeys(pipelines, np.pad(logs, [(span - 1, 0), (0, 0)]))
        pipelines |= {label: Ours(path, stop_rule=True) for label, path in (extras or {}).items()}
        title = f"{name}, N = {waves}"
        found = self.time(title, pipelines, expected)
        int8 = {k: v for k, v in found.items() if k == "lasear" or k.endswith("int8")}
        if not extras:
            return [ratio(f"{title}, push", 2, int8, "push_us")]
        rivals = {k: v for k, v in found.items() if k not in extras}
        ratios = [
            ratio(f"{title}, push, back to back", 8, int8, "push_us"),
            ratio(f"{title}, push, against any peer, float too", None, rivals, "push_us"),
            ratio(f"{title}, prepare + push", 2, int8, "both_us"),
        ]
        for label in extras:
            what = f"{label}, push + stop rule (a different network)"
            ratios.append(ratio(what, 10, int8 | {"lasear": found[label]}, "push_us"))
        if self.paced_pulses:
            cold = {label: pipelines[label] for label in (*int8, *extras)}
            paced = self.time(f"{title}, paced", cold, expected, PAUSE_S)
            paced = {label: paced[label] for label in int8}
            ratios.insert(2, ratio(f"{title}, push, paced at 2 Hz", 4, paced, "push_us"))
        return ratios

    def time(self, title, pipelines, expected, pause_s=0):
        """Push the frames through every pipeline, in turns, and check what each answered."""
        skipped, size = (0, 1) if pause_s else (WARM_UP, WARM_UP + ROUND_PULSES)
        end = HISTORY + self.paced_pulses if pause_s else len(self.frames)
        for pipeline in pipelines.values():
            for frame in self.frames[:HISTORY]:
                self.timed(pipeline, frame)
        results = {label: [] for label in pipelines}
        gc.disable()
        for first in range(HISTORY, end, size):
            for label, pipeline in pipelines.items():
                if pause_s:
                    time.sleep(pause_s)
                rows = range(first, min(first + size, end))
                results[label] += [(i, *self.timed(pipeline, self.frames[i])) for i in rows][
                    skipped:
                ]
        gc.enable()
        found = {}
        for label, rows in results.items():
            indices, answers, push_us, prepare_us = zip(*rows, strict=True)
            found[label] = {
                "of": title,
                "pipeline": label,
                "backend": getattr(getattr(pipelines[label], "classifier", None), "backend", None),
                "pulses": len(rows),
                "push_us": np.median(push_us).round(1),
                "both_us": np.median(np.add(push_us, prepare_us)).round(1),
                "error": checked(f"{title}, {label}", answers, expected.get(label), list(indices)),
            }
        self.timings += found.values()
        return found

    def timed(self, pipeline, frame):
        start = self.clock()
        answer = pipeline.push(frame)
        pushed = self.clock()
        pipeline.prepare()
        return answer, (pushed - start) / 1e3, (self.clock() - pushed) / 1e3


def checked(who, answers, expected, rows):
    """The answers' error. Offsets are left out: logits are log probabilities plus a constant."""
    if hasattr(answers[0], "tissue"):
        assert all(result.tissue for result in answers), f"{who} left a pulse unanswered"
        answers = [result.logits for result in answers]
    if expected is None:
        return None
    found, expected = (x - np.mean(x, axis=1, keepdims=True) for x in (answers, expected))
    spread = max(expected[HISTORY:].std(axis=0).mean(), 0.01)  # a network may have learnt nothing
    error = (found - expected[rows]).std() / spread
    assert error < LOOSEST_MATCH, f"{who} gave other answers: an error of {error:.2f}"
    return round(float(error), 4)


def ratio(what, target, found, column):
    ours = found["lasear"]
    peer = min((row for row in found.values() if row is not ours), key=lambda row: row[column])
    return {
        "what": what,
        "backend": ours["backend"],
        "lasear_us": ours[column],
        "peer": peer["pipeline"],
        "peer_us": peer[column],
        "ratio": round(peer[column] / ours[column], 2),
        "target": target,
    }


def machine():
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    names = (line.partition(": ")[2] for line in lines if line.startswith("model name"))
    libraries = "ai-edge-litert", "onnxruntime", "openvino", "torch", "bottleneck", "scipy"
    return {"cpu": next(names, platform.machine())} | {name: version(name) for name in libraries}


@click.command(help=__doc__.partition("\n\n    ")[0])
@click.argument("models", nargs=-1, type=INPUT_FILE)
@click.option("--only", type=click.Choice(list(PAPER)), help="Time one network alone.")
@click.option("--paced", type=click.IntRange(0, 300), default=60, help="Pulses to time at 2 Hz.")
@click.option("--cpu-time", is_flag=True, help="For a busy machine: leave out the time preempted.")
@click.option("--plot", "plot_path", type=OUTPUT_FILE, help="Draw the headline timings, as SVG.")
@json_option
def main(models, only, paced, cpu_time, plot_path, as_json):
    others = [(name, n) for name in PAPER for n in (10, 5, 1) if (name, n) != HEADLINE]
    with TemporaryDirectory() as folder:
        bench = Bench(
            Path(folder), paced, time.thread_time_ns if cpu_time else time.perf_counter_ns
        )
        ratios = [bench.front_ends()]
        if only in (None, HEADLINE[0]):
            extras = {"sequential": bench.model("sequential", 10)[1]}
            ratios += bench.network(*HEADLINE, extras | {path.name: path for path in models})
        for name, waves in progress(others, "networks", unit="network"):
            ratios += bench.network(name, waves) if only in (None, name) else []
    if plot_path:
        plot(bench.timings, "{}, N = {}".format(*HEADLINE), plot_path)
    if as_json:
        print_json({"machine": machine(), "ratios": ratios, "timings": bench.timings})
        return
    print(", ".join(f"{name} {value}" for name, value in machine().items()))
    print(f"\n{'':<26}{'pipeline':<27}{'push, us':>10}{'+ prepare':>11}{'error':>8}")
    for row in bench.timings:
        error = "" if row["error"] is None else f"{row['error']:.3f}"
        pipeline = f"{row['pipeline']} {row['backend'] or ''}"
        print(
            f"{row['of']:<26}{pipeline:<27}{row['push_us']:>10.1f}{row['both_us']:>11.1f}{error:>8}"
        )
    print(f"\n{'':<52}{'lasear':>8}{'peer':>8}{'ratio':>7}{'target':>7}  best peer")
    for row in ratios:
        missed = "  MISSED" if row["ratio"] < (row["target"] or 0) else ""
        print(
            f"{row['what']:<52}{row['lasear_us']:>8.1f}{row['peer_us']:>8.1f}{row['ratio']:>7.1f}"
            f"{row['target'] or '':>7}  {row['peer']}{missed}"
        )


if __name__ == "__main__":
    main()
