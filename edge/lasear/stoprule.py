"""The stop rule: a sequential test of whether the cut has left the tissues that it may remove.

For each protected tissue the rule follows one number a pulse, the log odds of that tissue against
the allowed ones, with two cumulative sums (Page's CUSUM):

- one against the odds that allowed tissue usually gives, for a hole that starts in the wrong tissue;
- one against this hole's own earlier pulses, which is sharper at a boundary, because an odd specimen
  is odd from its first pulse.

The score is the largest of them all, so a hole's own past can add evidence and never remove any.
"""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, ClassVar, NamedTuple

import numpy as np
from msgspec import Struct

from lasear.errors import LasearError

if TYPE_CHECKING:
    from lasear.classifier import Result

FALSE_STOP_RATE = 0.05
STRETCH_PULSES = 30  # a false-stop rate counts stops in this many pulses of allowed tissue


class Evidence(Struct, frozen=True):
    """What a model said of pulses from specimens that it had not seen, a row each."""

    ARRAYS: ClassVar = "log_probabilities", "labels", "stretches"

    classes: Sequence[str]
    log_probabilities: np.ndarray  # (rows, classes); NaN for a fault or an unknown sound
    labels: np.ndarray
    stretches: np.ndarray  # numbers the runs of up to STRETCH_PULSES in one hole and tissue


class _Contrast(NamedTuple):
    """How one protected tissue's log odds behave, in the evidence."""

    tissue: int
    usual: float  # their mean in allowed tissue
    step: float  # how much higher they are in this tissue
    slope: float  # step / variance, over all allowed pulses
    own_slope: float  # step / variance, within a stretch


class StopRule:
    """Stop when `update` returns more than `threshold`. `reset` begins a new hole."""

    def __init__(
        self, evidence: Evidence, allow: Sequence[str], false_stop_rate: float = FALSE_STOP_RATE
    ) -> None:
        self._allowed = _indices(allow, evidence.classes)
        permitted = np.isin(evidence.labels, self._allowed)
        _require_resolvable(false_stop_rate, int(permitted.sum()), allow)
        self._contrasts = _contrasts(evidence, self._allowed)
        starts = np.flatnonzero(np.diff(evidence.stretches[permitted])) + 1
        stretches = np.split(evidence.log_probabilities[permitted], starts)
        peaks = [self._peak(stretch) for stretch in stretches]
        self.threshold = _threshold(peaks, permitted.sum() / STRETCH_PULSES, false_stop_rate)
        self.reset()

    def reset(self) -> None:
        self._pulses = 0
        self._sums = [[0.0, 0.0, 0.0] for _ in self._contrasts]  # the two, and the hole's mean
        self._score = 0.0

    def update(self, result: "Result") -> float:
        """The stop score after this pulse. One that brings no evidence leaves it as it was."""
        if result.logits:
            self._add(result.logits)
        return self._score

    def _add(self, logs: Sequence[float]) -> float:
        allowed = max([logs[i] for i in self._allowed])
        earlier, score = self._pulses, 0.0
        trust = earlier / (earlier + 1)  # a mean of few pulses adds its own variance
        for (tissue, usual, step, slope, own_slope), sums in zip(
            self._contrasts, self._sums, strict=True
        ):
            odds = logs[tissue] - allowed
            sums[0] = max(sums[0] + slope * (odds - usual - step / 2), 0.0)
            sums[1] = max(sums[1] + trust * own_slope * (odds - sums[2] - step / 2), 0.0)
            sums[2] += (odds - sums[2]) / (earlier + 1)
            score = max(score, sums[0], sums[1])
        self._pulses, self._score = earlier + 1, score
        return score

    def _peak(self, stretch: np.ndarray) -> float:
        """The highest score of a stretch, armed at its start. A fault stops at any threshold."""
        self.reset()
        return math.inf if np.isnan(stretch).any() else max(map(self._add, stretch.tolist()))


def _indices(allow: Sequence[str], classes: Sequence[str]) -> list[int]:
    for name in allow:
        if name not in classes:
            raise LasearError(f"the model knows no tissue '{name}', only {', '.join(classes)}")
    if not allow or set(allow) == set(classes):
        raise LasearError(f"allow some of {', '.join(classes)}, and leave at least one to protect")
    return sorted({classes.index(name) for name in allow})


def _require_resolvable(rate: float, pulses: int, allow: Sequence[str]) -> None:
    if not 0 < rate < 1:
        raise LasearError(f"a false-stop rate of {rate:g} is no rate; it must lie between 0 and 1")
    if pulses < (needed := math.ceil(STRETCH_PULSES / rate - 1e-9)):
        raise LasearError(
            f"a false-stop rate of {rate:g} needs {needed:,} held-out pulses of "
            f"{' or '.join(allow)}, and the model carries {pulses:,}; raise --false-stop-rate, "
            f"or train on more pulses"
        )


def _contrasts(evidence: Evidence, allowed: list[int]) -> list[_Contrast]:
    heard = ~np.isnan(evidence.log_probabilities[:, 0])
    logs, labels = evidence.log_probabilities[heard].astype(float), evidence.labels[heard]
    all_odds = logs - logs[:, allowed].max(axis=1, keepdims=True)
    permitted = np.isin(labels, allowed)
    stretches = np.unique(evidence.stretches[heard][permitted], return_inverse=True)[1]
    contrasts = []
    for tissue in sorted(set(range(len(evidence.classes))) - set(allowed)):
        odds, protected = all_odds[permitted, tissue], all_odds[labels == tissue, tissue]
        means = np.bincount(stretches, odds) / np.bincount(stretches)
        variance, own_variance = odds.var() + 1e-9, (odds - means[stretches]).var() + 1e-9
        step = max(protected.mean() - odds.mean() if len(protected) else 0, variance**0.5)
        found = odds.mean(), step, step / variance, step / own_variance
        contrasts.append(_Contrast(tissue, *map(float, found)))
    return contrasts


def _threshold(peaks: list[float], stretches: float, rate: float) -> float:
    """The k-th highest of n peaks, which a new stretch exceeds with a chance of k / (n + 1)."""
    scored = sorted((peak for peak in peaks if peak < math.inf), reverse=True)
    forced = len(peaks) - len(scored)
    if forced > rate * stretches or not scored:
        raise LasearError(
            f"faults and unknown sounds alone stop {forced / stretches:.2g} of allowed stretches, "
            f"more than the false-stop rate of {rate:g}; raise --false-stop-rate, or mend the rig"
        )
    rank = int(rate * (stretches + 1)) - forced
    return scored[min(max(rank, 1), len(scored)) - 1]
