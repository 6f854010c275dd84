"""Imitators that see pictures."""

from pathlib import Path

import gymnasium
import numpy as np
import onnxruntime
import pytest
import scenes
import torch
from interruptions import train_until
from invocations import QUICK
from numpy.testing import assert_allclose, assert_array_equal
from pytest import approx

import bcnoise
from bcnoise.core.episodes import Episode
from bcnoise.core.images import Frames, resized
from bcnoise.core.spaces import Part
from bcnoise.imitator.encoders.convolutional import Camera, Convolution
from bcnoise.imitator.encoders.convolutional_module import TrainedCamera, WhitenedCamera, layers_for_pictures
from bcnoise.imitator.windows import Window
from bcnoise.training.frames import Film, shift_for, shifted

pytestmark = pytest.mark.usefixtures("blank_figures")

TASK = {"env": "scenes:Spot-v0", "expert": "scenes:pointing"}
SPOT = QUICK | TASK | {"monitor_episodes": 0}


def bar(column, side=16):
    picture = np.zeros((16, 16, 3), np.uint8)
    picture[:, column] = 255, 100, 0
    return picture.repeat(side // 16, axis=0).repeat(side // 16, axis=1)


def test_frames_are_stored_without_loss_and_whatever_the_workers():
    one, two = (bcnoise.collect(**TASK, episodes=30, camera=32, workers=n)["path"] for n in (1, 2))
    for episode, again in zip(bcnoise.load_dataset(one), bcnoise.load_dataset(two), strict=True):
        columns = np.rint((episode.labels[:, 0] / episode.observations[:, 0] + 1) * 7.5).astype(int)
        for name, side in (("top", 16), ("pixels", 32)):
            assert_array_equal(np.asarray(episode.images[name]), [bar(at, side) for at in columns], strict=True)
            assert_array_equal(episode.images[name][:], again.images[name][:])
    raw = 30 * 20 * 3 * (16**2 + 32**2)
    assert sum(file.stat().st_size for file in Path(one).iterdir()) < raw / 10


def test_resizing_takes_the_mean_so_that_a_thin_line_stays():
    assert resized(bar(5)[None], (8, 8, 3))[0, 0, :, 1].tolist() == [0, 0, 50, 0, 0, 0, 0, 0]


def test_a_history_of_frames_stays_inside_its_episode_and_holds_each_frame_once():
    def episode(*greys):
        frames = Frames.of([np.full((8, 8, 1), grey, np.uint8) for grey in greys], (8, 8, 1))
        return Episode(np.zeros((len(greys), 0)), np.zeros((len(greys), 1)), images={"top": frames})

    film = Film.of([episode(1, 2, 3), episode(7, 8)], [Part(("top",), (8, 8, 1))], Window(history=3))
    stacks = film.stacks(torch.arange(5))["top"]
    assert stacks[:, 0, 0].tolist() == [[1, 1, 1], [1, 1, 2], [1, 2, 3], [7, 7, 7], [7, 7, 8]]
    assert len(film.frames["top"]) == 5 and stacks.dtype == torch.uint8


def test_pictures_of_48_pixels_or_more_are_shifted_unasked_by_a_24th_of_their_side():
    large, small = [Part(("top",), (3, 48, 64))], [Part(("top",), (32, 64, 3))]
    assert [shift_for(None, large), shift_for(None, large + small)] == [2, 0]
    assert [shift_for(0, large), shift_for(3, small)] == [0, 3]


def test_a_random_shift_moves_all_of_a_stack_alike():
    stacks = torch.zeros(400, 9, 9, 2, dtype=torch.uint8)
    stacks[:, 4, 4] = 1
    moved = shifted(stacks, 1, np.random.default_rng(0))
    assert (moved[..., 0] == moved[..., 1]).all() and (moved.sum(dim=(1, 2)) == 1).all()
    assert {tuple(at) for at in moved.nonzero()[:, 1:3].tolist()} == {(y, x) for y in (3, 4, 5) for x in (3, 4, 5)}


@pytest.mark.parametrize("keypoints", [0, 5])
@pytest.mark.parametrize("shape", [(8, 8, 1), (48, 48, 6), (96, 70, 3), (9, 300, 3)])
def test_the_encoder_in_numpy_agrees_with_the_one_that_was_trained(shape, keypoints):
    stacks = np.random.default_rng(0).integers(0, 256, (3, *shape), np.uint8)
    scaled = torch.from_numpy(stacks).permute(0, 3, 1, 2) / 255
    encoder = WhitenedCamera(scaled, layers_for_pictures(*shape[:2], keypoints > 0), keypoints)
    for module in (encoder, TrainedCamera(encoder.in_numpy())):
        assert_allclose(encoder.in_numpy()(stacks / np.float32(255)), module(scaled).detach(), atol=1e-4)


def test_a_keypoint_is_where_its_channel_peaks():
    """Three rows lie at -2, 0 and 2, and five columns at -2, -1, 0, 1 and 2."""
    same = Convolution(np.ones((1, 1, 1, 1)), np.zeros(1), 1)
    maps = np.zeros((2, 3, 5, 1))
    maps[0, 2, 1] = maps[1, 0, 3] = maps[1, 0, 4] = 50
    assert_allclose(Camera([same], same)(maps), [[2, -1], [-2, 1.5]], atol=1e-6)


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
    runs = bcnoise.evaluate(run["path"], "p.onnx", **TASK, workers=2, repeat=True)["runs"]
    assert [one["metrics"]["clean"]["rmse"] for one in runs] == approx(2 * [run["clean"]["rmse"]], rel=1e-3)


def test_with_a_camera_the_imitator_sees_only_the_picture():
    """The gain is uniform on [0.5, 1] and the places have a mean square of 0.378, so 0.089 of error remains."""
    run = bcnoise.train(**SPOT, camera=16)
    assert run["clean"]["rmse"] == approx(0.089, abs=0.02)
    assert bcnoise.load_policy(run["path"])(bar(15, 64))[0] == approx(0.75, abs=0.1)
    filmed = bcnoise.evaluate(run["path"], **TASK, video=True, workers=1, repeat=True)
    assert filmed["clean"] == run["clean"] and Path(filmed["path"], "worst.mp4").stat().st_size > 1000


def test_a_model_of_ones_own_is_given_the_images():
    run = bcnoise.train(**SPOT | {"lr": 0.02}, model="own_models:Pictured", observe="top", history=2)
    policy = bcnoise.load_policy(run["path"], model="own_models:Pictured")
    assert policy.episode()({"top": bar(0)})[0] == approx(-0.75, abs=0.15)
    assert bcnoise.export(run["path"], model="own_models:Pictured")["max_difference"] < 1e-4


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
    bcnoise.train(resume="cut", **TASK)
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
