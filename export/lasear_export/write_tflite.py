"""Writes a graph as a TFLite flatbuffer, with operators that tflite-runtime 2.14 has.

Every tensor is (1, 1, steps, channels). Linear layers are 1 x 1 convolutions too: XNNPACK runs
those as matrix products, and every runtime takes a scale per channel for them.
"""

from collections.abc import Sequence
from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema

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

_INT8_VERSIONS = {"CONV_2D": 3} | dict.fromkeys(
    ("ADD", "DEQUANTIZE", "MAX_POOL_2D", "PAD", "SLICE", "TRANSPOSE"), 2
)


def write_tflite(graph: Graph, description: str = "") -> bytes:
    writer = _Writer()
    names = {node: name for name, node in graph.items()}
    for node in nodes(graph):
        writer.add(node, names.get(node))
    writer.subgraph.outputs = [writer.tensor_of[node] for node in graph.values()]
    model = _table(
        "Model",
        version=3,
        description=description,
        subgraphs=[writer.subgraph],
        buffers=writer.buffers,
        operatorCodes=[
            _table("OperatorCode", builtinCode=code, deprecatedBuiltinCode=code, version=version)
            for code, version in writer.codes
        ],
    )
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
    return bytes(builder.Output())


class _Writer:
    def __init__(self) -> None:
        self.subgraph = _table("SubGraph", tensors=[], operators=[], inputs=[])
        self.buffers = [_table("Buffer")]  # the format reserves the first
        self.codes: dict[tuple[int, int], int] = {}
        self.tensor_of: dict[Node, int] = {}

    def add(self, node: Node, name: str | None) -> None:
        operands = [self.tensor_of[operand] for operand in node.operands.values()]
        relu = int(getattr(node, "relu", False))  # as ActivationFunctionType numbers it
        shape = (1, 1, *node.shape)
        window = {"padding": schema.Padding.VALID, "strideH": 1}
        match node:
            case Feed(source=name) | Input(name=name):
                self.tensor_of[node] = self._activation(shape, node.grid, name)
                self.subgraph.inputs.append(self.tensor_of[node])
            case Conv():
                operands += self._weights(node)
                options = {"strideW": 1, "fusedActivationFunction": relu, **window}
                self._operator(node, name, "CONV_2D", operands, Conv2DOptions=options)
            case Add():
                options = {"fusedActivationFunction": relu}
                self._operator(node, name, "ADD", operands, AddOptions=options)
            case Affine():
                gain, bias = (self._constant(np.float32(a)) for a in (node.gain, node.bias))
                scaled = self._operator(node, None, "MUL", [*operands, gain], MulOptions={})
                self._operator(node, name, "ADD", [scaled, bias], AddOptions={})
            case Pool(size=size):
                options = {"strideW": size, "filterWidth": size, "filterHeight": 1, **window}
                self._operator(node, name, "MAX_POOL_2D", operands, Pool2DOptions=options)
            case Reshape():
                self._reshape(node, name, operands[0], shape)
            case Transpose():
                self._operator(node, name, "TRANSPOSE", [*operands, self._integers(0, 1, 3, 2)])
            case Interleave(ways=ways):
                steps, run = node.shape[0], node.shape[1] // ways
                runs = self._reshape(node, None, operands[0], (1, steps, ways, run))
                operands = [runs, self._integers(0, 1, 3, 2)]
                mixed = self._operator(node, None, "TRANSPOSE", operands, (1, steps, run, ways))
                self._reshape(node, name, mixed, shape)
            case Resize(x=x, steps=steps) if steps > x.shape[0]:
                after = self._integers((0, 0), (0, 0), (0, steps - x.shape[0]), (0, 0))
                self._operator(node, name, "PAD", [*operands, after])
            case Resize():
                operands += [self._integers(0, 0, 0, 0), self._integers(*shape)]
                self._operator(node, name, "SLICE", operands)
            case Cast():
                self._operator(node, name, "QUANTIZE" if node.grid else "DEQUANTIZE", operands)
            case _:
                raise NotImplementedError(type(node))

    def _weights(self, conv: Conv) -> list[int]:
        if conv.x.grid is None:
            return [self._constant(np.float32(a)) for a in (conv.weight[:, None], conv.bias)]
        weight, scale, bias = conv.integers()
        return [
            self._constant(weight[:, None], scale),
            self._constant(bias, scale * np.float32(conv.x.grid.scale)),
        ]

    def _reshape(self, node: Node, name: str | None, tensor: int, shape: Sequence[int]) -> int:
        return self._operator(node, name, "RESHAPE", [tensor, self._integers(*shape)], shape)

    def _integers(self, *values: Any) -> int:
        return self._constant(np.array(values, np.int32))

    def _operator(
        self,
        node: Node,
        name: str | None,
        kind: str,
        operands: list[int],
        shape: Sequence[int] = (),
        **options: dict,
    ) -> int:
        """Add an operator whose result stands for `node`, until a later one does."""
        code = getattr(schema.BuiltinOperator, kind), _version(kind, node)
        self.tensor_of[node] = self._activation(shape or (1, 1, *node.shape), node.grid, name)
        operator = _table(
            "Operator",
            opcodeIndex=self.codes.setdefault(code, len(self.codes)),
            inputs=operands,
            outputs=[self.tensor_of[node]],
        )
        for table, fields in options.items():
            operator.builtinOptionsType = getattr(schema.BuiltinOptions, table)
            operator.builtinOptions = _table(table, **fields)
        self.subgraph.operators.append(operator)
        return self.tensor_of[node]

    def _activation(self, shape: Sequence[int], grid: Grid | None, name: str | None) -> int:
        if grid is None:
            return self._tensor(shape, "float32", name)
        levels = _table("QuantizationParameters", scale=[grid.scale], zeroPoint=[grid.zero])
        return self._tensor(shape, "int8", name, quantization=levels)

    def _constant(self, array: Any, scale: np.ndarray | None = None) -> int:
        self.buffers.append(_AlignedBuffer(array.tobytes()))
        index = self._tensor(array.shape, array.dtype.name, None, buffer=len(self.buffers) - 1)
        if scale is not None:
            self.subgraph.tensors[index].quantization = _table(
                "QuantizationParameters", scale=scale, zeroPoint=np.zeros(len(scale), np.int64)
            )
        return index

    def _tensor(self, shape: Sequence[int], dtype: str, name: str | None, **fields: Any) -> int:
        index = len(self.subgraph.tensors)
        fields |= {"type": getattr(schema.TensorType, dtype.upper()), "shape": list(shape)}
        self.subgraph.tensors.append(_table("Tensor", name=name or f"t{index}", **fields))
        return index


def _version(kind: str, node: Node) -> int:
    if isinstance(node, Conv) and node.groups > 1:
        return 6
    int8 = node.grid or isinstance(node, Cast)
    return _INT8_VERSIONS.get(kind, 1) if int8 else 1


class _AlignedBuffer:
    """Runtimes read weights in place and expect 16-byte alignment, which BufferT does not give."""

    def __init__(self, data: bytes) -> None:
        self.data = data

    def Pack(self, builder: flatbuffers.Builder) -> int:
        builder.Prep(16, len(self.data))
        data = builder.CreateByteVector(self.data)
        schema.BufferStart(builder)
        schema.BufferAddData(builder, data)
        return int(schema.BufferEnd(builder))


def _table(kind: str, /, **fields: Any) -> Any:
    table = getattr(schema, f"{kind}T")()
    vars(table).update(fields)
    return table
