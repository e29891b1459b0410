"""The pipelines that peers.py times against lasear, each built from libraries alone.

All have `push(frame)`, which returns the logits, and `prepare()`. A peer too may use the time
between pulses: it ages its history then, inside the runtime's own input buffer.
"""

import copy
import os
import sys

import bottleneck
import numpy as np
import scipy.fft
import scipy.signal
import torch

from lasear.backends import BACKENDS
from lasear_export import rewrites
from lasear_export.graph import Conv, rewrite
from lasear_export.quantize import balance, quantize
from lasear_export.write_onnx import write_onnx
from lasear_export.write_tflite import write_tflite
from lasear_host.layers import ConvBlock

# Both libraries report their use over the network unless stopped.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
sys.modules["openvino_telemetry"] = None

import onnxruntime  # noqa: E402
import openvino  # noqa: E402

SEARCHED_FIRST = 2048  # samples; the rest of the frame only if the onset is not among them


class LibraryFrontEnd:
    """The fastest found: bottleneck's running median where the onset can be, and scipy.fft."""

    def __init__(self, rig, volts_per_count):
        self.rig, self.volts = rig, np.float32(volts_per_count)
        self.noise, self.length = rig.noise_samples, rig.window_samples
        self.bins = slice(rig.bins.start, rig.bins.stop)
        self.hamming = np.hamming(self.length).astype(np.float32)

    def window(self, frame):
        offset = np.float32(round(int(frame[: self.noise].sum()) / self.noise))
        onset = self.onset(frame[:SEARCHED_FIRST] - offset) or self.onset(frame - offset)
        return (frame[onset : onset + self.length] - offset) * self.volts

    def onset(self, x):
        kernel = self.rig.median_kernel
        median = bottleneck.move_median(np.abs(x, out=x), kernel, min_count=kernel)
        lag = kernel // 2  # a trailing median is the centred one, this much later
        threshold = self.rig.threshold_factor * median[kernel - 1 : self.noise + lag].max()
        return max(int((median > threshold).argmax()) - lag, 0)

    def spectrum(self, window):
        return np.abs(scipy.fft.rfft(window * self.hamming, overwrite_x=True)[self.bins])

    def push(self, frame):
        return self.spectrum(self.window(frame))

    def prepare(self):
        pass


class PaperFrontEnd(LibraryFrontEnd):
    """scipy.signal.medfilt over the whole frame."""

    def window(self, frame):
        x = frame - np.float32(round(frame[: self.noise].mean()))
        median = scipy.signal.medfilt(np.abs(x), self.rig.median_kernel)
        onset = (median > self.rig.threshold_factor * median[: self.noise].max()).argmax()
        return x[onset : onset + self.length] * self.volts


class Whole:
    """A front end, then the whole network over all its waves."""

    def __init__(self, front_end, runtime, waves):
        self.front_end, self.runtime = front_end, runtime
        self.inputs = {name: x.reshape(waves, -1) for name, x in runtime.inputs.items()}
        self.newest = {name: x[-1] for name, x in self.inputs.items()}
        self.previous = 0

    def push(self, frame):
        window = self.front_end.window(frame)
        for name, row in self.newest.items():
            if name == "window":
                row[:] = window
            elif name == "spectrum":
                row[:] = self.front_end.spectrum(window)
            else:
                row[:] = self.front_end.spectrum((window + self.previous) / 2)
                self.previous = window
        self.runtime.invoke()
        return self.runtime.outputs["logits"].tolist()

    def prepare(self):
        for x in self.inputs.values():
            flat = x.reshape(-1)  # NumPy copies an overlap of one dimension in place
            flat[: -x.shape[1]] = flat[x.shape[1] :]


class OnnxRuntime:
    """With bound buffers, so that a run copies nothing."""

    def __init__(self, model):
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
        binding, self.inputs, self.outputs = session.io_binding(), {}, {}
        for tensors, arrays, bind in (
            (session.get_inputs(), self.inputs, binding.bind_ortvalue_input),
            (session.get_outputs(), self.outputs, binding.bind_ortvalue_output),
        ):
            for tensor in tensors:
                array = np.zeros(tensor.shape, np.float32)
                bind(tensor.name, onnxruntime.OrtValue.ortvalue_from_numpy(array))
                arrays[tensor.name] = array.reshape(-1)
        self.invoke = lambda: session.run_with_iobinding(binding)


class OpenVino:
    def __init__(self, model):
        core = openvino.Core()
        settings = {
            "INFERENCE_NUM_THREADS": 1,
            "PERFORMANCE_HINT": "LATENCY",
            "ENABLE_CPU_PINNING": False,  # pinning would also bind the other pipelines' thread
        }
        compiled = core.compile_model(core.read_model(model), "CPU", settings)
        request = compiled.create_infer_request()
        self.inputs = {x.any_name: request.get_tensor(x).data.reshape(-1) for x in compiled.inputs}
        self.outputs = {"logits": request.get_output_tensor().data.reshape(-1)}
        for array in self.inputs.values():
            array[:] = 0
        self.invoke = lambda: request.infer(share_outputs=True)


class Torch:
    """The trained module itself, on torch.nn.Conv1d."""

    def __init__(self, network, sources):
        self.network = copy.deepcopy(network)
        for layer in self.network.modules():
            if isinstance(layer, ConvBlock):
                layer.through_fft = False
        self.inputs = {name: np.zeros_like(values[:1]) for name, values in sources.items()}
        self.tensors = [torch.from_numpy(self.inputs[name]) for name in ("window", "spectrum")]
        self.outputs = {}

    def invoke(self):
        with torch.inference_mode():
            self.outputs["logits"] = self.network(*self.tensors)[0]


class SevenBitConv(Conv):
    """Without VNNI, the fastest x86 kernels saturate on 8-bit weights; their makers advise 7."""

    def integers(self):
        weight, scale, bias = super().integers()
        return np.rint(weight / 2).astype(np.int8), 2 * scale, bias // 2


def runtimes(graph, sources, precision):
    """The whole network on each runtime, by name, with norms and PCA folded as in lasear."""
    graph = rewrites.fold(graph)
    if precision == "int8":
        graph = quantize(balance(graph, sources), sources)
    graph = rewrites.standalone(graph)
    onnx = write_onnx(rewrite(graph, lambda n: SevenBitConv(**vars(n)) if type(n) is Conv else n))
    return {
        f"LiteRT {precision}": BACKENDS["tflite-int8"].open(write_tflite(graph)),
        f"ONNX Runtime {precision}": OnnxRuntime(onnx),
        f"OpenVINO {precision}": OpenVino(onnx),
    }
