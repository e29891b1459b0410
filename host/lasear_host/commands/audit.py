from pathlib import Path

import click

from lasear.commands import INPUT_FILE, json_option, print_json


@click.command()
@click.argument("data", type=INPUT_FILE)
@json_option
def audit(data: Path, as_json: bool) -> None:
    """Look for what would make a score too good to be true.

    Finds copied pulses, classes that differ in day, gain, scale or noise, a gap between a random
    split and one by specimen, and pulses lost to clipping or the gate.
    """
    from lasear_host import audit as checks

    findings = checks.audit(data)
    if as_json:
        print_json({"findings": findings})
        return
    for finding in findings:
        click.echo(str(finding))
    if all(finding.severity == "note" for finding in findings):
        click.echo("No error or warning.")
