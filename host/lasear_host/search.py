"""The paper's search of its Table I, on Optuna.

The sampler and the pruner of trial k see exactly the results of trials 0 to k - lag, whichever
others have finished. So trials run side by side and the search still repeats exactly, and to resume
it is to repeat it with the finished trials kept.
"""

import math
import warnings
from collections import deque
from pathlib import Path

import numpy as np
import optuna
from msgspec import Struct
from msgspec.structs import replace
from optuna.distributions import BaseDistribution, FloatDistribution, IntDistribution
from optuna.trial import TrialState

from lasear.errors import LasearError
from lasear_host.dataset import Dataset
from lasear_host.designs import PAPER, Conv, Design
from lasear_host.jobs import Ticket, running
from lasear_host.pools import Workers
from lasear_host.splits import Split, rotations
from lasear_host.training import Epoch, fit, training_runs

LEAST_LAG = 16
RANDOM_TRIALS = 10
UNPRUNED_TRIALS = 4  # a median needs this many finished trials
UNPRUNED_EPOCHS = 5

# Sizes are searched by their exponents, so that the sampler knows which are neighbours.
_LINEAR: dict[str, BaseDistribution] = {
    "log10_rate": IntDistribution(-5, -1),
    "log2_batch": IntDistribution(4, 10),
    "layers": IntDistribution(1, 5),
    "log2_neurons": IntDistribution(4, 10),
    "dropout": FloatDistribution(0, 0.5),
}
_CONVOLUTIONS: dict[str, BaseDistribution] = {
    "convs": IntDistribution(1, 5),
    "log2_kernel": IntDistribution(1, 8),
    "channels": IntDistribution(1, 10),
    "log2_pool": IntDistribution(1, 7),
}
_COMPONENTS: dict[str, BaseDistribution] = {"components": IntDistribution(3, 380)}


class Trial(Struct, frozen=True):
    design: Design
    accuracies: list[float]  # on the validation specimens: the best so far, at each epoch
    pruned: bool


class Tuned(Struct, frozen=True, kw_only=True):
    """The file that `lasear tune` writes."""

    format_version: int = 1
    design: Design
    validation_accuracy: float
    steered_by: list[str]  # the specimens that trained or validated a trial
    test_specimens: list[str]
    data_digest: str
    simulated: bool
    seed: int
    lag: int
    max_epochs: int
    group_by: str
    trials: list[Trial]


def space_of(base: Design) -> dict[str, BaseDistribution]:
    """The rows of Table I that apply to a network."""
    return (
        _LINEAR | (_CONVOLUTIONS if base.convs else {}) | (_COMPONENTS if base.components else {})
    )


def design_at(base: Design, point: dict) -> Design:
    """Each convolution has twice the channels of the one before, as in the paper's `cnn-time`."""
    return replace(
        base,
        rate=10.0 ** point["log10_rate"],
        batch=2 ** point["log2_batch"],
        hidden=(2 ** point["log2_neurons"],) * point["layers"],
        dropout=round(point["dropout"], 4),
        convs=tuple(
            Conv(point["channels"] << layer, 2 ** point["log2_kernel"], 2 ** point["log2_pool"])
            for layer in range(point.get("convs", 0))
        ),
        components=point.get("components"),
    )


def point_near(design: Design) -> dict:
    first = design.convs[0] if design.convs else Conv(1, 1, 1)
    wanted: dict = {
        "log10_rate": round(math.log10(design.rate)),
        "log2_batch": round(math.log2(design.batch)),
        "layers": len(design.hidden),
        "log2_neurons": round(math.log2(max(design.hidden, default=1))),
        "dropout": design.dropout,
        "convs": len(design.convs),
        "log2_kernel": round(math.log2(first.kernel)),
        "channels": first.channels,
        "log2_pool": round(math.log2(first.pool)),
        "components": design.components,
    }
    space: dict = space_of(design)
    return {name: min(max(wanted[name], row.low), row.high) for name, row in space.items()}


def tune(
    data: Dataset,
    base: Design,
    workers: Workers,
    folder: Path,
    *,
    trials: int,
    max_epochs: int,
    seed: int = 0,
    group_by: str = "specimen",
    lag: int | None = None,
) -> Tuned:
    """Search on the first rotation, from `base` itself. Finished trials are kept in `folder`."""
    if base.features:
        raise LasearError(
            f"the search is of the paper's networks, and {base.name} is not one; choose "
            f"{', '.join(PAPER)}"
        )
    rotation = rotations(data, group_by)[0]
    training_runs(data, base.span, rotation.train)
    if not rotation.validation.any():
        raise LasearError(
            f"too few specimens to tune: it takes 3 or more groups by {group_by} of every class, "
            f"to train, to validate and to stay unseen"
        )
    if not len(data.runs(base.span, rotation.validation)):
        raise LasearError(f"no validation hole has {base.span} usable pulses; choose fewer --waves")
    split = Split(rotation.train, rotation.validation, test=np.zeros(len(data), bool))

    space: dict = space_of(base)
    largest = design_at(base, {name: row.high for name, row in space.items()})
    study = _new_study(seed)
    study.enqueue_trial(point_near(base))
    finished: list[Trial] = []
    started: deque[tuple[optuna.Trial, Ticket[Trial]]] = deque()
    with workers.open(data, [largest]) as pool, running(data, pool, folder, trials) as runner:
        lag = lag or max(LEAST_LAG, pool.size())
        while len(finished) < trials:
            while len(started) < min(lag, trials - len(finished)):
                asked = study.ask(space)
                peers = [trial.accuracies for trial in finished if not trial.pruned]
                design = design_at(base, asked.params)
                ticket = runner.submit(run_trial, design, split, seed, max_epochs, peers)
                started.append((asked, ticket))
            asked, ticket = started.popleft()
            finished.append(runner.result(ticket))
            _tell(study, asked, finished[-1])

    best = max((trial for trial in finished if not trial.pruned), key=lambda t: t.accuracies[-1])
    return Tuned(
        design=best.design,
        validation_accuracy=best.accuracies[-1],
        steered_by=np.unique(data.specimens[split.train | split.validation]).tolist(),
        test_specimens=np.unique(data.specimens[rotation.test]).tolist(),
        data_digest=data.digest,
        simulated=data.simulated,
        seed=seed,
        lag=lag,
        max_epochs=max_epochs,
        group_by=group_by,
        trials=finished,
    )


def run_trial(
    data: Dataset,
    design: Design,
    split: Split,
    seed: int,
    max_epochs: int,
    peers: list[list[float]],
) -> Trial:
    """Train until the design falls behind the median of its finished peers at the same epoch.

    The peers come with the job, so that workers need no common database or file system.
    """
    study = _new_study(seed)
    longest = max(map(len, peers), default=0)
    for peer in peers:  # one that stopped early keeps its best, and goes on counting
        curve = dict(enumerate(peer + peer[-1:] * (longest - len(peer))))
        study.add_trial(optuna.create_trial(value=peer[-1], intermediate_values=curve))
    trial = study.ask()
    accuracies: list[float] = []

    def on_epoch(history: list[Epoch]) -> None:
        accuracies.append(max(epoch.validation_accuracy or 0.0 for epoch in history))
        trial.report(accuracies[-1], len(history) - 1)
        if len(history) < max_epochs and trial.should_prune():
            raise optuna.TrialPruned

    try:
        fit(data, design, split, seed, max_epochs, on_epoch=on_epoch)
    except optuna.TrialPruned:
        return Trial(design, accuracies, pruned=True)
    return Trial(design, accuracies, pruned=False)


def _new_study(seed: int) -> optuna.Study:
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", optuna.exceptions.ExperimentalWarning)
        sampler = optuna.samplers.TPESampler(
            n_startup_trials=RANDOM_TRIALS, constant_liar=True, seed=seed
        )
    pruner = optuna.pruners.MedianPruner(UNPRUNED_TRIALS, n_warmup_steps=UNPRUNED_EPOCHS - 1)
    return optuna.create_study(direction="maximize", sampler=sampler, pruner=pruner)


def _tell(study: optuna.Study, asked: optuna.Trial, trial: Trial) -> None:
    if trial.pruned:
        asked.report(trial.accuracies[-1], len(trial.accuracies) - 1)
        study.tell(asked, state=TrialState.PRUNED)
    else:
        study.tell(asked, trial.accuracies[-1])
