"""Frozen pretrained encoders."""

import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from bars import bar
from interruptions import train_until
from invocations import POINTING, SPOT, python
from numpy.testing import assert_allclose
from pretrained import import_timm, model_in
from pytest import approx

import bcnoise
from bcnoise.core.errors import InputError, RunError
from bcnoise.imitator.encoders.backbone import Backbone

pytestmark = pytest.mark.usefixtures("blank_figures")

BRIEF = SPOT | {"snapshots": 0, "eval_episodes": 3}


@pytest.fixture(scope="module")
def resnet(tmp_path_factory):
    return model_in(tmp_path_factory.mktemp("models") / "resnet", "test_resnet")


def features():
    return {path: path.stat().st_mtime_ns for path in Path("data/features").glob("*/*")}


@pytest.mark.parametrize(
    ("architecture", "side", "seen_at", "stage", "cells"),
    [("test_resnet", 16, 96, 2, 12), ("test_resnet", 480, 192, 3, 12), ("test_vit", 96, 96, 5, 6)],
)
def test_a_backbone_gives_timms_own_map_with_its_positions(tmp_path, architecture, side, seen_at, stage, cells):
    name = model_in(tmp_path / "model", architecture)
    size = {"img_size": seen_at} if "vit" in architecture else {}
    model = import_timm().create_model(name, pretrained=True, features_only=True, out_indices=[stage], **size).eval()
    pictures = np.random.default_rng(0).integers(0, 256, (2, seen_at, seen_at, 3), np.uint8)
    scaled = (pictures / 255 - model.pretrained_cfg["mean"]) / model.pretrained_cfg["std"]
    expected = model(torch.tensor(scaled).float().permute(0, 3, 1, 2))[0].permute(0, 2, 3, 1).detach()
    maps = Backbone.from_timm(name, side)(pictures)
    assert maps.shape[:3] == (2, cells, cells)
    assert_allclose(maps, expected, atol=1e-4)


def test_the_policy_finds_the_bar_and_needs_neither_timm_nor_torch_nor_any_other_file(tmp_path):
    run = bcnoise.train(**BRIEF, encoder=model_in(tmp_path / "model", "test_resnet"))
    assert run["clean"]["rmse"] < 0.05  # the labels' spread is 0.47
    shutil.rmtree("model")
    shutil.rmtree("data")
    np.save("bar.npy", bar(15))
    script = (
        f"import sys, numpy, bcnoise; policy = bcnoise.load_policy({run['path']!r}); "
        "print(policy({'gain': [0.8], 'top': numpy.load('bar.npy')})[0]); "
        "sys.exit(sorted({'timm', 'torch'} & set(sys.modules)) or 0)"
    )
    assert float(python("-c", script).text) == approx(0.8, abs=0.08)

    bcnoise.export(run["path"], out="p.onnx")
    feed = {"observations": np.float32([[[0.8]]]), "images.top": bar(0)[None, None]}
    assert onnxruntime.InferenceSession("p.onnx").run(None, feed)[0].item() == approx(-0.8, abs=0.08)

    again = bcnoise.train(**BRIEF | {"steps": 1, "lr": 1e-6}, init=run["path"])
    assert again["clean"]["rmse"] == approx(run["clean"]["rmse"], abs=1e-3)


def test_two_cameras_a_history_and_a_sampling_head_export_with_one_copy_of_the_backbone(resnet):
    options = {"camera": 24, "observe": "*", "history": 2, "head": "flow", "steps": 5, "episodes": 4}
    run = bcnoise.train(**BRIEF | options, encoder=resnet)
    assert bcnoise.export(run["path"], out="p.onnx")["max_difference"] < 1e-3
    own = bcnoise.load_policy(run["path"]).encoder.backbone.graph.model().graph
    graph = onnx.load("p.onnx").graph
    assert sum(tensor.name.startswith("backbone/") for tensor in graph.initializer) == len(own.initializer)


def test_features_are_computed_once_and_a_damaged_file_of_them_changes_nothing(resnet):
    data = bcnoise.collect(**POINTING, episodes=6, workers=1)["path"]
    options = BRIEF | {"data": data, "episodes": 6, "steps": 40, "encoder": resnet}
    first = bcnoise.load_policy(bcnoise.train(**options)["path"])
    kept = features()
    bcnoise.train(**options, seed=1, history=2)
    assert len(kept) == 6 and features() == kept

    damaged = min(kept)
    content = bytearray(damaged.read_bytes())
    content[1000:9000] = bytes(8000)
    damaged.write_bytes(content)
    train_until(30, **options | {"snapshots": 2}, out="cut")
    with pytest.raises(InputError, match="only when you name it yourself"):
        bcnoise.train(resume="cut", **POINTING)
    bcnoise.train(resume="cut", encoder=resnet, **POINTING)
    assert bcnoise.load_policy("cut").fingerprint == first.fingerprint


def test_a_model_too_large_for_a_policy_file_and_features_too_large_for_the_disk_are_refused(resnet, monkeypatch):
    monkeypatch.setattr("shutil.disk_usage", lambda folder: SimpleNamespace(free=1000))
    with pytest.raises(RunError, match="features need 2 MiB"):  # 120 frames of 12 × 12 × 48 numbers, of two bytes
        bcnoise.train(**BRIEF | {"episodes": 6}, encoder=resnet)
    monkeypatch.setattr("bcnoise.imitator.encoders.backbone._MOST_BYTES", 1000)
    with pytest.raises(InputError, match="past the limit"):
        Backbone.from_timm(resnet, 96)


def test_a_stored_backbone_may_not_read_other_files(resnet):
    model = Backbone.from_timm(resnet, 96).graph.model()
    onnx.save(model, "outside.onnx", save_as_external_data=True, location="weights")
    with pytest.raises(ValueError, match="all of its weights"):
        Backbone.from_a_file("outside", Path("outside.onnx").read_bytes())


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ({"encoder": "resnet81"}, "timm has no such model"),
        ({"encoder": "local-dir:nowhere"}, "--encoder local-dir:nowhere cannot be used"),
        ({"encoder": "resnet18", "observe": "gain"}, "--encoder is for images"),
        ({"keypoints": 4, "observe": "gain"}, "--keypoints is for images"),
        ({"encoder": "resnet18", "random_shift": 2}, "leave out --random-shift"),
        ({"encoder": "resnet18", "model": "own_models:Pictured"}, "only one of --encoder and --model"),
    ],
)
def test_what_cannot_be_trained_is_refused_before_any_episode_is_collected(flags, cause):
    import_timm()
    with pytest.raises(InputError, match=cause):
        bcnoise.train(**BRIEF | flags)
    assert not Path("checkpoints").exists()
