from itertools import pairwise

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.decomposition import PCA
from torch import nn

from lasear import LasearError, Rig
from lasear_host.designs import PAPER, design_of
from lasear_host.layers import ConvBlock, Dropout, Projection
from lasear_host.network import Network


def dense(*widths):
    return sum((inputs + 1) * outputs for inputs, outputs in pairwise(widths))


# At N = 10, from the paper's Figure 4: the first linear layer's width, and the parameters.
SHAPES = {
    "ann": (30, dense(30, 10, 5)),
    "fcnn-pca": (3230, dense(3230, 512, 512, 512, 512, 5)),
    "fcnn-fft": (3850, 2 * 3850 + dense(3850, 256, 256, 256, 256, 256, 5)),
    "cnn-fft": (3850, 2 * 3850 + dense(10, 10) + dense(3850, 256, 256, 256, 256, 256, 5)),
    "cnn-time": (464, 2 * 30000 + dense(1280, 8) + dense(1024, 16) + 2 * 464 + dense(464, 16, 5)),
    "cnn-fcnn": (890 + 3850, 722_807),
}


@pytest.mark.parametrize("name", PAPER)
def test_layers_are_the_papers(name):
    network = Network(design_of(name, 10), Rig(), 5)
    parameters = sum(parameter.numel() for parameter in network.parameters())
    assert (network.head[1].in_features, parameters) == SHAPES[name]


@pytest.mark.parametrize("name", PAPER)
@pytest.mark.parametrize("waves", [1, 3])
@pytest.mark.parametrize("window_us", [16, 480])
def test_every_network_fits_a_short_window(name, waves, window_us):
    rig = Rig(sample_rate_hz=1e6, window_us=window_us)
    network = Network(design_of(name, waves), rig, 2)
    windows, spectra = torch.randn(4, waves, window_us), torch.rand(4, waves, len(rig.bins))
    assert network(windows, spectra).shape == (4, 2)


@pytest.mark.parametrize(
    ("band", "bins"),
    [("low", (0, 128)), ("mid", (128, 256)), ("high", (256, 385)), ("5e4:1e5", (20, 39))],
)
def test_bands(band, bins):
    assert design_of("fcnn-fft", band=band).bins(Rig()) == slice(*bins)


@pytest.mark.parametrize("band", ["treble", "2e6:3e6", "9:1"])
def test_a_band_with_no_bins_is_refused(band):
    with pytest.raises(LasearError, match="band"):
        design_of("fcnn-fft", band=band).bins(Rig())


def assert_same_outputs_and_gradients(ours, plain, *inputs):
    """In float64, where the two ways of convolving differ by rounding alone."""
    answers = []
    for forward in (ours, plain):
        ours.zero_grad()
        leaves = [x.double().requires_grad_() for x in inputs]
        out = forward(*leaves)
        out.sin().sum().backward()
        answers.append([out, *(x.grad.clone() for x in [*leaves, *ours.parameters()])])
    torch.testing.assert_close(*answers, rtol=1e-7, atol=1e-8)


@settings(max_examples=25)
@given(
    st.integers(1, 4),
    st.integers(1, 4),
    st.integers(16, 70),
    st.integers(1, 9),
    st.integers(80, 300),
)
def test_the_fft_convolution_equals_conv1d(inputs, outputs, kernel, pool, samples):
    torch.manual_seed(samples)
    block = ConvBlock(inputs, outputs, kernel, pool).double()
    plain = nn.Sequential(block.conv, nn.ReLU(), nn.MaxPool1d(pool))
    assert block.through_fft
    assert_same_outputs_and_gradients(block, plain, torch.randn(3, inputs, samples))


def test_cnn_fcnn_equals_the_same_network_from_torchs_own_layers():
    torch.manual_seed(0)
    network = Network(design_of("cnn-fcnn", 2), Rig(), 5).double()
    network.head.eval()

    def norm(x, layer):
        return nn.functional.batch_norm(x.flatten(1), None, None, layer.weight, layer.bias, True)

    def plain(windows, spectra):
        first, block, last = network.time
        pooled = nn.MaxPool1d(32)(block.conv(norm(windows, first).view_as(windows)).relu())
        return network.head(torch.cat([norm(pooled, last), norm(spectra, network.spectrum[0])], 1))

    inputs = torch.randn(20, 2, 3000), torch.rand(20, 2, 385)  # more than one chunk
    assert_same_outputs_and_gradients(network, plain, *inputs)


def test_projection_equals_scikit_learns_pca_up_to_sign_and_scale():
    x = np.random.default_rng(0).normal(3, np.arange(1, 9), (200, 8)).astype(np.float32)
    projection = Projection(8, 3)
    projection.fit(torch.from_numpy(x))
    expected = PCA(3).fit_transform(x) / np.sqrt(x.var(axis=0, ddof=1).sum())
    np.testing.assert_allclose(abs(projection(torch.from_numpy(x))), abs(expected), atol=1e-4)


def test_dropout_drops_its_share_everywhere_and_keeps_the_mean():
    torch.manual_seed(0)
    out = Dropout(0.3619)(torch.ones(100_000, 4))
    np.testing.assert_allclose((out == 0).float().mean(dim=0), 0.3619, atol=0.006)
    assert out.mean() == pytest.approx(1, abs=0.006)
