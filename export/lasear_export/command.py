from pathlib import Path

import click

from lasear.commands import INPUT_FILE, OUTPUT_FILE, force_option, json_option, print_json

_FOLDER = click.Path(file_okay=False, path_type=Path)
_PLAIN_FILES = "float.onnx", "float.tflite", "int8.onnx", "int8.tflite"


@click.command()
@click.argument("run", type=_FOLDER)
@click.option("--out", required=True, type=OUTPUT_FILE, help="The model file, such as a.lasear.")
@click.option("--data", type=INPUT_FILE, help="The run's recording, if it has moved.")
@click.option(
    "--plain",
    type=_FOLDER,
    help="A folder for the whole network as ordinary .onnx and .tflite files, for other tools.",
)
@force_option
@json_option
def export(
    run: Path, out: Path, data: Path | None, plain: Path | None, force: bool, as_json: bool
) -> None:
    """Make a model file for a board from a training run.

    Every back end is scored on the validation specimens. The default is int8 if that agrees with
    float on 98 % of answers and loses at most half a point.
    """
    from lasear.files import atomic_output, require_apart, require_vacant

    plain_paths = [plain / name for name in _PLAIN_FILES] if plain else []
    for path in (out, *plain_paths):
        require_vacant(path, force)

    from lasear_export.build import build_model, build_plain
    from lasear_export.scoring import shortfall
    from lasear_host.commands import SIMULATED
    from lasear_host.run import Run

    trained = Run.load(run)
    source, dataset = trained.recording(data)
    require_apart(out, source, *run.iterdir())
    with atomic_output(out, force) as scratch:
        manifest = build_model(trained, source, dataset, scratch)
        contents = build_plain(trained, dataset, manifest) if plain else {}
        for path in plain_paths:
            with atomic_output(path, force) as file:
                file.write_bytes(contents[path.name])

    scores = manifest.scores
    shortfalls = {name: shortfall(scores, name) for name in scores if name.endswith("int8")}
    for name, why in shortfalls.items():
        if why:
            outcome = "The model defaults to float" if name == "tflite-int8" else "Avoid it"
            click.echo(f"{name} failed its check: {why}. {outcome}.", err=True)
    if as_json:
        names = "network", "waves", "classes", "simulated", "default_backend", "scores"
        summary = {name: getattr(manifest, name) for name in names}
        print_json({"model": out, **summary, "shortfalls": shortfalls, "plain": plain_paths})
        return
    click.echo(f"{out}: {manifest.network}, {manifest.waves} waves; on the validation specimens:")
    click.echo(f"{'back end':<14}{'answers':>8}{'balanced accuracy':>19}{'agreement':>11}")
    for name, row in scores.items():
        click.echo(
            f"{name:<14}{row.answers:>8,}{row.balanced_accuracy:>19.1%}{row.agreement:>11.1%}"
            f"{'  default' * (name == manifest.default_backend)}"
        )
    if plain:
        click.echo(f"Plain files in {plain}: {', '.join(_PLAIN_FILES)}")
    if manifest.simulated:
        click.echo(SIMULATED)
