"""A long run over an emulated serial link, and the early decision on a link of 3 Mbaud.

    python tests/bench/soak.py MODEL DATA --allow TISSUE [--pulses 100000] [--rate 400]

DATA is played in a loop. The recording takes its frames' full size: 3.7 GB for 100,000 of the
paper's. The run has a `file:` permit, which is armed anew in each hole of allowed tissue. Latency
runs from a frame's first bytes to its decision. The emulator waits for a reader that falls behind,
so a run that cannot keep up shows in the rate reached.
"""

import json
import re
import subprocess
import sys
import time
from collections import Counter
from contextlib import closing, contextmanager
from itertools import cycle
from pathlib import Path
from tempfile import TemporaryDirectory

import click
import numpy as np

from lasear.classifier import Classifier
from lasear.commands import INPUT_FILE
from lasear.live.arming import ask_to_arm
from lasear.progress import progress
from lasear.recording import Recording
from lasear.sources import Finished, open_source

BAUD = 3_000_000


@contextmanager
def started(*arguments):
    words = [sys.executable, "-m", "lasear", *map(str, arguments), "--json"]
    with subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        try:
            yield process
        finally:
            process.kill()


@contextmanager
def emulated(data, *options):
    with started("emulate", data, "--loop", *options) as emulator:
        yield json.loads(emulator.stdout.readline())["source"]


def resident_mb(process, field="VmRSS"):
    status = Path(f"/proc/{process.pid}/status").read_text()
    return round(int(re.search(rf"{field}:\s+(\d+)", status)[1]) / 1e3, 1)


def spread(values):
    points = {"p50": 50, "p99": 99, "p99.9": 99.9, "max": 100}
    return {name: round(float(np.percentile(values, p))) for name, p in points.items()}


def soak(model, data, allow, pulses, rate_hz, folder):
    record, latencies_us, computes_us, memory_mb = folder / "soak.pulses", [], [], []
    with emulated(data, "--rate", rate_hz) as source:
        options = ("--source", source, "--allow", allow, "--record", record, "--pulses", pulses)
        options += ("--permit", f"file:{folder}/edges", "--socket", folder / "s")
        options += ("--max-blind-pulses", pulses)
        start_s = time.monotonic()
        with started("run", model, *options) as run:
            for n, text in enumerate(progress(run.stdout, "soaking", pulses)):
                line, last_s = json.loads(text), time.monotonic()
                if n == 0:
                    first_s = last_s
                if n % (pulses // 10) == pulses // 20:
                    memory_mb.append(resident_mb(run))
                    peak_mb = resident_mb(run, "VmHWM")
                if (line["label"], line["pulse"]) == (allow, 0) and n < 0.95 * pulses:
                    ask_to_arm(folder / "s")
                latencies_us.append(line["latency_us"])
                computes_us.append(line["compute_us"])
            assert run.wait() == 0, "the run failed; try it by itself"

    with Recording.open(record) as kept, Recording.open(data) as played:
        sent = cycle([hash(pulse.frame.samples.tobytes()) for pulse in played.pulses()])
        intact = sum(hash(pulse.frame.samples.tobytes()) == next(sent) for pulse in kept.pulses())
        logged = Counter(entry.kind for _, entry in kept.entries())
        changes = [entry.data for _, entry in kept.entries(kind="permit")]
        stops = Counter(change["reason"] for change in changes if change["state"] == "stopped")
    assert pulses == len(latencies_us) == intact == logged["decision"], "pulses were lost"
    return {
        "pulses answered, and recorded intact": intact,
        "link events": logged["link"],
        "stops": dict(stops),
        "rate reached, Hz": round((pulses - 1) / (last_s - first_s), 1),
        "start to first answer, s": round(first_s - start_s, 2),
        "latency, us": spread(latencies_us),
        "of which compute, us": spread(computes_us),
        "resident in each tenth, MB": memory_mb,
        "peak resident, MB": peak_mb,
        "simulated": line["simulated"],
    }


def early_decision(model, data, allow, pulses=40):
    """`run` against the same model and link when the whole frame is awaited."""
    link = ("--baud", BAUD, "--rate", 4)
    with emulated(data, *link) as source:
        options = ("--source", source, "--allow", allow, "--pulses", pulses)
        with started("run", model, *options) as run:
            early_us = [json.loads(text)["latency_us"] for text in run.stdout]

    classifier, whole_us = Classifier.load(model), []
    with emulated(data, *link) as url, closing(open_source(url, classifier.rig)) as source:
        while len(whole_us) < pulses:
            if isinstance(event := source.read(1.0), Finished):
                classifier.push(event.frame.samples, event.frame.volts_per_count)
                whole_us.append((time.monotonic() - event.heard_s) * 1e6)
                classifier.prepare()
    return {
        f"at {BAUD:,} baud, early decision, us": spread(early_us),
        f"at {BAUD:,} baud, whole frame, us": spread(whole_us),
        "sooner by": round(float(np.median(whole_us) / np.median(early_us)), 2),
    }


@click.command(help=__doc__)
@click.argument("model", type=INPUT_FILE)
@click.argument("data", type=INPUT_FILE)
@click.option("--allow", default="hard_bone")
@click.option("--pulses", type=click.IntRange(min=100), default=100_000)
@click.option("--rate", type=float, default=400)
@click.option("--scratch", type=click.Path(file_okay=False), help="Where the recording lies.")
def main(model, data, allow, pulses, rate, scratch):
    with TemporaryDirectory(dir=scratch) as folder:
        figures = soak(model, data, allow, pulses, rate, Path(folder))
    for name, figure in (figures | early_decision(model, data, allow)).items():
        click.echo(f"{name:<42} {figure}")


if __name__ == "__main__":
    main()
