"""Where tags come from, how holes are ordered, and what a second import does."""

import numpy as np
import pytest
import scipy.io

from helpers import invoke, json_of, refusal, ringing, shared
from importing import Contents, imported, refused
from lasear import FrontEnd, Rig
from lasear.recording import LogEntry, Recording, holes

PLACE = ("label", "specimen", "hole", "pulse")


def capture(path, value, rate_hz=1e6):
    """A capture that is known by its first sample."""
    path.parent.mkdir(parents=True, exist_ok=True)
    lines = (f"{i / rate_hz:.9e},{value if i == 0 else 0.5}\n" for i in range(20))
    path.write_text("time (s),mic (V)\n" + "".join(lines))
    return path


def firsts(found):
    return [volts[0] for volts in found.volts]


def hole_sizes(found):
    return [len(hole) for hole in holes(enumerate(found.tags))]


def exchange(path, rows, **more):
    """Rows of (label, specimen, hole, pulse, first sample)."""
    *columns, values = zip(*rows, strict=True)
    waves = np.outer(values, np.ones(20)).astype(np.int16)
    np.savez(
        path, waves=waves, **dict(zip(PLACE, columns, strict=True)), sample_rate_hz=1e6, **more
    )
    return path


def test_real_data_is_kept_exactly(tmp_path):
    source, rig_file = shared("data/pencil_break.npz"), shared("data/pencil_break.toml")
    found = imported(tmp_path, source, "--rig", rig_file)
    with np.load(source) as arrays:
        assert found.column(*PLACE) == list(zip(*(arrays[name] for name in PLACE), strict=True))
        assert np.array([f.samples for f in found.frames]).tobytes() == arrays["waves"].tobytes()
    assert found.rig == Rig.load(rig_file)


@pytest.mark.parametrize("seed", range(4))
def test_shuffled_rows_and_reused_numbers_give_whole_holes(seed, tmp_path):
    places = [
        (t, s, h, p) for t in ("fat", "skin") for s in (1, 2) for h in (1, 2) for p in range(3)
    ]
    places += [("skin" if p < 2 else "fat", 3, 1, p) for p in range(5)]
    rows = [(*place, i) for i, place in enumerate(places)]
    order = np.random.default_rng(seed).permutation(len(rows))
    found = imported(tmp_path, exchange(tmp_path / "a.npz", [rows[i] for i in order]))
    grouped = [[firsts(found)[i] for i, _ in hole] for hole in holes(enumerate(found.tags))]
    assert sorted(grouped) == [[i, i + 1, i + 2] for i in range(0, 24, 3)] + [[24, 25, 26, 27, 28]]


def test_a_hole_name_used_again_is_another_hole_unless_the_rows_are_mixed(tmp_path):
    rows = [("fat", "s", "h", pulse, i) for i, pulse in enumerate([0, 1, 2, 0, 1])]
    assert hole_sizes(imported(tmp_path, exchange(tmp_path / "a.npz", rows))) == [3, 2]
    assert "hole 'h'" in refused(tmp_path, exchange(tmp_path / "a.npz", rows[::-1]))


def test_a_rig_file_gives_what_the_data_does_not_and_may_not_contradict_it(tmp_path):
    source, rig = capture(tmp_path / "a.csv", 1), tmp_path / "rig.toml"
    assert imported(tmp_path, source).rig == Rig(sample_rate_hz=1e6, frame_us=20)
    rig.write_text("noise_us = 8")
    assert imported(tmp_path, source, "--rig", rig).rig == Rig(
        sample_rate_hz=1e6, frame_us=20, noise_us=8
    )
    rig.write_text("sample_rate_hz = 2e6")
    assert "2000000 Hz" in refused(tmp_path, source, "--rig", rig)
    np.save(bare := tmp_path / "bare.npy", np.ones(30))
    assert imported(tmp_path, bare, "--rig", rig).rate_hz == 2e6


@pytest.mark.parametrize(
    ("arrays", "words"),
    [
        ({"label": ["a", "b"]}, "label has 2 values"),
        ({"pulse": [0, -1, 2]}, "pulse is -1"),
        ({"volts_per_count": 0}, "volts_per_count"),
        ({"sample_rate_hz": -5}, "positive"),
        ({"sample_rate_hz": 0}, "positive"),
        ({"label": np.array(["a", None, "c"])}, "pickled"),
        ({"waves": np.ones((3, 20), complex)}, "complex"),
        ({"waves": np.ones((0, 20))}, "no data"),
    ],
)
def test_a_bad_exchange_file_is_refused_with_its_cause(arrays, words, tmp_path):
    np.savez(
        path := tmp_path / "a.npz", **{"waves": np.ones((3, 20)), "sample_rate_hz": 1e6} | arrays
    )
    assert words in refused(tmp_path, path)


def test_a_pattern_gives_tags_and_files_go_in_natural_order(tmp_path):
    root = tmp_path / "captures"
    for value, name in enumerate(["fat/1/1/2.csv", "fat/1/1/10.CSV", "hard_bone/1/1/1.csv"]):
        capture(root / name, value)
    (root / "fat/1/1/._2.csv").write_bytes(b"\0")
    pattern = "{label}/{specimen}/{hole}/*.csv"
    for arguments in ([root / pattern], [root, "--pattern", pattern]):
        found = imported(tmp_path, *arguments)
        assert firsts(found) == [0, 1, 2]
        assert found.column(*PLACE) == [
            ("fat", "1", "1", 0),
            ("fat", "1", "1", 1),
            ("hard_bone", "1", "1", 0),
        ]
    assert "no file" in refused(tmp_path, root / "{label}/*.trc")


def test_a_pattern_may_cut_up_a_file_name(tmp_path):
    capture(tmp_path / "hard_bone_pig2_12.csv", 1)
    (tags,) = imported(tmp_path, tmp_path / "{label}_{animal}_{pulse}.csv", "--specimen", "s").tags
    assert (tags.label, tags.specimen, tags.pulse, tags.meta["animal"]) == (
        "hard_bone",
        "s",
        12,
        "pig2",
    )


MANIFEST = (
    "file,label,specimen,hole,day,animal,energy_mj\n"
    "in/10.csv,fat,s1,h1,mon,pig 1,12\nin/2.csv,skin,s1,h1,mon,pig 1,12\nin/3.csv,,s2,h1,tue,,\n"
)


@pytest.mark.parametrize(
    "text",
    [
        MANIFEST,
        "\ufeff" + MANIFEST.replace(",", ";").replace("\n", "\r\n").replace("/", "\\"),
        "Files of May, by day\n\n" + MANIFEST.replace("\n", "\n,,,,,,\n\n"),
        MANIFEST.replace("file,label", "File Name, Tissue").replace(",", "\t"),
        MANIFEST.replace("specimen,hole", "Specimen ID,hole_id").replace(",fat", ', "fat"'),
    ],
    ids=["clean", "windows", "title", "headings", "typed"],
)
def test_a_manifest_gives_tags_however_it_was_saved(text, tmp_path):
    for value in (2, 3, 10):
        capture(tmp_path / f"in/{value}.csv", value)
    (manifest := tmp_path / "list.csv").write_bytes(text.encode())
    found = imported(tmp_path, "--manifest", manifest)
    assert firsts(found) == [2, 10, 3]
    assert found.column(*PLACE, "day") == [
        ("skin", "s1", "h1", 0, "mon"),
        ("fat", "s1", "h1", 1, "mon"),
        (None, "s2", "h1", 0, "tue"),
    ]
    assert found.tags[0].meta.items() >= {"animal": "pig 1", "energy_mj": "12"}.items()


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("file,label\ngone.csv,fat", "gone.csv"),
        ("name,label\na.csv,fat", "column named file"),
        ("file,label\na.csv,fat\na.csv,skin", "twice"),
        ("file,specimen\na.csv,S1\nb.csv,s1", "spelled both"),
        ("file,pulse\na.csv,first", "'first'"),
        ('file,label\na.csv,"fat\nb.csv,skin', "quotation mark"),
    ],
)
def test_a_bad_manifest_is_refused_with_its_cause(text, words, tmp_path):
    capture(tmp_path / "a.csv", 1), capture(tmp_path / "b.csv", 2)
    (manifest := tmp_path / "list.csv").write_text(text)
    assert words in refused(tmp_path, "--manifest", manifest)


def test_accents_have_one_spelling(tmp_path):
    capture(tmp_path / "in/a/Ru\u0308cken/1.csv", 1), capture(tmp_path / "in/b/R\xfccken/1.csv", 2)
    found = imported(tmp_path, tmp_path / "in/{label}/{specimen}/*.csv")
    assert found.column("specimen") == [("R\xfccken",)] * 2


def test_a_dry_run_shows_the_holes_and_writes_nothing(tmp_path):
    capture(tmp_path / "h7/1.csv", 1)
    result = invoke(
        "import", tmp_path / "h7", "--label", "fat", "--out", tmp_path / "new/a.pulses", "--dry-run"
    )
    assert result.stdout.splitlines()[1].split() == ["1", "fat", "unknown", "h7", "h7/1.csv"]
    assert [path.name for path in tmp_path.iterdir()] == ["h7"]


def test_importing_again_adds_only_what_is_new_and_keeps_holes_in_order(tmp_path):
    out, root = tmp_path / "a.pulses", tmp_path / "in"
    for name, value in {"h1/1": 1, "h1/3": 3, "h1/4": 3, "h2/1": 9}.items():
        capture(root / f"{name}.csv", value)
    assert json_of("import", root, root, "--out", out)["added"] == 4
    before = out.read_bytes()
    assert json_of("import", root, "--out", out)["already_there"] == 4
    assert out.read_bytes() == before

    capture(root / "h1/2.csv", 2), capture(root / "h1/5.csv", 5)
    assert json_of("import", root, "--out", out)["added"] == 2
    assert (firsts(Contents(out)), hole_sizes(Contents(out))) == ([1, 2, 3, 3, 5, 9], [5, 1])


def test_another_channel_or_spelling_does_not_slip_into_a_recording(tmp_path):
    (source := tmp_path / "a.csv").write_text("time,mic,diode\n0,1.5,4\n1e-6,2.5,3\n2e-6,0.5,7\n")
    first = "import", source, "--out", tmp_path / "a.pulses"
    json_of(*first, "--channel", "diode", "--specimen", "s1")
    assert "channel 'diode'" in refusal(*first, "--channel", "mic", "--specimen", "s1")
    assert "specimen 's1'" in refusal(*first, "--channel", "diode", "--specimen", "S1")
    assert json_of(*first, "--channel", "mic", "--specimen", "s1", "--hole", "b")["pulses"] == 2


def test_a_recording_does_not_take_a_captures_suffix(tmp_path):
    assert ".pulses" in refusal(
        "import", capture(tmp_path / "a.csv", 1), "--out", tmp_path / "a.npz"
    )


def test_an_import_says_what_training_will_lack(tmp_path):
    arguments = "import", capture(tmp_path / "a.csv", 1), "--dry-run"
    assert all(option in invoke(*arguments).stdout for option in ("--specimen", "--rig"))
    assert "--specimen" not in invoke(*arguments, "--specimen", "s1").stdout


def test_a_copy_under_another_specimen_is_imported_for_the_audit_to_find(tmp_path):
    source, out = capture(tmp_path / "a.csv", 1), tmp_path / "a.pulses"
    for specimen in "aba":
        json_of("import", source, "--specimen", specimen, "--out", out)
    assert Contents(out).column("specimen") == [("a",), ("b",)]


def test_two_copies_of_a_data_set_in_one_import_count_once(tmp_path):
    rows = [("fat", "s", "h", pulse, 7) for pulse in range(3)]
    copies = [exchange(tmp_path / name, rows) for name in ("a.npz", "b.npz")]
    assert hole_sizes(imported(tmp_path, *copies)) == [3]


def test_a_failed_import_adds_nothing(tmp_path):
    json_of("import", capture(tmp_path / "a.csv", 1), "--out", out := tmp_path / "a.pulses")
    before = out.read_bytes()
    good, other_rate = capture(tmp_path / "b.csv", 2), capture(tmp_path / "c.csv", 3, 2e6)
    assert "--resample" in refusal("import", good, other_rate, "--out", out)
    assert out.read_bytes() == before
    assert "not a recording" in refusal("import", good, "--out", other_rate)


def test_a_run_is_not_added_to_but_merges_as_a_source(tmp_path):
    source = exchange(tmp_path / "a.npz", [("fat", "s", "h", 0, 1)], simulated=True)
    json_of("import", source, "--out", run := tmp_path / "run.pulses")
    with Recording.open(run, write=True) as recording:
        recording.log(LogEntry("settings", 0.0))
    other = capture(tmp_path / "z.csv", 2)
    assert "record of a run" in refusal("import", other, "--out", run)
    assert imported(tmp_path, run, other).column("simulated") == [(True,), (False,)]


def test_a_relabelled_recording_is_added_to_and_keeps_its_history(tmp_path):
    first = exchange(tmp_path / "a.npz", [("fat", "s", "h", 0, 1), ("fat", "t", "h", 0, 2)])
    json_of("import", first, "--out", out := tmp_path / "lab.pulses")
    json_of("label", out, "--number", 2, "--as", "skin")
    history = json_of("label", out, "--history")
    json_of("import", exchange(tmp_path / "b.npz", [("fat", "s", "h", 1, 3)]), "--out", out)
    assert Contents(out).column("label", "specimen") == [("fat", "s"), ("fat", "s"), ("skin", "t")]
    assert json_of("label", out, "--history") == history
    with Recording.open(out, write=True).go_live():
        assert "in use" in refusal("import", first, "--out", out)


def test_resampling_keeps_a_tone_and_a_clipped_pulse(tmp_path):
    np.save(path := tmp_path / "tone.npy", np.sin(2 * np.pi * 2e4 * np.arange(2000) / 1e6))
    (volts,) = imported(tmp_path, path, "--sample-rate", 1e6, "--resample", 625e3).volts
    tone = np.sin(2 * np.pi * 2e4 * np.arange(1250) / 625e3)
    np.testing.assert_allclose(volts[20:-20], tone[20:-20], atol=2e-3)  # the filter's ripple

    np.save(path, ringing(Rig(), np.random.default_rng(0), amplitude=50_000))
    found = imported(tmp_path, path, "--sample-rate", 7_812_500, "--resample", 5e6)
    (frame,) = found.frames
    assert FrontEnd(found.rig).process(frame.samples, 1.0, frame.full_scale_v).fault == "clipped"


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_many_files_keep_their_order_through_the_workers(tmp_path):
    for value in range(150):
        capture(tmp_path / f"in/{value}.csv", value)
    assert firsts(imported(tmp_path, tmp_path / "in")) == list(range(150))
    (tmp_path / "in/99.csv").write_text("nothing")
    assert "99.csv" in refused(tmp_path, tmp_path / "in")


def test_the_authors_folder_gives_gated_windows_in_their_folds(tmp_path):
    signal = np.random.default_rng(0).normal(size=(3000, 102)).astype(np.float32)
    root = tmp_path / "matrix_pre_3000/trans1"
    for name in ("HB/HB0", "HB/HB6", "Fat/Fat1"):
        for kind, matrix in (("time", signal), ("fft", signal[:385])):
            (path := root / f"matrix_{kind}/{name}.mat").parent.mkdir(parents=True, exist_ok=True)
            scipy.io.savemat(path, {"signal": matrix})
    found = imported(tmp_path, root.parent)
    folds = {(tags.label, tags.specimen): tags.meta["fold"] for tags in found.tags}
    assert folds == {
        ("fat", "fat-1"): 0,
        ("hard_bone", "hard_bone-6"): 0,
        ("hard_bone", "hard_bone-10"): 4,
    }
    assert hole_sizes(found) == [100, 2] * 3
    assert found.rig == Rig(gated=True, frame_us=384)
    np.testing.assert_array_equal(
        FrontEnd(found.rig).process(found.volts[101]).window, signal[:, 101]
    )
    np.save(whole := tmp_path / "whole.npy", signal[:, 0])
    assert "gated" in refusal(
        "import", whole, "--sample-rate", 7_812_500, "--out", tmp_path / "0.pulses"
    )
