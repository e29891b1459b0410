"""Checks for the ways in which a recording yields an accuracy that new tissue will not."""

from collections.abc import Iterable
from pathlib import Path
from typing import get_args

import numpy as np

from lasear_host.audit.confounds import faults, noise_levels, settings
from lasear_host.audit.duplicates import duplicates
from lasear_host.audit.finding import Finding, Severity
from lasear_host.audit.probes import noise_probe, split_gap
from lasear_host.dataset import Dataset

__all__ = ["Finding", "audit", "quick_findings"]


def quick_findings(data: Dataset) -> list[Finding]:
    """Every check that needs no raw frame, the worst finding first."""
    checks = (duplicates, settings, noise_levels, split_gap, faults, _notes)
    return _worst_first(finding for check in checks for finding in check(data))


def audit(path: Path, data: Dataset | None = None) -> list[Finding]:
    """Every check. Pass `data` if the recording at `path` is already loaded."""
    data = Dataset.load(path) if data is None else data
    return _worst_first([*quick_findings(data), *noise_probe(path, data)])


def _notes(data: Dataset) -> Iterable[Finding]:
    if data.simulated:
        message = "The recording holds simulated pulses. No figure from it is accuracy on tissue."
        yield Finding("simulated", "note", message)
    if data.rig.gated:
        message = (
            "The pulses were gated before import and have no noise samples, so the checks of the "
            "noise were skipped. A difference of scale between classes would go unseen."
        )
        yield Finding("gated", "note", message)
    if unlabelled := np.count_nonzero([tags.label is None for tags in data.tags]):
        message = f"{unlabelled:,} pulses have no label; the checks by class leave them out."
        yield Finding("unlabelled", "note", message)


def _worst_first(findings: Iterable[Finding]) -> list[Finding]:
    return sorted(findings, key=lambda finding: get_args(Severity).index(finding.severity))
