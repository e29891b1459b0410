from pathlib import Path
from typing import TYPE_CHECKING

import click
from click.core import ParameterSource

from lasear.commands import (
    COUNT,
    INPUT_FILE,
    OUTPUT_FILE,
    force_option,
    json_option,
    print_json,
    seed_option,
)
from lasear.errors import LasearError
from lasear_host.commands import SIMULATED, group_by_option, max_epochs_option
from lasear_host.commands.pool_options import cluster_option, workers_option

if TYPE_CHECKING:
    from lasear_host.gradcam import Explanation

_FORMATS = ("png", "svg", "pdf")
_TRAINING_OPTIONS = ("waves", "group_by", "max_epochs", "seed", "workers", "cluster")


@click.command()
@click.argument("source", type=click.Path(exists=True, path_type=Path))
@click.option("--out", type=OUTPUT_FILE, help="Draw the map here: .png, .svg or .pdf.")
@click.option("--data", type=INPUT_FILE, help="A run's recording, if it has moved.")
@click.option("--waves", type=COUNT, default=5, help="Successive pulses in one answer.")
@group_by_option
@max_epochs_option
@seed_option
@workers_option
@cluster_option
@force_option
@json_option
def explain(
    source: Path,
    out: Path | None,
    data: Path | None,
    waves: int,
    group_by: str,
    max_epochs: int,
    seed: int,
    workers: int | None,
    cluster: str | None,
    force: bool,
    as_json: bool,
) -> None:
    """Show which frequencies tell the tissues apart.

    This is the paper's Grad-CAM. SOURCE is a run of cnn-fft, which is explained on its validation
    specimens, or a recording: then a cnn-fft is trained for each fold and explained on the fold's
    test specimens.
    """
    from lasear.files import atomic_output, require_vacant

    if out:
        if out.suffix[1:].lower() not in _FORMATS:
            raise LasearError(f"{out} is no kind of figure; end it in .{', .'.join(_FORMATS)}")
        require_vacant(out, force)
    if source.is_dir():
        _refuse_options(_TRAINING_OPTIONS, f"{source} is a run, trained already")
        explanation = _of_run(source, data)
    else:
        from lasear_host.dataset import Dataset
        from lasear_host.designs import design_of
        from lasear_host.pools import Workers

        _refuse_options(("data",), f"{source} is not a run")
        design, where = design_of("cnn-fft", waves), Workers(workers, cluster)
        dataset = Dataset.load(source)

        from lasear_host.gradcam import explain_recording

        explanation = explain_recording(dataset, design, where, seed, max_epochs, group_by)
    if out:
        from lasear_host.figures import gradcam_figure

        with atomic_output(out, force) as scratch:
            scratch.write_bytes(gradcam_figure(explanation, out.suffix[1:].lower()))
    if as_json:
        print_json(explanation)
    else:
        click.echo("\n".join(_lines(explanation)))


def _refuse_options(names: tuple[str, ...], because: str) -> None:
    for name in names:
        if click.get_current_context().get_parameter_source(name) != ParameterSource.DEFAULT:
            raise LasearError(f"{because}; leave out --{name.replace('_', '-')}")


def _of_run(folder: Path, moved_to: Path | None) -> "Explanation":
    import numpy as np

    from lasear_host.gradcam import explanation_of, gradients_of
    from lasear_host.network import Network
    from lasear_host.run import Run

    run = Run.load(folder)
    design = run.about.recipe.design
    if not (design.mix and isinstance(run.network, Network)):
        raise LasearError(
            f"{folder} is a run of {design.name}, and the map is read from the convolution of "
            f"cnn-fft; explain the recording itself, or train with --model cnn-fft"
        )
    _, data = run.recording(moved_to)
    unseen = np.isin(data.specimens, run.about.validation_specimens)
    return explanation_of(data, design, [gradients_of(run.network, data, unseen)])


def _lines(found: "Explanation") -> list[str]:
    peak_hz = found.frequencies_hz[found.importance.index(1.0)]
    return [
        f"Grad-CAM of {found.windows:,} windows classified correctly; balanced accuracy "
        f"{found.balanced_accuracy:.1%}, where chance is {found.chance:.1%}",
        *(
            f"{name:>5} band, {band.low_hz / 1e3:5.4g} to {band.high_hz / 1e3:5.4g} kHz: "
            f"{band.area:5.1%} of the area"
            for name, band in found.bands.items()
        ),
        f"The peak is at {peak_hz / 1e3:.4g} kHz.",
        *[SIMULATED] * found.simulated,
    ]
