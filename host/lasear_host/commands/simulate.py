from pathlib import Path

import click

from lasear.commands import COUNT, OUTPUT_FILE, force_option, json_option, print_json, seed_option


@click.command()
@click.argument("out", type=OUTPUT_FILE)
@click.option("--specimens", type=COUNT, default=10, help="Specimens of each tissue or kind.")
@click.option("--holes", type=COUNT, default=5, help="Holes in each specimen.")
@click.option("--pulses", type=COUNT, default=100, help="Pulses in each hole.")
@click.option("--layered", is_flag=True, help="Hard bone over marrow, muscle or fat.")
@click.option(
    "--foreign", is_flag=True, help="Air, water, metal, a changed gain and a loose cable."
)
@seed_option
@force_option
@json_option
def simulate(
    out: Path,
    specimens: int,
    holes: int,
    pulses: int,
    layered: bool,
    foreign: bool,
    seed: int,
    force: bool,
    as_json: bool,
) -> None:
    """Write a recording of simulated pulses, by default of the paper's size (0.9 GB).

    Another seed gives other specimens of the same five tissues. Scores on simulated pulses test
    the pipeline; they are no accuracy on tissue.
    """
    from lasear_host.simulate import Simulation

    simulation = Simulation(specimens, holes, pulses, seed, layered, foreign)
    simulation.write(out, overwrite=force)
    if as_json:
        print_json({"path": out, "pulses": len(simulation), "seed": seed, "simulated": True})
    else:
        click.echo(f"Wrote {len(simulation):,} simulated pulses to {out}")
