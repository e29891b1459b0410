"""The deciding loop. It waits only for its source, and nothing else toggles the heartbeat."""

import gc
import math
import time
from collections.abc import Sequence
from dataclasses import dataclass
from signal import Signals
from typing import Any

import msgspec

from lasear.classifier import Result
from lasear.frame import Frame
from lasear.judge import Judge, describe
from lasear.live.arming import Answer, ArmButton, ArmSocket
from lasear.live.heartbeat import Heartbeat, Pins
from lasear.live.journal import Journal
from lasear.live.notify import Notifier
from lasear.permit import SILENT_INTERVALS, State
from lasear.recording import LogEntry, Tags
from lasear.sources import Beginning, End, Finished, LinkEvent, Origin, Source

ALIVE_EVERY_S = 0.2
POLL_S = 0.005  # the longest wait between two looks at the pedal, the button and the deadlines
ADVISING_POLL_S = 0.05

NOT_A_LASER = "the source is no longer a live digitizer"
STALLED = "the heartbeat stalled"


@dataclass
class Output:
    url: str
    pins: Pins
    heartbeat: Heartbeat
    real: bool  # it gates a beam


@dataclass
class _Pulse:
    """A pulse whose frame has not ended."""

    tags: Tags
    heard_s: float
    frame: Frame
    decided: bool = False


class Loop:
    """With no `output` it only advises, and arms itself for each hole."""

    def __init__(
        self,
        judge: Judge,
        source: Source,
        journal: Journal,
        *,
        specimen: str,
        output: Output | None,
        socket: ArmSocket | None,
        notifier: Notifier,
    ) -> None:
        self._ending: str | None = None
        self._judge, self._permit = judge, judge.permit
        self._source, self._journal = source, journal
        self._specimen, self._output = specimen, output
        self._socket, self._button, self._notifier = socket, ArmButton(), notifier
        self._poll_s = min(POLL_S, output.heartbeat.step_s / 2) if output else ADVISING_POLL_S
        self._epoch_s = time.time() - time.monotonic()
        self._failures: set[str] = set()  # the lasting ones, each of which is logged once
        self._shown: State | None = None
        self._pulse: _Pulse | None = None
        self._truth: Tags | None = None  # the last tags that a replay or an emulator sent
        self._hole = self._pulses_in_hole = 0
        self._alive_s = self._heard_s = -math.inf
        self._looked_s = self.now()  # when the last read returned

    def now(self) -> float:
        """Unix time as of the start, advanced by a clock that never steps."""
        return self._epoch_s + time.monotonic()

    @property
    def _live(self) -> bool:
        return self._source.origin is Origin.LIVE

    def run(self, max_pulses: int | None, signals: Sequence[Signals]) -> None:
        """Turn until the source ends, `max_pulses` have ended, or a signal joins `signals`."""
        try:
            self._settle()
            if not self._output:
                self._arm("itself")
            while not self._ending:
                self._turn()
                if self._journal.pulses == max_pulses:
                    self._ending = f"{max_pulses} pulses were asked for"
                if signals:
                    self._ending = signals[0].name
        finally:
            self._input("ending", reason="the run has ended", lasting=True)
        if self._pulse:
            self._finish(self._pulse, self._pulse.frame, "the run has ended")
        ended = {"reason": self._ending, "pulses": self._journal.pulses}
        self._journal.log(LogEntry("end", self.now(), ended))

    def _turn(self) -> None:
        if self._journal.crowded and not self._output and not self._live:
            time.sleep(POLL_S)  # unlike a laser, a recording can wait for a slow disk or reader
            event = None
        else:
            event = self._source.read(self._poll_s)
        since_s, self._looked_s = self._looked_s, self.now()
        self._watch_parts()
        match event:
            case Beginning() | Finished():
                self._on_frame(event, since_s)
            case LinkEvent():
                self._on_link(event.change.value, event.message)
            case End():
                self._ending = "the source has no more pulses"
        self._serve_arming()
        self._permit.tick(self.now())
        self._settle()
        if self._looked_s - self._alive_s >= ALIVE_EVERY_S:
            self._show_life()

    def _watch_parts(self) -> None:
        """The inputs that have no event of their own. They precede the frame in hand."""
        if self._journal.unread:
            self._ending = "standard output has closed"
        if failure := self._journal.recording_failure:
            self._fail(f"the recording failed: {failure}", lasting=True)
            if not self._output:
                self._ending = "the recording failed"
        if not (output := self._output):
            return
        if output.heartbeat.lapsed(self._looked_s):
            self._fail(STALLED)
        if output.real and (not self._live or self._source.simulated):
            self._fail(NOT_A_LASER, lasting=True)
        if (pedal := self._pin("pedal")) not in (None, self._permit.pedal_down):
            self._input("pedal", down=pedal)

    def _serve_arming(self) -> None:
        if (down := self._pin("arm")) is not None and self._button.released(self.now(), down):
            self._arm("button")
        if self._socket:
            self._socket.serve(lambda: self._arm("socket"))

    def _pin(self, name: str) -> bool | None:
        try:
            return self._output.pins.get(name) if self._output else None
        except OSError as error:
            self._fail(f"the {name} input failed: {error}", lasting=True)
            return None

    def _on_link(self, change: str, message: str) -> None:
        self._input("link", reason=f"link: {change}", up=self._source.connected, message=message)
        self._journal.remark(f"link: {change}: {message}")

    def _on_frame(self, event: Beginning | Finished, since_s: float) -> None:
        pulse = self._pulse = self._pulse or self._begin(event, since_s)
        pulse.frame = event.frame
        if isinstance(event, Finished):
            damage = event.damage.value if event.damage else None
            if damage and self._permit.granted:  # the source should have reported it already
                self._on_link(damage, "a frame was damaged")
            self._finish(pulse, event.frame, damage)
            self._judge.classifier.prepare()
        elif not pulse.decided:
            result = self._judge.listen(event.frame)
            if not (result.fault and result.fault.awaits_samples):
                self._decide(pulse, result)

    def _begin(self, event: Beginning | Finished, since_s: float) -> _Pulse:
        heard_s = self._epoch_s + event.heard_s
        if not self._output and self._starts_hole(event.tags, heard_s):
            self._arm("itself")
        self._truth, self._heard_s = event.tags or self._truth, heard_s
        # It may have waited in a buffer ever since the last read: the deadline runs from then.
        self._input("heard", since_s=min(since_s, heard_s), live=self._live)
        tags = event.tags or Tags(
            specimen=self._specimen,
            hole=str(self._hole),
            pulse=self._pulses_in_hole,
            simulated=self._source.simulated,
        )
        self._pulses_in_hole += 1
        return _Pulse(tags, heard_s, event.frame)

    def _starts_hole(self, truth: Tags | None, heard_s: float) -> bool:
        """A replay or an emulator names its holes. With a laser, one begins after each pause."""
        if self._permit.granted and not self._pulses_in_hole:
            return False
        if truth or self._truth:
            return truth is not None and not truth.follows(self._truth)
        return heard_s - self._heard_s > SILENT_INTERVALS * self._judge.rig.pulse_interval_ms / 1e3

    def _decide(self, pulse: _Pulse, result: Result) -> None:
        now_s = self.now()
        decision = self._judge.decide(now_s, result, pulse.tags)
        decided_s = self.now()
        self._drive()
        pulse.decided = True
        decision.latency_us = round((decided_s - pulse.heard_s) * 1e6, 1)
        decision.compute_us = round((decided_s - self._looked_s) * 1e6, 1)
        self._journal.decided(now_s, decision)

    def _finish(self, pulse: _Pulse, frame: Frame, damage: str | None) -> None:
        if not pulse.decided:
            self._decide(pulse, self._judge.listen(frame))
        meta = pulse.tags.meta | ({"damage": damage} if damage else {})
        taken_s = time.time() - (self.now() - pulse.heard_s)
        day = time.strftime("%Y-%m-%d", time.localtime(taken_s))
        tags = msgspec.structs.replace(pulse.tags, time_s=taken_s, day=day, meta=meta)
        self._journal.keep(tags, frame)
        self._pulse = None

    def _arm(self, by: str) -> Answer:
        if refusal := self._input("arm", by=by):
            self._journal.remark(f"not armed: {refusal}")
        else:
            self._hole, self._pulses_in_hole = self._hole + 1, 0
            self._judge.classifier.prepare()
        url = self._output.url if self._output else None
        return Answer(self._permit.granted, refusal or self._permit.reason, url)

    def _fail(self, reason: str, *, lasting: bool = False) -> None:
        if reason in self._failures:
            return
        if lasting:
            self._failures.add(reason)
        if not self._permit.granted:  # else the stop itself says so
            self._journal.remark(reason)
        self._input("failure", reason=reason, lasting=lasting)

    def _input(self, kind: str, **data: Any) -> str | None:
        """Act on an input and log it, as one step, so that a replay misses none."""
        entry = LogEntry(kind, self.now(), data)
        refusal = self._judge.apply(entry)
        self._journal.log(entry)
        self._settle()
        return refusal

    def _settle(self) -> None:
        """Bring the output, and then the log, in line with the permit."""
        self._drive()
        if self._permit.state is not self._shown and self._judge.rule:
            self._shown = self._permit.state
            self._journal.log(LogEntry("permit", self.now(), self._status()))
            if self._output:
                self._journal.remark(describe(self._permit.state, self._permit.reason))

    def _drive(self) -> None:
        if not self._output:
            return
        heartbeat, now_s = self._output.heartbeat, self.now()
        try:
            if not self._permit.granted:
                heartbeat.rest(now_s)
            elif heartbeat.lapsed(now_s):
                self._fail(STALLED)
            else:
                heartbeat.beat(now_s)
        except OSError as error:
            self._fail(f"the permit output failed: {error}", lasting=True)

    def _show_life(self) -> None:
        self._alive_s = self._looked_s
        timing = self._judge.policy.limits.timing
        pedal = self._permit.pedal_down if timing and timing.has_pedal else None
        life = self._status() | {"link": self._permit.link_down, "pedal": pedal}
        self._journal.log(LogEntry("alive", self.now(), life))
        self._notifier.send("WATCHDOG=1")
        if not self._pulse:
            gc.collect()  # only what was made since the start: see `session._undisturbed`

    def _status(self) -> dict[str, Any]:
        permit = self._permit
        status = {"state": permit.state.value, "permit": permit.granted, "reason": permit.reason}
        return status if self._judge.rule else dict.fromkeys(status)
