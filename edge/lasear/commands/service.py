from pathlib import Path
from typing import Any

import click

from lasear.commands import OUTPUT_FILE, force_option, json_option, print_json
from lasear.commands.deciding import live_options


@click.command()
@live_options
@click.option("--out", type=OUTPUT_FILE, help="The unit file.  [default: print it]")
@click.option("--user", help="Whom the service runs as.  [default: you]")
@click.option("--group", help="Who else may arm it.  [default: that user's group]")
@force_option
@json_option
def service(
    record_in: Path | None,
    out: Path | None,
    user: str | None,
    group: str | None,
    force: bool,
    as_json: bool,
    **plan: Any,
) -> None:
    """Write a systemd unit that starts `lasear run` with these settings.

    The model and the settings are checked now, as the run will check them. No device is opened.
    """
    from lasear.files import atomic_output, require_apart
    from lasear.live.plan import Plan
    from lasear.live.service import unit

    planned = Plan(**plan)
    text = unit(planned, record_in, user, group)
    if out:
        with atomic_output(out, force) as scratch:
            require_apart(out, *planned.inputs)
            scratch.write_text(text)
    if as_json:
        print_json({"out": out, "unit": text})
    elif out:
        click.echo(
            f"Wrote {out}. Copy it to /etc/systemd/system, then `systemctl enable --now` it."
        )
    else:
        click.echo(text, nl=False)
