"""`lasear check` on rigs that are each wrong in one way."""

import json
from contextlib import closing

import numpy as np
import pytest

from helpers import invoke, refusal, ringing
from lasear import checkup
from lasear.frame import Frame
from lasear.frontend import FrontEnd
from lasear.levels import Levels
from lasear.modelfile import Manifest, write_model
from lasear.rig import Rig
from lasear.shots import Shot
from lasear.sources import open_source
from link_faults import Digitizer, write_recording

RIG = Rig()
KINDS = {"trigger rate", "lost triggers", "link", "noise", "offset", "clipping", "arrival"}


def at_mm(distance_mm, rig=RIG):
    return round((distance_mm / 343e3 + rig.pretrigger_us / 1e6) * rig.sample_rate_hz)


def shots(rig=RIG, offset=0, mm=50, count=10, **shape):
    rng = np.random.default_rng(0)
    waves = [ringing(rig, rng, arrival=at_mm(mm, rig), **shape) for _ in range(count)]
    return [Frame(wave + np.int16(offset), 1 / 32768) for wave in waves]


def check(tmp_path, frames, *options, rig=RIG):
    data = write_recording(tmp_path / "shots.pulses", rig, frames)
    result = invoke("check", "--source", f"replay:{data}", *options, "--json")
    verdict = json.loads(result.stdout)
    assert result.exit_code == (0 if verdict["ready"] else 1)
    return verdict


def complaints(verdict):
    found = [finding for finding in verdict["findings"] if finding["severity"] != "ok"]
    assert all(finding["change"] for finding in found)
    return {finding["kind"]: finding["severity"] for finding in found}


def finding(verdict, kind):
    (found,) = (finding for finding in verdict["findings"] if finding["kind"] == kind)
    return found


def test_a_good_rig_is_ready_and_its_arrival_is_a_distance(tmp_path):
    verdict = check(tmp_path, shots())
    assert verdict["ready"] and not complaints(verdict)
    assert {finding["kind"] for finding in verdict["findings"]} == KINDS
    assert "146 us after the trigger, which is 50.0 mm" in finding(verdict, "arrival")["message"]


@pytest.mark.parametrize(
    ("wrong", "expected"),
    [
        ({"amplitude": 60_000}, {"clipping": "error"}),
        ({"amplitude": 30_000}, {"clipping": "warning"}),
        ({"amplitude": 100, "noise": 1}, {"clipping": "warning"}),
        ({"amplitude": 0}, {"noise": "error"}),
        ({"noise": 800}, {"noise": "warning"}),
        ({"offset": 5000}, {"offset": "warning"}),
        ({"mm": 34}, {"arrival": "warning"}),
        ({"mm": 700}, {"arrival": "error"}),
        ({"count": 2}, {"trigger rate": "error"}),
    ],
    ids=str,
)
def test_each_flaw_is_named_alone(tmp_path, wrong, expected):
    assert complaints(check(tmp_path, shots(**wrong))) == expected


@pytest.mark.parametrize("mm", [0, 2, 10, 16, 20, 28, 32.7])
def test_a_sensor_so_near_that_the_wave_falls_into_the_noise_samples(tmp_path, mm):
    verdict = check(tmp_path, shots(mm=mm))
    assert complaints(verdict) == {"arrival": "error"}
    assert "pretrigger_us = 96" in finding(verdict, "arrival")["change"]


def test_that_advice_cures_it(tmp_path):
    rig = Rig(pretrigger_us=96)
    (tmp_path / "rig.toml").write_text("pretrigger_us = 96")
    verdict = check(tmp_path, shots(rig, mm=10), "--rig", tmp_path / "rig.toml", rig=rig)
    assert not complaints(verdict)
    assert "10.0 mm" in finding(verdict, "arrival")["message"]


@pytest.mark.parametrize("samples", [np.zeros(0), np.zeros(20_000), np.full(20_000, np.nan)])
def test_frames_with_nothing_in_them_are_not_ready(tmp_path, samples):
    assert not check(tmp_path, [samples] * 10)["ready"]


@pytest.mark.parametrize(
    ("times_s", "expected"),
    [
        (np.arange(10) * 0.5 + np.tile([0, 0.01], 5), set()),
        (np.arange(10) * 0.1, {("trigger rate", "error")}),
        (np.arange(10) * 1.0, {("trigger rate", "warning")}),
        (np.delete(np.arange(12) * 0.5, [3, 7]), {("lost triggers", "warning")}),
        (np.repeat(np.arange(5) * 0.5, 2) + np.tile([0, 0.004], 5), {("trigger rate", "warning")}),
    ],
)
def test_the_pace_of_the_triggers(times_s, expected):
    series = checkup.Series(10, timed=True, times_s=list(times_s))
    series.shots = [Shot.of(frame, FrontEnd(RIG)) for frame in shots()]
    findings = checkup.judge(series, RIG).findings
    assert {(f.kind, f.severity) for f in findings if f.severity != "ok"} == expected


def test_a_trigger_that_the_device_dropped_is_an_error_and_silence_ends_the_wait(tmp_path):
    with Digitizer(tmp_path, RIG) as device, closing(open_source(device.url, RIG)) as source:
        device.lose_trigger()
        device.send(device.encoder.keep_alive())
        verdict = checkup.judge(checkup.gather(source, RIG, 10, 0.3, print), RIG)
    errors = {f.kind: f.message for f in verdict.findings if f.severity == "error"}
    assert errors["lost triggers"] == "1 trigger(s) were not captured"
    assert errors["trigger rate"] == "0 of the 10 shots came"


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """A model file with only what `check` reads."""
    levels = {}
    for tissue, amplitude in {"bone": 8000, "fat": 2000}.items():
        waves = [frame.samples for frame in shots(count=30, amplitude=amplitude)]
        batch = FrontEnd(RIG).process_batch(waves, 1 / 32768)
        levels[tissue] = Levels.of(batch.peaks_v, batch.noises_v, batch.onsets)
    manifest = Manifest(
        network="none",
        rig=RIG,
        classes=tuple(levels),
        waves=1,
        blind_pulses=0,
        simulated=True,
        pulses=60,
        feeds={},
        default_backend="tflite-float",
        levels=levels,
    )
    write_model(path := tmp_path_factory.mktemp("model") / "m.lasear", manifest, {})
    return path


@pytest.mark.parametrize(
    ("today", "tissue", "expected"),
    [
        ({}, "bone", {}),
        ({"amplitude": 4000}, None, {}),
        ({"amplitude": 6000}, "bone", {"model peak": "warning"}),
        (
            {"amplitude": 16_000, "noise": 20},
            "bone",
            {"model peak": "error", "model noise": "error"},
        ),
        ({"mm": 70}, None, {"model arrival": "error"}),
    ],
    ids=str,
)
def test_today_is_compared_with_training(tmp_path, model, today, tissue, expected):
    options = ["--tissue", tissue] if tissue else []
    verdict = check(tmp_path, shots(**today), "--model", model, *options)
    assert complaints(verdict) == expected
    if "mm" in today:
        assert "move the sensor 20 mm nearer" in finding(verdict, "model arrival")["change"]


def test_another_rig_or_tissue_than_the_models(tmp_path, model):
    (tmp_path / "rig.toml").write_text("window_us = 256")
    verdict = check(tmp_path, shots(), "--model", model, "--rig", tmp_path / "rig.toml")
    assert "window_us" in finding(verdict, "model")["message"] and not verdict["ready"]
    line = refusal("check", "--source", "replay:unused", "--model", model, "--tissue", "skin")
    assert "knows bone, fat, not 'skin'" in line


def test_the_plain_verdict_says_what_to_change_and_that_it_was_simulated(tmp_path):
    data = write_recording(tmp_path / "d.pulses", RIG, shots(amplitude=60_000), simulated=True)
    text = invoke("check", "--source", f"replay:{data}").stdout
    assert "-> lower the gain" in text
    assert text.endswith("Not ready (on simulated pulses).\n")


def test_a_time_that_is_not_a_number_is_refused():
    assert "not a number" in refusal("check", "--source", "replay:d", "--wait-s", "nan")
    assert "not a number" in refusal("bench", __file__, "--interval-ms", "nan")
