"""A board's commands, and the options that all commands share.

A command's module imports only click at the top, and the rest when run, so that help is quick.
"""

import math
from pathlib import Path
from typing import Any

import click

INPUT_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
OUTPUT_FILE = click.Path(dir_okay=False, path_type=Path)
COUNT = click.IntRange(min=1)

json_option = click.option("--json", "as_json", is_flag=True, help="Print only JSON.")
force_option = click.option("--force", is_flag=True, help="Replace the output if it exists.")
seed_option = click.option(
    "--seed", type=click.IntRange(0, 2**32 - 1), default=0, help="The same seed, the same result."
)


class PositiveRange(click.FloatRange):
    """A range above zero. click's own lets NaN through."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if math.isnan(number := super().convert(value, param, ctx)):
            self.fail("nan is not a number; give a positive one.", param, ctx)
        return number


def print_json(result: object) -> None:
    """Print one line of JSON. Takes structs, dataclasses, paths and NumPy values."""
    import msgspec

    click.echo(msgspec.json.encode(result, enc_hook=_plain).decode())


def _plain(value: object) -> object:
    return value.tolist() if hasattr(value, "tolist") else str(value)
