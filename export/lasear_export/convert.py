"""Reads a trained network into a graph, layer for layer."""

from dataclasses import replace

import numpy as np
from torch import Tensor, nn

from lasear_export.graph import Add, Affine, Conv, Feed, Graph, Node, Pool, Reshape
from lasear_host.dataset import Dataset
from lasear_host.layers import ConvBlock, Norm, Projection
from lasear_host.network import Network
from lasear_host.sequential import SequentialNetwork


def graph_of(network: Network | SequentialNetwork) -> Graph:
    if isinstance(network, SequentialNetwork):
        return _sequential(network)
    first, *rest = (layer for layer in network.head if isinstance(layer, nn.Linear))
    branches = [_time(network)] if network.time else []
    branches += [_spectrum(network)] if network.spectrum else []

    # A linear layer on joined branches is the sum of one on each, and those quantize apart.
    weights, bias = _array(first.weight), _array(first.bias)
    parts = []
    for branch, order in branches:
        own, weights = np.split(weights, [order.size], axis=1)
        parts.append(Conv(branch, own[:, None, order.ravel()], bias / len(branches)))
    node: Conv | Add = parts[0] if len(parts) == 1 else Add(parts[0], parts[1])
    for layer in rest:
        node = _linear(replace(node, relu=True), layer)
    return {"logits": node}


def sources_of(
    network: Network | SequentialNetwork, data: Dataset, runs: np.ndarray
) -> dict[str, np.ndarray]:
    """What the graph's feeds read for some runs, as `graph.evaluate` takes it."""
    if isinstance(network, SequentialNetwork):
        return {"features": network.features.of(data.windows[runs[:, -1]])[:, None]}
    names = "window", _spectrum_source(network)
    inputs = zip(names, network.inputs(data, runs), strict=True)
    return {name: values.numpy() for name, values in inputs if values is not None}


def _sequential(network: SequentialNetwork) -> Graph:
    """One chain of layers: the linear part passes the hidden layer as relu(z) - relu(-z)."""
    gain = _array(network.gain)[None]
    feed = Feed("features", gain, -gain * _array(network.mean), block=gain.size)
    hidden, linear = _linear(feed, network.hidden), _linear(feed, network.linear)
    # In int8 all units share one scale, so the new ones are brought to the others' size.
    size = np.linalg.norm(linear.weight, axis=2).max() / np.linalg.norm(hidden.weight, axis=2).max()
    size = size or 1.0
    units = Conv(
        feed,
        np.concatenate([hidden.weight, linear.weight / size, -linear.weight / size]),
        np.concatenate([hidden.bias, linear.bias / size, -linear.bias / size]),
        relu=True,
    )
    through = size * np.eye(len(linear.bias))
    weight = np.hstack([_array(network.out.weight), through, -through])
    return {"logits": Conv(units, weight[:, None], _array(network.out.bias))}


def _time(network: Network) -> tuple[Node, np.ndarray]:
    """A flat branch, and where torch keeps each of its values."""
    first, *blocks, last = network.time
    assert isinstance(first, Norm) and isinstance(last, Norm)
    node: Node = Feed("window", *_affine(first, network.design.waves), block=1)
    for block in blocks:
        assert isinstance(block, ConvBlock)
        node = Pool(_conv(node, block.conv), block.pool)
    order = _channels_first(node)
    return Affine(Reshape(node), *(a[:, order.ravel()] for a in _affine(last, 1))), order


def _spectrum(network: Network) -> tuple[Node, np.ndarray]:
    first, *mixing = network.spectrum
    source, waves, start = _spectrum_source(network), network.design.waves, network.bins.start
    if isinstance(first, Projection):
        bias = -np.tile(_array(first.mean), (waves, 1))
        feed = Feed(source, np.ones_like(bias), bias, block=bias.shape[1], start=start)
    else:
        assert isinstance(first, Norm)
        gain, bias = _affine(first, waves)
        feed = Feed(source, gain, bias, block=bias.shape[1], start=start)
    node: Node = feed
    if isinstance(first, Projection):
        axes = _array(first.axes).T[:, None]
        node = Reshape(Conv(Reshape(feed, waves), axes, np.zeros(len(axes))))
    if mixing:
        assert isinstance(mixing[0], nn.Conv1d) and node is feed
        node = _conv(replace(feed, block=1), mixing[0])
        return Reshape(node), _channels_first(node)
    return node, np.arange(node.shape[1])


def _spectrum_source(network: Network) -> str:
    return "pair_spectrum" if network.design.paired else "spectrum"


def _linear(x: Node, layer: nn.Linear) -> Conv:
    return Conv(x, _array(layer.weight)[:, None], _array(layer.bias))


def _conv(x: Node, layer: nn.Conv1d) -> Conv:
    return Conv(x, _array(layer.weight).swapaxes(1, 2), _array(layer.bias), relu=True)


def _channels_first(node: Node) -> np.ndarray:
    steps, channels = node.shape
    return np.arange(steps * channels).reshape(channels, steps).T


def _affine(norm: Norm, rows: int) -> tuple[np.ndarray, np.ndarray]:
    gain, bias = (_array(values).reshape(rows, -1) for values in norm.gain_and_bias())
    return gain, bias


def _array(tensor: Tensor | None) -> np.ndarray:
    assert tensor is not None
    return tensor.detach().double().numpy()
