"""The default model: a small network judges each pulse alone, and the evidence is added up.

The network is a linear discriminant beside one hidden layer. The discriminant is exact and steady
from few specimens; the hidden layer, trained apart, adds what is not linear.
"""

from dataclasses import dataclass

import numpy as np
import torch
from msgspec import structs
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax
from torch import Tensor, nn

from lasear.features import Features
from lasear.novelty import Novelty
from lasear.rig import Rig
from lasear_host.dataset import Dataset
from lasear_host.designs import Design
from lasear_host.jitter import jittered
from lasear_host.layers import Dropout
from lasear_host.novelty import cues_of, fit_novelty, usual_limits
from lasear_host.training import Epoch, training_runs, tuned_torch

BETWEEN_SPECIMENS = 3.0  # their differences count this much extra: more pulses do not average them
SHRINKAGE = 0.3  # of the discriminant's covariance, towards a sphere
FEATURE_NOISE = 0.8  # added in training, in standard deviations
WEIGHT_DECAY = 0.1
MOST_STEPS = 500
MOST_EPOCHS = 20
_NOISE_ROWS = 2048  # drawn once: fresh noise for each step would double its cost


class SequentialNetwork(nn.Module):
    """Logits of single pulses, from their features."""

    mean: Tensor
    gain: Tensor
    evidence_weights: Tensor  # [n - 1] turns a sum of n pulses' logits into calibrated ones

    def __init__(self, design: Design, rig: Rig, classes: int) -> None:
        super().__init__()
        assert design.features
        self.design, self.features = design, Features(rig, design.features)
        count, (width,) = self.features.count, design.hidden
        self.register_buffer("mean", torch.zeros(count))
        self.register_buffer("gain", torch.ones(count))
        self.register_buffer("evidence_weights", torch.ones(design.waves))
        self.linear = nn.Linear(count, classes)
        self.hidden, self.out = nn.Linear(count, width), nn.Linear(width, classes)
        self.novelty: Novelty

    def forward(self, features: Tensor) -> Tensor:
        x = (features - self.mean) * self.gain
        return self.linear(x) + self.out(self.hidden(x).relu())

    @torch.no_grad()
    def logits(self, features: np.ndarray) -> np.ndarray:
        return self(torch.from_numpy(features)).numpy()

    def judge(self, data: Dataset, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For some rows, the (rows, classes) logits and which of them are unknown sounds."""
        features = np.concatenate(
            [self.features.of(data.windows[part]) for part in _parts(rows)], dtype=np.float32
        )
        unknown = self.novelty.beyond(cues_of(self.novelty, features, data.noises_v[rows]))
        return self.logits(features), unknown

    def log_probabilities(self, data: Dataset, runs: np.ndarray) -> np.ndarray:
        """(runs, classes), as `Classifier` gives them: an earlier unknown pulse counts as none."""
        rows, places = np.unique(runs, return_inverse=True)
        places = places.reshape(runs.shape)
        logits, unknown = self.judge(data, rows)
        total = logits[places[:, -1]] + (logits * ~unknown[:, None])[places[:, :-1]].sum(axis=1)
        return log_softmax(total * self.evidence_weights[runs.shape[1] - 1].item(), axis=1)


@dataclass(frozen=True)
class Fitted:
    network: SequentialNetwork
    history: list[Epoch]
    held_out: np.ndarray  # (rows, classes) log probabilities of single pulses; NaN if unknown


def fit(
    data: Dataset,
    design: Design,
    final: np.ndarray,
    holdouts: list[tuple[np.ndarray, np.ndarray]],
    seed: int,
    max_epochs: int,
) -> Fitted:
    """Train on the rows `final`, and calibrate on specimens unseen by the network that judged them.

    Each holdout is a pair of masks: a network of its own trains on the first and judges the second.
    """
    assert design.features
    features = Features(data.rig, design.features)
    plain = features.of(data.windows)
    rng = np.random.default_rng(seed)
    varied = np.concatenate(
        [
            features.of(jittered(data.windows[part], data.rig, rng))
            for part in _parts(range(len(data)))
        ]
    )

    def trained(rows: np.ndarray) -> tuple[SequentialNetwork, list[Epoch]]:
        pulses = training_runs(data, 1, rows)[:, 0]
        with tuned_torch():
            torch.manual_seed(seed)
            return _train(data, design, pulses, plain[pulses], varied[pulses], max_epochs)

    network, history = trained(final)
    logits, cues = np.zeros((len(data), len(data.classes))), np.zeros((len(data), 4))
    judged = np.zeros(len(data), bool)
    cues[final] = cues_of(network.novelty, plain[final], data.noises_v[final])
    for train, held in holdouts:
        judge = network if np.array_equal(train, final) else trained(train)[0]
        logits[held] = judge.logits(plain[held])
        cues[held] = cues_of(judge.novelty, plain[held], data.noises_v[held])
        judged |= held

    limits = usual_limits(*(cues[data.runs(1, rows)[:, 0]] for rows in (judged, judged | final)))
    network.novelty = structs.replace(network.novelty, limits=limits)
    weights = _evidence_weights(data, logits, judged, design.waves)
    network.evidence_weights.copy_(torch.tensor(weights))
    held_out = log_softmax(logits * weights[0], axis=1)
    held_out[network.novelty.beyond(cues)] = np.nan
    return Fitted(network, history, held_out)


def _train(
    data: Dataset,
    design: Design,
    pulses: np.ndarray,
    plain: np.ndarray,
    varied: np.ndarray,
    max_epochs: int,
) -> tuple[SequentialNetwork, list[Epoch]]:
    network = SequentialNetwork(design, data.rig, len(data.classes))
    network.novelty = fit_novelty(np.concatenate([plain, varied]))
    network.mean.copy_(torch.from_numpy(plain.mean(axis=0)))
    network.gain.copy_(torch.from_numpy(1 / (plain.std(axis=0) + 1e-2)))
    x = (torch.from_numpy(np.concatenate([plain, varied])) - network.mean) * network.gain
    labels = torch.from_numpy(np.tile(data.labels[pulses], 2))
    cells, shares = _cells(data, pulses)
    weights = torch.from_numpy(np.tile(shares, 2) / 2).float()
    _fit_discriminant(network.linear, x, labels, torch.from_numpy(np.tile(cells, 2)), weights)

    epoch_steps = -(-len(x) // design.batch)
    steps = min(min(max_epochs, MOST_EPOCHS) * epoch_steps, MOST_STEPS)
    layers = nn.Sequential(network.hidden, nn.ReLU(), Dropout(design.dropout), network.out)
    optimizer = torch.optim.AdamW(layers.parameters(), weight_decay=WEIGHT_DECAY, fused=True)
    draws = torch.multinomial(weights, steps * design.batch, replacement=True).view(steps, -1)
    noise = FEATURE_NOISE * torch.randn(_NOISE_ROWS + design.batch, x.shape[1])
    losses = torch.zeros(steps)
    for step, batch in enumerate(draws):
        optimizer.param_groups[0]["lr"] = design.rate * (1 - step / steps)
        noisy = x[batch] + noise[step * 7 % _NOISE_ROWS :][: design.batch]
        loss = nn.functional.cross_entropy(layers(noisy), labels[batch])
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses[step] = loss.detach()
    return network.eval(), [Epoch(part.mean().item(), None) for part in losses.split(epoch_steps)]


def _cells(data: Dataset, pulses: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each pulse's cell, a tissue of one specimen, and its weight.

    The weights sum to 1. Classes count alike, and within them a cell by the root of its pulses.
    """
    labels = data.labels[pulses]
    specimens = np.unique(data.specimens[pulses], return_inverse=True)[1]
    cells = np.unique(specimens * len(data.classes) + labels, return_inverse=True)[1]
    weights = np.bincount(cells)[cells] ** -0.5
    return cells, weights / np.bincount(labels, weights)[labels] / len(data.classes)


@torch.no_grad()
def _fit_discriminant(
    linear: nn.Linear, x: Tensor, labels: Tensor, cells: Tensor, weights: Tensor
) -> None:
    def means_by(groups: Tensor, values: Tensor) -> tuple[Tensor, Tensor]:
        totals = torch.bincount(groups, weights)[:, None]
        sums = torch.zeros(len(totals), x.shape[1]).index_add(0, groups, values * weights[:, None])
        return sums / totals, totals

    means, _ = means_by(labels, x)
    residuals = x - means[labels]
    offsets, totals = means_by(cells, residuals)
    between = offsets.T @ (offsets * totals)
    covariance = ((residuals.T * weights) @ residuals + BETWEEN_SPECIMENS * between).double()
    sphere = (covariance.diag().mean() + 1e-6) * torch.eye(len(covariance))
    shrunk = (1 - SHRINKAGE) * covariance + SHRINKAGE * sphere
    linear.weight.copy_(torch.linalg.solve(shrunk, means.double().T).T)
    linear.bias.copy_(-0.5 * (linear.weight * means).sum(dim=1))


def _evidence_weights(
    data: Dataset, logits: np.ndarray, rows: np.ndarray, waves: int
) -> list[float]:
    """For each number of pulses, the factor on their summed logits that makes probabilities honest.

    Pulses of one hole err together, so n of them are worth far less than n times one.
    """
    weights: list[float] = []
    for count in range(1, waves + 1):
        runs = data.runs(count, rows)
        if count == 1 or len(np.unique(data.labels[runs[:, -1]])) == len(data.classes):
            weights.append(_temper(logits[runs].sum(axis=1), data.labels[runs[:, -1]]))
        else:  # no hole is long enough to tell, so further pulses claim no more certainty
            weights.append(weights[-1] * (count - 1) / count)
    return weights


def _temper(logits: np.ndarray, labels: np.ndarray) -> float:
    """The factor with the least class-balanced log loss."""
    shares = 1 / np.bincount(labels)[labels]
    # As in Platt's scaling, no label is quite certain: without errors the factor would run away.
    doubt = 1 / (len(labels) + 2)

    def loss(log_factor: float) -> float:
        logs = log_softmax(logits * np.exp(log_factor), axis=1)
        truth = logs[np.arange(len(labels)), labels]
        return -shares @ ((1 - doubt) * truth + doubt * logs.mean(axis=1))

    found = minimize_scalar(loss, bounds=(-12, 3), method="bounded", options={"xatol": 0.01})
    return float(np.exp(found.x))


def _parts(rows: np.ndarray | range) -> list[np.ndarray]:
    """Few enough windows at a time to stay in cache."""
    return np.array_split(rows, len(rows) // 64 + 1)
