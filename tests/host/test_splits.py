import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from lasear import Frame, LasearError, Tags
from lasear_host.splits import folds_of, holdouts, rotations
from tones import gated, tone, tones

FRAME = tone("bone", np.random.default_rng(0))


def named(data, rows):
    return set(data.specimens[rows])


def test_ten_specimens_rotate_in_pairs_as_in_the_paper():
    data = gated(tones(specimens=10, pulses=2))
    splits = rotations(data)
    assert len(splits) == 5
    for fold, split in enumerate(splits):
        assert named(data, split.test) == {
            f"{c}{s}" for c in data.classes for s in (fold, fold + 5)
        }
        assert np.array_equal(split.validation, splits[fold - 1].test)


@settings(max_examples=150)
@given(
    st.lists(st.tuples(st.integers(0, 11), st.sampled_from("abc"), st.integers(1, 6)), min_size=6),
    st.sampled_from(["specimen", "day", "animal"]),
)
def test_no_split_puts_a_specimen_day_or_animal_on_two_sides(holes, by):
    pulses = [
        (Tags(specimen=f"s{s}", hole=str(h), pulse=p, label=label, day=f"d{s + h % 2 * (s == 3)}",
              meta={"animal": s // 2}), FRAME)
        for h, (s, label, length) in enumerate(holes)
        for p in range(length)
    ]  # fmt: skip
    data = gated(pulses)
    try:
        splits = rotations(data, by)
    except LasearError:
        assume(False)
    keys = np.array([{"day": t.day, **t.meta}.get(by, t.specimen) for t in data.tags])
    assert (sum(split.test for split in splits) == 1).all()
    for split in splits + holdouts(data, by):
        sides = split.train, split.validation, split.test
        assert (sum(sides) == 1).all()
        assert set(data.labels[split.train]) == set(data.labels)
        for key in (data.specimens, keys):
            assert sum(len(set(key[side])) for side in sides) == len(set(key))


def test_a_class_in_one_specimen_cannot_be_split():
    with pytest.raises(LasearError, match="too few specimens"):
        folds_of(gated(tones(specimens=1)))


def test_a_gate_that_rejects_a_class_is_named_as_the_cause():
    silent = Frame(np.zeros_like(FRAME.samples))
    pulses = [(tags, silent if tags.label == "fat" else frame) for tags, frame in tones()]
    with pytest.raises(LasearError, match=r"'fat'.* rejects 60 silent, so check the rig"):
        folds_of(gated(pulses))


def test_two_specimens_train_and_test_with_no_validation():
    assert [split.validation.any() for split in rotations(gated(tones(2)))] == [False, False]


def test_folds_that_the_recording_states_are_kept():
    pulses = [(replace(t, meta={"fold": int(t.specimen[-1]) // 2}), f) for t, f in tones(6, 1, 2)]
    assert folds_of(gated(pulses)).tolist() == [tags.meta["fold"] for tags, _ in pulses]


def test_runs_step_over_faults_and_cross_neither_holes_nor_layers():
    silent = Frame(np.zeros_like(FRAME.samples))
    layout = [("1", "a"), ("1", "a"), ("1", None), ("1", "a"), ("1", "b"), ("1", "b"), ("2", "b")]
    data = gated(
        [
            (Tags(specimen="s", hole=hole, pulse=i, label=label or "a"), FRAME if label else silent)
            for i, (hole, label) in enumerate(layout)
        ]
    )
    assert data.runs(2).tolist() == [[0, 1], [1, 3], [4, 5]]
    assert data.runs(2, pure=False).tolist() == [[0, 1], [1, 3], [3, 4], [4, 5]]
    assert data.rejected == {"silent": 1}
