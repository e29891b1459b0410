"""Two rewrites of long convolutions over few channels, which runtimes are not tuned for.

Both cut the signal into blocks, and the kernel into one Toeplitz matrix for each block that it
reaches. `polyphase` multiplies by those matrices. `spectral` makes them diagonal first.
"""

from dataclasses import replace

import numpy as np

from lasear_export.graph import Conv, Feed, Graph, Interleave, Node, Reshape, Resize, rewrite

_BLOCKS = (1, 2, 4, 8, 16, 32, 64)
_SPECTRAL_OVERHEAD = 1.7  # its reordering between the products, measured on x86-64


def polyphase(graph: Graph) -> Graph:
    """Give each convolution of the waves enough channels for the kernels' vectors.

    With P successive samples of a wave as channels, one matrix product gives P successive results.
    """

    def rule(node: Node) -> Node:
        if not (isinstance(node, Conv) and isinstance(node.x, Feed) and node.x.block == 1):
            return node
        (outputs, taps, waves), steps = node.weight.shape, node.shape[0]
        phases = min((p for p in _BLOCKS if steps % p == 0), key=lambda p: _direct_cost(node, p))
        reach = _reach(node, phases)
        shifted = np.zeros((phases, outputs, reach * phases, waves))
        for phase in range(phases):
            shifted[phase, :, phase : phase + taps] = node.weight
        weight = shifted.reshape(phases * outputs, reach, phases, waves).swapaxes(2, 3)
        # A single wave is laid out row by row, so that the convolution is one plain product.
        span = reach if waves == 1 else 1
        feed = replace(node.x, block=phases, padding=-node.x.shape[0] % phases, span=span)
        rows = weight.reshape(len(weight), reach // span, -1)
        return Reshape(Conv(feed, rows, np.tile(node.bias, phases), node.relu), steps)

    return rewrite(graph, rule)


def spectral(graph: Graph) -> Graph:
    """Convolve several channels through the DFT of short blocks, where that is less work.

    A transform costs once per channel, and what is left per pair of channels is a few taps at each
    frequency. All three steps are convolutions. Only the middle one may become int8.
    """

    def rule(node: Node) -> Node:
        if not isinstance(node, Conv) or node.weight.shape[2] == 1:
            return node
        block = min(_BLOCKS, key=lambda block: _spectral_cost(node, block))
        if _SPECTRAL_OVERHEAD * _spectral_cost(node, block) > node.weight.size:
            return node
        return _through_dft(node, block)

    return rewrite(graph, rule)


def _through_dft(conv: Conv, block: int) -> Node:
    outputs, _, inputs = conv.weight.shape
    blocks_out = -(-conv.shape[0] // block)
    blocks_in = blocks_out + _reach(conv, block) - 1
    x = conv.x
    if isinstance(x, Feed):
        x = replace(x, block=block, padding=blocks_in * block - x.shape[0])
    else:
        x = Interleave(Reshape(_resized(x, blocks_in * block), blocks_in), block)

    # Each block is followed by as many zeros, so that the circular convolution does not wrap.
    dft = _packed_dft(np.eye(2 * block))
    forward, inverse = dft[:block].T[:, None], np.linalg.inv(dft)[:, :block].T[:, None]
    bias = np.outer(dft.sum(axis=0), conv.bias).ravel()

    x = Conv(Reshape(x, blocks_in * inputs), forward, np.zeros(2 * block), stays_float=True)
    x = Interleave(Reshape(x, blocks_in), inputs)  # channels: frequency, real or imaginary, input
    x = Conv(x, _frequency_weights(conv, block), bias)
    x = Reshape(Interleave(x, 2 * block), blocks_out * outputs)
    x = Conv(x, inverse, np.zeros(block), conv.relu, stays_float=True)
    x = Reshape(Interleave(Reshape(x, blocks_out), outputs), blocks_out * block)
    return _resized(x, conv.shape[0])


def _frequency_weights(conv: Conv, block: int) -> np.ndarray:
    """One group for each frequency, in which a 2 x 2 matrix stands for each complex factor."""
    (outputs, taps, inputs), reach = conv.weight.shape, _reach(conv, block)
    kernel = np.pad(conv.weight, [(0, 0), (0, (reach + 1) * block - taps), (0, 0)])
    # The first column of each circulant matrix. Taps below 0 wrap to the zeros just added.
    lags = block * np.arange(reach)[:, None] + np.r_[0:-block:-1, block:0:-1]
    spectra = _packed_dft(kernel[:, lags].swapaxes(2, 3))
    real, imaginary = (
        spectra[..., 0::2],
        spectra[..., 1::2],
    )  # (outputs, reach, inputs, frequencies)
    factors = np.array([[real, -imaginary], [imaginary, real]])
    # The first pair is two real bins, each with its own factor.
    factors[..., 0] = np.multiply.outer(np.eye(2), real[..., 0])
    factors[1, 1, ..., 0] = imaginary[..., 0]
    return factors.transpose(5, 0, 2, 3, 1, 4).reshape(2 * block * outputs, reach, 2 * inputs)


def _packed_dft(x: np.ndarray) -> np.ndarray:
    """As many reals as `x` has: (0 Hz, Nyquist), then (real, imaginary) of each bin between."""
    bins = np.fft.rfft(x)
    bins[..., 0] += 1j * bins[..., -1]
    return bins[..., :-1].copy().view(float)


def _resized(x: Node, steps: int) -> Node:
    return x if x.shape[0] == steps else Resize(x, steps)


def _reach(conv: Conv, block: int) -> int:
    """How many blocks of input one block of results reads."""
    return -(-(conv.weight.shape[1] + block - 1) // block)


def _direct_cost(conv: Conv, block: int) -> float:
    """Multiplications for each step of results, in kernels that take 8 inputs by 16 outputs."""
    outputs, _, inputs = conv.weight.shape
    reach = _reach(conv, block)
    taps, width = (1, reach * block) if inputs == 1 else (reach, inputs * block)
    # Starting on a tap costs about as much as four more inputs, and fetching it four more outputs.
    return taps * (_round_up(width, 8) + 4) * (_round_up(outputs * block, 16) + 4) / block


def _spectral_cost(conv: Conv, block: int) -> float:
    outputs, _, inputs = conv.weight.shape
    transforms = inputs * _round_up(2 * block, 16) + outputs * 2 * _round_up(block, 16)
    products = _reach(conv, block) * 2 * inputs * _round_up(2 * outputs, 16)
    return (transforms + products) * _round_up(conv.shape[0], block) / conv.shape[0]


def _round_up(count: int, multiple: int) -> int:
    return -(-count // multiple) * multiple
