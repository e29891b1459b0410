import sys
from functools import partial
from pathlib import Path
from typing import Any

import click

from lasear.commands import INPUT_FILE, json_option, print_json
from lasear.commands.deciding import policy_options


@click.command()
@policy_options
@click.argument("data", type=INPUT_FILE)
@json_option
def classify(model: Path, data: Path, as_json: bool, **policy: Any) -> None:
    """Name the tissue of each recorded pulse.

    Each hole starts afresh and armed, and scoring goes on after a stop. The recording of a run is
    replayed with its armings and link events, under its own settings unless others are given.
    """
    from lasear.progress import progress
    from lasear.recording import Recording
    from lasear.review import review

    replayed = departed = 0
    with Recording.open(data) as recording:
        decisions = review(model, recording, partial(click.echo, err=True), **policy)
        if not sys.stdout.isatty():  # on a screen, the lines are the progress
            decisions = iter(progress(decisions, "classifying", len(recording)))
        for decision in decisions:
            if as_json:
                print_json(decision)
            else:
                click.echo(f"{decision.specimen:<16} {decision}")
            replayed += bool(decision.recorded)
            departed += decision.departs()
    if replayed:
        click.echo(f"{departed:,} of {replayed:,} decisions differ from the run's.", err=True)
