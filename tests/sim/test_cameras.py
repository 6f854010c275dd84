"""Pictures from EnvPool and from MuJoCo."""

import ctypes.util
import os
import shutil

import numpy as np
import pytest
from invocations import process
from stored_files import ROOT

import bcnoise

pytestmark = pytest.mark.usefixtures("blank_figures")


def test_envpool_gives_the_driver_its_picture():
    shutil.copytree(ROOT / "examples", "examples")
    task = {"env": "CarRacing-v3", "engine": "envpool", "expert": "examples.car_driver:drive", "max_episode_steps": 100}
    (episode,) = bcnoise.load_dataset(bcnoise.collect(**task, episodes=1, workers=1)["path"])
    (frames,) = episode.images.values()
    assert frames.shape == (100, 96, 96, 3) and episode.total_reward > 30


@pytest.mark.skipif(not (ctypes.util.find_library("OSMesa") or os.environ.get("CI")), reason="there is no OSMesa")
def test_every_mujoco_instance_has_the_same_camera():
    line = "collect --env Reacher-v5 --env-kwargs width=32 height=32 --expert toy:two_values --camera 32 --episodes 3"
    line += " --max-episode-steps 2 --workers 1 --out"
    for out, more in (("side", ()), ("single", ("--parallel-episodes", 1))):
        assert process(line, out, *more, env=os.environ | {"MUJOCO_GL": "osmesa"}).status == 0
    side, single = ([np.asarray(e.images["pixels"]) for e in bcnoise.load_dataset(out)] for out in ("side", "single"))
    assert np.array_equal(side, single) and not np.array_equal(side[0], side[1])


@pytest.mark.skipif(not (ctypes.util.find_library("OSMesa") or os.environ.get("CI")), reason="there is no OSMesa")
def test_meta_worlds_camera_is_upright_and_shows_each_episodes_own_goal():
    line = "collect --env MetaWorld/Reach-v3 --expert metaworld.policies:SawyerReachV3Policy --camera 128 --episodes 4"
    line += " --max-episode-steps 2 --workers 1 --out seen"
    assert process(line, env=os.environ | {"MUJOCO_GL": "osmesa"}).status == 0
    dataset = bcnoise.load_dataset("seen")
    assert dataset.manifest.env_kwargs["camera_name"] == "corner4"
    frames = np.array([episode.images["pixels"][0] for episode in dataset], int)
    assert np.ptp(frames[:, 0, -1], axis=1).max() < 10 < np.ptp(frames[:, -1, -1], axis=1).min()  # a wall, and wood
    assert all(np.abs(frames[0] - other).max() > 50 for other in frames[1:])
