"""The workstation's commands. Each imports its libraries when run, so that help is quick."""

from typing import TYPE_CHECKING

import click

from lasear.commands import COUNT

if TYPE_CHECKING:
    from lasear_host.audit import Finding
    from lasear_host.dataset import Dataset

SIMULATED = "Simulated data: these figures test the software, and say nothing of real tissue."

model_option = click.option(
    "--model",
    default="sequential",
    help="sequential, ann, fcnn-pca, fcnn-fft, cnn-fft, cnn-time, cnn-fcnn, or a file from tune.",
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


def warn_of_findings(data: "Dataset") -> list["Finding"]:
    """Run the audit's quick checks, and tell the user of whatever may make a score false."""
    from lasear_host.audit import quick_findings

    findings = quick_findings(data)
    for finding in findings:
        if finding.severity != "note":
            click.echo(finding, err=True)
    return findings
