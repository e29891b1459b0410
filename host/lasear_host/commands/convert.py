"""`lasear convert`."""

from pathlib import Path

import click

from lasear.commands import INPUT_FILE, OUTPUT_FILE, force_option, json_option, print_json


@click.command()
@click.argument("data", type=INPUT_FILE)
@click.argument("out", type=OUTPUT_FILE)
@force_option
@json_option
def convert(data: Path, out: Path, force: bool, as_json: bool) -> None:
    """Write a recording's pulses as .npz, .mat, .h5 or .csv.

    Samples, scales, tags and the rig are kept exactly, and `lasear import` reads each format back.
    """
    from lasear_host import converting

    result = converting.convert(data, out, force)
    if as_json:
        print_json(result)
    else:
        kind = "simulated " * result["simulated"]
        click.echo(f"Wrote {result['pulses']:,} {kind}pulse(s) to {out}.")
