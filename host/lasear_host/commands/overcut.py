from pathlib import Path
from typing import TYPE_CHECKING

import click

from lasear.commands import (
    INPUT_FILE,
    OUTPUT_FILE,
    PositiveRange,
    force_option,
    json_option,
    print_json,
)
from lasear.commands.deciding import allow_option, false_stop_rate_option
from lasear_host.commands import SIMULATED

if TYPE_CHECKING:
    from lasear_host.overcut import Comparison, Outcome


@click.command()
@click.argument("data", type=INPUT_FILE)
@click.argument("models", type=INPUT_FILE, nargs=-1, required=True)
@allow_option
@false_stop_rate_option
@click.option(
    "--mm-per-pulse",
    type=PositiveRange(0, 100, min_open=True),
    help="The depth that a pulse cuts in the protected tissue.",
)
@click.option("--plot", type=OUTPUT_FILE, help="Draw the trade-off in this .svg, .png or .pdf.")
@force_option
@json_option
def overcut(
    data: Path,
    models: tuple[Path, ...],
    allow: tuple[str, ...],
    false_stop_rate: float | None,
    mm_per_pulse: float | None,
    plot: Path | None,
    force: bool,
    as_json: bool,
) -> None:
    """Count the pulses that each model lets past a boundary.

    DATA holds layered holes with a label for each pulse. Specimens that any of the models was
    trained on are left out.
    """
    from lasear.files import atomic_output, require_vacant
    from lasear_host.overcut import compare

    if not allow:
        raise click.UsageError("Name the tissue that may be cut, with --allow.")
    if plot:
        if plot.suffix.lower() not in (".svg", ".png", ".pdf"):
            raise click.UsageError("--plot must end in .svg, .png or .pdf.")
        require_vacant(plot, force)
    comparison = compare(data, models, allow, false_stop_rate, mm_per_pulse)
    _warn_if_never_allowed(data, allow)
    if plot:
        from lasear_host.figures import trade_off_figure

        with atomic_output(plot, force) as scratch:
            scratch.write_bytes(trade_off_figure(comparison, plot.suffix.lower()[1:]))
    if as_json:
        print_json(comparison)
    else:
        click.echo("\n".join(_lines(comparison)))


def _warn_if_never_allowed(data: Path, allow: tuple[str, ...]) -> None:
    """A label spelled otherwise than in training would put every boundary at pulse 0."""
    from lasear.recording import Recording

    with Recording.open(data) as recording:
        labels = {tags.label for _, tags in recording.tags() if tags.label}
    if labels.isdisjoint(allow):
        click.echo(
            f"No pulse of {data} is labelled {' or '.join(allow)}, so every hole counts as past "
            f"its boundary from the start. Its labels are {', '.join(sorted(labels))}.",
            err=True,
        )


def _lines(comparison: "Comparison") -> list[str]:
    width = max(len(model.name) for model in comparison.models)
    heads = "mean", "p95", "worst", "missed", "false/hole", "false/30"

    def row(name: str, cells: tuple[str, ...]) -> str:
        return f"{name:<{width}}" + "".join(f"{cell:>14}" for cell in cells)

    lines = [f"Pulses cut past the boundary, in {comparison.holes} holes"]
    if comparison.specimens_left_out:
        lines.append(
            f"Left out, as seen in training: {len(comparison.specimens_left_out)} specimens"
        )
    tables: dict[str, list[Outcome | None]] = {
        "At each model's own threshold:": [model.own for model in comparison.models],
        f"At the keenest threshold that keeps to {comparison.false_stop_rate:g} on these holes:": [
            model.matched for model in comparison.models
        ],
    }
    for title, found in tables.items():
        lines += ["", title, row("", heads)]
        for model, outcome in zip(comparison.models, found, strict=True):
            lines.append(row(model.name, _cells(outcome, comparison.mm_per_pulse)))
    return lines + ["", SIMULATED] * comparison.simulated


def _cells(outcome: "Outcome | None", mm_per_pulse: float | None) -> tuple[str, ...]:
    def depth(pulses: float | None) -> str:
        if pulses is None:
            return "-"
        return f"{pulses:.1f}" + (f" {pulses * mm_per_pulse:.2f} mm" if mm_per_pulse else "")

    if outcome is None:
        return ("none does",)
    return (
        *map(depth, (outcome.mean_pulses, outcome.p95_pulses, outcome.worst_pulses)),
        f"{outcome.missed_stops} of {outcome.boundaries}",
        f"{outcome.false_stops_per_hole:.3f}",
        f"{outcome.false_stop_rate:.3f}",
    )
