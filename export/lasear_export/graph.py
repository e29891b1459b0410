"""The graph description that the rewrites transform and both file writers read.

A graph is its named output nodes, and a node holds its operands. Every value has the shape
(steps, channels); a linear layer is a convolution of one tap over one step.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cache

import numpy as np
import torch
from torch.nn import functional


@dataclass(frozen=True)
class Grid:
    """How int8 stands for real numbers: real = (integer - zero) * scale."""

    scale: float
    zero: int


@dataclass(frozen=True, eq=False)
class Node:
    grid: Grid | None = field(default=None, kw_only=True)  # None for float32

    @property
    def operands(self) -> dict[str, "Node"]:
        return {name: value for name, value in vars(self).items() if isinstance(value, Node)}

    @property
    def shape(self) -> tuple[int, int]:
        return next(iter(self.operands.values())).shape


@dataclass(frozen=True, eq=False)
class Feed(Node):
    """An input that the board fills from the front end, with a gain and a bias for each value.

    Each step holds `block` successive values of every wave, the oldest wave first.
    """

    source: str  # which of the front end's vectors, such as "window" or "spectrum"
    gain: np.ndarray  # (waves, length)
    bias: np.ndarray
    block: int
    start: int = 0  # the first value of the source that is used
    first_wave: int = 0  # counted from the oldest that the network sees
    padding: int = 0  # zeros after each wave, to fill the last steps
    span: int = 1  # each step also repeats the `span - 1` steps that follow it

    @property
    def shape(self) -> tuple[int, int]:
        waves, length = self.gain.shape
        return (length + self.padding) // self.block - self.span + 1, self.span * waves * self.block

    def arrange(self, values: np.ndarray) -> np.ndarray:
        """From (..., waves, length) to one dimension in the order of steps, repeating none."""
        padded = np.pad(values, [(0, 0)] * (values.ndim - 1) + [(0, self.padding)])
        blocks = padded.reshape(*values.shape[:-1], -1, self.block)
        return blocks.swapaxes(-3, -2).reshape(*values.shape[:-2], -1)


@dataclass(frozen=True, eq=False)
class Input(Node):
    """An input that is taken as it comes."""

    name: str
    size: tuple[int, int]

    @property
    def shape(self) -> tuple[int, int]:
        return self.size


@dataclass(frozen=True, eq=False)
class Conv(Node):
    x: Node
    weight: np.ndarray  # (output channels, taps, input channels of a group)
    bias: np.ndarray
    relu: bool = False
    stays_float: bool = False

    @property
    def groups(self) -> int:
        """Each equal share of the output channels reads only its share of the input channels."""
        return self.x.shape[1] // self.weight.shape[2]

    @property
    def shape(self) -> tuple[int, int]:
        return self.x.shape[0] - self.weight.shape[1] + 1, len(self.weight)

    def integers(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The int8 weights, their scale for each output channel, and the int32 bias."""
        assert self.grid and self.x.grid
        # For a nearly dead channel: its bias must fit 32 bits, and runtimes refuse a tiny scale.
        least = np.maximum(np.abs(self.bias) / 2**30, self.grid.scale / 2**28) / self.x.grid.scale
        scale = np.maximum(np.abs(self.weight).max(axis=(1, 2)) / 127, least).astype(np.float32)
        weight = np.rint(self.weight / scale[:, None, None]).astype(np.int8)
        return weight, scale, np.rint(self.bias / scale / self.x.grid.scale).astype(np.int32)


@dataclass(frozen=True, eq=False)
class Add(Node):
    x: Node
    y: Node
    relu: bool = False


@dataclass(frozen=True, eq=False)
class Affine(Node):
    """x * gain + bias, value by value: a norm."""

    x: Node
    gain: np.ndarray
    bias: np.ndarray


@dataclass(frozen=True, eq=False)
class Pool(Node):
    """The maximum of every `size` steps. Steps left over are dropped."""

    x: Node
    size: int

    @property
    def shape(self) -> tuple[int, int]:
        return self.x.shape[0] // self.size, self.x.shape[1]


@dataclass(frozen=True, eq=False)
class Reshape(Node):
    x: Node
    steps: int = 1

    @property
    def shape(self) -> tuple[int, int]:
        return self.steps, self.x.shape[0] * self.x.shape[1] // self.steps


@dataclass(frozen=True, eq=False)
class Transpose(Node):
    x: Node

    @property
    def shape(self) -> tuple[int, int]:
        return self.x.shape[1], self.x.shape[0]


@dataclass(frozen=True, eq=False)
class Interleave(Node):
    """Within each step, takes one channel in turn from each of `ways` equal runs of channels."""

    x: Node
    ways: int


@dataclass(frozen=True, eq=False)
class Resize(Node):
    """The first `steps` steps, with zeros after the operand's last."""

    x: Node
    steps: int

    @property
    def shape(self) -> tuple[int, int]:
        return self.steps, self.x.shape[1]


@dataclass(frozen=True, eq=False)
class Cast(Node):
    """From float to this node's grid, or from the operand's grid to float."""

    x: Node


@dataclass(frozen=True, eq=False)
class Earlier(Node):
    """Marks a value that does not depend on the newest wave."""

    x: Node


Graph = Mapping[str, Node]


def nodes(graph: Graph) -> list[Node]:
    """Every node once, each after its operands."""

    def below(node: Node) -> Iterator[Node]:
        for operand in node.operands.values():
            yield from below(operand)
        yield node

    return list(dict.fromkeys(node for output in graph.values() for node in below(output)))


def rewrite(graph: Graph, rule: Callable[[Node], Node]) -> Graph:
    """Pass every node through `rule`, with its operands already rewritten."""

    @cache
    def rewritten(node: Node) -> Node:
        operands: dict = {name: rewritten(operand) for name, operand in node.operands.items()}
        return rule(replace(node, **operands))

    return {name: rewritten(node) for name, node in graph.items()}


def evaluate(graph: Graph, sources: Mapping[str, np.ndarray]) -> dict[Node, np.ndarray]:
    """The float value of every node, (windows, steps, channels).

    `sources` holds the front end's vectors by name, each (windows, waves, values).
    """
    values: dict[Node, torch.Tensor] = {}
    for node in nodes(graph):
        value = _value(node, sources, *(values[operand] for operand in node.operands.values()))
        values[node] = value.relu() if getattr(node, "relu", False) else value
    return {node: value.numpy() for node, value in values.items()}


def _value(node: Node, sources: Mapping[str, np.ndarray], *operands: torch.Tensor) -> torch.Tensor:
    match node, operands:
        case Feed(), ():
            waves, length = node.gain.shape
            raw = sources[node.source][:, node.first_wave :, node.start :][:, :waves, :length]
            flat = _tensor(node.arrange(raw * np.float32(node.gain) + np.float32(node.bias)))
            return flat.unfold(1, node.shape[1], waves * node.block)
        case Conv(), (x,):
            weight, bias = _tensor(node.weight).mT, _tensor(node.bias)
            return functional.conv1d(x.mT, weight, bias, groups=node.groups).mT
        case Interleave(), (x,):
            return x.unflatten(2, (node.ways, -1)).mT.flatten(2)
        case Resize(), (x,):
            return functional.pad(x, (0, 0, 0, node.steps - x.shape[1]))
        case Add(), (x, y):
            return x + y
        case Affine(), (x,):
            return x * _tensor(node.gain) + _tensor(node.bias)
        case Pool(), (x,):
            return x.unfold(1, node.size, node.size).amax(-1)
        case Reshape() | Cast() | Earlier(), (x,):
            return x.reshape(-1, *node.shape)
    raise NotImplementedError(type(node))


def _tensor(array: np.ndarray) -> torch.Tensor:
    return torch.from_numpy(np.require(array, np.float32, ["C", "W"]))
