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

_ABREAST = 4  # steps that a widened pool takes as one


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


def widen_pools(graph: Graph) -> Graph:
    """Take a long pool over few channels in two, the first with several steps as channels."""

    def rule(node: Node) -> Node:
        if not isinstance(node, Pool) or node.size < 4 * _ABREAST or node.shape[1] > 16:
            return node
        steps = node.x.shape[0]
        if node.size % _ABREAST or steps % node.size:
            return node
        wide = Pool(Reshape(node.x, steps // _ABREAST), node.size // _ABREAST)
        return Pool(Reshape(wide, node.shape[0] * _ABREAST), _ABREAST)

    return rewrite(graph, rule)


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
