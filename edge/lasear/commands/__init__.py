"""A board's commands, and the options that all commands share.

A command's module imports only click at the top, and the rest when run, so that help is quick.
"""

import math
from pathlib import Path

import click

INPUT_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
OUTPUT_FILE = click.Path(dir_okay=False, path_type=Path)
COUNT = click.IntRange(min=1)

json_option = click.option("--json", "as_json", is_flag=True, help="Print only JSON.")
force_option = click.option("--force", is_flag=True, help="Replace the output if it exists.")
seed_option = click.option(
    "--seed", type=click.IntRange(0, 2**32 - 1), default=0, help="The same seed, the same result."
)


def a_number(_: click.Context, __: click.Parameter, value: float | None) -> float | None:
    """click's ranges let NaN through."""
    if value is not None and math.isnan(value):
        raise click.BadParameter("nan is not a number.")
    return value


def print_json(result: object) -> None:
    """Print one line of JSON. Takes structs, dataclasses, paths and NumPy values."""
    import msgspec

    click.echo(msgspec.json.encode(result, enc_hook=_plain).decode())


def _plain(value: object) -> object:
    return value.tolist() if hasattr(value, "tolist") else str(value)
