from pathlib import Path
from typing import TYPE_CHECKING

import click

from lasear.commands import COUNT, INPUT_FILE, json_option, print_json, seed_option
from lasear.errors import LasearError
from lasear_host.commands import (
    SIMULATED,
    band_option,
    group_by_option,
    max_epochs_option,
    model_option,
    warn_of_findings,
    waves_option,
)

if TYPE_CHECKING:
    from lasear_host.crossval import Report


@click.command()
@click.argument("data", type=INPUT_FILE)
@model_option
@waves_option
@band_option
@group_by_option
@click.option("--fold", type=COUNT, help="Only this fold, counted from 1.")
@max_epochs_option
@seed_option
@json_option
def crossval(
    data: Path,
    model: str,
    waves: int | None,
    band: str | None,
    group_by: str,
    fold: int | None,
    max_epochs: int,
    seed: int,
    as_json: bool,
) -> None:
    """Score a model on specimens that it never saw."""
    from msgspec.structs import asdict

    from lasear.progress import progress
    from lasear_host.dataset import Dataset
    from lasear_host.designs import design_of, steering_specimens
    from lasear_host.splits import rotations

    design = design_of(model, waves, band)
    dataset = Dataset.load(data)
    splits = rotations(dataset, group_by)
    if fold:
        if fold > len(splits):
            raise LasearError(f"there is no fold {fold}; {data} has {len(splits)}")
        splits = [splits[fold - 1]]
    steering = set(steering_specimens(model))
    if fair := [s for s in splits if steering.isdisjoint(dataset.specimens[s.test])]:
        if len(fair) < len(splits):
            left_out = len(splits) - len(fair)
            click.echo(f"{left_out} folds are left out: their specimens steered {model}", err=True)
        splits = fair
    else:
        raise LasearError(f"these test specimens steered the search for {model}; choose others")
    findings = warn_of_findings(dataset)

    from lasear_host.crossval import answer_split, report_of

    answers = [
        answer_split(dataset, design, split, seed, max_epochs)
        for split in progress(splits, "folds", unit="fold")
    ]
    report = report_of(dataset, design, splits, answers, group_by)
    if unscored := [name for name in report.classes if name not in report.class_accuracy]:
        click.echo(
            f"The score leaves out {', '.join(unscored)}: no test hole has {design.span} usable "
            "pulses of it in a row. Choose fewer --waves.",
            err=True,
        )
    if as_json:
        print_json(asdict(report) | {"findings": findings})
    else:
        click.echo("\n".join(_lines(report, group_by)))


def _lines(report: "Report", group_by: str) -> list[str]:
    low, high = report.interval
    folds = [fold.balanced_accuracy for fold in report.folds if fold.balanced_accuracy is not None]
    faults = ", ".join(f"{count} {fault}" for fault, count in report.faults.items())
    lines = [
        f"{report.model}, {report.waves} waves, {report.windows:,} test windows",
        f"Balanced accuracy {report.balanced_accuracy:.1%} "
        f"(95 % interval over {group_by}s: {low:.1%} to {high:.1%})",
        f"Folds: {'  '.join(f'{accuracy:.1%}' for accuracy in folds)}",
        f"Pulses rejected by the gate: {faults or 'none'}",
    ]
    if report.unknown_rate:
        lines.append(f"Unknown sounds, scored on their best known class: {report.unknown_rate:.2%}")
    if not all(fold.validation for fold in report.folds):
        lines.append("Too few specimens to validate every fold: those had no early stopping.")

    width = max(8, *map(len, report.classes))
    lines += ["", "  ".join(f"{name:>{width}}" for name in ["truth", *report.classes, "right"])]
    for name, counts in zip(report.classes, report.confusion, strict=True):
        right = f"{report.class_accuracy[name]:.1%}" if name in report.class_accuracy else "-"
        lines.append("  ".join(f"{cell:>{width}}" for cell in [name, *counts, right]))

    lines += ["", "Specimens, worst first:"]
    ranked = sorted(report.specimen_accuracy.items(), key=lambda scored: scored[1])
    lines += [f"{accuracy:7.1%}  {specimen}" for specimen, accuracy in ranked]
    return lines + ["", SIMULATED] * report.simulated
