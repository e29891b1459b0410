"""A run's settings, and every reason to refuse them that needs no hardware."""

from collections.abc import Sequence
from pathlib import Path

from msgspec import Struct

from lasear.classifier import Classifier
from lasear.errors import LasearError
from lasear.judge import Judge, Policy, advising
from lasear.live.heartbeat import split_url
from lasear.permit import MAX_BLIND_PULSES, SILENT_INTERVALS, Limits, Timing
from lasear.rig import Rig
from lasear.sources.replay import replayed_file
from lasear.stoprule import FALSE_STOP_RATE

# The share of the pulse interval that each time gets where it is not stated.
DEADLINE_SHARE, TIMER_SHARE, SHUTTER_SHARE = 0.4, 0.4, 0.1


class Plan(Struct, frozen=True, kw_only=True):
    """Each field is the option of `lasear run` that has its name."""

    model: Path
    source: str
    backend: str | None = None
    allow: Sequence[str] = ()
    false_stop_rate: float | None = None
    max_blind_pulses: int | None = None
    permit: str | None = None
    rig: Path | None = None
    deadline_ms: float | None = None
    timer_ms: float | None = None
    shutter_ms: float | None = None
    silent_intervals: int | None = None

    @property
    def gates_beam(self) -> bool:
        return self.permit is not None and split_url(self.permit)[0] == "gpio"

    @property
    def inputs(self) -> tuple[Path | None, ...]:
        return self.model, self.rig, replayed_file(self.source)

    def judge(self) -> Judge:
        """Load the model and the rig, and check them against the settings."""
        if self.permit is not None and not self.allow:
            raise LasearError("--permit needs --allow: name the tissue that the laser may cut")
        classifier = Classifier.load(self.model, self.backend)
        rig = Rig.load(self.rig) if self.rig else classifier.rig
        if self.gates_beam:
            self._require_fit_for_beam(classifier, rig)
        classifier.rig.require_rate(rig.sample_rate_hz, f"the rig {self.rig}")
        if self.permit is None:
            limits = advising(classifier, self.max_blind_pulses)
        else:
            limits = Limits(self._blind_limit(classifier), self._timing(rig))
        rate = FALSE_STOP_RATE if self.false_stop_rate is None else self.false_stop_rate
        return Judge(classifier, Policy(allow=self.allow, false_stop_rate=rate, limits=limits), rig)

    def _require_fit_for_beam(self, classifier: Classifier, rig: Rig) -> None:
        if classifier.simulated:
            raise LasearError(
                f"{self.model} was trained on simulated pulses, so it cannot drive a gpio: output; "
                "train on your own recordings, or rehearse with --permit file:PATH"
            )
        if differences := classifier.rig.differences(rig):
            raise LasearError(
                f"{self.model} was trained for another rig ({', '.join(differences)} differ from "
                f"{self.rig}), so it cannot drive a gpio: output; train on this rig"
            )
        if replayed_file(self.source):
            raise not_a_laser(self.source, "replayed")
        if self.rig is None or self.timer_ms is None or self.shutter_ms is None:
            raise LasearError(
                "a gpio: output needs --rig, --timer-ms and --shutter-ms: they describe your "
                "hardware, and no default can"
            )

    def _blind_limit(self, classifier: Classifier) -> int:
        limit = MAX_BLIND_PULSES if self.max_blind_pulses is None else self.max_blind_pulses
        if (blind := classifier.blind_pulses) > limit:
            raise LasearError(
                f"{self.model} leaves {blind} pulses unjudged after arming, and the limit is "
                f"{limit}; drop --permit to only advise, or accept --max-blind-pulses {blind}"
            )
        return limit

    def _timing(self, rig: Rig) -> Timing:
        has_pedal = False
        if self.permit and self.gates_beam:
            from lasear.live.gpio import parse

            has_pedal = "pedal" in parse(self.permit)[1]
        interval_ms = rig.pulse_interval_ms
        return Timing(
            interval_s=interval_ms / 1e3,
            deadline_s=(self.deadline_ms or DEADLINE_SHARE * interval_ms) / 1e3,
            timer_s=(self.timer_ms or TIMER_SHARE * interval_ms) / 1e3,
            shutter_s=(self.shutter_ms or SHUTTER_SHARE * interval_ms) / 1e3,
            silent_intervals=self.silent_intervals or SILENT_INTERVALS,
            has_pedal=has_pedal,
        )


def not_a_laser(source: str, kind: str) -> LasearError:
    return LasearError(
        f"{source} is {kind}, so it cannot drive a gpio: output; rehearse with --permit file:PATH"
    )
