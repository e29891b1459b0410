"""Rewrites and writers, against a plain NumPy network."""

import numpy as np
import onnx
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from lasear.backends import CPU_BACKENDS
from lasear_export import compile, rewrites
from lasear_export.graph import Affine, Conv, Earlier, Feed, Pool, Reshape, evaluate, nodes
from lasear_export.quantize import balance, calibrate, quantize, whiten
from lasear_export.write_onnx import write_onnx
from lasear_export.write_tflite import write_tflite

WRITERS = {"tflite": write_tflite, "onnx": write_onnx}


def network(waves, samples, layers, seed=0):
    """A graph of (channels, taps, pool) layers, and the same function of (waves, samples)."""
    rng = np.random.default_rng(seed)
    gain, bias = rng.uniform(0.5, 2, (waves, samples)), rng.normal(0, 0.3, (waves, samples))
    node, convs = Feed("window", gain, bias, block=1), []
    for channels, taps, pool in layers:
        taps = min(taps, node.shape[0] // 2 + 1)
        weight = rng.normal(0, (taps * node.shape[1]) ** -0.5, (channels, taps, node.shape[1]))
        conv = Conv(node, weight, rng.normal(0, 0.1, channels), relu=True)
        node = Pool(conv, min(pool, conv.shape[0]))
        convs.append((weight, conv.bias, node.size))
    width = np.prod(node.shape)
    scale, shift = rng.uniform(-2, 2, (2, 1, width))
    last = rng.normal(0, width**-0.5, (3, 1, width))

    def plain(x):
        x = x * gain + bias
        for weight, offsets, pool in convs:
            x = np.array([sum(map(np.correlate, x, filters.T)) for filters in weight])
            x = np.maximum(x + offsets[:, None], 0)[:, : x.shape[1] // pool * pool]
            x = x.reshape(len(x), -1, pool).max(axis=2)
        return last[:, 0] @ (x.T.ravel() * scale[0] + shift[0])

    return {"logits": Conv(Affine(Reshape(node), scale, shift), last, np.zeros(3))}, plain


def tuned(graph):
    return compile.tuned(rewrites.trim(rewrites.fold(graph)))


def windows(count, waves, samples, seed=1):
    return np.random.default_rng(seed).normal(size=(count, waves, samples)).astype(np.float32)


def run_stages(graph, backend, window):
    """The logits of one window, from the written files."""
    shares = {}
    for _, stage in sorted(rewrites.stages(graph).items()):
        session = backend.open(WRITERS[backend.format](stage))
        for feed in rewrites.feeds(stage):
            x = evaluate({"x": feed}, {"window": window[None]})[feed].ravel()
            if feed.grid:
                x = np.clip(np.rint(x / feed.grid.scale) + feed.grid.zero, -128, 127)
            session.inputs["window"][:] = x
        for name, share in shares.items():
            session.inputs[name][:] = share
        session.invoke()
        shares = {name: output.copy() for name, output in session.outputs.items()}
    return shares["logits"]


powers = st.sampled_from([2, 4, 8, 16, 32, 64, 128, 256])
layers = st.lists(st.tuples(st.integers(1, 10), powers, powers), min_size=1, max_size=3)


@settings(max_examples=60)
@given(st.integers(1, 10), st.integers(16, 700), layers)
@example(10, 3000, [(10, 128, 32)])
@example(5, 3000, [(8, 128, 8), (16, 128, 8)])
@example(2, 1001, [(9, 100, 3), (10, 77, 1)])
def test_every_back_end_computes_the_same_network_after_all_rewrites(waves, samples, layers):
    graph, plain = network(waves, samples, layers)
    sources = {"window": windows(24, waves, samples)}
    expected = plain(sources["window"][0])
    int8 = quantize(whiten(tuned(balance(rewrites.fold(graph), sources)), sources), sources)
    for backend in CPU_BACKENDS.values():
        version, tolerance = (int8, 0.15) if backend.precision == "int8" else (tuned(graph), 1e-4)
        found = run_stages(version, backend, sources["window"][0])
        np.testing.assert_allclose(found, expected, atol=tolerance * max(np.abs(expected).max(), 1))


def test_whitening_keeps_the_function_and_saves_quiet_frequencies_from_rounding():
    graph, plain = network(10, 1500, [(10, 128, 32)])
    (feed,) = rewrites.feeds(graph)
    feed.gain[:], feed.bias[:] = 1, 0
    (conv,) = (n for n in nodes(graph) if isinstance(n, Conv) and n.x is feed)
    conv.weight[:] -= conv.weight.mean(axis=1, keepdims=True)  # deaf to the offset that follows
    sounds = windows(24, 10, 1500)
    sounds[:, :-1] += 20
    sources, expected = {"window": sounds}, np.array([plain(x) for x in sounds[:6]])

    def error(version, backend):
        found = [run_stages(version, CPU_BACKENDS[backend], x) for x in sounds[:6]]
        return np.abs(found - expected).mean()

    white = whiten(tuned(graph), sources)
    assert error(white, "tflite-float") < 1e-3
    with_it, without = (error(quantize(g, sources), "tflite-int8") for g in (white, tuned(graph)))
    assert with_it < without / 2


def multiplications(graph):
    return sum(n.weight.size * n.shape[0] for n in nodes(graph) if isinstance(n, Conv))


def test_the_papers_convolution_leaves_a_ninth_after_the_pulse_and_a_third_before_it():
    graph, _ = network(10, 3000, [(10, 128, 32)])
    stages = rewrites.stages(tuned(graph))
    assert multiplications(stages["push"]) < multiplications(graph) / 9
    assert multiplications(stages["prepare"]) < multiplications(graph) / 3


def test_the_earlier_share_does_not_depend_on_the_newest_wave():
    graph = tuned(network(4, 300, [(3, 16, 4)])[0])
    pair = windows(1, 4, 300).repeat(2, axis=0)
    pair[1, -1] += 1
    values = evaluate(graph, {"window": pair})
    (share,) = (value for node, value in values.items() if isinstance(node, Earlier))
    np.testing.assert_allclose(share[0], share[1], atol=1e-6)
    assert not np.allclose(*values[graph["logits"]])


@pytest.mark.parametrize("factor", [0, 1e-9, 1e9])
@pytest.mark.parametrize("wave", [0, 1])
def test_a_dead_or_overwhelming_wave_still_loads_in_int8(factor, wave):
    graph, _ = network(2, 200, [(4, 8, 4)])
    (conv,) = (n for n in nodes(graph) if isinstance(n, Conv) and isinstance(n.x, Feed))
    conv.weight[..., wave] *= factor
    conv.weight[0] = 0
    sources = {"window": windows(16, 2, 200)}
    expected = evaluate(graph, sources)[graph["logits"]][0, 0]
    int8 = quantize(tuned(balance(rewrites.fold(graph), sources)), sources)
    for name in ("tflite-int8", "onnx-int8"):
        found = run_stages(int8, CPU_BACKENDS[name], sources["window"][0])
        np.testing.assert_allclose(found, expected, atol=0.1 * np.abs(expected).max())


def test_calibration_gives_up_one_wild_value_for_the_resolution_of_the_rest():
    values = windows(200, 500, 2)
    values[0, 0, 0] = 30
    grid = calibrate(values)
    assert 3 < (127 - grid.zero) * grid.scale < 10


def test_written_onnx_passes_the_format_checker():
    sources = {"window": windows(8, 5, 900)}
    graph = quantize(tuned(network(5, 900, [(8, 128, 2), (16, 128, 8)])[0]), sources)
    for stage in rewrites.stages(graph).values():
        onnx.checker.check_model(write_onnx(stage), full_check=True)
