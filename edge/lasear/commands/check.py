"""`lasear check`."""

from pathlib import Path

import click

from lasear.commands import INPUT_FILE, PositiveRange, json_option, print_json
from lasear.commands.capturing import source_option

_COLOURS = {"ok": "green", "warning": "yellow", "error": "red"}


@click.command()
@source_option
@click.option("--rig", "rig_file", type=INPUT_FILE, help="[default: the model's, else the paper's]")
@click.option("--model", type=INPUT_FILE, help="Compare the shots with its training pulses.")
@click.option("--tissue", help="What the shots hit, for a closer comparison with the model.")
@click.option("--pulses", type=click.IntRange(3, 10_000), default=10, help="How many shots.")
@click.option(
    "--wait-s", type=PositiveRange(0.1, 3600), default=30.0, help="Give up after this silence."
)
@json_option
def check(
    source: str,
    rig_file: Path | None,
    model: Path | None,
    tissue: str | None,
    pulses: int,
    wait_s: float,
    as_json: bool,
) -> None:
    """Judge a rig from a few shots, and say what to change.

    Fire the shots in one go. The exit status is 1 if the rig is not ready.
    """
    from contextlib import closing

    from lasear import checkup
    from lasear.errors import LasearError
    from lasear.modelfile import ModelFile
    from lasear.rig import Rig
    from lasear.sources import open_source

    manifest = ModelFile(model).manifest if model else None
    if tissue and not manifest:
        raise click.UsageError("--tissue goes with --model.")
    if tissue and manifest and tissue not in manifest.classes:
        raise LasearError(f"the model knows {', '.join(manifest.classes)}, not {tissue!r}")
    rig = Rig.load(rig_file) if rig_file else manifest.rig.ungated() if manifest else Rig()
    with closing(open_source(source, rig)) as digitizer:
        if not as_json:
            click.echo(f"Fire {pulses} shots, without a pause.")
        show = (lambda *_: None) if as_json else (lambda n, shot: click.echo(f"{n:4}  {shot}"))
        series = checkup.gather(digitizer, rig, pulses, wait_s, show)
    compared = manifest and checkup.against_training(
        series, rig, manifest.rig, manifest.levels, tissue
    )
    verdict = checkup.judge(series, rig, compared or ())
    if as_json:
        print_json(verdict)
    else:
        click.echo()
        for finding in verdict.findings:
            severity = click.style(f"{finding.severity:8}", fg=_COLOURS[finding.severity])
            click.echo(f"{severity}{finding.kind:15}{finding.message}")
            if finding.change:
                click.echo(f"{'':23}-> {finding.change}")
        warned = any(finding.severity == "warning" for finding in verdict.findings)
        word = "Not ready" if not verdict.ready else "Ready, with warnings" if warned else "Ready"
        click.secho(f"\n{word}{' (on simulated pulses)' * verdict.simulated}.", bold=True)
    if not verdict.ready:
        raise SystemExit(1)
