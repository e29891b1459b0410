"""The paper's training: Adam on cross-entropy, until validation accuracy stops improving."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import torch
from msgspec import Struct

from lasear.errors import LasearError
from lasear.progress import progress
from lasear_host.arrays import load_arrays, part, save_arrays, under
from lasear_host.dataset import Dataset
from lasear_host.designs import Design
from lasear_host.heap import reuse_freed_memory
from lasear_host.network import Network
from lasear_host.scores import balanced_accuracy, confusion_of
from lasear_host.splits import Split

PATIENCE = 10
MAX_EPOCHS = 300
EPOCHS_WITHOUT_VALIDATION = 30


class Epoch(Struct, frozen=True):
    loss: float
    validation_accuracy: float | None  # balanced; None where the split has no validation


def best_epoch(history: list[Epoch]) -> int:
    """The index of the first epoch with the best accuracy; without validation, of the last."""
    accuracies = [epoch.validation_accuracy for epoch in history]
    return len(history) - 1 if None in accuracies else int(np.argmax(np.array(accuracies)))


def training_runs(data: Dataset, span: int, rows: np.ndarray) -> np.ndarray:
    """The runs to train on, which must show every class."""
    runs = data.runs(span, rows)
    for label in np.setdiff1d(range(len(data.classes)), data.labels[runs[:, -1]]):
        raise LasearError(
            f"no training hole has {span} usable pulses of '{data.classes[label]}' in a row; "
            f"record longer holes, or choose fewer --waves"
        )
    return runs


def fit(
    data: Dataset,
    design: Design,
    split: Split,
    seed: int = 0,
    max_epochs: int = MAX_EPOCHS,
    checkpoint: Path | None = None,
    on_epoch: Callable[[list[Epoch]], None] | None = None,
) -> tuple[Network, list[Epoch]]:
    """Train on `split.train`, and return the network of the best epoch, on the CPU.

    Each epoch is saved to `checkpoint`. Training goes on from there, to the same result as without
    the interruption, because each epoch draws from a seed of its own.
    """
    train = training_runs(data, design.span, split.train)
    validation = data.runs(design.span, split.validation)
    if not len(validation):
        max_epochs = min(max_epochs, EPOCHS_WITHOUT_VALIDATION)

    with tuned_torch():
        torch.manual_seed(seed)
        network = Network(design, data.rig, len(data.classes))
        network.adapt(data, train)
        network.to("cuda" if torch.cuda.is_available() else "cpu")
        optimizer = torch.optim.Adam(network.parameters(), design.rate, fused=True)
        history, best = _resume(checkpoint, network, optimizer)

        for epoch in progress(range(len(history), max_epochs), design.name, unit="epoch"):
            if history and epoch - best_epoch(history) > PATIENCE:
                break
            rng = np.random.default_rng([seed, epoch])
            torch.manual_seed(rng.integers(2**63))
            loss = _train_epoch(network, optimizer, data, rng.permutation(train))
            accuracy = None
            if len(validation):
                answers = network.log_probabilities(data, validation)
                accuracy = accuracy_of(data, validation, answers)
            history.append(Epoch(loss, accuracy))
            if best_epoch(history) == epoch:
                best = weights_of(network)
            if checkpoint:
                _save(checkpoint, history, network, optimizer, best)
            if on_epoch:
                on_epoch(history)
    set_weights(network, best)
    return network.cpu().eval(), history


def accuracy_of(data: Dataset, runs: np.ndarray, log_probabilities: np.ndarray) -> float:
    truth, predicted = data.labels[runs[:, -1]], log_probabilities.argmax(axis=1)
    return balanced_accuracy(confusion_of(truth, predicted, len(data.classes)))


def weights_of(network: torch.nn.Module) -> dict[str, np.ndarray]:
    return {name: value.cpu().numpy().copy() for name, value in network.state_dict().items()}


def set_weights(network: torch.nn.Module, weights: Mapping[str, np.ndarray]) -> None:
    network.load_state_dict({name: torch.tensor(value) for name, value in weights.items()})


def _train_epoch(
    network: Network, optimizer: torch.optim.Optimizer, data: Dataset, runs: np.ndarray
) -> float:
    network.train()
    total = 0.0
    # Batches of even size, two or more: a tiny last one would jolt the norms' running statistics.
    batches = min(-(-len(runs) // network.design.batch), len(runs) // 2)
    for batch in np.array_split(runs, batches):
        logits = network(*network.inputs(data, batch))
        truth = torch.from_numpy(data.labels[batch[:, -1]]).to(logits.device)
        loss = torch.nn.functional.cross_entropy(logits, truth)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        total += loss.item()
    return min(total / batches, 1e30) if np.isfinite(total) else 1e30  # JSON has no infinity


def _save(
    path: Path,
    history: list[Epoch],
    network: Network,
    optimizer: torch.optim.Optimizer,
    best: dict[str, np.ndarray],
) -> None:
    arrays = under("best", best) | under("latest", weights_of(network))
    for index, moments in optimizer.state_dict()["state"].items():
        arrays |= under(f"adam/{index}", {name: value.cpu() for name, value in moments.items()})
    save_arrays(path, history, arrays)


def _resume(
    path: Path | None, network: Network, optimizer: torch.optim.Optimizer
) -> tuple[list[Epoch], dict[str, np.ndarray]]:
    if path is None or not path.exists():
        return [], {}
    history, arrays = load_arrays(path, list[Epoch])
    set_weights(network, part("latest", arrays))
    state = {
        index: {name: torch.tensor(value) for name, value in part(f"adam/{index}", arrays).items()}
        for index, _ in enumerate(network.parameters())
    }
    optimizer.load_state_dict(optimizer.state_dict() | {"state": state})
    return history, part("best", arrays)


@contextmanager
def tuned_torch() -> Iterator[None]:
    """Two settings that together halve an epoch on a CPU, and a random state of our own."""
    reuse_freed_memory()
    torch.set_flush_denormal(True)  # Adam's moments of dead units decay into slow denormals
    try:
        with torch.random.fork_rng():
            yield
    finally:
        torch.set_flush_denormal(False)
