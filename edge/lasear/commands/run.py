from pathlib import Path
from typing import Any

import click

from lasear.commands import COUNT, OUTPUT_FILE, force_option, json_option
from lasear.commands.deciding import live_options, socket_option


@click.command()
@live_options
@click.option("--record", type=OUTPUT_FILE, help="Keep every pulse and decision in this file.")
@click.option("--pulses", type=COUNT, help="End after so many.")
@socket_option
@click.option("--lock-memory", is_flag=True, help="Keep the run from being paged out.")
@force_option
@json_option
def run(
    record: Path | None,
    record_in: Path | None,
    pulses: int | None,
    socket: Path | None,
    lock_memory: bool,
    force: bool,
    as_json: bool,
    **plan: Any,
) -> None:
    """Name the tissue of each live pulse, and gate the laser.

    Without --permit it only advises. With it, there is no permit until `lasear arm`, and a stop
    holds until the next.
    """
    from lasear.live import session
    from lasear.live.plan import Plan

    if record and record_in:
        raise click.UsageError("Give --record or --record-in, not both.")
    session.run(
        Plan(**plan),
        record=session.new_recording_in(record_in) if record_in else record,
        overwrite=force,
        max_pulses=pulses,
        socket=socket,
        lock_memory=lock_memory,
        as_json=as_json,
    )
