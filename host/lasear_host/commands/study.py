from pathlib import Path
from typing import TYPE_CHECKING

import click

from lasear.commands import COUNT, INPUT_FILE, json_option, print_json, seed_option
from lasear_host.commands import SIMULATED, group_by_option, max_epochs_option
from lasear_host.commands.pool_options import cluster_option, workers_option

if TYPE_CHECKING:
    from lasear_host.study.results import Study


@click.command()
@click.argument("data", type=INPUT_FILE)
@click.option(
    "--out",
    required=True,
    type=click.Path(file_okay=False, path_type=Path),
    help="The folder of the report, its CSV files and the finished jobs.",
)
@click.option("--model", "models", multiple=True, help="Only this model; repeat for more.")
@click.option(
    "--waves",
    type=COUNT,
    multiple=True,
    help="Successive pulses in one answer; repeat for more.  [default: 1, 5 and 10]",
)
@group_by_option
@max_epochs_option
@seed_option
@workers_option
@cluster_option
@click.option("--force", is_flag=True, help="Replace a finished report. Its jobs are used again.")
@json_option
def study(
    data: Path,
    out: Path,
    models: tuple[str, ...],
    waves: tuple[int, ...],
    group_by: str,
    max_epochs: int,
    seed: int,
    workers: int | None,
    cluster: str | None,
    force: bool,
    as_json: bool,
) -> None:
    """Make the paper's tables and figures from a recording.

    Writes OUT/report.html, with the audit and the paper's own results, and the numbers as CSV.
    Repeat the command to resume after an interruption.
    """
    from lasear.files import require_vacant
    from lasear_host.dataset import Dataset
    from lasear_host.pools import Workers
    from lasear_host.study import report
    from lasear_host.study.results import conduct, designs_of

    designs, where = designs_of(models, waves), Workers(workers, cluster)
    for name in report.FILES:
        require_vacant(out / name, force)
    dataset = Dataset.load(data)
    results = conduct(
        data, dataset, designs, where, out / "jobs",
        max_epochs=max_epochs, seed=seed, group_by=group_by,
    )  # fmt: skip
    report.write(results, data, dataset, out, force)
    if as_json:
        print_json(results)
    else:
        click.echo("\n".join([*_lines(results), f"Wrote {out / report.PAGE}"]))


def _lines(results: "Study") -> list[str]:
    lines = [f"{'network':<14} {'N':>3} {'here':>7} {'paper':>7}  95 % interval"]
    for row in results.rows:
        name = f"{row.model} {row.band or ''}"
        paper = f"{row.paper_accuracy:.1%}" if row.paper_accuracy else "-"
        if row.report:
            here = f"{row.report.balanced_accuracy:.1%}"
            remark = " to ".join(f"{end:.1%}" for end in row.report.interval)
        else:
            here, remark = "-", f"not run: {row.not_run}"
        lines.append(f"{name:<14} {row.waves:>3} {here:>7} {paper:>7}  {remark}")
    lines.append("")
    lines += [str(finding) for finding in results.findings if finding.severity != "note"]
    if results.jobs_reused:
        lines.append(f"{results.jobs_reused} of {results.jobs} jobs were finished already.")
    return lines + [SIMULATED] * results.simulated
