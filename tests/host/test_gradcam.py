import numpy as np
import pytest
import torch
from msgspec.structs import replace

from helpers import invoke, json_of, refusal, ringing
from lasear import Frame, Tags
from lasear.errors import LasearError
from lasear_host.designs import design_of
from lasear_host.gradcam import Gradients, explain_split, explanation_of, gradients_of
from lasear_host.network import Network
from lasear_host.splits import rotations
from thread_pool import in_threads
from tones import RIG, gated, tones, written

CENTRES = {"low": 1 / 6, "mid": 1 / 2, "high": 5 / 6}  # of the band's top
DESIGN = design_of("cnn-fft", 5)


def planted(band, pulses=16):
    """Loud tones of random strength in the other two bands, and faint ones that tell the class."""
    rng = np.random.default_rng(0)
    decoys = [centre for name, centre in CENTRES.items() if name != band]

    def frame(shift):
        own = [(CENTRES[band] + shift + step, 60) for step in (-0.1, 0, 0.1)]
        parts = own + [(centre, rng.uniform(2000, 6000)) for centre in decoys]
        return Frame(sum(ringing(RIG, rng, tone=t, amplitude=a, noise=40) for t, a in parts))

    return [
        (Tags(specimen=f"{label}{s}", hole="1", pulse=p, label=label, simulated=True), frame(shift))
        for label, shift in {"bone": -0.025, "fat": 0.025}.items()
        for s in range(5)
        for p in range(pulses)
    ]


@pytest.mark.parametrize("band", CENTRES)
def test_the_map_finds_the_band_where_the_classes_differ(band):
    data = gated(planted(band, pulses=100))
    found = explanation_of(data, DESIGN, [explain_split(data, DESIGN, rotations(data)[0], 0, 12)])
    areas = {name: one.area for name, one in found.bands.items()}
    assert found.balanced_accuracy > 0.95 and sum(areas.values()) == pytest.approx(1)
    assert areas.pop(band) > 1.5 * max(areas.values())
    peak_hz = found.frequencies_hz[found.importance.index(1.0)]
    assert found.bands[band].low_hz < peak_hz < found.bands[band].high_hz


def test_the_gradients_equal_those_of_each_correct_window_alone():
    data = gated(tones(specimens=2, pulses=7))
    torch.manual_seed(0)
    network = Network(replace(DESIGN, band="mid"), RIG, 3).eval()
    network.adapt(data, data.runs(5))
    expected, right = np.zeros(len(RIG.bins)), 0
    for run in data.runs(5):
        norm, conv, _ = network.spectrum
        mixed = conv(norm(torch.from_numpy(data.spectra[None, run, 32:64]))).detach()
        logits = network.head(mixed.requires_grad_().relu().flatten(1))[0]
        if logits.argmax() == data.labels[run[-1]]:
            (-logits.log_softmax(0)[logits.argmax()]).backward()
            expected[32:64] += mixed.grad[0].clamp(min=0).sum(0).numpy()
            right += 1
    found = gradients_of(network, data, np.ones(len(data), bool))
    assert 0 < right == np.trace(found.confusion) < np.sum(found.confusion)
    np.testing.assert_allclose(found.sums, expected, rtol=1e-3, atol=1e-9)  # float32 sums


def test_a_network_that_is_never_right_has_no_map():
    nothing = Gradients([0.0] * len(RIG.bins), [[0, 4], [4, 0]])
    with pytest.raises(LasearError, match="nothing to explain"):
        explanation_of(gated(tones(pulses=1)), DESIGN, [nothing])


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    return written(tmp_path_factory.mktemp("explain") / "planted.pulses", planted("mid"))


@in_threads()
def test_a_recording_is_explained_on_every_fold_and_drawn(recording, tmp_path):
    figure = tmp_path / "map.SVG"
    found = json_of("explain", recording, "--max-epochs", 2, "--out", figure)
    assert (found["waves"], found["networks"], found["simulated"]) == (5, 5, True)
    assert found["windows"] == pytest.approx(found["balanced_accuracy"] * 10 * 12)
    assert "SIMULATED DATA" in figure.read_text()
    assert "--force" in refusal("explain", recording, "--out", figure)


def test_a_run_is_explained_on_its_validation_specimens(recording, tmp_path):
    run, figure = tmp_path / "run", tmp_path / "map.png"
    options = ("--model", "cnn-fft", "--waves", 3, "--max-epochs", 2)
    trained = json_of("train", recording, "--out", run, *options)
    found = json_of("explain", run)
    assert (found["waves"], found["balanced_accuracy"]) == (3, trained["validation_accuracy"])
    lines = invoke("explain", run, "--out", figure).stdout
    assert "mid band" in lines and "Simulated" in lines and figure.read_bytes()[1:4] == b"PNG"
    assert "leave out --waves" in refusal("explain", run, "--waves", 5)


def test_what_cannot_be_explained_is_refused(recording, tmp_path):
    json_of("train", recording, "--out", tmp_path, "--model", "ann", "--max-epochs", 1)
    assert "--model cnn-fft" in refusal("explain", tmp_path)
    assert "fewer --waves" in refusal("explain", recording, "--waves", 17)
    assert ".png" in refusal("explain", recording, "--out", tmp_path / "map.txt")
    assert "not a training run" in refusal("explain", recording.parent)
