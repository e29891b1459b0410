"""`lasear info`."""

from pathlib import Path

import click

from lasear.commands import INPUT_FILE, json_option, print_json


@click.command()
@click.argument("file", type=INPUT_FILE)
@json_option
def info(file: Path, as_json: bool) -> None:
    """Describe a recording or a model, and check that it is intact."""
    from lasear.summary import summarize

    print_json(summarize(file))
