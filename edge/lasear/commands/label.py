"""`lasear label`."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from lasear.commands import COUNT, INPUT_FILE, json_option, print_json
from lasear.commands.capturing import not_blank

if TYPE_CHECKING:
    from lasear.labelling import Change, Hole
    from lasear.recording import Recording


@click.command()
@click.argument("data", type=INPUT_FILE)
@click.option("--specimen", help="Only holes of this specimen.")
@click.option("--hole", "names", multiple=True, help="The hole of this name. Repeatable.")
@click.option("--number", "numbers", type=COUNT, multiple=True, help="The hole listed as this.")
@click.option("--all-holes", is_flag=True, help="Edit every hole, or every one of --specimen.")
@click.option("--as", "tissue", metavar="TISSUE", callback=not_blank, help="Relabel the hole.")
@click.option("--boundary", type=int, metavar="PULSE", help="The first pulse into the next tissue.")
@click.option(
    "--below",
    metavar="TISSUE",
    callback=not_blank,
    help="That next tissue.  [default: the last pulse's, which moves a boundary]",
)
@click.option(
    "--discard/--restore",
    "discarded",
    default=None,
    help="Leave the hole out of training and scoring, or take it back in.",
)
@click.option("--note", help="Why, or how sure: kept with the edit.")
@click.option("--history", is_flag=True, help="List the edits made so far.")
@json_option
def label(
    data: Path,
    specimen: str | None,
    names: tuple[str, ...],
    numbers: tuple[int, ...],
    all_holes: bool,
    tissue: str | None,
    boundary: int | None,
    below: str | None,
    discarded: bool | None,
    note: str | None,
    history: bool,
    as_json: bool,
) -> None:
    """List a recording's holes; or relabel one, mark its boundary, or discard it.

    The raw frames are never touched, and each edit is kept in the recording's log.
    """
    from lasear.labelling import Edit, Hole, edit_hole, find_holes, require_one_each
    from lasear.recording import Recording, require_idle

    edit = Edit(label=tissue, boundary=boundary, below=below, discarded=discarded)
    editing = edit != Edit() or note is not None
    if below and boundary is None:
        raise click.UsageError("--below goes with --boundary.")
    if editing and history:
        raise click.UsageError("--history only lists; make the edit without it.")
    if editing and bool(names or numbers) == all_holes:
        raise click.UsageError("Choose what to edit: --hole or --number, or else --all-holes.")
    if editing:
        require_idle(data)  # a second writer could make a run's recording fail, which is a stop
    with Recording.open(data, write=editing) as recording:
        found = list(find_holes(recording, specimen, names, numbers))
        listed = [Hole.of(*hole) for hole in found]
        if editing:
            require_one_each(listed, names, numbers)
            changes = [edit_hole(recording, *hole, edit, note) for hole in found]
        elif history:
            _print_history(recording, {hole.number for hole in listed}, as_json)
            return
    if as_json:
        print_json({"changes": changes} if editing else {"holes": listed})
    elif editing:
        click.echo("\n".join(map(_describe, changes)))
    else:
        _print_holes(listed)


def _print_holes(holes: "list[Hole]") -> None:
    rows = [("number", "specimen", "hole", "tissue and pulses")]
    rows += [(str(hole.number), hole.specimen, hole.hole, hole.describe_layers()) for hole in holes]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    click.echo("\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows))


def _print_history(recording: "Recording", numbers: set[int], as_json: bool) -> None:
    import time

    import msgspec

    from lasear.labelling import LOG_KIND, Change

    entries = [entry for _, entry in recording.entries(kind=LOG_KIND)]
    entries = [entry for entry in entries if entry.data["after"]["number"] in numbers]
    if as_json:
        print_json({"history": [{"time_s": entry.time_s, **entry.data} for entry in entries]})
        return
    for entry in entries:
        when = time.strftime("%Y-%m-%d %H:%M", time.localtime(entry.time_s))
        click.echo(f"{when}  {_describe(msgspec.convert(entry.data, Change))}")


def _describe(change: "Change") -> str:
    before, after = change.before, change.after
    outcome = ", as it was" if before == after else f" -> {after.describe_layers()}"
    note = f" ({change.note})" if change.note else ""
    return f"{after.specimen}, hole {after.hole}: {before.describe_layers()}{outcome}{note}"
