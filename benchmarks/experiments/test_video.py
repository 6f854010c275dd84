"""Filming a MuJoCo task."""

import ctypes.util
import os

import imageio_ffmpeg
import numpy as np
import pytest
from invocations import python
from pytest import approx

MUJOCO_VIDEO = """
import bcnoise, numpy as np, toy
from pathlib import Path
from bcnoise.sim.environment import open_environment
env = open_environment("InvertedPendulum-v5")
toy.linear_policy(env, np.zeros((4, 1)), [3]).save(Path("falls.safetensors"))
toy.linear_policy(env, np.zeros((4, 1)), [0]).save(Path("waits.safetensors"))
flags = dict(env=env.id, episodes=2, max_episode_steps=10, alpha=1, workers=1, video=True)
bcnoise.evaluate("falls.safetensors", expert="waits.safetensors", out="filmed", **flags)
"""


@pytest.mark.skipif(not ctypes.util.find_library("OSMesa") and not os.environ.get("CI"), reason="there is no OSMesa")
def test_a_mujoco_video_goes_on_after_one_side_has_ended():
    assert python("-c", MUJOCO_VIDEO, env=os.environ | {"MUJOCO_GL": "osmesa"}).status == 0
    about, *frames = imageio_ffmpeg.read_frames("filmed/worst.mp4")
    pictures = np.array([np.frombuffer(f, np.uint8) for f in frames]).reshape(11, *about["size"][::-1], 3)
    brightness = pictures[:, 40:, :480].mean(axis=(1, 2, 3))
    assert brightness[0] > 1 and brightness == approx(brightness[0], rel=0.1)
