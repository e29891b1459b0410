"""Turns a float graph into int8, calibrated on training windows.

The layers that read the waves and all large ones become int8. The logits and other small layers
stay float: they cost a microsecond, and rounding there is what flips close answers.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from lasear_export.graph import Add, Cast, Conv, Feed, Graph, Grid, Node, evaluate, rewrite

_LARGE = 1 << 15  # multiplications
_SAMPLE = 1 << 17  # values that choose a grid


def balance(graph: Graph, sources: Mapping[str, np.ndarray]) -> Graph:
    """The same function, with each input of a first linear layer centred and of unit spread.

    An int8 tensor has one scale, and the bins of a spectrum that no norm has met differ a
    thousandfold.
    """

    def rule(node: Node) -> Node:
        match node:
            case Conv(x=Feed() as feed) if feed.shape[0] == 1:
                values = evaluate({"feed": feed}, sources)[feed][:, 0].astype(float)
                mean, spread = values.mean(axis=0), values.std(axis=0)
                spread = np.maximum(spread, 1e-4 * spread.max() or 1.0)
                gain, bias = feed.gain.ravel() / spread, (feed.bias.ravel() - mean) / spread
                shape = feed.gain.shape
                return replace(
                    node,
                    x=replace(feed, gain=gain.reshape(shape), bias=bias.reshape(shape)),
                    weight=node.weight * spread,
                    bias=node.bias + node.weight[:, 0] @ mean,
                )
        return node

    return rewrite(graph, rule)


def quantize(graph: Graph, sources: Mapping[str, np.ndarray], *, symmetric: bool = False) -> Graph:
    """`symmetric` makes every zero point 0, as TensorRT requires."""
    values = evaluate(graph, sources)

    def wants_int8(node: Node) -> bool:
        match node:
            case Conv(x=Feed()):
                return node not in graph.values()
            case Conv():
                return node not in graph.values() and node.weight.size * node.shape[0] >= _LARGE
            case Feed():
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
            case _ if not wants_int8(node):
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
    """The grid with the least squared error, rounding and clipping together."""
    flat = values.ravel()
    low, high = min(float(flat.min()), 0.0), max(float(flat.max()), 0.0)
    if low == high:
        return Grid(1 / 255, 0)
    if len(flat) > _SAMPLE:
        flat = flat[np.random.default_rng(0).integers(len(flat), size=_SAMPLE)]

    def error(grid: Grid) -> float:
        integers = np.clip(np.rint(flat / grid.scale), -128 - grid.zero, 127 - grid.zero)
        return float(np.square(integers * grid.scale - flat).sum())

    limits = max(-low, high) * 0.8 ** np.arange(12)
    return min((_covering(max(low, -at), min(high, at), symmetric) for at in limits), key=error)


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
