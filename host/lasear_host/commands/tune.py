from pathlib import Path
from typing import TYPE_CHECKING

import click

from lasear.commands import (
    COUNT,
    INPUT_FILE,
    OUTPUT_FILE,
    force_option,
    json_option,
    print_json,
    seed_option,
)
from lasear_host.commands import (
    SIMULATED,
    band_option,
    group_by_option,
    max_epochs_option,
    waves_option,
)
from lasear_host.commands.pool_options import cluster_option, workers_option

if TYPE_CHECKING:
    from lasear_host.search import Tuned


@click.command()
@click.argument("data", type=INPUT_FILE)
@click.option("--out", required=True, type=OUTPUT_FILE, help="The result, a JSON file for --model.")
@click.option(
    "--model", default="cnn-fcnn", help="cnn-fcnn, cnn-time, cnn-fft, fcnn-fft, fcnn-pca or ann."
)
@waves_option
@band_option
@click.option("--trials", type=COUNT, default=100, help="Designs to try.")
@click.option(
    "--lag",
    type=COUNT,
    help="Trials that may run at once. Each learns from those this far back or more.  "
    "[default: 16, or the workers if more]",
)
@group_by_option
@max_epochs_option
@seed_option
@workers_option
@cluster_option
@force_option
@json_option
def tune(
    data: Path,
    out: Path,
    model: str,
    waves: int | None,
    band: str | None,
    trials: int,
    lag: int | None,
    group_by: str,
    max_epochs: int,
    seed: int,
    workers: int | None,
    cluster: str | None,
    force: bool,
    as_json: bool,
) -> None:
    """Search for the best layers and settings of a network.

    The search trains and validates on the first fold's split, and never sees its test specimens.
    Finished trials are kept in OUT.jobs: repeat the command to resume, or to add --trials.
    """
    import msgspec

    from lasear.files import atomic_output, require_apart, require_vacant
    from lasear_host.dataset import Dataset
    from lasear_host.designs import design_of
    from lasear_host.pools import Workers

    base, where = design_of(model, waves, band), Workers(workers, cluster)
    require_vacant(out, force)
    require_apart(out, data)
    dataset = Dataset.load(data)

    from lasear_host import search

    tuned = search.tune(
        dataset, base, where, out.with_name(f"{out.name}.jobs"),
        trials=trials, max_epochs=max_epochs, seed=seed, group_by=group_by, lag=lag,
    )  # fmt: skip
    with atomic_output(out, force) as scratch:
        scratch.write_bytes(msgspec.json.format(msgspec.json.encode(tuned)) + b"\n")
    if as_json:
        print_json(tuned)
    else:
        click.echo("\n".join(_lines(tuned, out)))


def _lines(tuned: "Tuned", out: Path) -> list[str]:
    design, pruned = tuned.design, sum(trial.pruned for trial in tuned.trials)
    layers = [f"conv {c.channels} x {c.kernel}, pool {c.pool}" for c in design.convs]
    layers += [f"{design.components} components"] * bool(design.components)
    layers += [f"{len(design.hidden)} x {design.hidden[0]} neurons"]
    return [
        f"{out}: the best of {len(tuned.trials)} trials of {design.name} ({pruned} pruned)",
        "; ".join(layers),
        f"Dropout {design.dropout}, batch {design.batch}, rate {design.rate:g}",
        f"Validation accuracy {tuned.validation_accuracy:.1%}; the first trial, of the model as "
        f"given, had {tuned.trials[0].accuracies[-1]:.1%}.",
        f"The search flatters that figure. `lasear crossval --model {out}` tests the design on "
        f"the {len(tuned.test_specimens)} specimens that it never saw.",
        *[SIMULATED] * tuned.simulated,
    ]
