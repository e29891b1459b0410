"""`lasear monitor`."""

from pathlib import Path

import click

from lasear.commands import json_option, print_json


@click.command()
@click.argument("recording", type=click.Path(exists=True, path_type=Path))
@click.option(
    "--host",
    default="127.0.0.1",
    help="The address to listen on. Whoever can reach it can read the recording.",
)
@click.option("--port", type=click.IntRange(0, 65535), default=8750, help="0 takes a free one.")
@json_option
def monitor(recording: Path, host: str, port: int, as_json: bool) -> None:
    """Show a run or a data set in the browser, live or afterwards.

    RECORDING may be a folder, whose newest recording is then followed.
    """
    from lasear.monitor.server import listen

    server, url = listen(recording, host, port)
    if as_json:
        print_json({"url": url})
    else:
        click.echo(f"Showing {recording} at {url} (Ctrl-C ends)")
    server.run()
