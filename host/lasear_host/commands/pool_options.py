"""The options of the commands that train many networks."""

import click

from lasear.commands import COUNT

workers_option = click.option(
    "--workers", type=COUNT, help="Local processes.  [default: one a core, as memory allows]"
)
cluster_option = click.option(
    "--cluster", metavar="ADDRESS", help="Train on a Dask cluster, such as tcp://HOST:8786."
)
