import json
import zipfile

import numpy as np
import pytest
from msgspec.structs import replace

from exported import exported
from helpers import refusal
from lasear import Classifier, LasearError, modelfile
from lasear.backends import CPU_BACKENDS
from lasear.modelfile import ModelFile, write_model


def members(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def repacked(tmp_path, changes):
    """A sound zip of the model's members, changed; None drops one."""
    with zipfile.ZipFile(path := tmp_path / "m.lasear", "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in (members(exported().path) | changes).items():
            if data is not None:
                archive.writestr(name, data)
    return path


def with_manifest(tmp_path, **fields):
    manifest = json.loads(members(exported().path)["manifest.json"])
    return repacked(tmp_path, {"manifest.json": json.dumps(manifest | fields)})


def resealed(tmp_path, changes, **fields):
    """A file with right checksums for wrong contents."""
    model = ModelFile(exported().path)
    parts = {
        name: model.read(name) for name in model.manifest.checksums if name[:-4] not in changes
    }
    write_model(path := tmp_path / "m.lasear", replace(model.manifest, **fields), parts | changes)
    return path


def test_repacking_keeps_the_model_and_its_digest(tmp_path):
    assert Classifier.load(repacked(tmp_path, {})).digest == ModelFile(exported().path).digest


def test_a_truncated_file_is_refused(tmp_path):
    whole = exported().path.read_bytes()
    for length in (0, 1, 30, 500, len(whole) // 2, len(whole) - 1):
        (tmp_path / "m.lasear").write_bytes(whole[:length])
        assert ("truncated" if length > 1 else "not a model") in refusal(
            "bench", tmp_path / "m.lasear"
        )


def test_a_changed_byte_is_refused_unless_no_member_changes(tmp_path):
    source = exported("ann", 1).path
    whole, path = source.read_bytes(), tmp_path / "m.lasear"
    rng = np.random.default_rng(0)
    directory = range(len(whole) - 200, len(whole))
    refused = 0
    for at in [*range(60), *directory, *rng.integers(len(whole), size=200)]:
        path.write_bytes(whole[:at] + bytes([whole[at] ^ rng.integers(1, 256)]) + whole[at + 1 :])
        try:
            ModelFile(path)
        except LasearError:
            refused += 1
        else:
            assert members(path) == members(source)
    assert refused > 250


@pytest.mark.parametrize(
    ("changes", "complaint"),
    [
        ({"float/push.onnx": b"other"}, "float/push.onnx does not match its checksum"),
        ({"int8/prepare.tflite": None}, "a part of it is missing"),
        ({"manifest.json": b"{"}, "truncated or altered"),
    ],
)
def test_a_replaced_or_missing_member_is_refused(changes, complaint, tmp_path):
    assert complaint in refusal("bench", repacked(tmp_path, changes))


def test_an_edited_manifest_is_refused(tmp_path):
    path = with_manifest(tmp_path, classes=["skin", "fat", "bone"])
    assert "manifest does not match its checksum" in refusal("bench", path)


def test_a_newer_version_says_to_upgrade(tmp_path):
    line = refusal("bench", with_manifest(tmp_path, format_version=2, rig="anything"))
    assert "format version 2" in line
    assert "upgrade" in line


def test_a_file_that_unpacks_past_the_limit_is_refused(tmp_path, monkeypatch):
    path = repacked(tmp_path, {"padding": bytes(1 << 24)})
    monkeypatch.setattr(modelfile, "MAX_BYTES", 1 << 24)
    assert "past a model's limit" in refusal("bench", path)


def test_a_file_replaced_after_opening_is_not_mixed_in(tmp_path):
    model = ModelFile(repacked(tmp_path, {}))
    repacked(tmp_path, {"float/push.onnx": b"other"})
    with pytest.raises(LasearError, match="checksum"):
        model.read("float/push.onnx")


@pytest.mark.parametrize("backend", CPU_BACKENDS)
def test_a_back_end_that_answers_the_reference_pulses_otherwise_is_refused(backend, tmp_path):
    logits = ModelFile(exported().path).array("reference/logits")
    path = resealed(tmp_path, {"reference/logits": np.roll(logits, 1, axis=1)})
    with pytest.raises(LasearError, match=f"{backend} answers the reference pulses"):
        Classifier.load(path, backend)


@pytest.mark.parametrize("backend", ["tflite-int8", "onnx-int8"])
def test_a_graph_that_the_runtime_cannot_load_gets_one_line(backend, tmp_path):
    path = resealed(tmp_path, {"int8/push.tflite": b"\0" * 64, "int8/push.onnx": b"\0" * 64})
    assert "cannot load" in refusal("bench", path, "--backend", backend)


def test_a_norm_that_does_not_fit_its_input_never_reaches_c(tmp_path):
    path = resealed(tmp_path, {"float/push.window": np.ones((2, 100_000), np.float32)})
    with pytest.raises(LasearError, match="does not fit"):
        Classifier.load(path, "tflite-float")
