from pathlib import Path

import click

from lasear.commands import INPUT_FILE, force_option, json_option, print_json, seed_option
from lasear_host.commands import (
    SIMULATED,
    band_option,
    group_by_option,
    max_epochs_option,
    model_option,
    waves_option,
)


@click.command()
@click.argument("data", type=INPUT_FILE)
@click.option(
    "--out",
    required=True,
    type=click.Path(file_okay=False, path_type=Path),
    help="The folder of the run.",
)
@model_option
@waves_option
@band_option
@group_by_option
@max_epochs_option
@seed_option
@force_option
@json_option
def train(
    data: Path,
    out: Path,
    model: str,
    waves: int | None,
    band: str | None,
    group_by: str,
    max_epochs: int,
    seed: int,
    force: bool,
    as_json: bool,
) -> None:
    """Train a classifier on a recording.

    A fifth of the specimens is kept for validation. Repeat the command to resume after an
    interruption.
    """
    from lasear_host.dataset import Dataset
    from lasear_host.designs import design_of

    design = design_of(model, waves, band)
    dataset = Dataset.load(data)

    from lasear_host import run as runs

    run = runs.train(dataset, data, runs.Recipe(design, seed, max_epochs, group_by), out, force)
    about = run.about
    if as_json:
        print_json(
            {
                "run": out,
                "model": design.name,
                "waves": design.waves,
                "classes": about.classes,
                "simulated": about.simulated,
                "windows_per_epoch": about.windows_per_epoch,
                "epochs": len(about.history),
                "validation_accuracy": run.validation_accuracy,
                "train_specimens": about.train_specimens,
                "validation_specimens": about.validation_specimens,
                "pulses_rejected": sum(dataset.rejected.values()),
            }
        )
        return
    click.echo(
        f"{out}: {design.name}, {design.waves} waves, {len(about.history)} epochs of "
        f"{about.windows_per_epoch:,} windows\n"
        f"Balanced accuracy on {len(about.validation_specimens)} validation specimens: "
        f"{run.validation_accuracy:.1%}. They steered the training; `lasear crossval` tests it."
    )
    if about.simulated:
        click.echo(SIMULATED)
