from pathlib import Path

import click

from lasear.commands import COUNT, INPUT_FILE, PositiveRange, json_option, print_json


@click.command()
@click.argument("model", type=INPUT_FILE)
@click.option(
    "--backend", "backends", multiple=True, help="Time only this one. [default: all installed]"
)
@click.option("--pulses", type=COUNT, default=2000, help="How many to time back to back.")
@click.option(
    "--paced-pulses", type=click.IntRange(min=0), default=8, help="And how many an interval apart."
)
@click.option(
    "--interval-ms",
    type=PositiveRange(0, 60_000, min_open=True),
    help="The time between pulses. [default: the model's rig's]",
)
@json_option
def bench(
    model: Path,
    backends: tuple[str, ...],
    pulses: int,
    paced_pulses: int,
    interval_ms: float | None,
    as_json: bool,
) -> None:
    """Time a model on this machine, against the pulse interval.

    The decision waits for `push`, which includes the front end. `prepare` runs between pulses.
    """
    from lasear.backends import backend_named
    from lasear.bench import benchmark, installed_backends
    from lasear.modelfile import ModelFile

    for name in backends:
        backend_named(name)
    file = ModelFile(model)
    interval_ms = interval_ms or file.manifest.rig.pulse_interval_ms
    found = benchmark(file, backends or installed_backends(file), pulses, paced_pulses, interval_ms)
    if as_json:
        print_json(found)
        return
    click.echo(f"{found.network}, N = {found.waves}, one thread; times in us")
    click.echo(
        f"{'pace':<13}{'back end':<15}{'stage':<10}{'pulses':>7}{'p50':>9}{'p99':>9}{'max':>9}"
    )
    for row in found.timings:
        click.echo(
            f"{'paced' if row.paced else 'back to back':<13}{row.backend or 'any':<15}"
            f"{row.stage:<10}{row.pulses:>7}{row.p50_us:>9.1f}{row.p99_us:>9.1f}{row.max_us:>9.1f}"
        )
    for name, share in found.worst_share_of_interval.items():
        click.echo(
            f"{name}{' (the default)' * (name == found.default_backend)}: push and prepare take at "
            f"worst {share:.2%} of the {interval_ms:g} ms interval{': TOO SLOW' * (share >= 1)}"
        )
    click.echo(f"Peak resident memory with one back end: {found.peak_resident_mb:.0f} MB")
