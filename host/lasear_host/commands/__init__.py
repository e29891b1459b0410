"""The workstation's commands. Each imports its libraries when run, so that help is quick."""

import click

from lasear.commands import COUNT

SIMULATED = "Simulated data: these figures test the software, and say nothing of real tissue."

model_option = click.option(
    "--model",
    default="cnn-fcnn",
    help="ann, fcnn-pca, fcnn-fft, cnn-fft, cnn-time, cnn-fcnn, or a file from tune.",
)
waves_option = click.option(
    "--waves", type=COUNT, help="Successive pulses in one answer.  [default: 10, or as tuned]"
)
band_option = click.option("--band", help="Only this band: low, mid, high, or LOW:HIGH in Hz.")
max_epochs_option = click.option(
    "--max-epochs", type=COUNT, default=300, help="End here if validation is still improving."
)
group_by_option = click.option(
    "--group-by",
    type=click.Choice(["specimen", "animal", "day"], case_sensitive=False),
    default="specimen",
    help="What a split keeps together.",
)
