"""`lasear emulate`."""

from pathlib import Path

import click

from lasear.commands import INPUT_FILE, json_option, print_json


@click.command()
@click.argument("data", type=INPUT_FILE)
@click.option(
    "--as",
    "device",
    type=click.Choice(["serial", "redpitaya"], case_sensitive=False),
    default="serial",
    help="On a pseudo-terminal, or on a TCP port of this machine's loopback.",
)
@click.option(
    "--rate",
    "rate_hz",
    type=float,
    metavar="HZ",
    help="Pulses a second.  [default: as the recording's rig]",
)
@click.option(
    "--baud", type=click.IntRange(min=9600), help="Be as slow as a serial line of this speed."
)
@click.option("--loop", is_flag=True, help="Start again after the last pulse.")
@json_option
def emulate(
    data: Path, device: str, rate_hz: float | None, baud: int | None, loop: bool, as_json: bool
) -> None:
    """Serve a recording as a digitizer would.

    Prints the URL to give to --source, and fires the first pulse 0.1 s after something connects.
    """
    from contextlib import closing

    from lasear.emulators.redpitaya import RedPitayaEmulator
    from lasear.emulators.serial import SerialEmulator
    from lasear.progress import progress
    from lasear.recording import Recording
    from lasear.sources.playback import LEAD_S, Playback

    if rate_hz is not None and not rate_hz > 0:
        raise click.BadParameter(f"{rate_hz:g} is not above 0.", param_hint="--rate")
    if baud and device != "serial":
        raise click.UsageError("--baud goes only with --as serial.")
    with Recording.open(data) as recording:
        rate_hz = rate_hz or 1000 / recording.rig.pulse_interval_ms
        playback = Playback(recording, rate_hz, loop, LEAD_S)
        emulator: SerialEmulator | RedPitayaEmulator = (
            SerialEmulator(playback, baud) if device == "serial" else RedPitayaEmulator(playback)
        )
        with closing(emulator):
            if as_json:
                print_json(
                    {
                        "source": emulator.url,
                        "pulses": playback.total,
                        "rate_hz": rate_hz,
                        "simulated": playback.simulated,
                    }
                )
            else:
                pulses = "simulated pulses" if playback.simulated else "pulses"
                click.echo(f"Serving {pulses} at {rate_hz:g} Hz to --source {emulator.url}")
            for _ in progress(emulator.serve(), "emulating", playback.total):
                pass
    if as_json:
        print_json({"sent": playback.taken, "late": playback.late})
    else:
        click.echo(f"Sent {playback.taken:,} pulses, {playback.late:,} of them late.")
