"""Rewrites that keep a graph's function and give the runtimes less, or better shaped, work."""

from dataclasses import replace

import numpy as np

from lasear_export.graph import (
    Add,
    Affine,
    Cast,
    Conv,
    Earlier,
    Feed,
    Graph,
    Input,
    Node,
    Pool,
    Reshape,
    Transpose,
    nodes,
    rewrite,
)

_PHASES = (1, 2, 4, 8, 16, 32)


def fold(graph: Graph) -> Graph:
    """Merge each norm, and each linear layer with no ReLU (PCA), into its neighbour."""

    def rule(node: Node) -> Node:
        match node:
            case Conv(x=Affine() as norm) if norm.shape[0] == 1:
                bias = node.bias + node.weight[:, 0] @ norm.bias.ravel()
                return rule(replace(node, x=norm.x, weight=node.weight * norm.gain, bias=bias))
            case Conv(x=Reshape(x=Conv(relu=False) as inner)) if inner.weight.shape[1] == 1:
                outer = node.weight.reshape(len(node.weight), *inner.shape)
                weight = (outer @ inner.weight[:, 0]).reshape(len(outer), 1, -1)
                bias = node.bias + outer.sum(axis=1) @ inner.bias
                return replace(node, x=rule(Reshape(inner.x)), weight=weight, bias=bias)
            case Reshape(x=Reshape(x=x) | x) if x.shape == node.shape:
                return x
        return node

    return rewrite(graph, rule)


def split(graph: Graph) -> Graph:
    """Part each layer that reads the waves into the newest wave's share and the earlier ones'."""

    def rule(node: Node) -> Node:
        match node:
            case Conv(x=Feed() as feed) if len(feed.gain) > 1:
                older = replace(feed, gain=feed.gain[:-1], bias=feed.bias[:-1])
                newest = replace(
                    feed, gain=feed.gain[-1:], bias=feed.bias[-1:], first_wave=len(older.gain)
                )
                before = Conv(older, node.weight[..., : -feed.block], node.bias)
                now = Conv(newest, node.weight[..., -feed.block :], np.zeros_like(node.bias))
                return Add(now, Earlier(before), node.relu)
        return node

    return rewrite(graph, rule)


def trim(graph: Graph) -> Graph:
    """Leave out the last samples, whose results a pool would drop."""

    def first(steps: int, node: Node) -> Node:
        match node:
            case Feed(block=1):
                return replace(node, gain=node.gain[:, :steps], bias=node.bias[:, :steps])
            case Conv():
                return replace(node, x=first(steps + node.weight.shape[1] - 1, node.x))
            case Pool():
                return replace(node, x=first(steps * node.size, node.x))
        return node

    return rewrite(graph, lambda n: first(n.shape[0], n) if isinstance(n, Pool) else n)


def polyphase(graph: Graph) -> Graph:
    """Turn each convolution of the waves into few taps over many channels.

    With P successive samples of a wave as channels, P successive results come from one matrix
    product. Kernels that are vectorised over channels then have enough of them.
    """

    def rule(node: Node) -> Node:
        if not (isinstance(node, Conv) and isinstance(node.x, Feed) and node.x.block == 1):
            return node
        (outputs, taps, waves), steps = node.weight.shape, node.shape[0]
        phases = min((p for p in _PHASES if steps % p == 0), key=lambda p: _cost(node, p))
        if phases == 1:
            return node
        blocks = _blocks(taps, phases)
        shifted = np.zeros((phases, outputs, blocks * phases, waves))
        for phase in range(phases):
            shifted[phase, :, phase : phase + taps] = node.weight
        weight = shifted.reshape(phases * outputs, blocks, phases, waves).swapaxes(2, 3)
        feed = replace(node.x, block=phases, padding=-node.x.shape[0] % phases)
        conv = Conv(feed, weight.reshape(len(weight), blocks, -1), np.tile(node.bias, phases))
        return Reshape(replace(conv, relu=node.relu), steps)

    return rewrite(graph, rule)


def _blocks(taps: int, phases: int) -> int:
    return -(-(taps + phases - 1) // phases)


def _cost(conv: Conv, phases: int) -> float:
    """Multiplications per result, in kernels that take 8 inputs by 16 outputs at a time."""
    outputs, taps, waves = conv.weight.shape
    inputs = -(-waves * phases // 8) * 8 + 4  # starting on a tap costs about four inputs
    return _blocks(taps, phases) * inputs * -(-outputs * phases // 16) / phases


def stages(graph: Graph) -> dict[str, Graph]:
    """Cut a split graph in two. Each output of "prepare" is the input of "push" of that name."""
    earlier: dict[str, Node] = {}

    def rule(node: Node) -> Node:
        if not isinstance(node, Earlier):
            return node
        earlier[name := f"share{len(earlier)}"] = node.x
        return Input(name, node.shape, grid=node.grid)

    push = rewrite(graph, rule)
    return {"push": push, "prepare": earlier} if earlier else {"push": push}


def standalone(graph: Graph) -> Graph:
    """Move the scaling of the inputs into an unsplit graph, which then takes (waves, values)."""

    def rule(node: Node) -> Node:
        if not isinstance(node, Feed):
            return node
        scaled: Node = Affine(Input(node.source, node.gain.shape), node.gain, node.bias)
        scaled = Cast(scaled, grid=node.grid) if node.grid else scaled
        return (Transpose if node.block == 1 else Reshape)(scaled, grid=node.grid)

    return rewrite(graph, rule)


def feeds(graph: Graph) -> list[Feed]:
    return [node for node in nodes(graph) if isinstance(node, Feed)]
