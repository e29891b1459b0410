"""The options that the commands which decide on a permit share."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from lasear.commands import COUNT, INPUT_FILE, PositiveRange
from lasear.commands.capturing import source_option

Decorator = Callable[[Any], Any]
_MILLISECONDS = PositiveRange(min=0, min_open=True)


def _together(*decorators: Decorator) -> Decorator:
    def decorate(command: Any) -> Any:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


def _tissues(_: click.Context, __: click.Parameter, given: tuple[str, ...]) -> tuple[str, ...]:
    names = [name.strip() for listed in given for name in listed.split(",")]
    if not all(names):
        raise click.BadParameter("a tissue's name is empty.")
    return tuple(dict.fromkeys(names))


allow_option = click.option(
    "--allow",
    metavar="TISSUE",
    multiple=True,
    callback=_tissues,
    help="What the laser may cut. Repeat it, or use commas.",
)
false_stop_rate_option = click.option(
    "--false-stop-rate",
    type=PositiveRange(0, 1, min_open=True, max_open=True),
    help="The share of 30-pulse stretches of allowed tissue that may stop.  [default: 0.05]",
)

policy_options = _together(
    click.argument("model", type=INPUT_FILE),
    click.option(
        "--backend",
        metavar="NAME",
        help="tflite-int8, tflite-float, onnx-int8 or onnx-float.  [default: the model's]",
    ),
    allow_option,
    false_stop_rate_option,
    click.option(
        "--max-blind-pulses",
        type=click.IntRange(min=0),
        help="How many may pass unjudged after arming.  "
        "[default: 2; with no permit output, what the model needs]",
    ),
)

live_options = _together(
    policy_options,
    source_option,
    click.option(
        "--permit",
        metavar="URL",
        help="gpio:CHIP?line=N[&readback=N][&pedal=N][&arm=N], or file:PATH to rehearse.  "
        "[default: only advise]",
    ),
    click.option("--rig", type=INPUT_FILE, help="Today's rig file.  [default: the model's rig]"),
    click.option(
        "--deadline-ms",
        type=_MILLISECONDS,
        help="A later decision is a stop.  [default: 40 % of the pulse interval]",
    ),
    click.option("--timer-ms", type=_MILLISECONDS, help="How long the external timer holds."),
    click.option("--shutter-ms", type=_MILLISECONDS, help="How long the shutter takes to close."),
    click.option(
        "--silent-intervals",
        type=COUNT,
        help="With no pedal input, stop after so many intervals with no pulse.  [default: 3]",
    ),
    click.option(
        "--record-in",
        type=click.Path(exists=True, file_okay=False, path_type=Path),
        help="Keep every pulse and decision in this folder, in a file named by the time.",
    ),
)

socket_option = click.option(
    "--socket",
    type=click.Path(dir_okay=False, path_type=Path),
    envvar="LASEAR_SOCKET",
    help="Where `lasear arm` reaches the run.  [default: one for each user]",
)
