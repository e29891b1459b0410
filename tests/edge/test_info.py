import shutil

import numpy as np

from helpers import invoke, json_of, refusal
from lasear import Frame, Recording, Rig, Tags
from lasear.modelfile import Manifest, Score, write_model

RIG = Rig(sample_rate_hz=1e6, noise_us=10, window_us=31)


def fill(recording, lengths=(50, 50, 50, 50)):
    for pulse, (label, length) in enumerate(
        zip(["fat", "fat", "skin", None], lengths, strict=True)
    ):
        tags = Tags(
            specimen="s", hole=str(pulse // 2), pulse=pulse, label=label, simulated=pulse == 0
        )
        recording.append(tags, Frame(np.full(length, 0x1234 + pulse, np.int16)))


def test_a_recording_is_described(tmp_path):
    with Recording.create(path := tmp_path / "a.pulses", RIG) as recording:
        fill(recording, (50, 50, 50, 20))
    expected = {"pulses": 4, "samples": 50, "sample_rate_hz": 1e6, "holes": 2, "simulated": True}
    expected |= {"classes": {"fat": 2, "skin": 1}, "unlabelled": 1}
    assert json_of("info", path).items() >= expected.items()
    text = invoke("info", path).stdout
    assert all(
        words in text for words in ("simulated", "rounded to 30", "1 of the pulses cannot be used")
    )


def test_one_altered_sample_is_reported(tmp_path):
    with Recording.create(path := tmp_path / "a.pulses", RIG) as recording:
        fill(recording)
    path.write_bytes(path.read_bytes().replace(b"\x36\x12\x36\x12", b"\x36\x13\x36\x12", 1))
    assert "pulse 3 does not match" in refusal("info", path)


def test_what_a_killed_writer_leaves_becomes_one_file(tmp_path):
    with Recording.begin(tmp_path / "live/a.pulses", RIG) as recording:
        fill(recording)
        recording.commit()
        left = shutil.copytree(tmp_path / "live", tmp_path / "left")
    assert (left / "a.pulses-wal").exists()
    assert json_of("info", left / "a.pulses")["pulses"] == 4
    assert [path.name for path in left.iterdir()] == ["a.pulses"]


def test_a_model_is_described_and_checked(tmp_path):
    manifest = Manifest(
        network="cnn-fcnn",
        rig=RIG,
        classes=("fat", "skin"),
        waves=5,
        blind_pulses=4,
        simulated=True,
        pulses=900,
        feeds={},
        default_backend="tflite-int8",
        scores={"tflite-int8": Score(0.75, 1.0, 100)},
    )
    write_model(path := tmp_path / "a.lasear", manifest, {"graph": b"weights"})
    expected = {"pulses": 900, "samples": 2300, "sample_rate_hz": 1e6, "classes": ["fat", "skin"]}
    assert json_of("info", path).items() >= expected.items()
    assert all(words in invoke("info", path).stdout for words in ("simulated", "75.0%", "rounded"))
    path.write_bytes(path.read_bytes().replace(b"weights", b"weighty"))
    assert "damaged" in refusal("info", path)
