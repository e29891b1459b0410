"""The paper's Grad-CAM: which frequencies a `cnn-fft` listens to."""

import numpy as np
import torch
from msgspec import Struct
from msgspec.structs import replace
from torch import nn

from lasear.errors import LasearError
from lasear_host.dataset import Dataset
from lasear_host.designs import BANDS, Design
from lasear_host.jobs import running
from lasear_host.network import Network
from lasear_host.pools import Workers
from lasear_host.scores import balanced_accuracy, confusion_of
from lasear_host.splits import Split, rotations
from lasear_host.training import fit, training_runs


class Gradients(Struct, frozen=True):
    """What one network showed on specimens that it was not trained on."""

    sums: list[float]  # one for each bin of the rig
    confusion: list[list[int]]


class Band(Struct, frozen=True):
    low_hz: float
    high_hz: float
    area: float  # its share of the area under the map


class Explanation(Struct, frozen=True):
    waves: int
    simulated: bool
    networks: int
    windows: int  # those classified correctly, on which the map rests
    balanced_accuracy: float
    chance: float
    bands: dict[str, Band]
    frequencies_hz: list[float]
    importance: list[float]  # at most 1


def gradients_of(network: Network, data: Dataset, rows: np.ndarray) -> Gradients:
    """The loss's gradient at the convolution's output, through ReLU, summed for each frequency."""
    runs = data.runs(network.design.span, rows)
    classes = len(data.classes)
    sums, confusion = np.zeros(len(data.rig.bins)), np.zeros((classes, classes), int)
    outputs: list[torch.Tensor] = []
    (conv,) = (layer for layer in network.spectrum if isinstance(layer, nn.Conv1d))
    network.eval()
    with conv.register_forward_hook(lambda _, __, output: outputs.append(output)):
        for start in range(0, len(runs), 256):
            batch = runs[start : start + 256]
            truth = torch.from_numpy(data.labels[batch[:, -1]])
            logits = network(*network.inputs(data, batch))
            right = logits.argmax(dim=1) == truth
            # In double precision, or a sure answer's loss would round to nothing.
            loss = nn.functional.cross_entropy(logits.double(), truth, reduction="sum")
            (gradient,) = torch.autograd.grad(loss, outputs.pop())  # (windows, waves, bins)
            sums[network.bins] += gradient[right].relu().sum(dim=(0, 1)).numpy()
            confusion += confusion_of(truth.numpy(), logits.argmax(dim=1).numpy(), classes)
    return Gradients(sums.tolist(), confusion.tolist())


def explain_split(
    data: Dataset, design: Design, split: Split, seed: int, max_epochs: int
) -> Gradients:
    return gradients_of(fit(data, design, split, seed, max_epochs)[0], data, split.test)


def explanation_of(data: Dataset, design: Design, found: list[Gradients]) -> Explanation:
    """The mean of the networks' maps, each of unit area: a less sure one has larger gradients."""
    maps = [np.array(one.sums) / sum(one.sums) for one in found if 0 < sum(one.sums) < np.inf]
    if not maps:
        raise LasearError(
            f"no unseen run of {design.span} pulses was classified correctly, so there is nothing "
            f"to explain; train for longer, or choose fewer --waves"
        )
    shares, confusion = np.mean(maps, axis=0), np.sum([one.confusion for one in found], axis=0)
    frequencies_hz = np.array(data.rig.bins) * data.rig.bin_hz
    bands = {}
    for name in BANDS:
        bins = replace(design, band=name).bins(data.rig)
        low_hz, high_hz = frequencies_hz[[bins.start, bins.stop - 1]].tolist()
        bands[name] = Band(low_hz, high_hz, float(shares[bins].sum()))
    return Explanation(
        waves=design.waves,
        simulated=data.simulated,
        networks=len(maps),
        windows=int(confusion.trace()),
        balanced_accuracy=balanced_accuracy(confusion),
        chance=1 / int(np.count_nonzero(confusion.sum(axis=1))),
        bands=bands,
        frequencies_hz=frequencies_hz.tolist(),
        importance=(shares / shares.max()).tolist(),
    )


def explain_recording(
    data: Dataset, design: Design, workers: Workers, seed: int, max_epochs: int, group_by: str
) -> Explanation:
    """Train a network for each fold, and explain each on its test specimens."""
    splits = rotations(data, group_by)
    for split in splits:
        training_runs(data, design.span, split.train)
    with workers.open(data, [design]) as pool, running(data, pool, None, len(splits)) as runner:
        tickets = [runner.submit(explain_split, design, one, seed, max_epochs) for one in splits]
        return explanation_of(data, design, [runner.result(ticket) for ticket in tickets])
