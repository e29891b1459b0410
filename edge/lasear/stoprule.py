"""The stop rule: a sequential test of whether the cut has left the tissues that it may remove.

For each protected tissue the rule follows one number a pulse, the log odds of that tissue against
the allowed ones, with two cumulative sums (Page's CUSUM):

- the level test, against the odds that allowed tissue usually gives, catches a hole that starts in
  the wrong tissue;
- the change test, against this hole's own earlier pulses, is sharper at a boundary, because an odd
  specimen is odd from its first pulse.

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

# The share of the step to a protected tissue that a pulse must pass to count against the permit.
# One half is the textbook's. An odd specimen needs more room, and a blended boundary less.
_LEVEL_SLACK, _CHANGE_SLACK = 0.6, 0.38
_LEAST_THRESHOLD = 1.0  # where held-out pulses never raised a doubt, a faint one is no stop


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
    level_slope: float  # step / variance, over all allowed pulses
    change_slope: float  # step / variance, within a stretch


class StopRule:
    """Stop when `update` returns more than `threshold`. `reset` begins a new hole."""

    def __init__(
        self, evidence: Evidence, allow: Sequence[str], false_stop_rate: float = FALSE_STOP_RATE
    ) -> None:
        self._classes = evidence.classes
        self._allowed = _indices(allow, evidence.classes)
        permitted = np.isin(evidence.labels, self._allowed)
        pulses = int(permitted.sum())
        _require_resolvable(false_stop_rate, pulses, allow)
        starts = np.flatnonzero(np.diff(evidence.stretches[permitted])) + 1
        stretches = np.split(evidence.log_probabilities[permitted], starts)
        judged = [stretch.tolist() for stretch in stretches if not np.isnan(stretch).any()]
        rank = _rank(false_stop_rate, pulses, len(judged), forced=len(stretches) - len(judged))
        self._contrasts = _contrasts(evidence, self._allowed)

        peaks = np.array([self._peaks(stretch) for stretch in judged])
        level, change = np.maximum(np.sort(peaks, axis=0)[-rank], _LEAST_THRESHOLD).tolist()
        # One odd specimen drives the level test far up. Alone it must not dull the change test.
        self._level_weight = min(change / level, 1.0)
        scores = np.sort((peaks * [self._level_weight, 1]).max(axis=1))
        self.threshold = max(float(scores[-rank]), _LEAST_THRESHOLD)
        self.reset()

    def reset(self) -> None:
        self._pulses = 1  # the usual odds stand in for a pulse before the first
        self._sums = [[0.0, 0.0, contrast.usual] for contrast in self._contrasts]
        self._score = 0.0

    def update(self, result: "Result") -> float:
        """The stop score after this pulse. One that brings no evidence leaves it as it was."""
        if result.logits:
            level, change = self._add(result.logits)
            self._score = max(level * self._level_weight, change)
        return self._score

    @property
    def suspect(self) -> str | None:
        """The protected tissue that drives the score, while that is over the threshold."""
        if self._score <= self.threshold:
            return None
        scores = [max(level * self._level_weight, change) for level, change, _ in self._sums]
        return self._classes[self._contrasts[scores.index(max(scores))].tissue]

    def _add(self, logits: Sequence[float]) -> tuple[float, float]:
        """Take a pulse, and return the highest sum of each test."""
        allowed = max(map(logits.__getitem__, self._allowed))
        self._pulses += 1
        share = 1 / self._pulses
        top_level = top_change = 0.0
        for contrast, sums in zip(self._contrasts, self._sums, strict=True):
            tissue, usual, step, level_slope, change_slope = contrast
            level, change, mean = sums
            odds = logits[tissue] - allowed
            level += level_slope * (odds - usual - _LEVEL_SLACK * step)
            # The mean of few pulses adds its own variance.
            change += (1 - share) * change_slope * (odds - mean - _CHANGE_SLACK * step)
            # Spelt out, since calls of max() would take half of this method's time.
            sums[0] = level if level > 0.0 else 0.0
            sums[1] = change if change > 0.0 else 0.0
            sums[2] = mean + share * (odds - mean)
            top_level = level if level > top_level else top_level
            top_change = change if change > top_change else top_change
        return top_level, top_change

    def _peaks(self, stretch: list[list[float]]) -> list[float]:
        self.reset()
        return [max(sums) for sums in zip(*map(self._add, stretch), strict=True)]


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
            f"{' or '.join(allow)}, and the model carries {pulses:,}; "
            f"{_higher_rate(STRETCH_PULSES / max(pulses, 1))}train on more pulses"
        )


def _higher_rate(least: float) -> str:
    rate = math.floor(100 * least + 1) / 100
    return f"raise --false-stop-rate to {rate:g}, or " if rate < 1 else ""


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
        variance = odds.var() + 1e-9
        # The overall variance counts as one more pulse, for holes too short to have their own.
        squares = np.square(odds - means[stretches]).sum() + variance
        own_variance = squares / (len(odds) - len(means) + 1)
        step = max(protected.mean() - odds.mean() if len(protected) else 0, variance**0.5)
        found = odds.mean(), step, step / variance, step / own_variance
        contrasts.append(_Contrast(tissue, *map(float, found)))
    return contrasts


def _rank(rate: float, pulses: int, judged: int, forced: int) -> int:
    """Which of the judged stretches' peaks, from the highest, keeps to the rate as a threshold.

    A new stretch exceeds the k-th highest of n with a chance of k / (n + 1). Stretches that a fault
    or an unknown sound has `forced` to stop are spent first.
    """
    stretches = pulses / STRETCH_PULSES
    if forced > rate * stretches or not judged:
        raise LasearError(
            f"faults and unknown sounds alone give {forced / stretches:.2g} stops in "
            f"{STRETCH_PULSES} allowed pulses, more than the false-stop rate of {rate:g}; "
            f"{_higher_rate(forced / stretches if judged else 1)}mend the rig"
        )
    return min(max(int(rate * (stretches + 1)) - forced, 1), judged)
