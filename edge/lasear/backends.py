"""The runtimes behind one small interface: buffers that stay put, and a call that runs them."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import import_module
from types import ModuleType
from typing import Any, NamedTuple, Protocol

import numpy as np

from lasear.errors import LasearError
from lasear.native import ffi


class Backend(NamedTuple):
    format: str
    precision: str
    provider: str = "CPUExecutionProvider"

    def open(self, graph: bytes) -> "Session":
        try:
            with _quiet():
                return _LiteRT(graph) if self.format == "tflite" else _Onnx(graph, self.provider)
        except (LasearError, ModuleNotFoundError):
            raise
        except Exception as error:  # ONNX Runtime's errors have no narrower class in common
            raise LasearError(
                f"the {self.format} runtime cannot load this model ({error}); upgrade it, or "
                "choose another back end"
            ) from error


CPU_BACKENDS = {
    f"{format}-{precision}": Backend(format, precision)
    for format in ("tflite", "onnx")
    for precision in ("int8", "float")
}
BACKENDS = CPU_BACKENDS | {
    "onnx-cuda": Backend("onnx", "float", "CUDAExecutionProvider"),
    "onnx-tensorrt": Backend("onnx", "float", "TensorrtExecutionProvider"),
}


def backend_named(name: str) -> Backend:
    if name not in BACKENDS:
        raise LasearError(f"there is no back end {name!r}; choose from {', '.join(BACKENDS)}")
    return BACKENDS[name]


class Session(Protocol):
    """One loaded graph, on one thread. Its flat buffers are valid while the session lives."""

    inputs: dict[str, np.ndarray]
    outputs: dict[str, np.ndarray]
    invoke: Callable[[], None]


class _LiteRT:
    def __init__(self, graph: bytes) -> None:
        self._interpreter = _tflite_runtime().Interpreter(model_content=graph, num_threads=1)
        self._interpreter.allocate_tensors()
        self.inputs = self._buffers(self._interpreter.get_input_details())
        self.outputs = self._buffers(self._interpreter.get_output_details())
        self.invoke = self._interpreter.invoke
        self.invoke()  # the first run allocates, and may log

    def _buffers(self, tensors: list[dict[str, Any]]) -> dict[str, np.ndarray]:
        # The interpreter refuses to run while one of its own views exists, in case a resize moves
        # the memory. No shape here ever changes, so views made from the addresses stay valid.
        buffers = {}
        for tensor in tensors:
            view = self._interpreter.tensor(tensor["index"])()
            view.fill(0)
            memory = ffi.buffer(ffi.cast("char *", view.ctypes.data), view.nbytes)
            buffers[tensor["name"]] = np.frombuffer(memory, view.dtype)
        return buffers


def _tflite_runtime() -> ModuleType:
    try:
        return import_module("ai_edge_litert.interpreter")
    except ModuleNotFoundError:
        try:
            older = import_module("tflite_runtime.interpreter")
        except ModuleNotFoundError:
            raise LasearError(
                "no TFLite runtime is installed: pip install ai-edge-litert"
            ) from None
        if not np.__version__.startswith("1."):
            raise LasearError(
                f'tflite-runtime cannot use NumPy {np.__version__}: pip install "numpy<2"'
            ) from None
    return older


class _Onnx:
    def __init__(self, graph: bytes, provider: str) -> None:
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # a board reports to no one
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.log_severity_level = 4
        # Without this, int8 sums saturate at 16 bits on x86 processors that lack VNNI.
        options.add_session_config_entry("session.x64quantprecision", "1")
        session = None
        if provider in onnxruntime.get_available_providers():
            session = onnxruntime.InferenceSession(graph, options, [provider])
        # A provider whose libraries are missing is replaced by the CPU with only a log line.
        if session is None or provider not in session.get_providers():
            raise LasearError(
                f"this ONNX Runtime cannot start its {provider}; install the onnxruntime-gpu built "
                "for this machine's CUDA, or choose another back end"
            )
        session.disable_fallback()
        self._run = session.run
        self._feeds = _arrays(session.get_inputs())
        self.inputs = {name: array.reshape(-1) for name, array in self._feeds.items()}
        self.outputs = {name: a.reshape(-1) for name, a in _arrays(session.get_outputs()).items()}
        self.invoke: Callable[[], None] = self._invoke
        self.invoke()

    def _invoke(self) -> None:
        for output, value in zip(self.outputs.values(), self._run(None, self._feeds), strict=True):
            output[:] = value.ravel()


def _arrays(tensors: list[Any]) -> dict[str, np.ndarray]:
    types = {"tensor(float)": np.float32, "tensor(int8)": np.int8}
    return {tensor.name: np.zeros(tensor.shape, types[tensor.type]) for tensor in tensors}


@contextmanager
def _quiet() -> Iterator[None]:
    """Drop what the runtimes print from C++ as they start; LiteRT has no setting for it."""
    sys.stderr.flush()
    with open(os.dup(2), "wb") as original, open(os.devnull, "wb") as sink:  # noqa: PTH123
        os.dup2(sink.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(original.fileno(), 2)
