from pathlib import Path

import click

from lasear.commands import INPUT_FILE, force_option, json_option, print_json, seed_option
from lasear_host.commands import (
    SIMULATED,
    band_option,
    group_by_option,
    max_epochs_option,
    model_option,
    warn_of_findings,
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
@click.option(
    "--cross-fit/--no-cross-fit",
    default=True,
    help="Train one of the paper's networks on further folds too, if the validation specimens "
    "alone are too few to set a stop threshold.",
)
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
    cross_fit: bool,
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
    from lasear_host.splits import holdouts

    design = design_of(model, waves, band)
    dataset = Dataset.load(data)
    holdouts(dataset, group_by)  # too few specimens is the one thing to say then
    findings = warn_of_findings(dataset)

    from lasear_host import run as runs

    recipe = runs.Recipe(design, seed, max_epochs, group_by, cross_fit)
    about = runs.train(dataset, data, recipe, out, force).about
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
                "validation_accuracy": about.validation_accuracy,
                "train_specimens": about.train_specimens,
                "validation_specimens": about.validation_specimens,
                "pulses_rejected": sum(dataset.rejected.values()),
                "findings": findings,
            }
        )
        return
    click.echo(
        f"{out}: {design.name}, {design.waves} waves, {len(about.history)} epochs of "
        f"{about.windows_per_epoch:,} windows\n"
        f"Balanced accuracy on {len(about.validation_specimens)} validation specimens: "
        f"{about.validation_accuracy:.1%}. That is no test; `lasear crossval` is."
    )
    if about.simulated:
        click.echo(SIMULATED)
