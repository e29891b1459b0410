"""What differs by class though it is not the tissue: settings, the noise floor and lost pulses.

Pulses of one specimen are alike, so they count as one observation.
"""

from collections.abc import Iterator

import numpy as np
from scipy.special import stdtr

from lasear.frontend import Fault
from lasear_host.audit.finding import Finding, listed
from lasear_host.dataset import UNLABELLED, Dataset
from lasear_host.splits import groups_of

FALSE_ALARM_RATE = 0.005  # of one check over all classes, before its least effect is asked for
LEAST_NOISE_RATIO = 1.12  # 1 dB
LEAST_GIVEAWAY = 0.6  # hit rate less false-alarm rate, when a setting alone picks out a class
LEAST_LOSS_GAP, MOST_LOSS = 0.05, 0.10  # shares of a class's pulses


def settings(data: Dataset) -> Iterator[Finding]:
    """Whether the day, the gain or the digitizer's scale names the class of a new specimen.

    That is a fact about the schedule, so it takes no test of significance.
    """
    gains = sorted({key for tags in data.tags for key in tags.meta if "gain" in key.lower()})
    columns = [
        ("day", "The day", np.array([str(tags.day) for tags in data.tags])),
        ("scale", "The scale (volts per count)", data.scales),
        *(
            ("gain", f"The setting '{key}'", np.array([str(t.meta.get(key)) for t in data.tags]))
            for key in gains
        ),
    ]
    for kind, what, column in columns:
        giveaways = _giveaways(data, np.unique(column, return_inverse=True)[1])
        if names := [data.classes[i] for i in np.flatnonzero(giveaways >= LEAST_GIVEAWAY)]:
            yield Finding(
                kind,
                "warning",
                f"{what} alone tells {listed(names)} from the other classes, so a model can score "
                f"by hearing the set-up. Record every class under the same mix of conditions.",
            )


def noise_levels(data: Dataset) -> Iterator[Finding]:
    """Before the sound arrives, the sensor cannot know the tissue; a gain or a rescaling shows."""
    if data.rig.gated:
        return
    rows = data.usable & (data.noises_v > 0)
    levels = np.log(data.noises_v, where=rows, out=np.zeros(len(data)))
    odd = [
        f"{name} ({np.exp(difference):.2f} times that of the others)"
        for name, difference in _differences(data, levels, rows)
        if abs(difference) >= np.log(LEAST_NOISE_RATIO)
    ]
    if odd:
        yield Finding(
            "scale",
            "error",
            f"The noise before the onset differs by class, across specimens: {listed(odd)}. These "
            f"pulses were scaled or amplified differently, or recorded in other conditions, and a "
            f"model will learn that. Import them at their true scale, or record them again.",
        )


def faults(data: Dataset) -> Iterator[Finding]:
    """Scores leave out faulted pulses, so a class that loses many is scored on its easy ones."""
    clipped = np.array([fault is Fault.CLIPPED for fault in data.faults], bool)
    for kind, lost, how, advice in (
        ("clipping", clipped, "are clipped", "Lower the gain for all classes."),
        ("gate", ~data.usable & ~clipped, "fail the gate", "Check the rig's gate settings."),
    ):
        if not lost.any():
            continue
        shares = {name: lost[data.labels == i].mean() for i, name in enumerate(data.classes)}
        differences = _differences(data, lost, np.ones(len(data), bool))
        uneven = any(abs(difference) >= LEAST_LOSS_GAP for _, difference in differences)
        serious = bool(uneven or max([lost.mean(), *shares.values()]) > MOST_LOSS)
        worst_first = sorted(shares, key=shares.__getitem__, reverse=True)
        by_class = listed([f"{name} {shares[name]:.1%}" for name in worst_first], most=10)
        yield Finding(
            kind,
            "warning" if serious else "note",
            f"{lost.sum():,} of {len(data):,} pulses {how}{f' ({by_class})' * bool(shares)}."
            + serious * f" Scores leave them out, while a live run stops at each. {advice}",
        )


def _giveaways(data: Dataset, values: np.ndarray) -> np.ndarray:
    """For each class: its hit rate less its false-alarm rate, when guessed from `values` alone.

    Each specimen is guessed from the others, so a value that only it has gives nothing away.
    """
    giveaways = np.zeros(len(data.classes))
    rows = data.labels != UNLABELLED
    if len(data.classes) < 2 or not values.any():
        return giveaways
    specimens, labels, values = groups_of(data)[rows], data.labels[rows], values[rows]
    pairs = np.unique(specimens * (values.max() + 1) + values, return_inverse=True)[1]
    for label in range(len(data.classes)):
        # Specimens weigh the same; the class's sum to 1 and the others' to -1.
        votes = np.zeros(len(labels))
        for side, sign in ((labels == label, 1), (labels != label, -1)):
            pulses = np.bincount(specimens[side])
            votes[side] = sign / (pulses[specimens[side]] * np.count_nonzero(pulses))
        of_others = np.bincount(values, votes)[values] - np.bincount(pairs, votes)[pairs]
        giveaways[label] = votes[of_others > 1e-9].sum()
    return giveaways


def _differences(
    data: Dataset, values: np.ndarray, rows: np.ndarray
) -> Iterator[tuple[str, float]]:
    """The classes whose specimens' means differ beyond chance from the others', and by how much.

    Where specimens hold several classes, they are also compared with themselves.
    """
    if len(data.classes) < 2:
        return
    specimens, rows = groups_of(data), rows & (data.labels != UNLABELLED)

    def means(among: np.ndarray) -> np.ndarray:
        count = np.bincount(specimens[among], minlength=specimens.max() + 1)
        total = np.bincount(specimens[among], values[among], len(count))
        return np.divide(total, count, where=count > 0, out=np.full(len(count), np.nan))

    level = FALSE_ALARM_RATE / (2 * len(data.classes))
    for label, name in enumerate(data.classes):
        own, others = means(rows & (data.labels == label)), means(rows & (data.labels != label))
        paired, own, others = (x[np.isfinite(x)] for x in (own - others, own, others))
        # Medians give the size, so that one odd class does not make the others look odd too.
        if _p_value(paired) < level:
            yield name, float(np.median(paired))
        elif _p_value(own, others) < level:
            yield name, float(np.median(own) - np.median(others))


def _p_value(*samples: np.ndarray) -> float:
    """Student's two-sided test of one sample against 0, or of two against each other."""
    freedom = sum(len(sample) - 1 for sample in samples)
    if freedom < 1 or not all(map(len, samples)):
        return 1.0
    variance = sum(len(sample) * sample.var() for sample in samples) / freedom
    error = np.sqrt(variance * sum(1 / len(sample) for sample in samples))
    difference = samples[0].mean() - sum(sample.mean() for sample in samples[1:])
    return float(2 * stdtr(freedom, -abs(difference) / max(error, 1e-12)))
