"""How long the monitor takes to show a long run's newest pulse, in headless Chromium."""

import json
import shutil
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import click
import msgspec
from playwright.sync_api import sync_playwright

from lasear import Frame, Recording, Tags
from lasear.recording import LogEntry
from lasear_host.simulate import RIG, TISSUES, Simulation

HOLE_PULSES = 100


def write_run(path, pulses, samples):
    """Four log entries a pulse and a stop in each hole, as a real run has."""
    _, frame = next(iter(Simulation(specimens=1, holes=1, pulses=1)))
    frame, classes = Frame(frame.samples[:samples], frame.volts_per_count), list(TISSUES)
    armed = {"state": "armed", "permit": True, "reason": None}
    settings = {"model": "m", "backend": "b", "classes": classes, "allow": classes[:1]}
    settings |= {"threshold": 9.0, "rig": msgspec.to_builtins(RIG), "simulated": True}
    decision = armed | {"tissue": classes[0], "probabilities": dict.fromkeys(classes, 0.2)}
    decision |= {"stop_score": 1.0, "latency_us": 100.0}
    with Recording.create(path, RIG) as recording:
        recording.log(LogEntry("settings", 0, settings))
        for i in range(pulses):
            hole, pulse = divmod(i, HOLE_PULSES)
            recording.append(Tags(specimen="s", hole=str(hole), pulse=pulse), frame)
            recording.log(LogEntry("decision", i, decision, i + 1))
            for kind in ("heard", "alive", "alive"):
                recording.log(LogEntry(kind, i, armed))
            if pulse == HOLE_PULSES - 1:
                recording.log(LogEntry("permit", i, {"state": "stopped", "reason": "a stop"}))
        recording.log(LogEntry("end", pulses, {"reason": "done"}))


@click.command(help=__doc__)
@click.option("--pulses", default=100_000, show_default=True)
@click.option("--samples", default=RIG.frame_samples, show_default=True, help="2 bytes each.")
def main(pulses, samples):
    with TemporaryDirectory() as folder, sync_playwright() as playwright:
        write_run(path := Path(folder, "run.pulses"), pulses, samples)
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        command = [sys.executable, "-m", "lasear", "monitor", path, "--port", "0", "--json"]
        start = time.perf_counter()
        with subprocess.Popen(command, stdout=subprocess.PIPE) as server:
            try:
                url = json.loads(server.stdout.readline())["url"]
                listening = time.perf_counter()
                page.goto(url, wait_until="commit")
                page.wait_for_selector(f"#hole .chosen[data-id='{pulses}']", state="attached")
                shown = time.perf_counter()
            finally:
                server.terminate()
        print(f"{pulses:,} simulated pulses, {path.stat().st_size / 1e9:.2f} GB")
    print(f"server start {listening - start:.2f} s, then page to plots {shown - listening:.2f} s")


if __name__ == "__main__":
    main()
