"""The `lasear` command: finds its subcommands through entry points and keeps errors to one line."""

import sys
from importlib.metadata import entry_points
from typing import Any

import click

from lasear.errors import LasearError

_COMMANDS = entry_points(group="lasear.commands")
# The extra that brings each optional library. Any other comes with "host".
_EXTRAS = {"onnxruntime": "onnx", "dask": "cluster", "distributed": "cluster", "spcm": "spectrum"}


class _Lasear(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(_COMMANDS.names)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return _COMMANDS[cmd_name].load() if cmd_name in _COMMANDS.names else None

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except click.UsageError as error:
            command = (error.ctx or ctx).command_path
            message, status = f"{error.format_message()} See '{command} --help'.", 2
        except ModuleNotFoundError as error:
            library = (error.name or "").partition(".")[0]
            extra = _EXTRAS.get(library, "host")
            message, status = f'this needs {library}: pip install ".[{extra}]" brings it', 1
        except BrokenPipeError:
            raise  # click ends quietly, as a filter should
        except (LasearError, OSError) as error:
            message, status = str(error), 1
        click.echo(f"lasear: {' '.join(message.split())}", err=True)
        sys.exit(status)


@click.group(cls=_Lasear, context_settings={"show_default": True, "max_content_width": 100})
@click.version_option(package_name="lasear")
def main() -> None:
    """Name the tissue under a surgical laser from its sound, and stop the laser in time."""
