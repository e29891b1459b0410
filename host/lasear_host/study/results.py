"""Which rows a study has, and their training: a job for each row and fold."""

from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

import numpy as np
from msgspec import Struct

from lasear.errors import LasearError
from lasear.rig import Rig
from lasear_host.audit import Finding, audit
from lasear_host.crossval import Report, answer_split, report_of
from lasear_host.dataset import Dataset
from lasear_host.designs import BANDS, DESIGNS, PAPER, Design, design_of
from lasear_host.gradcam import Explanation, explain_split, explanation_of
from lasear_host.jobs import Ticket, running
from lasear_host.pools import Workers
from lasear_host.splits import rotations
from lasear_host.study import paper

PAPER_WAVES = (1, 5, 10)
BAND_WAVES = 5  # of the paper's band rows and Grad-CAM


class Row(Struct, frozen=True):
    """A row of Table II."""

    model: str
    waves: int
    band: str | None
    report: Report | None
    not_run: str | None  # why there is no report
    paper_accuracy: float | None
    paper_class_accuracy: dict[str, float]


class Study(Struct, frozen=True, kw_only=True):
    simulated: bool
    data_digest: str
    seed: int
    max_epochs: int
    group_by: str
    classes: list[str]  # the paper's in its order, then any others
    findings: list[Finding]
    rows: list[Row]
    explanation: Explanation | None
    not_explained: str | None  # why there is none
    jobs: int
    jobs_reused: int


def designs_of(models: Sequence[str], waves: Sequence[int]) -> list[Design]:
    """The rows of Table II, in its order, then ours. Choosing nothing chooses them all."""
    chosen = {model.lower() for model in models} or set(DESIGNS)
    for unknown in sorted(chosen - set(DESIGNS)):
        raise LasearError(
            f"a study has no model '{unknown}'; choose {', '.join(DESIGNS)}. `lasear crossval` "
            f"scores a tuned one"
        )
    counts = sorted(set(waves or PAPER_WAVES))
    band_waves = min(counts, key=lambda count: abs(count - BAND_WAVES))
    names = [name for name in DESIGNS if name in chosen - {"cnn-fft"}]
    designs = [design_of(name, count) for name in names for count in counts]
    if "cnn-fft" in chosen:
        designs.append(design_of("cnn-fft", band_waves))
    if "fcnn-fft" in chosen:
        designs += [design_of("fcnn-fft", band_waves, band) for band in BANDS]
    return sorted(designs, key=lambda design: design.name not in PAPER)


def effort(design: Design, rig: Rig) -> float:
    """Roughly the cost of an example, in units of one weight's. It only has to order the jobs."""
    inputs = design.waves * (design.components or len(rig.bins)) * design.spectrum
    weights = sum(a * b for a, b in pairwise((inputs, *design.hidden)))
    transforms = design.waves + design.convs[0].channels if design.convs else 0
    return weights * (1 + 50 / design.batch) + 240 * transforms * rig.window_samples


def conduct(
    source: Path,
    data: Dataset,
    designs: list[Design],
    workers: Workers,
    folder: Path,
    *,
    max_epochs: int,
    seed: int = 0,
    group_by: str = "specimen",
) -> Study:
    """Audit the recording and train every row. Finished jobs are kept in `folder`."""
    splits = rotations(data, group_by)
    findings = audit(source, data)
    explained = next((design for design in designs if design.mix), None)
    tasks = [
        (function, design)
        for design in sorted(designs, key=lambda design: -effort(design, data.rig))
        for function in (answer_split, explain_split)[: 1 + (design is explained)]
    ]
    jobs = len(tasks) * len(splits)
    with workers.open(data, designs) as pool, running(data, pool, folder, jobs) as runner:
        tickets: dict[tuple, list[Ticket]] = {
            (function, design): [
                runner.submit(function, design, split, seed, max_epochs) for split in splits
            ]
            for function, design in tasks
        }
        runner.finish()

    rows = []
    for design in designs:
        try:
            answers = [runner.result(ticket) for ticket in tickets[answer_split, design]]
            rows.append(_row(design, report_of(data, design, splits, answers, group_by), None))
        except LasearError as refusal:
            rows.append(_row(design, None, str(refusal)))
    if not any(row.report for row in rows):
        raise LasearError(f"no row of the study can run: {rows[0].not_run}")

    explanation: Explanation | None = None
    not_explained: str | None = "cnn-fft is not among the models of this study"
    if explained:
        try:
            gradients = [runner.result(ticket) for ticket in tickets[explain_split, explained]]
            explanation, not_explained = explanation_of(data, explained, gradients), None
        except LasearError as refusal:
            not_explained = str(refusal)
    known = [name for name in paper.CLASSES if name in data.classes]
    return Study(
        simulated=data.simulated,
        data_digest=data.digest,
        seed=seed,
        max_epochs=max_epochs,
        group_by=group_by,
        classes=known + [name for name in data.classes if name not in known],
        findings=findings,
        rows=rows,
        explanation=explanation,
        not_explained=not_explained,
        jobs=jobs,
        jobs_reused=runner.reused,
    )


def confusion_in_order(report: Report, classes: list[str]) -> np.ndarray:
    order = [report.classes.index(name) for name in classes]
    return np.array(report.confusion)[np.ix_(order, order)]


def _row(design: Design, report: Report | None, not_run: str | None) -> Row:
    percent = paper.TABLE_II.get((design.name, design.waves, design.band), ())
    theirs = [round(value / 100, 3) for value in percent]
    by_class = dict(zip(paper.CLASSES, theirs, strict=False))
    mean = theirs[-1] if theirs else None
    return Row(design.name, design.waves, design.band, report, not_run, mean, by_class)
