"""`lasear label`."""

import sqlite3
from contextlib import closing

import numpy as np
import pytest

from helpers import invoke, json_of, refusal
from lasear.frame import Frame
from lasear.recording import Recording, Tags
from lasear.rig import Rig

HOLES = [("a", "1"), ("a", "2"), ("b", "1"), ("b", "1")]  # a name may occur twice


@pytest.fixture
def data(tmp_path):
    with Recording.create(tmp_path / "d.pulses", Rig()) as recording:
        for specimen, hole in HOLES:
            for pulse in range(6):
                tags = Tags(specimen=specimen, hole=hole, pulse=pulse, label="B", simulated=True)
                recording.append(tags, Frame(np.full(4, len(recording), np.int16)))
    return tmp_path / "d.pulses"


def picture(data):
    """A word for each hole and a letter for each pulse, in lower case if it is discarded."""
    with Recording.open(data) as recording:
        tags = [tags for _, tags in recording.tags()]
    assert all(t.simulated for t in tags)
    return "".join(
        " " * (t.pulse == 0) + (t.label.lower() if t.discarded else t.label) for t in tags
    ).strip()


def frames(data):
    with closing(sqlite3.connect(data)) as db:
        return db.execute("SELECT * FROM frames").fetchall()


def test_edits_change_only_the_tags_of_the_chosen_holes_and_are_all_logged(data):
    raw = frames(data)
    steps = [
        ("--hole 2 --as F", "BBBBBB FFFFFF BBBBBB BBBBBB"),
        ("--specimen a --hole 1 --boundary 3 --below M", "BBBMMM FFFFFF BBBBBB BBBBBB"),
        ("--number 1 --boundary 4", "BBBBMM FFFFFF BBBBBB BBBBBB"),
        ("--number 1 --boundary 2", "BBMMMM FFFFFF BBBBBB BBBBBB"),
        ("--number 1 --boundary 5 --below F", "BBMMMF FFFFFF BBBBBB BBBBBB"),
        ("--specimen b --all-holes --discard --note dry", "BBMMMF FFFFFF bbbbbb bbbbbb"),
        ("--number 4 --restore --as S --boundary 1 --below B", "BBMMMF FFFFFF bbbbbb SBBBBB"),
    ]
    for options, expected in steps:
        json_of("label", data, *options.split())
        assert picture(data) == expected
    assert frames(data) == raw
    history = json_of("label", data, "--history")["history"]
    assert [edit["after"]["number"] for edit in history] == [2, 1, 1, 1, 1, 3, 4, 4]
    (line,) = invoke("label", data, "--history", "--number", 3).stdout.splitlines()
    assert line.endswith("b, hole 1: B 0-5 -> B 0-5 (discarded) (dry)")
    assert "1       a         1     B 0-1, M 2-4, F 5-5" in invoke("label", data).stdout


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--discard", "Choose what to edit"),
        ("--specimen a --as F", "Choose what to edit"),
        ("--hole 1 --discard", "3 holes are named '1'"),
        ("--specimen b --hole 1 --discard", "choose by --number"),
        ("--hole 2 --hole 9 --discard", "no such hole '9'"),
        ("--number 1 --number 9 --discard", "no such hole"),
        ("--specimen c --all-holes --discard", "no such hole"),
        ("--hole 2 --boundary 6 --below M", "pulses 0 to 5"),
        ("--hole 2 --boundary 0 --below M", "after the first"),
        ("--hole 2 --boundary 3", "two different tissues"),
        ("--hole 2 --below M", "--boundary"),
        ("--hole 2 --as=", "empty"),
    ],
)
def test_a_doubtful_edit_changes_nothing(data, options, message):
    before = data.read_bytes()
    assert message in refusal("label", data, *options.split())
    assert data.read_bytes() == before


def test_an_edit_of_several_holes_is_all_or_nothing(data):
    json_of("label", data, "--number", 4, "--as", "M")
    assert "two different" in refusal("label", data, "--all-holes", "--boundary", 2, "--below", "M")
    assert picture(data) == "BBBBBB BBBBBB BBBBBB MMMMMM"


@pytest.mark.parametrize("name", ["d.pulses", "link.pulses"])
def test_a_recording_that_is_being_written_is_listed_and_not_edited(data, name):
    data.with_name("link.pulses").symlink_to(data)
    with Recording.open(data, write=True).go_live():
        assert len(json_of("label", data.with_name(name))["holes"]) == len(HOLES)
        assert "in use" in refusal("label", data.with_name(name), "--number", 1, "--as", "F")
    assert "F" not in picture(data)
