"""A study's numbers as CSV. Accuracies are fractions, and each line says if it is simulated."""

import csv
import io
from collections.abc import Iterable, Iterator, Sequence

from lasear_host.importing.sheets import as_text
from lasear_host.study.results import Study, confusion_in_order

Lines = Iterator[Sequence[object]]


def _table_2(study: Study) -> Lines:
    yield [
        *("model", "waves", "band", "balanced_accuracy", "interval_low", "interval_high", "paper"),
        *(f"accuracy_{name}" for name in study.classes),
        *("windows", "not_run"),
    ]
    for row in study.rows:
        report = row.report
        scores = (report.balanced_accuracy, *report.interval) if report else (None,) * 3
        yield [
            *(row.model, row.waves, row.band, *scores, row.paper_accuracy),
            *(report and report.class_accuracy.get(name) for name in study.classes),
            *(report and report.windows, row.not_run),
        ]


def _table_3(study: Study) -> Lines:
    yield ["model", "waves", "band", "truth", "predicted", "windows"]
    for row in study.rows:
        if row.report:
            confusion = confusion_in_order(row.report, study.classes)
            for truth, counts in zip(study.classes, confusion, strict=True):
                for predicted, count in zip(study.classes, counts, strict=True):
                    yield [row.model, row.waves, row.band, truth, predicted, count]


def _folds(study: Study) -> Lines:
    yield ["model", "waves", "band", "fold", "balanced_accuracy", "windows", "epochs", "seconds"]
    for row in study.rows:
        for number, fold in enumerate(row.report.folds if row.report else [], 1):
            measured = (fold.balanced_accuracy, fold.windows, fold.epochs, fold.seconds)
            yield [row.model, row.waves, row.band, number, *measured]


def _figure_5(study: Study) -> Lines:
    yield ["frequency_hz", "importance"]
    if found := study.explanation:
        yield from zip(found.frequencies_hz, found.importance, strict=True)


def _audit(study: Study) -> Lines:
    yield ["severity", "kind", "message"]
    yield from ((found.severity, found.kind, found.message) for found in study.findings)


SHEETS = {
    "table2.csv": _table_2,
    "table3.csv": _table_3,
    "folds.csv": _folds,
    "figure5.csv": _figure_5,
    "audit.csv": _audit,
}


def sheet(name: str, study: Study) -> bytes:
    head, *lines = SHEETS[name](study)
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(_cells([*head, "simulated"]))
    writer.writerows(_cells([*line, str(study.simulated).lower()]) for line in lines)
    return text.getvalue().encode("utf-8-sig")  # the mark by which a spreadsheet knows UTF-8


def _cells(values: Iterable[object]) -> Iterator[object]:
    for value in values:
        if isinstance(value, float):
            yield f"{value:.7g}"
        else:
            yield as_text(value) if isinstance(value, str) else value
