"""Decisions on recorded pulses: a data set hole by hole, or a run as it happened."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import msgspec

from lasear.classifier import Classifier
from lasear.errors import LasearError
from lasear.judge import Decision, Judge, Policy, advising
from lasear.permit import Limits
from lasear.recording import LogEntry, Recording, Tags

_COMPARED = ("tissue", "fault", "stop_score", "permit", "reason")


class _RunSettings(Policy, frozen=True, kw_only=True):
    digest: str
    backend: str


def review(
    model: Path,
    recording: Recording,
    remark: Callable[[str], None],
    *,
    backend: str | None = None,
    allow: Sequence[str] = (),
    false_stop_rate: float | None = None,
    max_blind_pulses: int | None = None,
) -> Iterator[Decision]:
    """A decision for each pulse. For a run's recording, what is not given is as in that run."""
    recording.require_sound_log()
    run = _settings_of(recording)
    classifier = Classifier.load(model, backend, gated=recording.rig.gated)
    if (
        run
        and not backend
        and classifier.digest == run.digest
        and classifier.backend != run.backend
    ):
        classifier = Classifier.load(model, run.backend, gated=recording.rig.gated)
    classifier.rig.require_rate(recording.rig.sample_rate_hz, str(recording.path))
    for mismatch in classifier.mismatches(recording.rig, recording.header.unit):
        remark(mismatch)

    before = run or Policy()
    policy = Policy(
        allow=allow or before.allow,
        false_stop_rate=before.false_stop_rate if false_stop_rate is None else false_stop_rate,
        limits=advising(classifier, max_blind_pulses),
    )
    replayed = 0
    if run:
        limits = policy.limits
        if max_blind_pulses is None and classifier.digest == run.digest:
            limits = run.limits
        as_run = msgspec.structs.replace(
            policy, limits=Limits(limits.max_blind_pulses, run.limits.timing)
        )
        for decision in _replay(Judge(classifier, as_run, recording.rig), recording):
            replayed += 1
            yield decision
    yield from _hole_by_hole(Judge(classifier, policy, recording.rig), recording, replayed + 1)


def _settings_of(recording: Recording) -> _RunSettings | None:
    for _, entry in recording.entries(kind="settings"):
        try:
            return msgspec.convert(entry.data, _RunSettings)
        except msgspec.ValidationError as error:
            raise LasearError(f"{recording.path} logs settings of no known run: {error}") from error
    return None


def _replay(judge: Judge, recording: Recording) -> Iterator[Decision]:
    """Every input at its logged time, discarded pulses too: the run did hear them."""
    judge.classifier.reset()
    for _, entry in recording.entries():
        if entry.kind == "decision" and entry.pulse_id:
            pulse = recording.pulse(entry.pulse_id)
            decision = judge.decide(entry.time_s, judge.listen(pulse.frame), pulse.tags)
            decision.recorded = {name: entry.data[name] for name in _COMPARED}
            yield decision
        else:
            judge.apply(entry)


def _hole_by_hole(judge: Judge, recording: Recording, first: int) -> Iterator[Decision]:
    previous: Tags | None = None
    for pulse in recording.pulses(first):
        if not pulse.tags.follows(previous):
            judge.apply(LogEntry("arm", 0.0))
        previous = pulse.tags
        yield judge.decide(0.0, judge.listen(pulse.frame), pulse.tags)
