"""Records labelled pulses hole by hole, with the operator's keys and a word on each pulse."""

import time
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

from msgspec import Struct, field, structs

from lasear.errors import LasearError
from lasear.frontend import FrontEnd
from lasear.labelling import Edit, Pulses, edit_hole
from lasear.recorder import Recorder
from lasear.recording import LogEntry, Recording, Tags, holes, require_idle
from lasear.rig import Rig
from lasear.shots import Shot
from lasear.sources import End, Finished, LinkChange, LinkEvent, Source

KEYS = "space: next hole   d: discard the hole   q: finish"
_WAIT_S = 0.05


class Notice(Struct, frozen=True, omit_defaults=True):
    """Something to tell the operator."""

    kind: str  # "hole", "pulse", "discarded" or "link"
    message: str
    bad: bool = False
    hole: str | None = None
    pulse: int | None = None


class Tally(Struct):
    holes: int = 0
    pulses: int = 0
    discarded_holes: int = 0
    problems: Counter[str] = field(default_factory=Counter)  # of pulses and of the link
    simulated: bool = False


def require_appendable(path: Path, rig: Rig) -> None:
    with Recording.open(path) as recording:
        differences = recording.rig.differences(rig) + ["gated"] * recording.rig.gated
        differences += ["unit"] * (recording.header.unit != "V")
    if differences:
        raise LasearError(f"{path} differs in {', '.join(differences)}; record to a new file")
    require_idle(path)


class Collector:
    """Adds to the recording at `path`. Every pulse is kept, and belongs to the current hole."""

    def __init__(self, path: Path, rig: Rig, like: Tags, tell: Callable[[Notice], None]) -> None:
        """`like` holds the specimen, label, day and metadata of all pulses."""
        self.tally = Tally()
        self._path, self._like, self._tell = path, like, tell
        self._front_end = FrontEnd(rig, spectrum=False)
        self._writing = ExitStack()
        self._hole = self._stored = self._holes_stored = 0
        with Recording.open(path) as recording:
            for pulses in holes(recording.tags()):
                self._stored, tags = pulses[-1]
                self._holes_stored += 1
                if tags.specimen == like.specimen and tags.hole.isdecimal():
                    self._hole = max(self._hole, int(tags.hole))
        self._latest: Pulses = []  # the last hole that got a pulse
        self._pulse = 0  # the next one's number in the current hole
        self._truth: Tags | None = None

    def run(self, source: Source, keys: Callable[[], str], max_pulses: int | None) -> None:
        with self._writing:
            self._start_writing()
            self._begin_hole()
            while self.tally.pulses != max_pulses and not self._recorder.failure:
                while self._recorder.crowded:  # only a replay can be this fast
                    time.sleep(_WAIT_S)
                match source.read(_WAIT_S):
                    case Finished() as event:
                        self._keep(event, source.simulated)
                    case LinkEvent() as event:
                        self._report(event)
                    case End():
                        return
                for key in keys():
                    if key == "q":
                        return
                    if key == "d":
                        self._discard()
                    if key in " \nd" and self._pulse:
                        self._begin_hole()

    def _start_writing(self) -> None:
        recording = Recording.open(self._path, write=True).go_live()
        self._recorder = self._writing.enter_context(Recorder(recording))

    def _begin_hole(self) -> None:
        self._hole, self._pulse = self._hole + 1, 0
        self._tell(Notice("hole", f"Hole {self._hole}.   {KEYS}", hole=str(self._hole)))

    def _keep(self, event: Finished, simulated: bool) -> None:
        if self._pulse and event.tags and not event.tags.follows(self._truth):
            self._begin_hole()  # a replay or an emulator says where its holes end
        self._truth = event.tags
        if not self._pulse:
            self._latest = []
            self._holes_stored += 1
            self.tally.holes += 1
        damage = {"damage": event.damage.value} if event.damage else {}
        tags = structs.replace(
            self._like,
            hole=str(self._hole),
            pulse=self._pulse,
            time_s=time.time() - (time.monotonic() - event.heard_s),
            simulated=simulated,
            meta=self._like.meta | damage,
        )
        self._recorder.add(tags, event.frame)
        self._stored += 1
        self._latest.append((self._stored, tags))
        self._pulse += 1
        self.tally.pulses += 1
        self.tally.simulated |= simulated

        shot = Shot.of(event.frame, self._front_end)
        problem = f"damaged: {event.damage.value}" if event.damage else shot.problem
        if problem:
            self.tally.problems[problem.partition(":")[0]] += 1
        self._tell(Notice("pulse", problem or str(shot), bool(problem), tags.hole, tags.pulse))

    def _report(self, event: LinkEvent) -> None:
        trouble = event.change is not LinkChange.RECONNECTED
        message = f"{event.change.value}: {event.message}"
        self._recorder.log(LogEntry("link event", time.time(), {"reason": message}))
        if trouble:
            self.tally.problems[event.change.value] += 1
        self._tell(Notice("link", message, trouble))

    def _discard(self) -> None:
        """The current hole; or, if that has no pulse yet, the one before."""
        if not self._latest:
            return
        self._writing.close()  # the recorder only appends, so the edit waits until it is done
        with Recording.open(self._path, write=True) as recording:
            edit_hole(recording, self._holes_stored, self._latest, Edit(discarded=True))
        self._start_writing()
        hole, self._latest = self._latest[0][1].hole, []
        self.tally.discarded_holes += 1
        message = f"Hole {hole} is discarded; `lasear label --restore` takes it back."
        self._tell(Notice("discarded", message, hole=hole))
