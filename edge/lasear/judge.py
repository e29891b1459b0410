"""From a pulse to a decision: the model, the stop rule and the permit, fed by log entries.

A live run makes its inputs into log entries before it acts on them, and a replay reads the same
entries back into the same `Judge`, so the two cannot disagree.
"""

import math
from collections.abc import Sequence
from typing import Any

import msgspec
from msgspec import UNSET, UnsetType

from lasear.classifier import UNKNOWN, Classifier, Result
from lasear.frame import Frame
from lasear.permit import MAX_BLIND_PULSES, Limits, Permit, State, Verdict
from lasear.recording import LogEntry, Tags
from lasear.rig import Rig
from lasear.stoprule import FALSE_STOP_RATE, StopRule


class Policy(msgspec.Struct, frozen=True, kw_only=True):
    """When to stop. With nothing in `allow`, tissues are only named."""

    allow: Sequence[str] = ()
    false_stop_rate: float = FALSE_STOP_RATE
    limits: Limits = Limits()


class Decision(msgspec.Struct, kw_only=True):
    """The line that `run` and `classify` print for a pulse."""

    specimen: str
    hole: str
    pulse: int
    label: str | None
    tissue: str | None
    probabilities: dict[str, float] | None
    fault: str | None
    simulated: bool  # the pulse, or any that the model learnt from
    stop_score: float | UnsetType = UNSET  # these five need a policy that allows something
    suspect: str | UnsetType | None = UNSET  # ahead of `tissue`, which sums the last pulses
    permit: bool | UnsetType = UNSET
    state: State | UnsetType = UNSET
    reason: str | UnsetType | None = UNSET
    latency_us: float | UnsetType = UNSET  # live: from the frame's first sign to the decision
    compute_us: float | UnsetType = UNSET  # of that, from the last sample that it needed
    recorded: dict[str, Any] | UnsetType = UNSET  # replay: what the run itself decided

    def __str__(self) -> str:
        answer = f"({self.fault})" if self.fault else self.tissue or "(listening)"
        confidence = (self.probabilities or {}).get(answer)
        parts = [
            f"hole {self.hole:<3} pulse {self.pulse:<4} {answer:<18}",
            " " * 7 if confidence is None else f"{100 * confidence:5.1f} %",
        ]
        if self.latency_us is not UNSET:
            parts.append(f"{self.latency_us:6.0f} us")
        if self.label is not None:
            parts.append(f"label {self.label:<10}")
        if self.state is not UNSET:
            parts.append(f"score {self.stop_score:6.2f}  {describe(self.state, self.reason or '')}")
        if isinstance(self.suspect, str):
            parts.append(f"(suspects {self.suspect})")
        if self.recorded is not UNSET and self.departs():
            was = {True: ", PERMIT", False: ", STOP", None: ""}[self.recorded["permit"]]
            parts.append(f"(the run: {self.recorded['tissue'] or 'no answer'}{was})")
        if self.simulated:
            parts.append("[simulated]")
        return "  ".join(parts).rstrip()

    def departs(self) -> bool:
        """Whether a replay's tissue or permit is another than the run's."""
        if self.recorded is UNSET:
            return False
        permit = None if self.permit is UNSET else self.permit
        return (self.tissue, permit) != (self.recorded["tissue"], self.recorded["permit"])


def describe(state: State, reason: str | None) -> str:
    if state is State.ALARM:
        return f"ALARM: pulse without a permit, after: {reason}"
    return "PERMIT" if state is State.ARMED else f"STOP: {reason}"


def advising(classifier: Classifier, max_blind_pulses: int | None) -> Limits:
    """The limits where no beam depends on the answer: a slow model gets the pulses it needs."""
    if max_blind_pulses is None:
        return Limits(max(MAX_BLIND_PULSES, classifier.blind_pulses))
    return Limits(max_blind_pulses)


class Judge:
    def __init__(self, classifier: Classifier, policy: Policy, rig: Rig) -> None:
        """`rig` is that of the frames; it gives the full scale of those that state none."""
        self.classifier = classifier
        self.policy = policy
        self.rig = rig
        self.rule: StopRule | None = None
        if policy.allow:
            self.rule = StopRule(classifier.evidence, policy.allow, policy.false_stop_rate)
        self.permit = Permit(self.rule.threshold if self.rule else math.inf, policy.limits)

    def apply(self, entry: LogEntry) -> str | None:
        """Feed an input to the permit; other entries pass. Returns why an arming was refused."""
        time_s, data = entry.time_s, entry.data
        match entry.kind:
            case "arm":
                return self._arm(time_s)
            case "heard":
                self.permit.heard(time_s, data["since_s"], data["live"])
            case "pedal":
                self.permit.pedal(time_s, data["down"])
            case "link":
                self.permit.link(time_s, data["reason"], data["up"])
            case "failure" | "ending":
                self.permit.failure(time_s, data["reason"], data["lasting"])
        return None

    def listen(self, frame: Frame) -> Result:
        """The model's answer. A faulted frame leaves no trace, so a longer one may follow it."""
        full_scale_v = frame.full_scale_v or self.rig.full_scale_v
        return self.classifier.push(frame.samples, frame.volts_per_count, full_scale_v)

    def decide(self, time_s: float, result: Result, tags: Tags) -> Decision:
        """Act on the final answer for a pulse."""
        decision = Decision(
            specimen=tags.specimen,
            hole=tags.hole,
            pulse=tags.pulse,
            label=tags.label,
            tissue=result.tissue,
            probabilities=result.probabilities,
            fault=result.fault.value if result.fault else None,
            simulated=tags.simulated or self.classifier.simulated,
        )
        if self.rule:
            verdict = Verdict(
                fault=decision.fault,
                answered=result.tissue is not None,
                unknown=result.tissue == UNKNOWN,
                stop_score=float(self.rule.update(result)),
            )
            self.permit.judged(time_s, verdict)
            decision.stop_score, decision.permit = verdict.stop_score, self.permit.granted
            decision.state, decision.reason = self.permit.state, self.permit.reason
            decision.suspect = self.rule.suspect
        return decision

    def _arm(self, time_s: float) -> str | None:
        if refusal := self.permit.arm(time_s):
            return refusal
        self.classifier.reset()
        if self.rule:
            self.rule.reset()
        return None
