from pathlib import Path

import click

from lasear.commands import json_option, print_json
from lasear.commands.deciding import socket_option


@click.command()
@socket_option
@json_option
def arm(socket: Path | None, as_json: bool) -> None:
    """Grant a running `lasear run` its permit, for a new hole."""
    from lasear.errors import LasearError
    from lasear.live.arming import ask_to_arm

    answer = ask_to_arm(socket)
    if as_json:
        print_json(answer)
    if not answer.armed:
        raise LasearError(f"not armed: {answer.reason}")
    if not as_json:
        click.echo(f"Armed: {answer.output or 'the run only advises'}")
