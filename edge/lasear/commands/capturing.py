"""What the commands that work at the rig share."""

import click

source_option = click.option(
    "--source",
    metavar="URL",
    required=True,
    help="serial:PORT, redpitaya://HOST, spectrum:CARD or replay:FILE.",
)


def not_blank(_: click.Context, __: click.Parameter, name: str | None) -> str | None:
    if name is not None and not name.strip():
        raise click.BadParameter("it is empty.")
    return name and name.strip()
