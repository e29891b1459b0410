import numpy as np
import pytest
from msgspec.structs import replace
from sklearn.metrics import balanced_accuracy_score

from helpers import invoke, json_of, refusal
from lasear import Frame, LasearError
from lasear_host import training
from lasear_host.arrays import load_arrays
from lasear_host.crossval import Answers, answer_split, report_of
from lasear_host.designs import DESIGNS, design_of
from lasear_host.run import Run
from lasear_host.splits import holdouts, rotations
from lasear_host.training import PATIENCE, best_epoch, fit, weights_of
from tones import gated, tones, written

QUICK = ["--model", "cnn-fcnn", "--waves", 3, "--max-epochs", 4]


@pytest.fixture(scope="module")
def data():
    return gated(tones())


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    return written(tmp_path_factory.mktemp("training") / "tones.pulses", tones())


def same_weights(one, other):
    pairs = zip(weights_of(one).values(), weights_of(other).values(), strict=True)
    return all(np.array_equal(a, b) for a, b in pairs)


@pytest.mark.parametrize("name", DESIGNS)
def test_every_model_learns_an_easy_task(data, name):
    design, split = design_of(name, 2), rotations(data)[0]
    if design.convs or design.batch > 32:
        design = replace(design, batch=16, rate=1e-3)
    answers = answer_split(data, design, split, max_epochs=12)
    assert np.mean(data.labels[answers.rows] == answers.predicted) > 0.9


def test_training_ends_ten_epochs_after_the_best_and_keeps_that_one(data):
    design, split = design_of("ann", 2), holdouts(data)[0]
    network, history = fit(data, design, split)
    assert len(history) == best_epoch(history) + 1 + PATIENCE
    assert same_weights(network, fit(data, design, split, max_epochs=best_epoch(history) + 1)[0])


@pytest.mark.parametrize("name", ["fcnn-pca", "cnn-fcnn"])
def test_the_seed_decides_the_result_and_test_specimens_do_not(data, name):
    design, split = design_of(name, 2), rotations(data)[0]
    louder = gated(
        [
            (t, Frame(f.samples, 1.0) if test else f)
            for (t, f), test in zip(tones(), split.test, strict=True)
        ]
    )
    first = fit(data, design, split, 1, 2)[0]
    assert same_weights(first, fit(louder, design, split, 1, 2)[0])
    assert not same_weights(first, fit(data, design, split, 2, 2)[0])


def test_the_unit_of_the_samples_does_not_matter(data):
    tiny = gated([(tags, Frame(frame.samples, 1e-4 / 2**20)) for tags, frame in tones()])
    design, split = design_of("cnn-fcnn", 2), holdouts(data)[0]
    answers = [fit(d, design, split, 0, 2)[0].log_probabilities(d, d.runs(2)) for d in (data, tiny)]
    np.testing.assert_allclose(*answers, atol=1e-3)


def test_an_interrupted_run_resumes_to_the_same_weights(recording, tmp_path, monkeypatch):
    whole = json_of("train", recording, "--out", tmp_path / "whole", *QUICK)
    assert whole["windows_per_epoch"] == 3 * 4 * (12 - 2)
    assert not set(whole["train_specimens"]) & set(whole["validation_specimens"])

    epochs, train_epoch = [], training._train_epoch

    def interrupted(*arguments):
        epochs.append(arguments)
        if len(epochs) == 3:
            raise KeyboardInterrupt
        return train_epoch(*arguments)

    monkeypatch.setattr(training, "_train_epoch", interrupted)
    command = ["train", recording, "--out", tmp_path / "resumed", *QUICK]
    assert invoke(*command).exit_code != 0
    with pytest.raises(LasearError, match="unfinished"):
        Run.load(tmp_path / "resumed")
    assert "other data or settings" in refusal(*command, "--seed", 5)
    json_of(*command)
    assert len(epochs) == 5
    runs = [Run.load(tmp_path / name) for name in ("whole", "resumed")]
    assert runs[0].about.history == runs[1].about.history
    assert same_weights(runs[0].network, runs[1].network)
    assert "finished run" in refusal(*command)


def test_a_damaged_or_newer_run_is_refused(recording, tmp_path):
    json_of("train", recording, "--out", tmp_path, *QUICK)
    path = tmp_path / "run.npz"
    whole = path.read_bytes()
    arrays = dict(np.load(path))
    middle = len(whole) // 2
    for damaged in (whole[:middle], whole[:middle] + b"\1\2\3" + whole[middle + 3 :], b""):
        path.write_bytes(damaged)
        with pytest.raises(LasearError, match="damaged"):
            Run.load(tmp_path)
    np.savez(path, **arrays | {"format_version": 99})
    with pytest.raises(LasearError, match="upgrade"):
        load_arrays(path, dict)


def test_too_few_specimens_or_pulses_are_refused_and_leave_nothing(recording, tmp_path):
    few = written(tmp_path / "few.pulses", tones(specimens=1))
    assert "too few specimens" in refusal("train", few, "--out", tmp_path / "run")
    assert "--waves" in refusal(
        "train", recording, "--out", tmp_path / "run", *QUICK, "--waves", 13
    )
    assert not (tmp_path / "run").exists()


def test_the_report_agrees_with_scikit_learn(data):
    design, splits, rng = design_of("fcnn-fft", 1), rotations(data), np.random.default_rng(0)
    rows = [np.flatnonzero(split.test & (rng.random(len(data)) < 0.7)) for split in splits]
    guesses = np.where(rng.random(len(data)) < 0.6, data.labels, 0)
    report = report_of(
        data, design, splits, [Answers(r.tolist(), guesses[r].tolist(), 1, 0) for r in rows]
    )
    scored = np.concatenate(rows)
    expected = balanced_accuracy_score(data.labels[scored], guesses[scored])
    assert report.balanced_accuracy == pytest.approx(expected)
    assert report.interval[0] < expected < report.interval[1]
    fat = scored[data.specimens[scored] == "fat2"]
    assert report.specimen_accuracy["fat2"] == np.mean(guesses[fat] == data.labels[fat])


def test_crossval_scores_each_full_window_once_and_counts_rejected_pulses(tmp_path):
    pulses = tones(specimens=3)
    pulses[5] = pulses[5][0], Frame(np.zeros(700, np.int16))
    path = written(tmp_path / "data.pulses", pulses)
    report = json_of("crossval", path, "--model", "ann", "--waves", 2, "--max-epochs", 3)
    assert (len(report["folds"]), report["pulses_rejected"]) == (3, 1)
    assert np.sum(report["confusion"]) == 9 * (12 - 2) - 1
    assert "Balanced accuracy" in invoke("crossval", path, *QUICK, "--fold", 2).stdout
