"""The docs' commands and examples work as written."""

import re
import shlex
from pathlib import Path

import click
import pytest

from helpers import ROOT, invoke
from lasear.cli import main

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```", page.read_text())


def commands(page):
    lines = "".join(blocks(page, r"(?!python)\w*")).replace("\\\n", "").splitlines()
    shown = (line.removeprefix("$ ") for line in lines)
    return [shlex.split(line, comments=True)[1:] for line in shown if line.startswith("lasear ")]


def test_the_workflow_runs_and_then_every_python_example(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for words in commands(ROOT / "docs" / "workflow.md"):
        result = invoke(*words)
        assert result.exit_code == 0, (words, result.output)
    for page in PAGES:
        for example in blocks(page, "python"):
            exec(example, {})
    assert "stop at pulse" in capsys.readouterr().out


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_commands_that_need_a_lab_name_real_options(page):
    for name, *words in commands(page):
        context = click.Context(command := main.get_command(None, name))
        given, unparsed, _ = command.make_parser(context).parse_args(words)
        assert not unparsed
        assert all(parameter.name in given for parameter in command.params if parameter.required)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / Path(target) if target else page
        assert linked.exists()
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", linked.read_text().lower())
            assert anchor in [re.sub(r"[^\w -]", "", text).replace(" ", "-") for text in headings]
