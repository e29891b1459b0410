"""The permit: whether the laser may cut. The live loop, replay and the tests share this machine.

It reads no clock and does no I/O. Only `arm` grants the permit; every other input can only take it
away. Each input first lets time pass, so the same inputs at the same times give the same states,
however often `tick` was called between them.
"""

import math
from enum import Enum

from msgspec import Struct

from lasear.errors import LasearError

MAX_BLIND_PULSES = 2
SILENT_INTERVALS = 3

NOT_ARMED = "not armed"
PROTECTED_TISSUE = "protected tissue"
UNKNOWN_SOUND = "unknown sound"
UNJUDGED = "too many unjudged pulses"
LATE = "late decision"
SILENCE = "no pulse heard"
DEAF = "pedal pressed but no pulse heard"
PEDAL_UP = "pulse heard with the pedal up"
TOO_FAST = "pulses too fast to stop between"


class State(str, Enum):
    INHIBITED = "inhibited"  # not armed since the start
    ARMED = "armed"
    STOPPED = "stopped"
    ALARM = "alarm"  # a pulse was heard although there was no permit


class Timing(Struct, frozen=True, kw_only=True):
    interval_s: float  # from one pulse to the next
    deadline_s: float  # from a pulse's first sign to its decision
    timer_s: float  # from the heartbeat's last edge until the external timer drops out
    shutter_s: float  # from then until the beam is blocked
    silent_intervals: int = SILENT_INTERVALS  # with no pedal input, so many unheard are a stop
    has_pedal: bool = False

    def __post_init__(self) -> None:
        if not all(0 < s < math.inf for s in (self.deadline_s, self.timer_s, self.shutter_s)):
            raise LasearError("the deadline, the timer and the shutter each take a positive time")
        if not round(self.reaction_s, 9) <= round(self.interval_s, 9):
            raise LasearError(
                f"deadline {self.deadline_s * 1e3:g} ms + timer {self.timer_s * 1e3:g} ms + "
                f"shutter {self.shutter_s * 1e3:g} ms must fit in the rig's pulse interval of "
                f"{self.interval_s * 1e3:g} ms; shorten one of them or slow the laser"
            )

    @property
    def reaction_s(self) -> float:
        """The longest time from a pulse to a blocked beam."""
        return self.deadline_s + self.timer_s + self.shutter_s


class Limits(Struct, frozen=True):
    max_blind_pulses: int = MAX_BLIND_PULSES
    timing: Timing | None = None  # None while only advising: no beam waits for the answer


class Verdict(Struct, frozen=True, kw_only=True):
    """What the model and the stop rule made of one pulse."""

    fault: str | None = None
    answered: bool = True
    unknown: bool = False
    stop_score: float = 0.0


class Permit:
    def __init__(self, threshold: float, limits: Limits) -> None:
        self.state = State.INHIBITED
        self.reason: str | None = NOT_ARMED  # the first cause, kept until the next arming
        self.link_down: str | None = None
        self.pedal_down = False
        self._threshold = threshold
        self._max_blind_pulses = limits.max_blind_pulses
        self._timing = limits.timing
        self._broken: str | None = None
        self._unjudged = 0
        self._due_s: dict[str, float] = {}  # the reason to stop, if nothing happens by then
        self._stopped_s = self._heard_s = self._released_s = self._fires_s = -math.inf

    @property
    def granted(self) -> bool:
        return self.state is State.ARMED

    def tick(self, now_s: float) -> None:
        """Let time pass. A missed deadline stops as of the moment it was due."""
        for reason, due_s in sorted(self._due_s.items(), key=lambda due: due[1]):
            if now_s > due_s:
                self._stop(due_s, reason)

    def arm(self, now_s: float) -> str | None:
        """Grant the permit, or say why not. After a grant the caller must clear the history."""
        self.tick(now_s)
        # With the pedal down, arming itself would let the beam through.
        refusal = self._broken or self.link_down or ("the pedal is down" if self.pedal_down else "")
        if refusal:
            return refusal
        self.state, self.reason, self._unjudged = State.ARMED, None, 0
        self._due_s.pop(DEAF, None)
        self._expect_pulse(now_s)
        self.tick(now_s)  # a pulse that still awaits its decision may be overdue
        return self.reason

    def heard(self, now_s: float, since_s: float, live: bool = True) -> None:
        """A pulse has shown its first sign, which came no earlier than `since_s`.

        One that is not `live` has the pace of a replay or an emulator, and not of a laser.
        """
        self.tick(now_s)
        if (timing := self._timing) is None:
            return
        if not self.granted and since_s > self._stopped_s + timing.timer_s + timing.shutter_s:
            self.state = State.ALARM
        if live and now_s - self._heard_s < timing.reaction_s:
            self._stop(now_s, TOO_FAST)
        pedal_up = timing.has_pedal and not self.pedal_down
        if pedal_up and since_s > self._released_s + timing.deadline_s:
            self._stop(now_s, PEDAL_UP)  # else a broken pedal wire would pass for a pause
        self._heard_s, self._fires_s = now_s, now_s + timing.interval_s
        self._due_s.setdefault(LATE, since_s + timing.deadline_s)
        self._due_s.pop(DEAF, None)
        self._expect_pulse(now_s)
        self.tick(now_s)

    def judged(self, now_s: float, verdict: Verdict) -> None:
        self.tick(now_s)
        self._due_s.pop(LATE, None)
        self._unjudged += not verdict.answered
        if verdict.fault:
            self._stop(now_s, f"faulted pulse: {verdict.fault}")
        elif verdict.unknown:
            self._stop(now_s, UNKNOWN_SOUND)
        elif self._unjudged > self._max_blind_pulses:
            self._stop(now_s, UNJUDGED)
        elif not verdict.stop_score <= self._threshold:  # written so that NaN stops
            self._stop(now_s, PROTECTED_TISSUE)

    def pedal(self, now_s: float, down: bool) -> None:
        """The pedal has moved. Every press owes a pulse, or taps could cut unheard."""
        self.tick(now_s)
        self.pedal_down = down
        if down:
            self._fires_s = now_s
            self._expect_pulse(now_s)
        else:
            self._released_s = now_s
            if now_s < self._fires_s:  # let go before the laser's next pulse: a pause
                self._due_s.pop(DEAF, None)

    def link(self, now_s: float, reason: str, up: bool) -> None:
        """Anything that the link reports is a stop. While it is down, arming is refused."""
        self.tick(now_s)
        self.link_down = None if up else reason
        self._stop(now_s, reason)

    def failure(self, now_s: float, reason: str, lasting: bool) -> None:
        """Some other part has failed. After a lasting failure, only a restart can arm."""
        self.tick(now_s)
        if lasting:
            self._broken = self._broken or reason
        self._stop(now_s, reason)

    def _expect_pulse(self, now_s: float) -> None:
        """Hearing nothing is not safe: a pulled trigger cable sounds like a pause."""
        if (timing := self._timing) is None:
            return
        if not timing.has_pedal:
            self._due_s[SILENCE] = now_s + timing.silent_intervals * timing.interval_s
        elif self.pedal_down:
            self._due_s.setdefault(DEAF, now_s + timing.interval_s + timing.deadline_s)

    def _stop(self, now_s: float, reason: str) -> None:
        if self.granted:
            self.state, self.reason, self._stopped_s = State.STOPPED, reason, now_s
