"""Imitators that see pictures."""

from pathlib import Path

import numpy as np
import pytest
import torch
from bars import bar
from invocations import POINTING, SPOT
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


def test_frames_are_stored_without_loss_and_whatever_the_workers():
    one, two = (bcnoise.collect(**POINTING, episodes=30, camera=32, workers=n)["path"] for n in (1, 2))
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


def test_a_model_of_ones_own_is_given_the_images():
    run = bcnoise.train(**SPOT | {"lr": 0.02}, model="own_models:Pictured", observe="top", history=2)
    policy = bcnoise.load_policy(run["path"], model="own_models:Pictured")
    assert policy.episode()({"top": bar(0)})[0] == approx(-0.75, abs=0.15)
    assert bcnoise.export(run["path"], model="own_models:Pictured")["max_difference"] < 1e-4
