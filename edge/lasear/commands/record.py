"""`lasear record`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from lasear.commands import COUNT, INPUT_FILE, OUTPUT_FILE, force_option, json_option, print_json
from lasear.commands.capturing import not_blank, source_option

if TYPE_CHECKING:
    from lasear.collecting import Notice, Tally


def _pairs(_: click.Context, __: click.Parameter, given: tuple[str, ...]) -> dict[str, str]:
    pairs = [[part.strip() for part in pair.split("=", 1)] for pair in given]
    if not all(len(pair) == 2 and all(pair) for pair in pairs):
        raise click.BadParameter("each must be NAME=VALUE.")
    return {name.lower(): value for name, value in pairs}


@click.command()
@click.argument("out", type=OUTPUT_FILE)
@source_option
@click.option("--label", "--tissue", required=True, callback=not_blank, help="The tissue.")
@click.option("--specimen", required=True, callback=not_blank, help="A name for this piece of it.")
@click.option("--rig", "rig_file", type=INPUT_FILE, help="[default: OUT's, else the paper's]")
@click.option(
    "--meta",
    metavar="NAME=VALUE",
    multiple=True,
    callback=_pairs,
    help="Kept with each pulse, as animal=pig3 or energy_mj=940. Repeatable.",
)
@click.option("--pulses", type=COUNT, help="Finish after so many.")
@click.option("--append", is_flag=True, help="Add to OUT if it exists.")
@force_option
@json_option
def record(
    out: Path,
    source: str,
    label: str,
    specimen: str,
    rig_file: Path | None,
    meta: dict[str, str],
    pulses: int | None,
    append: bool,
    force: bool,
    as_json: bool,
) -> None:
    """Record labelled pulses, with a word on each.

    Press space or Enter after each hole, d to discard a hole, and q to finish.
    """
    import signal
    from contextlib import closing, suppress
    from datetime import date

    from lasear.collecting import Collector, require_appendable
    from lasear.errors import LasearError
    from lasear.files import require_apart
    from lasear.frontend import FrontEnd
    from lasear.keyboard import key_presses
    from lasear.recording import Recording, Tags
    from lasear.rig import Rig
    from lasear.sources import open_source
    from lasear.sources.replay import replayed_file

    if append and force:
        raise click.UsageError("Give --append or --force, not both.")
    if out.exists() and not (append or force):
        raise LasearError(f"{out} exists; pass --append to add to it, or --force to replace it")
    require_apart(out, rig_file, replayed_file(source))
    rig = Rig.load(rig_file) if rig_file else Rig()
    if appending := append and out.exists():
        if not rig_file:
            with Recording.open(out) as recording:
                rig = recording.rig
        require_appendable(out, rig)
    FrontEnd(rig)  # an unusable rig is refused before anything is replaced
    day = date.today().isoformat()
    like = Tags(specimen=specimen, hole="", pulse=0, label=label, day=day, meta=meta)
    with closing(open_source(source, rig)) as digitizer, key_presses() as keys:
        if not appending:
            with Recording.create(out, rig, overwrite=force):
                pass
        collector = Collector(out, rig, like, print_json if as_json else _print_notice)
        usual = signal.signal(signal.SIGTERM, signal.default_int_handler)
        with suppress(KeyboardInterrupt):
            collector.run(digitizer, keys, pulses)
        signal.signal(signal.SIGTERM, usual)
    tally = collector.tally
    if not tally.pulses:
        if not appending:
            out.unlink()
        raise LasearError("no pulse came, so nothing was kept; `lasear check` tests the trigger")
    if as_json:
        print_json(tally)
    else:
        _print_tally(tally, out)


def _print_notice(notice: "Notice") -> None:
    prefix = "" if notice.pulse is None else f"{notice.hole:>4} /{notice.pulse:4}  "
    bell = "\a" * (notice.bad and sys.stdout.isatty())
    colour = "red" if notice.bad else None
    click.secho(f"{prefix}{notice.message}{bell}", fg=colour, bold=notice.pulse is None)


def _print_tally(tally: "Tally", out: Path) -> None:
    pulses = f"{tally.pulses:,} {'simulated ' * tally.simulated}pulses"
    discarded = f", {tally.discarded_holes} discarded," * bool(tally.discarded_holes)
    click.echo(f"Kept {pulses} of {tally.holes} hole(s){discarded} in {out}.")
    if tally.problems:
        click.echo(f"Problems: {', '.join(f'{k} ({n})' for k, n in tally.problems.items())}.")
