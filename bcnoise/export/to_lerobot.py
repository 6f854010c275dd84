"""A policy is exported as a folder that LeRobot loads through the plugin in plugins/lerobot_policy_bcnoise."""

import json

import numpy as np
import safetensors.numpy

from bcnoise.core.errors import InputError
from bcnoise.core.files import Json
from bcnoise.core.formats import LEROBOT_FOLDER
from bcnoise.core.lerobot import JOINTS, named_by_lerobot
from bcnoise.core.spaces import Part
from bcnoise.experts.onnx_policy import image_input
from bcnoise.imitator.policy import Imitator

CONFIG = "config.json"


def to_lerobot(policy: Imitator, graph: bytes) -> dict[str, str | bytes]:
    """Return the folder's files, with LeRobot's own last. `graph` is the policy as ONNX, with axes for its steps."""
    vectors, columns = _vectors_read(policy)
    cameras = {named_by_lerobot(name, is_image=True): name for name in policy.cameras}
    frames = {key: policy.shape.frames[name] for key, name in cameras.items()}
    if len(cameras) < len(policy.cameras):
        raise InputError(f"In LeRobot, two of the cameras {', '.join(policy.cameras)} would have the same name.")
    window = policy.window
    facts: Json = {
        "format": LEROBOT_FOLDER.newest,
        "vectors": {key: part.size for key, part in vectors.items()},
        "columns": columns,
        "observation_names": policy.observation_names,
        "state_names": _state_names(policy, vectors),
        "action_names": policy.action_names,
        "cameras": {key: {"input": image_input(name), "shape": frames[key]} for key, name in cameras.items()},
        "history": window.history,
        "execute": window.execute,
        "smooths": window.smoothing is not None,
        "tasks": window.tasks if policy.task is None else [],
        "fps": policy.fps,
        "familiarity": policy.familiarity.describe() if policy.familiarity else None,
    }
    tensors = policy.familiarity.tensors() if policy.familiarity else {}
    if admission := policy.admission:
        tensors |= {name: getattr(admission, name) for name in ("low", "high", "steers", "limited")}
    inputs = {
        key: _feature("ENV" if key == "observation.environment_state" else "STATE", *part.shape)
        for key, part in vectors.items()
    }
    inputs |= {key: _feature("VISUAL", channels, height, width) for key, (height, width, channels) in frames.items()}
    config = {
        "type": "bcnoise",
        "n_obs_steps": window.history,
        "input_features": inputs,
        "output_features": {"action": _feature("ACTION", policy.spaces.action_size)},
        "action_feature_names": policy.action_names,
        "device": "cpu",
        "push_to_hub": False,
    }
    return {
        "policy.onnx": graph,
        "checks.safetensors": safetensors.numpy.save(tensors),
        "bcnoise.json": json.dumps(facts, indent=2),
        CONFIG: json.dumps(config, indent=2),
    }


def _feature(kind: str, *shape: int) -> Json:
    return {"type": kind, "shape": shape}


def _vectors_read(policy: Imitator) -> tuple[dict[str, Part], list[int]]:
    """Return the recorded vectors that it reads any of, by LeRobot's keys, and its own columns among just those."""
    spaces = policy.spaces
    recorded = spaces.recorded
    read = spaces.recorded_columns
    positions = recorded.named(np.arange(recorded.observation_size)[None])
    parts = [part for part in recorded.parts if np.isin(positions[part.name], read).any()]
    given = [int(at) for part in parts for at in positions[part.name].ravel()]
    vectors = {named_by_lerobot(part.name, is_image=False): part for part in parts}
    if len(vectors) < len(parts):
        names = ", ".join(part.name for part in parts)
        raise InputError(f"In LeRobot, two of the observations {names} would have the same name.")
    return vectors, [given.index(at) for at in read]


def _state_names(policy: Imitator, vectors: dict[str, Part]) -> list[str] | None:
    names = policy.origin.get("observation_columns")
    if names is None or JOINTS not in vectors:
        return None
    recorded = policy.spaces.recorded
    return list(recorded.named(np.array([names]))[vectors[JOINTS].name].ravel().tolist())
