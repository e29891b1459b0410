"""A study as one HTML page that needs no other file, with its CSV sheets beside it."""

import base64
from contextlib import ExitStack
from importlib.metadata import version
from pathlib import Path

import jinja2
import numpy as np

from lasear.files import atomic_output
from lasear.recording import Recording
from lasear_host.dataset import Dataset
from lasear_host.figures import front_end_figure, gradcam_figure
from lasear_host.study import paper
from lasear_host.study.results import Row, Study, confusion_in_order
from lasear_host.study.sheets import SHEETS, sheet

PAGE = "report.html"
FILES = (PAGE, *SHEETS)


def write(study: Study, source: Path, data: Dataset, folder: Path, overwrite: bool) -> None:
    contents = {PAGE: page(study, source, data).encode()}
    contents |= {name: sheet(name, study) for name in SHEETS}
    with ExitStack() as outputs:  # none appears until all are written, and the page comes last
        for name, content in contents.items():
            outputs.enter_context(atomic_output(folder / name, overwrite)).write_bytes(content)


def page(study: Study, source: Path, data: Dataset) -> str:
    example = _typical_row(data)
    with Recording.open(source) as recording:
        pulse_ids = [pulse_id for pulse_id, tags in recording.tags() if not tags.discarded]
        frame, unit = recording.pulse(pulse_ids[example]).frame, recording.header.unit
    shown = _table_3_row(study.rows)
    assert shown.report is not None
    folds = [fold for row in study.rows if row.report for fold in row.report.folds]
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["percent"] = lambda share: "" if share is None else f"{100 * share:.1f}"
    environment.filters["count"] = "{:,}".format
    environment.filters["base64"] = lambda content: base64.b64encode(content).decode()
    return environment.get_template("report.html.jinja").render(
        study=study,
        source=source.name,
        data=data,
        specimens=len(set(data.specimens)),
        paper=paper,
        same_classes=tuple(study.classes) == paper.CLASSES,
        best=max(study.rows, key=_accuracy),
        doubtful=any((row.model, row.waves, row.band) == paper.DOUBTFUL_ROW for row in study.rows),
        capped=any(fold.epochs == study.max_epochs for fold in folds),
        shown=shown,
        confusion=confusion_in_order(shown.report, study.classes).tolist(),
        example=data.tags[example],
        figure_3=front_end_figure(data.rig, frame, unit, study.simulated),
        figure_5=study.explanation and gradcam_figure(study.explanation),
        version=version("lasear"),
    )


def _accuracy(row: Row) -> float:
    return row.report.balanced_accuracy if row.report else -1


def _table_3_row(rows: list[Row]) -> Row:
    """The paper's network, as near to its 10 waves as ran; without it, the best row."""
    like_paper = [row for row in rows if row.report and row.model == "cnn-fcnn"]
    if like_paper:
        return min(like_paper, key=lambda row: abs(row.waves - 10))
    return max(rows, key=_accuracy)


def _typical_row(data: Dataset) -> int:
    """The usable pulse of median peak: of soft bone, as in the paper, if there is any."""
    label = data.classes.index("soft_bone") if "soft_bone" in data.classes else 0
    rows = np.flatnonzero(data.usable & (data.labels == label))
    return int(rows[np.argsort(data.peaks_v[rows])[len(rows) // 2]])
