"""From raw frames to tissues: the front end, then the network, then a result."""

from collections import deque
from collections.abc import Iterator
from functools import cached_property
from math import exp
from pathlib import Path

import numpy as np
from msgspec import Struct, structs
from numpy.typing import ArrayLike

from lasear.backends import backend_named
from lasear.errors import LasearError
from lasear.frontend import Fault
from lasear.listener import Listener
from lasear.modelfile import ModelFile
from lasear.novelty import Gauge, Novelty
from lasear.reference import check_reference
from lasear.rig import Rig
from lasear.runner import Runner
from lasear.stoprule import Evidence

UNKNOWN = "unknown"


class Result(Struct, gc=False):
    """The answer to one pulse. There is none on a fault, or while too few pulses are known."""

    tissue: str | None = None
    probabilities: dict[str, float] | None = None
    fault: Fault | None = None
    onset: int | None = None
    logits: list[float] | None = None  # for the stop rule: the newest pulse's alone, if they can be


class Classifier:
    """Answers the successive pulses of one hole. Use it from one thread at a time."""

    def __init__(self, model: ModelFile, backend: str | None = None, gated: bool = False) -> None:
        self.model = model
        self.manifest = manifest = model.manifest
        self.digest = model.digest
        self.backend = backend or manifest.default_backend
        self.rig = structs.replace(manifest.rig, gated=True) if gated else manifest.rig.ungated()
        self.classes = manifest.classes
        self.waves = manifest.waves
        self.simulated = manifest.simulated
        self.blind_pulses = manifest.blind_pulses
        self._runner = Runner(model, backend_named(self.backend))
        check_reference(model, self.backend, self._runner)
        self._listener = Listener(self.rig, self._runner, manifest.features)
        self._logits = self._runner.outputs["logits"]
        self._gauge = None
        if features := self._listener.features:
            self._gauge = Gauge(Novelty(**model.arrays("novelty")), features.latest)
        self._earlier: deque[list[float]] = deque(maxlen=self.waves - 1)

    @classmethod
    def load(
        cls, path: Path | str, backend: str | None = None, gated: bool = False
    ) -> "Classifier":
        """Open a model and check it on its back end. `gated`: frames will be windows already."""
        return cls(ModelFile(path), backend, gated)

    @cached_property
    def evidence(self) -> Evidence:
        """What the model said of held-out specimens. A `StopRule` sets its threshold from it."""
        return Evidence(self.classes, **self.model.arrays("evidence"))

    def mismatches(self, rig: Rig, unit: str | None = "V") -> Iterator[str]:
        """What a user should know before trusting answers to frames of this rig and unit."""
        if differences := self.rig.differences(rig):
            yield f"The model was trained for another rig: {', '.join(differences)} differ."
        if (trained := self.manifest.unit) != unit:
            yield (
                f"The model learnt from pulses in {trained or 'no unit'}, and these are in "
                f"{unit or 'no unit'}. Its answers hold only if their scales are the same."
            )

    def push(
        self,
        samples: ArrayLike,
        volts_per_count: float | None = None,
        full_scale_v: float | None = None,
    ) -> Result:
        """Judge a frame, or its beginning. A fault leaves the history as it was.

        Unless told otherwise, counts have the scale of the training recording and floats are volts.
        """
        if volts_per_count is None:
            samples = np.asarray(samples)
            volts_per_count = 1.0 if samples.dtype.kind == "f" else self._training_scale()
        listener = self._listener
        fault = listener.hear(samples, volts_per_count, full_scale_v or self.manifest.full_scale_v)
        if fault or not listener.answered:
            return Result(None, None, fault, listener.onset)
        logits = self._logits.tolist()
        if self._gauge:
            return self._accumulated(logits, self._gauge.strange(listener.noise_v))
        return self._result(logits, logits)

    def prepare(self) -> None:
        """Do now what the next pulse would have to wait for. Answers are the same without it."""
        self._runner.prepare()

    def reset(self) -> None:
        """Forget the earlier pulses: a new hole begins."""
        self._listener.reset()
        self._earlier.clear()

    def _accumulated(self, logits: list[float], strange: bool) -> Result:
        """Add a pulse's evidence to that of the pulses before it. An unknown one leaves none."""
        earlier, weights = self._earlier, self.manifest.evidence_weights
        weight = weights[len(earlier)]
        total = [weight * x for x in map(sum, zip(logits, *earlier))]  # noqa: B905
        earlier.append([0.0] * len(logits) if strange else logits)
        return self._result(total, None if strange else [weights[0] * logit for logit in logits])

    def _result(self, logits: list[float], newest: list[float] | None) -> Result:
        top, onset = max(logits), self._listener.onset
        odds = [exp(logit - top) for logit in logits]
        total = sum(odds)
        if not total >= 1:  # NaN: a sound so loud that the network overflowed
            return Result(UNKNOWN, dict.fromkeys(self.classes, 1 / len(odds)), None, onset)
        tissue = self.classes[logits.index(top)] if newest else UNKNOWN
        probabilities = {name: x / total for name, x in zip(self.classes, odds)}  # noqa: B905
        return Result(tissue, probabilities, None, onset, newest)

    def _training_scale(self) -> float:
        if self.manifest.volts_per_count is None:
            raise LasearError(
                "this frame holds counts, but the model was not trained on counts of one scale; "
                "pass volts_per_count"
            )
        return self.manifest.volts_per_count
