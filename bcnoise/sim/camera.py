"""The camera turns an environment's rendered picture into an observation."""

import os
from typing import Any

import numpy as np

from bcnoise.core.errors import InputError, require
from bcnoise.core.images import Pixels, resized

HOW_TO_RENDER = "it must render in the mode rgb_array. With no display, MuJoCo needs MUJOCO_GL=egl or MUJOCO_GL=osmesa"


def draw_without_a_display() -> None:
    os.environ.setdefault("SDL_VIDEODRIVER", "dummy")
    os.environ.setdefault("SDL_AUDIODRIVER", "dummy")


def fix_the_viewpoint(instance: Any) -> None:
    """Aim MuJoCo's camera at the model's rest pose. Gymnasium aims it at the start that an instance draws first."""
    renderer = getattr(instance.unwrapped, "mujoco_renderer", None)
    if renderer is None or not hasattr(renderer, "default_cam_config"):
        return
    mujoco = require("mujoco", "mujoco")
    at_rest = mujoco.MjData(renderer.model)
    mujoco.mj_kinematics(renderer.model, at_rest)
    aim = {"lookat": np.median(at_rest.geom_xpos, axis=0)}
    renderer.default_cam_config = aim | (renderer.default_cam_config or {})


def as_frame(picture: Any, side: int, env_id: str) -> Pixels:
    """Resize a rendered picture to a square RGB frame, or refuse it."""
    picture = np.asarray(picture)
    if picture.dtype != np.uint8 or picture.ndim != 3 or picture.shape[2] not in (3, 4):
        raise InputError(
            f"--camera needs uint8 pictures of shape (height, width, 3), and {env_id} rendered {picture.dtype} of "
            f"shape {picture.shape}: {HOW_TO_RENDER}."
        )
    frame: Pixels = resized(picture[None, :, :, :3], (side, side, 3))[0]
    return frame
