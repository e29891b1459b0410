"""`lasear import`."""

from pathlib import Path

import click

from lasear.commands import INPUT_FILE, OUTPUT_FILE, json_option, print_json


@click.command("import")
@click.argument("sources", nargs=-1, required=True)
@click.option("--out", type=OUTPUT_FILE, required=True)
@click.option("--rig", type=INPUT_FILE)
@json_option
def import_(sources: tuple[str, ...], out: Path, rig: Path | None, as_json: bool) -> None:
    """Bring captures into a recording."""
    from lasear_host.importing.channel import Request
    from lasear_host.importing.merge import merge
    from lasear_host.importing.plan import plan
    from lasear_host.importing.readers import read_all

    result = merge(read_all(plan(sources, {}), Request()), out, rig)
    if as_json:
        print_json(result)
    else:
        click.echo(f"{out}: added {result.added:,} pulses")
