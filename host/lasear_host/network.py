"""One module that is each of the paper's networks, by its design."""

from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn

from lasear.rig import Rig
from lasear_host.dataset import Dataset
from lasear_host.designs import Design
from lasear_host.layers import ConvBlock, Dropout, Norm, Projection


class Network(nn.Module):
    """Logits from (examples, waves, samples) windows and (examples, waves, bins) spectra.

    Waves run from oldest to newest. The hidden layers see the time branch, flattened as
    (channels, steps), and then the spectrum branch, flattened as (waves, values).
    """

    def __init__(self, design: Design, rig: Rig, classes: int) -> None:
        super().__init__()
        self.design, self.bins = design, design.bins(rig)
        waves, width = design.waves, 0

        self.time = nn.Sequential()  # Norm, ConvBlock..., Norm
        if design.convs:
            convs, steps = design.fitted_convs(rig.window_samples)
            self.time.append(Norm(waves * rig.window_samples))
            for inputs, conv in zip([waves, *(c.channels for c in convs)], convs, strict=False):
                self.time.append(ConvBlock(inputs, conv.channels, conv.kernel, conv.pool))
            width += convs[-1].channels * steps
            self.time.append(Norm(width))

        self.spectrum = nn.Sequential()  # Norm or Projection; then Conv1d and ReLU if it mixes
        if design.spectrum:
            bins = self.bins.stop - self.bins.start
            values = min(design.components or bins, bins)
            self.spectrum.append(
                Projection(bins, values) if design.components else Norm(waves * bins)
            )
            if design.mix:
                self.spectrum.extend([nn.Conv1d(waves, waves, 1), nn.ReLU()])
            width += waves * values

        self.head = nn.Sequential()  # Dropout, Linear, ReLU, ..., Dropout, Linear
        for inputs, outputs in pairwise((width, *design.hidden, classes)):
            self.head.extend([Dropout(design.dropout), nn.Linear(inputs, outputs), nn.ReLU()])
        del self.head[-1]

    def forward(self, windows: Tensor | None, spectra: Tensor | None) -> Tensor:
        """An input whose branch the design lacks may be None. Spectra span the rig's whole band."""
        branches = []
        if self.time:
            branches.append(self.time(windows).flatten(1))
        if self.spectrum:
            assert spectra is not None
            branches.append(self.spectrum(spectra[..., self.bins]).flatten(1))
        return self.head(torch.cat(branches, dim=1) if len(branches) > 1 else branches[0])

    def inputs(self, data: Dataset, runs: np.ndarray) -> tuple[Tensor | None, Tensor | None]:
        """The arguments of `forward` for some of `data.runs(design.span)`."""
        rows, device = runs[:, -self.design.waves :], next(self.parameters()).device
        return (
            torch.from_numpy(data.windows[rows]).to(device) if self.time else None,
            torch.from_numpy(self._spectra(data)[rows]).to(device) if self.spectrum else None,
        )

    def adapt(self, data: Dataset, runs: np.ndarray) -> None:
        """Fit what no gradient reaches, the units and principal components, on training runs."""
        rows = np.unique(runs[:, -self.design.waves :])
        few = rows[:: len(rows) // 1000 + 1]
        if self.time and isinstance(first := self.time[0], Norm):
            first.set_unit(torch.from_numpy(data.windows[few]))
        if self.spectrum and isinstance(first := self.spectrum[0], Norm):
            first.set_unit(torch.from_numpy(self._spectra(data)[few, self.bins]))
        if self.spectrum and isinstance(first := self.spectrum[0], Projection):
            first.fit(torch.from_numpy(self._spectra(data)[rows, self.bins]))

    @torch.no_grad()
    def log_probabilities(self, data: Dataset, runs: np.ndarray) -> np.ndarray:
        """(runs, classes), with dropout off and the norms fixed."""
        self.eval()
        parts = np.array_split(runs, len(runs) // 128 + 1)
        logits = torch.cat([self(*self.inputs(data, part)) for part in parts])
        return logits.log_softmax(dim=1).cpu().numpy()

    def _spectra(self, data: Dataset) -> np.ndarray:
        return data.paired_spectra if self.design.paired else data.spectra
