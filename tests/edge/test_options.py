import click
import pytest

from lasear.cli import main

RANGES = {
    f"{name} {option.opts[0]}": option.type
    for name in main.list_commands(None)
    for option in main.get_command(None, name).params
    if isinstance(option.type, click.FloatRange)
}


@pytest.mark.parametrize("option", RANGES)
def test_no_range_takes_nan(option):
    with pytest.raises(click.BadParameter, match="nan is not a number"):
        RANGES[option].convert("nan", None, None)
