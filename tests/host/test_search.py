import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from helpers import invoke, json_of, refusal
from lasear_host import search
from lasear_host.dataset import Dataset
from lasear_host.designs import PAPER, design_of
from lasear_host.network import Network
from lasear_host.splits import rotations
from thread_pool import in_threads
from tones import RIG, gated, tone, tones, written

PULSES = tones(pulses=4)
SMALL = ("--model", "fcnn-fft", "--waves", 1, "--max-epochs", 2, "--lag", 2, "--trials", 12)


@pytest.fixture(scope="module", autouse=True)
def _threads():
    with in_threads():
        yield


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    return written(tmp_path_factory.mktemp("tune") / "tones.pulses", PULSES)


@pytest.fixture(scope="module")
def tuned(recording):
    return json_of("tune", recording, "--out", recording.with_name("best.json"), *SMALL)


def test_the_space_is_table_one():
    base = replace(PAPER["cnn-fcnn"], components=3)
    space = search.space_of(base)
    least, most = (
        search.design_at(base, {name: getattr(row, end) for name, row in space.items()})
        for end in ("low", "high")
    )

    def values(d):
        conv = d.convs[0]
        convolution = (len(d.convs), conv.kernel, conv.channels, conv.pool)
        return (d.rate, d.batch, len(d.hidden), d.hidden[0], d.dropout, *convolution, d.components)

    assert values(least) == (1e-5, 16, 1, 16, 0, 1, 2, 1, 2, 3)
    assert values(most) == (0.1, 1024, 5, 1024, 0.5, 5, 256, 10, 128, 380)


@pytest.mark.parametrize("name", ["fcnn-pca", "fcnn-fft", "cnn-time", "cnn-fcnn"])
def test_each_network_that_the_paper_tuned_lies_in_the_space(name):
    assert search.design_at(PAPER[name], search.point_near(PAPER[name])) == PAPER[name]


@settings(max_examples=40)
@given(st.data())
def test_any_convolutions_of_the_space_fit_a_short_window(draws):
    base, data = design_of("cnn-time", 1), gated(PULSES[:2] + PULSES[-2:])
    point = search.point_near(base)
    for name in ("convs", "log2_kernel", "channels", "log2_pool"):
        row = search.space_of(base)[name]
        point[name] = draws.draw(st.integers(row.low, row.high))
    network = Network(search.design_at(base, point), RIG, 2)
    assert np.isfinite(network.log_probabilities(data, data.runs(1))).all()


def test_the_result_is_the_best_trial_and_names_the_specimens_that_steered_it(tuned, recording):
    assert json.loads(recording.with_name("best.json").read_text()) == tuned
    scores = [trial["accuracies"][-1] for trial in tuned["trials"]]
    assert len(scores) == 12 and tuned["validation_accuracy"] == max(scores) > scores[0]
    assert tuned["design"] == tuned["trials"][np.argmax(scores)]["design"]
    data = Dataset.load(recording)
    unseen = set(data.specimens[rotations(data)[0].test])
    assert set(tuned["test_specimens"]) == unseen and len(unseen) == 3
    assert set(tuned["steered_by"]) == set(data.specimens) - unseen
    assert tuned["data_digest"] == data.digest


def test_train_and_crossval_take_the_result(tuned, recording, tmp_path):
    model = ("--model", recording.with_name("best.json"), "--max-epochs", 1)
    assert design_of(str(model[1])).hidden == tuple(tuned["design"]["hidden"])
    assert json_of("train", recording, "--out", tmp_path / "run", *model)["waves"] == 1
    report = json_of("crossval", recording, *model)
    assert [fold["test"] for fold in report["folds"]] == [tuned["test_specimens"]]


def with_other_sounds(specimens, path):
    rng = np.random.default_rng(5)
    changed = [
        (tags, tone("skin", rng, gain=5) if tags.specimen in specimens else frame)
        for tags, frame in PULSES
    ]
    return json_of("tune", written(path, changed), "--out", path.with_suffix(".json"), *SMALL)


def test_test_specimens_never_steer_the_search(tuned, tmp_path):
    other = with_other_sounds(tuned["test_specimens"], tmp_path / "test.pulses")
    assert other["data_digest"] != tuned["data_digest"]
    assert other | {"data_digest": tuned["data_digest"]} == tuned
    steered = with_other_sounds(tuned["steered_by"][:1], tmp_path / "seen.pulses")
    assert steered["trials"] != tuned["trials"]


def test_a_search_resumes_on_other_workers_to_the_same_result(
    tuned, recording, tmp_path, monkeypatch
):
    out = tmp_path / "best.json"
    assert invoke("tune", recording, "--out", out, *SMALL, "--trials", 7).exit_code == 0
    assert "--force" in refusal("tune", recording, "--out", out, *SMALL)
    trained, fit = [], search.fit
    monkeypatch.setattr(search, "fit", lambda *a, **k: trained.append(a[1]) or fit(*a, **k))
    assert json_of("tune", recording, "--out", out, *SMALL, "--workers", 3, "--force") == tuned
    assert len(trained) == 12 - 7


def test_another_seed_tries_other_designs(tuned, recording, tmp_path):
    options = ("--out", tmp_path / "best.json", *SMALL, "--trials", 2, "--seed", 1)
    assert json_of("tune", recording, *options)["trials"][1] != tuned["trials"][1]


@pytest.mark.parametrize(
    ("peers", "epochs", "pruned"),
    [([[1.0] * 3 + [1.0] * n for n in range(4)], 5, True), ([[0.0] * 8] * 4, 8, False),
     ([[1.0] * 8] * 3, 8, False)],
)  # fmt: skip
def test_a_trial_is_pruned_when_behind_the_median_of_four_peers(peers, epochs, pruned):
    data = gated(PULSES)
    slow = replace(design_of("fcnn-fft", 1), hidden=(16,), rate=1e-5)
    trial = search.run_trial(data, slow, rotations(data)[0], 0, 8, peers)
    assert (len(trial.accuracies), trial.pruned) == (epochs, pruned)


def test_a_whole_search_prunes_and_never_picks_a_pruned_trial(recording, tmp_path):
    options = ("--out", tmp_path / "best.json", *SMALL, "--max-epochs", 6, "--trials", 9)
    found = json_of("tune", recording, *options)
    pruned = [trial["design"] for trial in found["trials"] if trial["pruned"]]
    assert pruned and found["design"] not in pruned


def test_too_few_specimens_or_too_short_holes_are_refused(recording, tmp_path):
    out = ("--out", tmp_path / "best.json")
    few = written(tmp_path / "few.pulses", tones(specimens=2, pulses=4))
    assert "too few specimens to tune" in refusal("tune", few, *out, *SMALL)
    assert "fewer --waves" in refusal("tune", recording, *out)
    assert "paper's networks" in refusal("tune", recording, *out, "--model", "sequential")
    assert "not both" in refusal("tune", recording, *out, "--workers", 1, "--cluster", "x")
    assert list(tmp_path.iterdir()) == [few]
