"""The default model from end to end, on the simulator's frozen physics and unseen specimens."""

import numpy as np
import pytest

from helpers import invoke, json_lines, json_of, refusal
from lasear import Classifier, StopRule
from lasear.backends import CPU_BACKENDS
from lasear_host.dataset import Dataset
from lasear_host.run import Run
from lasear_host.simulate import RIG, Simulation
from tones import tones, written


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sequential")
    data = Simulation(specimens=10, holes=1, pulses=80, seed=7).write(folder / "data.pulses")
    assert json_of("train", data, "--out", folder / "run")["model"] == "sequential"
    json_of("export", folder / "run", "--out", folder / "model.lasear")
    return folder


@pytest.fixture(scope="module")
def unseen():
    return list(Simulation(specimens=10, holes=1, pulses=20, seed=8))


def answers(folder, pulses, backend=None, gain=1.0):
    classifier, results = Classifier.load(folder / "model.lasear", backend), []
    for tags, frame in pulses:
        if tags.pulse == 0:
            classifier.reset()
        results.append(classifier.push(frame.samples, gain * frame.volts_per_count, 1e3))
    return results


def test_it_answers_from_the_first_pulse_and_improves_with_more(folder, unseen):
    results = answers(folder, unseen)
    right = np.reshape(
        [r.tissue == t.label for r, (t, _) in zip(results, unseen, strict=True)], (-1, 20)
    )
    assert all(result.probabilities for result in results)
    assert 0.5 < right[:, 0].mean() < right[:, 9:].mean() > 0.85


def test_its_confidence_is_about_how_often_it_is_right(folder, unseen):
    results = answers(folder, unseen)
    confidence = np.mean([max(result.probabilities.values()) for result in results])
    accuracy = np.mean(
        [r.tissue == tags.label for r, (tags, _) in zip(results, unseen, strict=True)]
    )
    assert confidence == pytest.approx(accuracy, abs=0.06)


@pytest.mark.parametrize("backend", CPU_BACKENDS)
def test_a_board_gives_the_probabilities_that_crossval_scores(folder, unseen, backend):
    pulses = unseen[:40]
    pulses[5] = pulses[5][0], next(iter(Simulation(1, 1, 1, foreign=True)))[1]
    results, data = answers(folder, pulses, backend), Dataset.gate(RIG, pulses, 40)
    runs = data.runs(10)
    expected = np.exp(Run.load(folder / "run").network.log_probabilities(data, runs))
    found = [list(results[row].probabilities.values()) for row in runs[:, -1]]
    assert results[5].tissue == "unknown"
    np.testing.assert_allclose(found, expected, atol=0.05 if "int8" in backend else 1e-4)


def test_foreign_sounds_are_unknown_and_ordinary_ones_are_not(folder, unseen):
    foreign = answers(folder, Simulation(specimens=10, holes=1, pulses=4, seed=8, foreign=True))
    assert np.mean([r.tissue == "unknown" or bool(r.fault) for r in foreign]) >= 0.95
    for gain, share in [(1, 0), (0.85, 0), (1.15, 0), (0.25, 1), (4, 1)]:
        unknown = [result.tissue == "unknown" for result in answers(folder, unseen, gain=gain)]
        assert np.mean(unknown) == pytest.approx(share, abs=0.002)


def test_holes_that_start_in_the_wrong_tissue_stop_and_bone_goes_on(folder, unseen):
    evidence = Classifier.load(folder / "model.lasear").evidence
    rule, stopped = StopRule(evidence, ["hard_bone"]), {}
    for (tags, _), result in zip(unseen, answers(folder, unseen), strict=True):
        if tags.pulse == 0:
            rule.reset()
        if rule.update(result) > rule.threshold:
            stopped.setdefault(tags.specimen, tags.label)
    labels = list(stopped.values())
    assert labels.count("hard_bone") <= 1
    assert labels.count("fat") == labels.count("muscle") == 10


def test_overcut_agrees_with_the_permits_that_classify_prints(folder):
    layered = Simulation(5, 1, 30, seed=8, layered=True).write(folder / "layered.pulses")
    model, allow = folder / "model.lasear", ["--allow", "hard_bone"]
    lines = json_lines("classify", model, layered, *allow)
    stops = np.reshape([line["permit"] for line in lines], (-1, 30)).sum(axis=1)
    boundaries = np.reshape([line["label"] == "hard_bone" for line in lines], (-1, 30)).sum(axis=1)
    report = json_of("overcut", layered, model, model, *allow, "--plot", folder / "curve.svg")
    cuts = (np.minimum(stops + 1, 30) - boundaries)[stops >= boundaries]
    assert report["models"][0]["own"]["mean_pulses"] == pytest.approx(cuts.mean())
    assert cuts.mean() < 3
    assert report["simulated"]
    assert (folder / "curve.svg").stat().st_size
    assert " mm" in invoke("overcut", layered, model, *allow, "--mm-per-pulse", 0.1).stdout


def test_overcut_refuses_the_specimens_of_training(folder):
    data, model = folder / "data.pulses", folder / "model.lasear"
    assert "unseen specimen" in refusal("overcut", data, model, "--allow", "hard_bone")


def test_holes_shorter_than_the_window_still_train_and_export(tmp_path):
    data = written(tmp_path / "data.pulses", tones(specimens=2, holes=3, pulses=2))
    json_of("train", data, "--out", tmp_path / "run")
    json_of("export", tmp_path / "run", "--out", tmp_path / "model.lasear")
    lines = json_lines("classify", tmp_path / "model.lasear", data)
    assert [line["tissue"] for line in lines] == [line["label"] for line in lines]


def test_a_papers_network_gets_the_evidence_that_the_default_rate_needs(tmp_path):
    data = written(tmp_path / "data.pulses", tones(specimens=10, pulses=80))
    for name, options, carried in [("all", [], 640), ("one", ["--no-cross-fit"], 160)]:
        quick = ["--model", "fcnn-fft", "--waves", 1, "--max-epochs", 1]
        json_of("train", data, "--out", tmp_path / name, *quick, *options)
        assert np.bincount(Run.load(tmp_path / name).evidence.labels).tolist() == [carried] * 3
