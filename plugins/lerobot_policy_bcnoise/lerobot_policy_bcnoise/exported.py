"""An exported folder holds the policy as an ONNX graph, with what is needed to feed it and to check its inputs."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import onnxruntime
import safetensors.numpy
from PIL import Image

from .admission import Admission
from .familiarity import Array, Familiarity

FILES = ("bcnoise.json", "policy.onnx", "checks.safetensors")
_FORMAT = 1


class Exported:
    """An exported policy keeps no state. Reading it runs no code from the folder."""

    def __init__(self, folder: Path) -> None:
        if missing := [name for name in FILES if not (folder / name).is_file()]:
            raise FileNotFoundError(
                f"{folder} lacks {missing[0]}. Give a folder from `bcnoise export --format lerobot`."
            )
        self.folder = folder
        self.facts = json.loads((folder / "bcnoise.json").read_bytes())
        if self.facts["format"] > _FORMAT:
            raise ValueError(f"{folder} comes from a newer bcnoise. Install that release's lerobot_policy_bcnoise.")
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.log_severity_level = 3
        graph = (folder / "policy.onnx").read_bytes()
        self.session = onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
        self.inputs = {port.name: port.shape for port in self.session.get_inputs()}

        tensors = safetensors.numpy.load_file(folder / "checks.safetensors")
        described = self.facts["familiarity"]
        self.familiarity = Familiarity.read(described, tensors.__getitem__) if described else None
        self.admission = None
        if "limited" in tensors:
            limits = tensors["low"], tensors["high"], tensors["steers"], tensors["limited"]
            cameras = list(self.facts["cameras"])
            self.admission = Admission(self.facts["observation_names"], cameras, *limits, self.familiarity)

    @property
    def keys(self) -> list[str]:
        return [*self.facts["vectors"], *self.facts["cameras"]]

    def vectors_of(self, batch: Mapping[str, Array]) -> Array:
        """Return a row for each episode, with the columns that the policy reads."""
        count = len(batch[self.keys[0]])
        parts = [np.zeros((count, 0), np.float32)]
        for key, size in self.facts["vectors"].items():
            parts.append(batch[key].reshape(count, -1))
            if parts[-1].shape[1] != size:
                raise ValueError(f"{key} has {parts[-1].shape[1]} values, and the recordings have {size}.")
        vectors = np.hstack(parts)[:, self.facts["columns"]].astype(np.float32)
        for column in np.flatnonzero(~np.isfinite(vectors).all(axis=0)):
            raise ValueError(f"{self.facts['observation_names'][column]} is NaN or infinite, so there is no action.")
        return vectors

    def frames_of(self, batch: Mapping[str, Array]) -> list[Array]:
        """Turn LeRobot's pictures back into uint8 with the channels last, and resize them as bcnoise does."""
        frames = []
        for key, camera in self.facts["cameras"].items():
            height, width, channels = camera["shape"]
            pictures = batch[key]
            if pictures.shape[1] != channels or pictures.ndim != 4:
                raise ValueError(
                    f"{key} has the shape {pictures.shape[1:]}, and should start with {channels} channels."
                )
            if pictures.dtype != np.uint8:
                if not 0 <= pictures.min() <= pictures.max() <= 1:
                    raise ValueError(f"{key} should have values from 0 to 1, as LeRobot gives them.")
                pictures = (pictures * 255 + 0.5).astype(np.uint8)
            frames.append(np.array([np.dstack([_resized(plane, width, height) for plane in one]) for one in pictures]))
        return frames

    def marks_of(self, tasks: Sequence[str]) -> Array:
        """Return what the network is told of each episode's task."""
        known = self.facts["tasks"]
        marks = np.array([[_plain(task) == _plain(own) for own in known] for task in tasks], np.float32)
        for task, row in zip(tasks, marks, strict=True):
            if not row.any():
                raise ValueError(
                    f"This policy has not learnt the task {task!r}. Its tasks are {', '.join(map(repr, known))}. "
                    "Name one with --task or --dataset.single_task, or export just one with `bcnoise export --task`."
                )
        return marks


def _resized(plane: Array, width: int, height: int) -> Array:
    return np.asarray(Image.fromarray(plane).resize((width, height), Image.Resampling.BOX))


def _plain(task: str) -> str:
    return " ".join(task.casefold().split()).rstrip(".")
