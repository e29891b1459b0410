"""Turns a float graph into int8, calibrated on training windows.

The layers that read the waves and all large ones become int8. The logits and other small layers
stay float: they cost a microsecond, and rounding there is what flips close answers.
"""

from collections.abc import Mapping
from dataclasses import replace
from enum import Enum

import numpy as np

from lasear_export.graph import (
    Add,
    Cast,
    Conv,
    Earlier,
    Feed,
    Graph,
    Grid,
    Interleave,
    Node,
    Pool,
    Reshape,
    Resize,
    evaluate,
    rewrite,
)

_LARGE = 1 << 15  # multiplications
_SAMPLE = 1024  # values of each window that choose a grid
_HEADROOM = 1.25


class InFloat(Enum):
    """What else stays float, from the fastest choice to the most exact."""

    NOTHING = "nothing"
    SPECTRAL = "spectral products"
    LINEAR = "spectral products and linear layers"


def balance(graph: Graph, sources: Mapping[str, np.ndarray]) -> Graph:
    """The same function, rescaled so that the channels of a tensor can share one int8 scale."""

    def rule(node: Node) -> Node:
        match node:
            case Conv(x=Feed() as feed) if feed.shape[0] == 1:
                # The bins of a spectrum differ a thousandfold. Each is centred, and its range is
                # shared evenly between the input and the weights.
                values = _observed(feed, sources)[:, 0]
                mean = values.mean(axis=0)
                reach, weights = np.abs(values - mean).max(axis=0), np.abs(node.weight[:, 0])
                unit = np.sqrt(_relative(reach, 1e-4) / _relative(weights.max(axis=0), 1e-4))
                shaped = unit.reshape(feed.gain.shape)
                bias = (feed.bias - mean.reshape(shaped.shape)) / shaped
                feed = replace(feed, gain=feed.gain / shaped, bias=bias)
                return Conv(
                    feed, node.weight * unit, node.bias + node.weight[:, 0] @ mean, node.relu
                )
            case Conv(
                x=Reshape(x=Pool(x=Conv() as conv) as pool) | (Pool(x=Conv() as conv) as pool)
            ):
                # ReLU and pool commute with a positive factor, so quiet channels can be raised.
                unit = _relative(_observed(pool, sources).max(axis=(0, 1)), 1 / 16)
                conv = _in_units(conv, unit)
                x = Pool(conv, pool.size) if node.x is pool else Reshape(Pool(conv, pool.size))
                return replace(node, x=x, weight=node.weight * np.resize(unit, x.shape[1]))
        return node

    return rewrite(graph, rule)


def whiten(graph: Graph, sources: Mapping[str, np.ndarray]) -> Graph:
    """The same function, with all frequencies of a `spectral` convolution about equally loud."""

    def levelled(conv: Conv, bins: int) -> tuple[Conv, np.ndarray]:
        powers = np.square(_observed(conv, sources)).mean(axis=(0, 1))
        unit = _relative(np.sqrt(powers.reshape(bins, -1).max(axis=1)), 1e-3)
        return _in_units(conv, unit.repeat(len(conv.weight) // bins)), unit

    def rule(node: Node) -> Node:
        match node:
            case Conv(x=Interleave(x=Reshape(x=Conv() as dft) as blocks) as x) if node.groups > 1:
                dft, unit = levelled(dft, len(dft.weight))
                of_groups = unit.repeat(x.ways).reshape(node.groups, 1, -1)
                weight = node.weight * of_groups.repeat(len(node.weight) // node.groups, axis=0)
                return replace(node, x=replace(x, x=replace(blocks, x=dft)), weight=weight)
            case Conv(x=Reshape(x=Interleave(x=Conv() as conv) as bins) as x) if conv.groups > 1:
                conv, unit = levelled(conv, bins.ways)
                return replace(
                    node, x=replace(x, x=replace(bins, x=conv)), weight=node.weight * unit
                )
        return node

    return rewrite(graph, rule)


def quantize(
    graph: Graph,
    sources: Mapping[str, np.ndarray],
    *,
    symmetric: bool = False,
    also: InFloat = InFloat.NOTHING,
) -> Graph:
    """`symmetric` makes every zero point 0, as TensorRT requires."""
    values = evaluate(graph, sources)

    def wants_int8(node: Node) -> bool:
        match node:
            case Conv() if node.stays_float or node in graph.values():
                return False
            case Conv() if node.groups > 1 and also is not InFloat.NOTHING:
                return False
            case Conv() if node.x.shape[0] == 1 and also is InFloat.LINEAR:
                return False
            case Conv():
                return isinstance(node.x, Feed) or node.weight.size * node.shape[0] >= _LARGE
            case Feed() | Interleave() | Resize():
                return False
            case Add():
                return node.shape[0] > 1
        return wants_int8(node.operands["x"])

    def as_float(node: Node) -> Node:
        return Cast(as_int8(node)) if wants_int8(node) else in_float(node)

    def in_float(node: Node) -> Node:
        operands: dict = {name: as_float(x) for name, x in node.operands.items()}
        return replace(node, **operands)

    def as_int8(node: Node, grid: Grid | None = None) -> Node:
        grid = grid or calibrate(values[node], symmetric)
        match node:
            case Feed():
                return replace(node, grid=grid)
            case _ if not wants_int8(node) and not isinstance(node, Earlier):
                return Cast(in_float(node), grid=grid)
            case Conv():
                x = as_int8(node.x)
                finest = _scale(x) * np.abs(node.weight).max() / 127  # one unit of the int32 sum
                return replace(node, x=x, grid=_at_least(grid, finest))
            case Add():
                # XNNPACK adds only if the operands' scales are within 2^-10 to 2^8 of the sum's.
                grids = [calibrate(values[x], symmetric) for x in (node.x, node.y)]
                grid = _at_least(grid, max(g.scale for g in grids) / 2**6)
                x, y = map(
                    as_int8, (node.x, node.y), [_at_least(g, grid.scale / 2**9) for g in grids]
                )
                return replace(node, x=x, y=y, grid=grid)
        # Pools and reshapes keep their operand's grid, so it is fitted to what survives the pool.
        x = as_int8(node.operands["x"], grid)
        return replace(node, x=x, grid=x.grid)  # type: ignore[call-arg]

    return {name: as_float(node) for name, node in graph.items()}


def calibrate(values: np.ndarray, symmetric: bool = False) -> Grid:
    """A grid for the (windows, steps, channels) that a tensor took."""
    windows = values.reshape(len(values), -1)
    low, high = min(float(windows.min()), 0.0), max(float(windows.max()), 0.0)
    if low == high:
        return Grid(1 / 255, 0)
    if values.shape[1] == 1:
        # A linear layer's units rise together, and further on a specimen that training never saw.
        return _covering(_HEADROOM * low, _HEADROOM * high, symmetric)
    sample = windows[:, np.random.default_rng(0).permutation(windows.shape[1])[:_SAMPLE]]

    def error(grid: Grid) -> float:
        """Rounding and clipping together. An answer's chance to flip grows with its RMS."""
        integers = np.clip(np.rint(sample / grid.scale), -128 - grid.zero, 127 - grid.zero)
        return float(np.linalg.norm(integers * grid.scale - sample, axis=1).sum())

    limits = (max(-low, high) * 0.85 ** np.arange(16)).tolist()
    return min((_covering(max(low, -at), min(high, at), symmetric) for at in limits), key=error)


def _observed(node: Node, sources: Mapping[str, np.ndarray]) -> np.ndarray:
    return evaluate({"node": node}, sources)[node].astype(float)


def _in_units(conv: Conv, unit: np.ndarray) -> Conv:
    """With each output channel divided by its unit."""
    return replace(conv, weight=conv.weight / unit[:, None, None], bias=conv.bias / unit)


def _relative(sizes: np.ndarray, least: float) -> np.ndarray:
    return np.maximum(sizes / (sizes.max() or 1.0), least)


def _covering(low: float, high: float, symmetric: bool) -> Grid:
    if symmetric:
        return Grid(float(np.float32(max(-low, high) / 127)), 0)
    scale = float(np.float32((high - low) / 255))
    return Grid(scale, -128 - round(low / scale))


def _at_least(grid: Grid, scale: float) -> Grid:
    return Grid(max(grid.scale, float(np.float32(scale))), grid.zero)


def _scale(node: Node) -> float:
    assert node.grid
    return node.grid.scale
