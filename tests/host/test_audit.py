import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace
from scipy import stats

import tones
from helpers import invoke, json_of, refusal, shared
from lasear import Frame, FrontEnd, Recording, Rig, Tags
from lasear_host.audit import audit, quick_findings
from lasear_host.audit.confounds import _p_value
from lasear_host.dataset import Dataset
from lasear_host.simulate import RIG, TISSUES, Simulation


def alarms(findings):
    return {finding.kind: finding for finding in findings if finding.severity != "note"}


def quick_alarms(pulses, rig=tones.RIG):
    return alarms(quick_findings(Dataset.gate(rig, pulses, len(pulses))))


def written(path, rig, pulses):
    with Recording.create(path, rig) as recording:
        for tags, frame in pulses:
            recording.append(tags, frame)
    return path


def changed(pulses, label, change):
    return [(tags, change(frame) if tags.label == label else frame) for tags, frame in pulses]


def as_counts(samples):
    return np.rint(samples).clip(-32768, 32767).astype(np.int16)


SCALINGS = {
    "counts": lambda frame: replace(frame, samples=as_counts(1.3 * frame.samples)),
    "volts_per_count": lambda frame: replace(frame, volts_per_count=1.3 * frame.volts_per_count),
    "inverted volts": lambda frame: Frame(frame.samples * (-1.3 * frame.volts_per_count)),
}


@pytest.fixture(scope="module")
def simulated():
    return list(Simulation(5, 1, 12))


@pytest.mark.parametrize(
    "simulation",
    [
        Simulation(1, 1, 1),
        Simulation(1, 1, 20, seed=1),
        Simulation(2, 1, 2, seed=2),
        Simulation(2, 2, 40, seed=3),
        Simulation(2, 1, 100, seed=114),  # the widest gap between the splits of 25 seeds
        Simulation(3, 1, 10, seed=4),
        Simulation(10, 1, 20, seed=5),
        Simulation(4, 1, 20, seed=6, layered=True),
    ],
    ids=str,
)
def test_a_clean_simulated_set_gets_only_notes(simulation, tmp_path):
    findings = json_of("audit", simulation.write(tmp_path / "clean.pulses"))["findings"]
    assert {finding["severity"] for finding in findings} == {"note"}
    assert "simulated" in {finding["kind"] for finding in findings}


@pytest.mark.parametrize("label", TISSUES)
@pytest.mark.parametrize("scaling", SCALINGS)
def test_one_scaled_class_is_an_error_that_names_it_alone(simulated, label, scaling):
    pulses = changed(simulated, label, SCALINGS[scaling])
    worst = quick_findings(Dataset.gate(RIG, pulses, len(pulses)))[0]
    assert (worst.kind, worst.severity) == ("scale", "error")
    assert f"{label} (1.3" in worst.message or f"{label} (1.29" in worst.message
    assert [name for name in TISSUES if name in worst.message] == [label]


def test_a_scaled_class_shows_within_specimens_whose_gains_differ_far_more():
    def pulses(factor):
        for tags, frame in tones.tones():
            slab = int(tags.specimen[-1])
            volts = frame.samples * 3.0**slab * (factor if tags.label == "fat" else 1)
            yield replace(tags, specimen=f"slab{slab}", hole=tags.label), Frame(volts)

    assert "fat (1.3" in quick_alarms(list(pulses(1.32)))["scale"].message
    assert "scale" not in quick_alarms(list(pulses(1)))


def test_gains_that_vary_by_specimen_but_not_by_class_raise_no_alarm(tmp_path):
    for seed in range(10):
        rng = np.random.default_rng(seed)
        gains = {}
        pulses = [
            (tags, Frame(frame.samples * gains.setdefault(tags.specimen, rng.lognormal(0, 0.3))))
            for tags, frame in tones.tones(pulses=30, seed=seed)
        ]
        assert not alarms(audit(tones.written(tmp_path / f"{seed}.pulses", pulses)))


def test_the_pencil_breaks_leak_through_a_random_split(tmp_path):
    path = tmp_path / "pencil.pulses"
    source, rig = shared("data/pencil_break.npz"), shared("data/pencil_break.toml")
    json_of("import", source, "--rig", rig, "--out", path)
    assert "warning (split_gap)" in invoke("audit", path).stdout


def test_a_class_known_only_by_its_sittings_leaks_through_a_random_split():
    rng = np.random.default_rng(0)
    pitches = {"a0": 0.2, "b0": 0.6, "a1": 0.64, "b1": 0.24}
    pulses = [
        (
            Tags(specimen=name, hole="1", pulse=pulse, label=name[0]),
            Frame(tones.ringing(tones.RIG, rng, tone=pitch)),
        )
        for name, pitch in pitches.items()
        for pulse in range(200)
    ]
    assert "split_gap" in quick_alarms(pulses)


@pytest.mark.parametrize("scaling", ["none", *SCALINGS])
def test_copies_in_another_specimen_are_an_error(simulated, scaling):
    change = SCALINGS.get(scaling, lambda frame: frame)
    copies = [(replace(tags, specimen="copy"), change(frame)) for tags, frame in simulated[:12]]
    finding = quick_alarms(simulated + copies, RIG)["duplicates"]
    assert finding.severity == "error"
    assert finding.message.startswith("12 pulses") and "copy = hard_bone-0-01" in finding.message


def test_a_copy_within_its_specimen_is_a_note():
    pulses = tones.tones()
    findings = quick_findings(tones.gated([*pulses, pulses[0]]))
    assert [f.severity for f in findings if f.kind == "duplicates"] == ["note"]


@pytest.mark.parametrize("gated", [False, True])
def test_captures_of_one_sound_that_differ_only_by_noise_are_no_copies(gated):
    rng = np.random.default_rng(0)
    frames = [tones.ringing(tones.RIG, rng, noise=3) for _ in range(60)]
    if gated:
        frames = [FrontEnd(tones.RIG).process(frame).window for frame in frames]
    pulses = [(Tags(specimen=str(i), hole="1", pulse=0), Frame(f)) for i, f in enumerate(frames)]
    rig = replace(tones.RIG, gated=gated)
    assert not quick_alarms(pulses, rig)
    copy = (Tags(specimen="copy", hole="1", pulse=0), Frame(frames[0] * 0.77))
    assert "duplicates" in quick_alarms([*pulses, copy], rig)


@pytest.mark.parametrize("kind", ["day", "gain"])
@pytest.mark.parametrize(
    ("value_of", "confounded"),
    [
        (lambda tags: tags.label, True),
        (lambda tags: tags.label == "fat", True),
        (lambda tags: tags.label + str(tags.specimen[-1] < "2"), True),
        (lambda tags: tags.specimen[-1], False),
        (lambda tags: tags.specimen, False),
        (lambda tags: "the same", False),
    ],
)
def test_a_setting_is_a_confound_when_it_names_a_new_specimens_class(kind, value_of, confounded):
    def tagged(tags):
        value = str(value_of(tags))
        return replace(tags, day=value) if kind == "day" else replace(tags, meta={"Gain_dB": value})

    pulses = [(tagged(tags), frame) for tags, frame in tones.tones()]
    assert list(quick_alarms(pulses)) == [kind] * confounded


def test_a_hum_too_faint_to_change_the_level_is_heard_by_the_noise_probe(tmp_path):
    hum = 6 * np.sin(0.9 * np.arange(tones.RIG.frame_samples))
    pulses = changed(
        tones.tones(specimens=10, pulses=30),
        "fat",
        lambda frame: replace(frame, samples=as_counts(frame.samples + hum)),
    )
    assert list(alarms(audit(tones.written(tmp_path / "hum.pulses", pulses)))) == ["noise"]


@pytest.mark.parametrize(("kind", "fill"), [("clipping", 32767), ("gate", 0)])
def test_pulses_lost_mostly_by_one_class_are_a_warning_and_a_stray_one_is_a_note(kind, fill):
    def losing(is_lost):
        for tags, frame in tones.tones():
            if is_lost(tags):
                frame.samples[tones.RIG.noise_samples + 20 :] = fill
            yield tags, frame

    uneven = list(losing(lambda tags: tags.label == "skin" and tags.pulse == 0))
    assert "skin 8.3%" in quick_alarms(uneven)[kind].message
    stray = tones.gated(list(losing(lambda tags: tags.specimen == "fat0" and tags.pulse == 0)))
    assert [f.severity for f in quick_findings(stray) if f.kind == kind] == ["note"]


def test_a_gated_recording_skips_the_noise_and_says_so(tmp_path):
    front_end = FrontEnd(tones.RIG)
    windows = [(tags, Frame(front_end.process(f.samples).window)) for tags, f in tones.tones()]
    rig = replace(tones.RIG, gated=True, frame_us=384)
    findings = audit(written(tmp_path / "gated.pulses", rig, windows))
    assert {finding.kind for finding in findings} == {"gated", "split_gap"}


@pytest.mark.parametrize(
    ("change", "kind"),
    [
        (lambda tags, frame: (replace(tags, label=None), frame), "unlabelled"),
        (lambda tags, frame: (replace(tags, label="bone"), frame), "specimens"),
        (lambda tags, frame: (replace(tags, specimen="one"), frame), "specimens"),
        (lambda tags, frame: (replace(tags, discarded=True), frame), "specimens"),
        (lambda tags, frame: (tags, Frame(np.full(700, np.nan))), "gate"),
    ],
)
@pytest.mark.filterwarnings("error")
def test_a_recording_that_cannot_train_is_still_audited(change, kind, tmp_path):
    path = tones.written(tmp_path / "odd.pulses", [change(*pulse) for pulse in tones.tones()])
    assert kind in {finding["kind"] for finding in json_of("audit", path)["findings"]}


def test_what_is_no_usable_recording_is_refused_in_one_line(tmp_path):
    (tmp_path / "notes.txt").write_text("not a recording\n" * 50)
    assert "not a recording" in refusal("audit", tmp_path / "notes.txt")
    assert "no pulses" in refusal("audit", written(tmp_path / "empty.pulses", Rig(), []))


@given(st.integers(2, 30), st.integers(2, 30), st.floats(-2, 2))
@settings(max_examples=30)
def test_the_p_values_are_scipys(first, second, shift):
    rng = np.random.default_rng([first, second])
    a, b = rng.normal(shift, 1, first), rng.normal(0, 1, second)
    assert _p_value(a, b) == pytest.approx(stats.ttest_ind(a, b).pvalue)
    assert _p_value(a) == pytest.approx(stats.ttest_1samp(a, 0).pvalue)
