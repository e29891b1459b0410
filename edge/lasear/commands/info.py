"""`lasear info`."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from lasear.commands import INPUT_FILE, json_option, print_json

if TYPE_CHECKING:
    from lasear.rig import Rig

_Lines = dict[str, object]


@click.command()
@click.argument("file", type=INPUT_FILE)
@json_option
def info(file: Path, as_json: bool) -> None:
    """Describe a recording or a model, and check that all of it is intact."""
    from lasear.modelfile import is_model

    facts, lines, notes = _model(file) if is_model(file) else _recording(file)
    if as_json:
        print_json(facts)
        return
    for name, value in lines.items():
        if value:
            click.echo(f"{name:<11}{value}")
    for note in notes:
        click.echo(note)


def _recording(path: Path) -> tuple[object, _Lines, list[str]]:
    from lasear.summary import summarize

    found = summarize(path)
    lengths = sorted({found.shortest_samples, found.samples})
    lines: _Lines = {
        "recording": path,
        "pulses": f"{found.pulses:,} in {found.holes:,} hole(s) of {found.specimens:,} specimen(s)",
        "simulated": found.simulated and f"yes: {found.simulated_pulses:,} of the pulses",
        "classes": _counts(found.classes),
        "unlabelled": found.unlabelled,
        "discarded": found.discarded,
        "days": found.days,
        "samples": f"{' to '.join(f'{n:,}' for n in lengths)} at {found.sample_rate_hz:.10g} Hz",
        "unit": found.unit or "none stated",
        "rig": _rig(found.rig),
        "log": _counts(found.log),
    }
    return found, lines, found.notes


def _model(path: Path) -> tuple[object, _Lines, list[str]]:
    from msgspec.structs import asdict

    from lasear.modelfile import ModelFile
    from lasear.summary import rig_notes

    model = ModelFile(path)
    manifest, rig = model.manifest, model.manifest.rig
    notes = rig_notes(rig)
    facts = asdict(manifest) | {
        "samples": rig.frame_samples,
        "sample_rate_hz": rig.sample_rate_hz,
        "window_samples": rig.window_samples,
        "digest": model.digest,
        "notes": notes,
    }
    lines: _Lines = {
        "model": f"{path} ({model.digest[:12]})",
        "network": f"{manifest.network}, {manifest.waves} wave(s), on {manifest.default_backend}",
        "classes": ", ".join(manifest.classes),
        "pulses": f"{manifest.pulses:,} in the recording that it was trained on",
        "simulated": manifest.simulated and "yes: no figure here is an accuracy on tissue",
        "samples": f"{rig.frame_samples:,} at {rig.sample_rate_hz:.10g} Hz",
        "rig": _rig(rig),
        "validation": ", ".join(
            f"{backend} {score.balanced_accuracy:.1%}" for backend, score in manifest.scores.items()
        ),
    }
    return facts, lines, notes


def _rig(rig: "Rig") -> str:
    return (
        f"noise {rig.noise_us:g} us, window {rig.window_us:g} us ({rig.window_samples} samples), "
        f"threshold {rig.threshold_factor:g} x, "
        f"band {rig.band_hz[0]:.10g} to {rig.band_hz[1]:.10g} Hz"
    )


def _counts(counts: dict[str, int]) -> str:
    return ", ".join(f"{name} {count:,}" for name, count in counts.items())
