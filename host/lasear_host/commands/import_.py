"""`lasear import`."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from lasear.commands import INPUT_FILE, OUTPUT_FILE, PositiveRange, json_option, print_json

if TYPE_CHECKING:
    from lasear_host.importing.merge import Imported

_RATE = PositiveRange(0, 1e15, min_open=True)


@click.command("import")
@click.argument("sources", metavar="SRC...", nargs=-1)
@click.option("--out", type=OUTPUT_FILE, help="The recording to make, or to add to.")
@click.option("--rig", type=INPUT_FILE, help="A rig file; without one, the paper's settings.")
@click.option("--pattern", help="Tags from the paths below SRC: '{label}/{specimen}/{hole}/*.csv'.")
@click.option("--manifest", type=INPUT_FILE, help="A table of file, label, specimen, hole...")
@click.option("--label", help="The tissue of every pulse.")
@click.option("--specimen", help="The specimen of every pulse.")
@click.option("--hole", help="The hole of every pulse; else its file or folder.")
@click.option("--day", help="The day of every pulse.")
@click.option("--channel", help="A channel's name, or its position counted from 1.")
@click.option("--sample-rate", type=_RATE, metavar="HZ", help="For files that state none.")
@click.option("--unit", help="For files that state none, such as V or mV.")
@click.option(
    "--pulses-in",
    type=click.Choice(["rows", "columns"]),
    help="Where a table or matrix has its pulses.",
)
@click.option("--resample", type=_RATE, metavar="HZ", help="Bring every file to this rate.")
@click.option("--dry-run", is_flag=True, help="Show what would be imported; write nothing.")
@json_option
def import_(
    sources: tuple[str, ...],
    out: Path | None,
    rig: Path | None,
    pattern: str | None,
    manifest: Path | None,
    channel: str | None,
    sample_rate: float | None,
    unit: str | None,
    pulses_in: str | None,
    resample: float | None,
    dry_run: bool,
    as_json: bool,
    **tags: str | None,
) -> None:
    """Bring captures into a recording.

    SRC is a file, a folder, or a quoted pattern such as 'captures/{label}/{specimen}/{hole}/*.csv'.

    Reads CSV and text from PicoScope, Tektronix, LeCroy, Keysight, Rigol and LabVIEW, and plain
    columns; .mat, .h5, .npy, .npz, .tdms, .trc, .wfm, .isf, .bin and .wav; other recordings; and
    the folder of the paper's authors. An import adds everything or nothing, and no pulse twice.
    """
    if not (sources or manifest):
        raise click.UsageError("Name the files or folders to import.")
    if out is None and not dry_run:
        raise click.UsageError("Missing option '--out'.")
    if pattern and manifest:
        raise click.UsageError("Give --pattern or --manifest, not both.")

    from contextlib import closing

    from lasear.progress import progress
    from lasear_host.importing.channel import Request
    from lasear_host.importing.merge import merge, stated_rate_hz
    from lasear_host.importing.plan import plan
    from lasear_host.importing.readers import read_all

    given = {name: value.strip() for name, value in tags.items() if value and value.strip()}
    items = plan(sources, given, pattern=pattern, manifest=manifest, out=out)
    request = Request(
        channel=channel,
        sample_rate_hz=sample_rate,
        unit=unit,
        pulses_in=pulses_in,
        resample_hz=resample,
        rig_rate_hz=stated_rate_hz(rig) if rig else None,
    )
    with (
        closing(read_all(items, request)) as channels,
        progress(channels, "importing", len(items), "file") as counted,
    ):
        result = merge(counted, out, rig, dry_run=dry_run)
    if as_json:
        print_json(result)
    else:
        _report(result, out, dry_run)


def _report(result: "Imported", out: Path | None, dry_run: bool) -> None:
    from lasear_host.importing.merge import NO_SPECIMEN

    if dry_run:
        click.echo(f"{'pulses':>7}  {'label':<16} {'specimen':<16} {'hole':<12} first file")
        for hole in result.holes:
            click.echo(
                f"{hole.added:>7}  {hole.label or '-':<16} {hole.specimen:<16} {hole.hole:<12} "
                f"{hole.first_file}"
            )
    click.echo(
        f"{'Would add' if dry_run else 'Added'} {result.added:,} "
        f"{'simulated ' * result.simulated}pulse(s) from "
        f"{result.files:,} file(s): {result.samples:,} samples at {result.sample_rate_hz:.10g} Hz, "
        f"{f'in {result.unit}' if result.unit else 'with no unit'}."
    )
    if result.already_there:
        click.echo(f"{result.already_there:,} were already in {out}, which has {result.pulses:,}.")
    if result.kept_their_label:
        click.echo(f"{result.kept_their_label:,} of those keep their label; see `lasear label`.")
    if unplaced := sum(hole.added for hole in result.holes if hole.specimen == NO_SPECIMEN):
        click.echo(
            f"{unplaced:,} have no specimen, which training splits by; "
            "--specimen, {specimen} in a pattern, or a manifest gives it."
        )
    if result.unusable:
        click.echo(
            f"They cannot be used as they are: {result.unusable}. "
            "Import them with a --rig that fits, to a new --out."
        )
