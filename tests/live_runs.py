"""What the tests of `run` share: tissues that nobody can confuse, and a run as a process."""

import json
import subprocess
import time
from contextlib import suppress

from helpers import LASEAR, invoke, json_lines, ringing
from lasear.errors import LasearError
from lasear.frame import Frame
from lasear.recording import Recording, Tags
from lasear.rig import Rig

# The interval and the times are long, so that a loaded machine meets them.
RIG = Rig(
    sample_rate_hz=1e6,
    frame_us=6000,
    noise_us=300,
    window_us=1500,
    band_hz=(0, 2e5),
    pulse_interval_ms=10_000,
)
TIMES = ["--deadline-ms", 4000, "--timer-ms", 2000, "--shutter-ms", 10]
TONES = {"bone": 0.2, "nerve": 0.5, "skin": 0.8}
DECIDED = ("hole", "pulse", "tissue", "probabilities", "fault", "stop_score", "permit", "reason")


def sound(tissue, rng):
    tone, amplitude = rng.normal(TONES[tissue], 0.005), rng.uniform(5000, 8000)
    return ringing(RIG, rng, tone=tone, amplitude=amplitude)


def write_holes(path, holes, rng, rig=RIG, **tags):
    """A specimen for each hole, which is a list of tissues."""
    with Recording.create(path, rig) as recording:
        for n, hole in enumerate(holes):
            for pulse, tissue in enumerate(hole):
                known = Tags(specimen=f"s{n}", hole=str(n), pulse=pulse, label=tissue, **tags)
                recording.append(known, Frame(sound(tissue, rng)))
    return path


def decided(lines):
    return [{name: line.get(name) for name in DECIDED} for line in lines]


def until(condition, timeout_s=60):
    deadline_s = time.monotonic() + timeout_s
    while not (result := condition()):
        assert time.monotonic() < deadline_s, "it never happened"
        time.sleep(0.02)
    return result


class Run:
    """`lasear run --permit file:...`, watched through its recording and its log of edges."""

    def __init__(self, folder, model, source, *options, name="run", command=LASEAR, **popen):
        self.model = model
        self.record, self.socket = folder / f"{name}.pulses", folder / "s"
        self._edges, self._out, self._err = (folder / n for n in ("edges", f"{name}.out", "err"))
        arguments = [
            *("run", model, "--source", source, "--allow", "bone", "--json", *TIMES),
            *("--permit", f"file:{self._edges}", "--record", self.record, "--socket", self.socket),
            *options,
        ]
        with self._out.open("w") as out, self._err.open("w") as err:
            streams = {"stdout": out, "stderr": err} | popen
            self.process = subprocess.Popen([*command, *map(str, arguments)], **streams)

    def __enter__(self):
        try:
            self.until(lambda: self.log("alive"))
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()

    def until(self, condition):
        until(lambda: condition() or self.process.poll() is not None)
        result = condition()
        assert result, self.remarks()
        return result

    def log(self, kind):
        with suppress(LasearError), Recording.open(self.record) as recording:  # or not there yet
            return [entry.data for _, entry in recording.entries(kind=kind)]
        return []

    def lines(self):
        return [json.loads(line) for line in self._out.read_text().split("\n")[:-1]]

    def remarks(self):
        return self._err.read_text()

    def edges(self):
        return [int(line.split()[1]) for line in self._edges.read_text().splitlines()]

    def arm(self):
        return invoke("arm", "--socket", self.socket)

    def arm_and_see_edges(self):
        before = len(self.edges())
        assert self.arm().exit_code == 0, self.remarks()
        self.until(lambda: len(self.edges()) > before)

    def decision_on(self, fire):
        before = len(self.lines())
        fire()
        return self.until(lambda: self.lines()[before:])[0]

    def stop_reason(self):
        self.until(lambda: self.log("permit")[1:] and not self.log("permit")[-1]["permit"])
        return self.log("permit")[-1]["reason"]

    def turn_awhile(self):
        """Long enough for another edge, were there a permit."""
        before = len(self.log("alive"))
        self.until(lambda: len(self.log("alive")) > before + 2)

    def end(self):
        self.process.terminate()
        return self.process.wait(60)

    def replayed(self):
        return json_lines("classify", self.model, self.record)
