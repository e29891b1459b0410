import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lasear import LasearError, Result, StopRule
from lasear.stoprule import Evidence

CLASSES = ("bone", "fat", "marrow")


def logits_of(label, pulses, rng, odd=None):
    """A specimen's pulses: 2.5 noises from the other tissues, and odd in its own lasting way."""
    odd = rng.normal(0, 0.4, 3) if odd is None else odd
    return 2.5 * np.eye(3)[label] + odd + rng.normal(0, 0.7, (pulses, 3))


def evidence_of(specimens, pulses, seed=0):
    rng = np.random.default_rng(seed)
    labels = np.repeat(range(3), specimens)
    logits = np.concatenate([logits_of(label, pulses, rng) for label in labels])
    stretches = np.cumsum(np.tile(np.arange(pulses) % 30 == 0, len(labels)))
    return Evidence(CLASSES, logits, labels.repeat(pulses), stretches)


def scores(rule, logits):
    rule.reset()
    return np.array([rule.update(Result(logits=row)) for row in logits.tolist()])


def first_stop(rule, logits):
    return np.append(scores(rule, logits) > rule.threshold, True).argmax()


@pytest.fixture(scope="module")
def rule():
    return StopRule(evidence_of(200, 30), ["bone"])


@pytest.mark.parametrize("rate", [0.05, 0.2])
@pytest.mark.parametrize("allow", [["bone"], ["bone", "fat"]])
def test_new_specimens_stop_falsely_at_the_stated_rate(rate, allow):
    rule, rng = StopRule(evidence_of(400, 30), allow, rate), np.random.default_rng(1)
    stops = [first_stop(rule, logits_of(i % len(allow), 30, rng)) < 30 for i in range(1000)]
    assert rate / 2 < np.mean(stops) < rate * 1.5


def test_a_boundary_stops_within_two_pulses_on_average(rule):
    rng, cuts = np.random.default_rng(2), []
    for _ in range(200):
        odd = rng.normal(0, 0.4, 3)
        hole = np.concatenate([logits_of(0, 15, rng, odd), logits_of(2, 15, rng, odd)])
        cuts.append(first_stop(rule, hole) - 14)
    assert np.mean([cut for cut in cuts if cut > 0]) < 2


def test_arming_inside_the_wrong_tissue_stops_although_nothing_changes(rule):
    rng = np.random.default_rng(3)
    assert max(first_stop(rule, logits_of(2, 30, rng)) for _ in range(200)) < 10
    assert first_stop(rule, np.tile([0.0, 0.0, 2.5], (30, 1))) < 2


@given(st.integers(0, 999), st.floats(-3, 6))
def test_no_past_of_the_hole_delays_the_stop_that_a_fresh_level_test_makes(rule, seed, lean):
    rng = np.random.default_rng(seed)
    past = logits_of(0, 12, rng, odd=[0, lean, lean])
    wrong = np.tile([0.0, 0.0, 2.5], (5, 1))
    assert (scores(rule, np.concatenate([past, wrong]))[12:] > rule.threshold)[1:].all()


@pytest.mark.parametrize("beneath", [1, 2])
def test_the_suspect_is_the_tissue_beneath_and_none_before_a_stop(rule, beneath):
    hole = 2.5 * np.eye(3)[[0] * 10 + [beneath] * 3]
    scores(rule, hole[:10])
    assert rule.suspect is None
    scores(rule, hole)
    assert rule.suspect == CLASSES[beneath]


def test_a_pulse_without_evidence_leaves_the_score(rule):
    (score,) = scores(rule, np.array([[0.0, 0.0, 2.5]]))
    assert rule.update(Result()) == score > 0


@pytest.mark.parametrize("faults", [0, 1])
def test_the_default_rate_works_from_ten_specimens_of_eighty_pulses(faults):
    evidence = evidence_of(10, 80)
    evidence.log_probabilities[:faults] = np.nan
    assert 0 < StopRule(evidence, ["bone"]).threshold < 30


def test_faults_count_as_false_stops():
    evidence, thresholds = evidence_of(200, 30), []
    for faults in (0, 8):
        evidence.log_probabilities[: 30 * faults : 30] = np.nan
        thresholds.append(StopRule(evidence, ["bone"]).threshold)
    assert thresholds[0] < thresholds[1]
    evidence.log_probabilities[: 30 * 11 : 30] = np.nan
    with pytest.raises(LasearError, match=r"faults and unknown sounds alone.* to 0\.06"):
        StopRule(evidence, ["bone"])
    assert StopRule(evidence, ["bone"], 0.06).threshold > 0


@pytest.mark.parametrize(
    ("allow", "rate", "message"),
    [
        (["bone"], 0.01, "needs 3,000 held-out pulses of bone, and the model carries 800"),
        (["bone"], 0.03, "raise --false-stop-rate to 0.04, or train"),
        (["bone"], 0, "between 0 and 1"),
        (["bones"], 0.05, "knows no tissue 'bones'"),
        (CLASSES, 0.05, "at least one to protect"),
    ],
)
def test_what_the_evidence_cannot_support_is_refused(allow, rate, message):
    with pytest.raises(LasearError, match=message):
        StopRule(evidence_of(10, 80), allow, rate)
