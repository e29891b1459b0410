"""From a network's graph to files: the parts of a model file, or plain ones for other tools."""

from collections.abc import Mapping

import numpy as np

from lasear import modelfile
from lasear_export import rewrites
from lasear_export.convolutions import polyphase, spectral
from lasear_export.graph import Feed, Graph
from lasear_export.quantize import InFloat, balance, quantize, whiten
from lasear_export.write_onnx import write_onnx
from lasear_export.write_tflite import write_tflite

Sources = Mapping[str, np.ndarray]  # calibration windows, as `graph.evaluate` takes them


def tuned_parts(
    graph: Graph, sources: Sources, in_float: InFloat
) -> tuple[dict[str, list[modelfile.Feed]], dict[str, bytes | np.ndarray]]:
    """The feeds of each stage, for the manifest, and every back end's graphs and input norms."""
    lean = rewrites.trim(rewrites.fold(graph))
    int8 = whiten(tuned(balance(lean, sources)), sources)
    int8 = quantize(int8, sources, also=in_float)
    versions = {"float": tuned(lean), "int8": int8}
    feeds, parts = {}, dict[str, bytes | np.ndarray]()
    for precision, version in versions.items():
        for stage, part in rewrites.stages(version).items():
            parts[f"{precision}/{stage}.tflite"] = write_tflite(part)
            parts[f"{precision}/{stage}.onnx"] = write_onnx(part)
            feeds[stage] = [_layout(feed) for feed in rewrites.feeds(part)]
            for feed in rewrites.feeds(part):
                parts[f"{precision}/{stage}.{feed.source}"] = _norm(feed)
    return feeds, parts


def plain_files(graph: Graph, sources: Sources, description: str) -> dict[str, bytes]:
    """The whole network with its norms inside, by file name. The int8 ONNX suits TensorRT."""
    folded = rewrites.fold(graph)
    balanced = balance(folded, sources)
    exact = rewrites.standalone(folded)
    int8 = rewrites.standalone(quantize(balanced, sources))
    symmetric = rewrites.standalone(quantize(balanced, sources, symmetric=True))
    return {
        "float.onnx": write_onnx(exact, description),
        "float.tflite": write_tflite(exact, description),
        "int8.onnx": write_onnx(symmetric, description, float_bias=True),
        "int8.tflite": write_tflite(int8, description),
    }


def tuned(graph: Graph) -> Graph:
    return rewrites.widen_pools(polyphase(spectral(rewrites.split(graph))))


def _layout(feed: Feed) -> modelfile.Feed:
    waves, length = feed.gain.shape
    steps = (length + feed.padding) // feed.block
    return modelfile.Feed(feed.source, feed.start, length, waves, steps, feed.block, feed.span)


def _norm(feed: Feed) -> np.ndarray:
    """(gain, bias) in the order of the graph's input; for int8, in units of its integers."""
    gain, bias = feed.arrange(feed.gain), feed.arrange(feed.bias)
    if feed.grid:
        gain, bias = gain / feed.grid.scale, bias / feed.grid.scale + feed.grid.zero
    return np.array([gain, bias], np.float32)
