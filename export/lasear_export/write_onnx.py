"""Writes a graph as ONNX, with int8 as pairs of QuantizeLinear and DequantizeLinear."""

from typing import Any, NamedTuple

import numpy as np
from onnx import helper, numpy_helper

from lasear_export.graph import (
    Add,
    Affine,
    Cast,
    Conv,
    Feed,
    Graph,
    Grid,
    Input,
    Interleave,
    Node,
    Pool,
    Reshape,
    Resize,
    Transpose,
    nodes,
)

_OPSET, _IR_VERSION = 13, 7  # the first with a scale per channel


class _Value(NamedTuple):
    name: str  # of a float tensor, dequantized if its node is int8
    channels_first: bool = False  # as Conv and MaxPool want it; else (1, steps, channels)


def write_onnx(graph: Graph, description: str = "", *, float_bias: bool = False) -> bytes:
    """`float_bias` is for TensorRT, which takes no int32 bias."""
    writer = _Writer(float_bias)
    for node in nodes(graph):
        writer.add(node)
    outputs = [writer.output(name, node) for name, node in graph.items()]
    model = helper.make_model(
        helper.make_graph(writer.nodes, "lasear", writer.inputs, outputs, writer.constants),
        opset_imports=[helper.make_opsetid("", _OPSET)],
        ir_version=_IR_VERSION,
        producer_name="lasear",
        doc_string=description,
    )
    return bytes(model.SerializeToString())


class _Writer:
    def __init__(self, float_bias: bool) -> None:
        self.float_bias = float_bias
        self.nodes: list[Any] = []
        self.inputs: list[Any] = []
        self.constants: list[Any] = []
        self.values: dict[Node, _Value] = {}

    def add(self, node: Node) -> None:
        if isinstance(node, Feed | Input):
            name = node.source if isinstance(node, Feed) else node.name
            self.inputs.append(_declaration(name, node))
            if node.grid:
                name = self._op("DequantizeLinear", name, *_levels(node.grid))
            self.values[node] = _Value(name)
        elif isinstance(node, Transpose):
            self.values[node] = _Value(self._laid_out(node.x, False), channels_first=True)
        else:
            name, channels_first = self._compute(node)
            if getattr(node, "relu", False):
                name = self._op("Relu", name)
            self.values[node] = _Value(self._rounded(name, node.grid), channels_first)

    def output(self, name: str, node: Node) -> Any:
        value = self._laid_out(node, False)
        if node.grid:
            self._op("QuantizeLinear", value, *_levels(node.grid), output=name)
        else:
            self._op("Identity", value, output=name)
        return _declaration(name, node)

    def _compute(self, node: Node) -> _Value:
        shape = np.array([1, *node.shape], np.int64)
        match node:
            case Conv(x=x) if node.weight.shape[1] == node.groups == 1 and not x.grid:
                product = self._op("MatMul", self._laid_out(x, False), node.weight[:, 0].T)
                return _Value(self._op("Add", product, node.bias))
            case Conv(x=x):
                operands = self._laid_out(x, True), *self._weights(node)
                return _Value(self._op("Conv", *operands, group=node.groups), True)
            case Pool(x=x, size=size):
                window: dict[str, Any] = {"kernel_shape": [size], "strides": [size]}
                return _Value(self._op("MaxPool", self._laid_out(x, True), **window), True)
            case Add(x=x, y=y):
                name, layout = self.values[x]
                return _Value(self._op("Add", name, self._laid_out(y, layout)), layout)
            case Affine(x=x):
                scaled = self._op("Mul", self._laid_out(x, False), node.gain)
                return _Value(self._op("Add", scaled, node.bias))
            case Reshape(x=x):
                return _Value(self._op("Reshape", self._laid_out(x, False), shape))
            case Interleave(x=x, ways=ways):
                apart = np.array([node.shape[0], ways, -1], np.int64)
                runs = self._op("Reshape", self._laid_out(x, False), apart)
                return _Value(
                    self._op("Reshape", self._op("Transpose", runs, perm=[0, 2, 1]), shape)
                )
            case Resize(x=x, steps=steps):
                pads = np.array([0, 0, 0, 0, steps - x.shape[0], 0], np.int64)  # negative ones crop
                return _Value(self._op("Pad", self._laid_out(x, False), pads))
            case Cast(x=x):
                return self.values[x]
        raise NotImplementedError(type(node))

    def _weights(self, conv: Conv) -> tuple[str | np.ndarray, str | np.ndarray]:
        if conv.x.grid is None:
            return conv.weight.swapaxes(1, 2), conv.bias
        weight, scale, bias = conv.integers()

        def real(integers: np.ndarray, scale: np.ndarray) -> str:
            zeros = np.zeros(len(scale), integers.dtype)
            return self._op("DequantizeLinear", integers, scale, zeros, axis=0)

        return (
            real(weight.swapaxes(1, 2), scale),
            conv.bias if self.float_bias else real(bias, scale * np.float32(conv.x.grid.scale)),
        )

    def _laid_out(self, node: Node, channels_first: bool) -> str:
        value = self.values[node]
        if value.channels_first == channels_first:
            return value.name
        return self._rounded(self._op("Transpose", value.name, perm=[0, 2, 1]), node.grid)

    def _rounded(self, name: str, grid: Grid | None) -> str:
        for kind in ("QuantizeLinear", "DequantizeLinear") if grid else ():
            name = self._op(kind, name, *_levels(grid))
        return name

    def _op(self, kind: str, *operands: Any, output: str = "", **attributes: Any) -> str:
        names = [x if isinstance(x, str) else self._constant(x) for x in operands]
        output = output or f"t{len(self.nodes)}"
        self.nodes.append(helper.make_node(kind, names, [output], **attributes))
        return output

    def _constant(self, array: np.ndarray) -> str:
        array = array.astype(np.float32) if array.dtype.kind == "f" else array
        self.constants.append(numpy_helper.from_array(array, name := f"c{len(self.constants)}"))
        return name


def _levels(grid: Any) -> tuple[np.ndarray, np.ndarray]:
    return np.array(grid.scale), np.array(grid.zero, np.int8)


def _declaration(name: str, node: Node) -> Any:
    kind = helper.np_dtype_to_tensor_dtype(np.dtype(np.int8 if node.grid else np.float32))
    return helper.make_tensor_value_info(name, kind, [1, *node.shape])
