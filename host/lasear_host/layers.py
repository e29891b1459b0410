"""The layers of the paper's networks, where torch's own are slow or depend on the unit."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.fft import irfft, rfft

from lasear.rig import fft_length

# On a CPU, this many floats at a time stay in cache from one transform to the next.
_CHUNK_FLOATS = 1 << 19
_SHORTEST_FFT_KERNEL = 16


class Norm(nn.BatchNorm1d):
    """A batch norm with a feature for each value of its input, of whatever shape."""

    unit: Tensor  # a typical spread of the input

    def __init__(self, features: int) -> None:
        super().__init__(features)
        self.register_buffer("unit", torch.ones(()))

    def set_unit(self, examples: Tensor) -> None:
        """Make epsilon and the starting variance relative, so volts and counts train alike."""
        assert self.running_var is not None
        self.unit.fill_(examples.std(dim=0).median().item() or 1.0)
        self.running_var.fill_(self.unit**2)

    def forward(self, x: Tensor) -> Tensor:
        eps = self.eps * self.unit.item() ** 2
        return nn.functional.batch_norm(
            x.flatten(1), self.running_mean, self.running_var, self.weight, self.bias,
            training=self.training, eps=eps,
        ).view_as(x)  # fmt: skip

    def gain_and_bias(self) -> tuple[Tensor, Tensor]:
        """The flat (gain, bias) that this layer applies after training."""
        assert self.running_mean is not None and self.running_var is not None
        gain = self.weight / (self.running_var + self.eps * self.unit**2).sqrt()
        return gain.detach(), (self.bias - gain * self.running_mean).detach()


class Projection(nn.Module):
    """Principal components, scaled together to a total variance of 1: `(x - mean) @ axes`."""

    mean: Tensor
    axes: Tensor

    def __init__(self, features: int, components: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(features))
        self.register_buffer("axes", torch.zeros(features, components))

    def fit(self, examples: Tensor) -> None:
        variances, axes = torch.linalg.eigh(torch.atleast_2d(examples.double().T.cov()))
        self.mean.copy_(examples.mean(dim=0))
        self.axes.copy_(axes.flip(1)[:, : self.axes.shape[1]] / variances.sum().sqrt())

    def forward(self, x: Tensor) -> Tensor:
        return (x - self.mean) @ self.axes


class Dropout(nn.Dropout):
    """Draws 16 bits a value, which on a CPU is several times faster than torch's draw."""

    def forward(self, x: Tensor) -> Tensor:
        if not self.training or not self.p:
            return x
        words = torch.empty(x.numel() // 4 + 1, dtype=torch.int64, device=x.device)
        draws = words.random_(-(2**63), None).view(torch.int16)[: x.numel()].view_as(x)
        return x * draws.ge_(int(self.p * 2**16) - 2**15).to(x.dtype).mul_(1 / (1 - self.p))


class ConvBlock(nn.Module):
    """Conv1d, ReLU and MaxPool1d. A long kernel goes through the FFT, to the same result."""

    def __init__(self, inputs: int, outputs: int, kernel: int, pool: int) -> None:
        super().__init__()
        self.conv, self.pool = nn.Conv1d(inputs, outputs, kernel), pool
        self.through_fft = kernel >= _SHORTEST_FFT_KERNEL

    def forward(self, x: Tensor) -> Tensor:
        if not self.through_fft:
            return nn.functional.max_pool1d(self.conv(x).relu(), self.pool)
        # The bias and the ReLU commute with the maximum, and cost far less after it.
        assert self.conv.bias is not None
        pooled = _PooledCorrelation.apply(x, self.conv.weight, self.pool)
        return (pooled + self.conv.bias[:, None]).relu()


class _PooledCorrelation(torch.autograd.Function):
    """max_pool1d(conv1d(x, weight)). At each frequency the convolution is one matrix product.

    Autograd could derive the backward pass, but with complex transforms of twice the size.
    """

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, pool: int) -> Tensor:
        samples, kernel = x.shape[2], weight.shape[2]
        size = next(n for n in range(samples, 2 * samples + 1) if fft_length(n) == n)
        steps = (samples - kernel + 1) // pool
        chunk = len(x) if x.is_cuda else max(_CHUNK_FLOATS // (size * max(weight.shape[:2])), 1)
        filters = _spectra(weight, size)  # (frequencies, outputs, inputs)
        correlate = filters.mH.contiguous().resolve_conj()
        pooled, ctx.chunks = [], []
        for part in x.split(chunk):
            spectra = _spectra(part, size)  # (frequencies, examples, inputs)
            full = _waves(spectra @ correlate, size)
            largest, where = full[..., : steps * pool].unflatten(2, (steps, pool)).max(dim=3)
            pooled.append(largest)
            ctx.chunks.append((spectra, where + torch.arange(steps, device=x.device) * pool))
        ctx.filters, ctx.sizes = filters, (size, samples, kernel, chunk)
        return torch.cat(pooled)

    @staticmethod
    def backward(ctx: Any, *pooled_grads: Tensor) -> tuple[Tensor, Tensor, None]:
        (pooled_grad,), (size, samples, kernel, chunk) = pooled_grads, ctx.sizes
        x_grad = pooled_grad.new_empty(len(pooled_grad), ctx.filters.shape[2], samples)
        filter_grad = torch.zeros_like(ctx.filters)
        parts = zip(ctx.chunks, pooled_grad.split(chunk), x_grad.split(chunk), strict=True)
        for (spectra, where), part, out in parts:
            grad = _spectra(part.new_zeros(*part.shape[:2], size).scatter_(2, where, part), size)
            out.copy_(_waves(grad @ ctx.filters, size)[..., :samples])
            filter_grad.baddbmm_(grad.mH, spectra)
        del ctx.chunks
        return x_grad, _waves(filter_grad, size)[..., :kernel], None


def _spectra(waves: Tensor, size: int) -> Tensor:
    """(a, b, samples) to (frequencies, a, b). Transposing in two dimensions is the quick way."""
    return rfft(waves, size).flatten(0, 1).T.contiguous().unflatten(1, waves.shape[:2])


def _waves(spectra: Tensor, size: int) -> Tensor:
    return irfft(spectra.flatten(1).T.contiguous(), size).unflatten(0, spectra.shape[1:])
