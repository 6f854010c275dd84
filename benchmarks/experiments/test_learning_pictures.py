"""Imitators learn from pictures."""

from pathlib import Path

import gymnasium
import numpy as np
import onnxruntime
import pytest
import scenes
from bars import bar
from interruptions import train_until
from invocations import POINTING, SPOT
from pytest import approx

import bcnoise
from bcnoise.training.frames import Film

pytestmark = pytest.mark.usefixtures("blank_figures")


def test_an_image_beside_a_vector_is_learnt_saved_reported_and_exported():
    run = bcnoise.train(**SPOT, sigma=0.1)
    assert run["clean"]["rmse"] < 0.03 and run["alpha"] is None and run["theorem8"]["bound"] > 0
    assert "as the network sees them" in Path(run["path"], "report.html").read_text(encoding="utf-8")
    policy = bcnoise.load_policy(run["path"])
    for side in (16, 64):
        assert policy({"gain": [0.8], "top": bar(15, side)})[0] == approx(0.8, abs=0.06)

    bcnoise.export(run["path"], out="p.onnx")
    feed = {"observations": np.float32([[[0.8]]]), "images.top": bar(0)[None, None]}
    assert onnxruntime.InferenceSession("p.onnx").run(None, feed)[0].item() == approx(-0.8, abs=0.06)
    runs = bcnoise.evaluate(run["path"], "p.onnx", **POINTING, workers=2, repeat=True)["runs"]
    assert [one["metrics"]["clean"]["rmse"] for one in runs] == approx(2 * [run["clean"]["rmse"]], rel=1e-3)


def test_with_a_camera_the_imitator_sees_only_the_picture():
    """The gain is uniform on [0.5, 1] and the places have a mean square of 0.378, so 0.089 of error remains."""
    run = bcnoise.train(**SPOT, camera=16)
    assert run["clean"]["rmse"] == approx(0.089, abs=0.02)
    assert bcnoise.load_policy(run["path"])(bar(15, 64))[0] == approx(0.75, abs=0.1)
    filmed = bcnoise.evaluate(run["path"], **POINTING, video=True, workers=1, repeat=True)
    assert filmed["clean"] == run["clean"] and Path(filmed["path"], "worst.mp4").stat().st_size > 1000


def test_frames_beyond_the_memory_budget_are_streamed_and_the_run_resumes_exactly(monkeypatch):
    options = SPOT | {"camera": 32, "episodes": 40, "history": 2, "random_shift": 1, "memory_budget": 1, "steps": 200}
    unpack, held = Film.of, []

    def measured(*arguments):
        film = unpack(*arguments)
        held.append(film.frames["pixels"].numel())
        return film

    monkeypatch.setattr(Film, "of", measured)
    whole = bcnoise.train(**options)
    assert max(held) < 0.6 * 2**20 and whole["clean"]["rmse"] < 0.2  # of 2.1 MiB; the labels' spread is 0.47
    train_until(120, **options, out="cut")
    bcnoise.train(resume="cut", **POINTING)
    assert bcnoise.load_policy("cut").fingerprint == bcnoise.load_policy(whole["path"]).fingerprint


def test_a_stack_of_frames_is_an_image():
    """The expert points at the bar of the oldest frame, so the imitator must keep the frames apart."""

    def make():
        picture = gymnasium.wrappers.TransformObservation(
            scenes.Spot(), lambda o: o["top"], scenes.Spot.observation_space["top"]
        )
        return gymnasium.wrappers.FrameStackObservation(gymnasium.wrappers.TimeLimit(picture, 20), 3)

    flags = {"env": make, "expert": lambda frames: [frames[0, 0, :, 0].argmax() / 7.5 - 1], "workers": 1}
    run = bcnoise.train(episodes=20, steps=300, eval_episodes=2, snapshots=0, **flags)
    assert bcnoise.load_dataset(*Path("data").iterdir())[0].images["image"].shape == (20, 3, 16, 16, 3)
    stack = np.stack([bar(15, 64), bar(0, 64), bar(0, 64)])
    assert bcnoise.load_policy(run["path"])(stack)[0] == approx(1, abs=0.15)


@pytest.mark.parametrize("helps", [True, False])
def test_the_verdict_on_recordings_says_whether_their_cameras_help(helps):
    """The action is the gain, times the bar's place where the cameras help. The places have a mean square of 0.378."""
    rng = np.random.default_rng(0)

    def episode():
        gains, columns = rng.uniform(0.5, 1, (20, 1)), rng.integers(16, size=20)
        observations = {"gain": gains, "top": np.stack([bar(at) for at in columns])}
        actions = gains * (columns[:, None] / 7.5 - 1) if helps else np.sin(6 * gains) + rng.normal(0, 0.1, (20, 1))
        return {"observations": observations, "actions": actions}

    run = bcnoise.train(data=[episode() for _ in range(60)], steps=200, hidden=[32, 32], snapshots=0, workers=1)
    blind = run["held_out"]["baselines"]["without_cameras"]
    assert blind == approx((0.378 * 7 / 12) ** 0.5 if helps else 0.1, rel=0.2)
    assert ("The cameras help:" if helps else "The cameras do not help") in run["verdict"]["text"]
