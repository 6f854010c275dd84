"""An ONNX file from any exporter can act as a policy."""

import json
import math
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np

from bcnoise.core.errors import InputError, describe, reading, require
from bcnoise.core.files import MAX_MODEL_BYTES, Json, check_file_size, check_size
from bcnoise.core.fingerprints import digest_of
from bcnoise.core.policy import Memoryless
from bcnoise.core.spaces import Array, Images, Spaces
from bcnoise.imitator.origin import precautions
from bcnoise.imitator.planning import Planning
from bcnoise.imitator.windows import Window

PRECAUTIONS = "bcnoise.precautions"
_TYPES = {"tensor(float)": "f4", "tensor(double)": "f8", "tensor(float16)": "f2", "tensor(uint8)": "u1"}


@dataclass(frozen=True, eq=False, repr=False)
class OnnxPolicy(Memoryless):
    """An ONNX policy runs its graph on one observation at a time.

    Many graphs take only that, and dynamic quantisation mixes a batch's rows.
    """

    name: str
    content: bytes
    spaces: Spaces
    output: str = ""

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in ("session", "inputs")}

    @cached_property
    def session(self) -> Any:
        runtime = require("onnxruntime", "onnx")
        options = runtime.SessionOptions()
        options.intra_op_num_threads = 1
        options.log_severity_level = 4
        return runtime.InferenceSession(self.content, options, providers=["CPUExecutionProvider"])

    @cached_property
    def inputs(self) -> dict[str, tuple[list[int], str]]:
        """Return the shape and type of each input for one observation. An axis of any length is that of the batch."""
        return {
            one.name: ([size if isinstance(size, int) else 1 for size in one.shape], _TYPES[one.type])
            for one in self.session.get_inputs()
        }

    def act(self, observations: Array) -> Array:
        try:
            actions = [self.answers(row, [self.output])[0].ravel() for row in observations]
        except Exception as error:
            raise InputError(f"{self.name} failed to act ({describe(error)}).") from error
        return self.spaces.clip(np.array(actions))

    def answers(self, observation: Array, outputs: list[str] | None) -> list[Array]:
        """Run the graph on one observation, and return these outputs, or all of them for None."""
        by_key = len(self.inputs) > 1
        values = self.spaces.named(observation[None]) if by_key else dict.fromkeys(self.inputs, observation)
        feed = {name: values[name].reshape(shape).astype(kind) for name, (shape, kind) in self.inputs.items()}
        return list(self.session.run(outputs, feed))

    def with_spaces(self, spaces: Spaces) -> Self:
        return replace(self, spaces=spaces)

    @property
    def parameters(self) -> int:
        """Count all of the graph's stored numbers, since it does not say which were learnt."""
        graph = require("onnx", "onnx").load_from_string(self.content).graph
        constants = [field.t for node in graph.node for field in node.attribute if field.HasField("t")]
        return sum(math.prod(tensor.dims) for tensor in (*graph.initializer, *constants))

    @property
    def weight_bytes(self) -> int:
        return len(self.content)

    @property
    def fingerprint(self) -> str:
        return digest_of(self.content)


@dataclass(frozen=True, eq=False, repr=False)
class OnnxWindowed(Planning):
    """This policy runs a file that bcnoise exported with a window or images.

    The graph plans, and the window is kept here.
    """

    graph: OnnxPolicy
    window: Window
    spaces: Spaces

    @property
    def samples(self) -> bool:
        return "noise" in self.graph.inputs

    def plan(self, seen: Array, frames: Images, noise: Array | None) -> Array:
        feed = {"observations": seen, "noise": noise, **{image_input(name): batch for name, batch in frames.items()}}
        feed = {name: np.asarray(feed[name], kind) for name, (_, kind) in self.graph.inputs.items()}
        rows = ({name: np.asarray(batch)[at : at + 1] for name, batch in feed.items()} for at in range(len(seen)))
        try:
            chunks = np.concatenate([self.graph.session.run(["actions"], row)[0] for row in rows])
            return self.spaces.clip(chunks.reshape(len(seen), self.window.chunk, self.spaces.action_size))
        except Exception as error:
            raise InputError(f"{self.graph.name} failed to act ({describe(error)}).") from error

    def with_spaces(self, spaces: Spaces) -> Self:
        return replace(self, spaces=spaces)

    @property
    def parameters(self) -> int:
        return self.graph.parameters

    @property
    def weight_bytes(self) -> int:
        return self.graph.weight_bytes

    @property
    def fingerprint(self) -> str:
        return self.graph.fingerprint


def image_input(name: str) -> str:
    """Return the name of the graph's input for an image."""
    return f"images.{name}"


def _load(path: Path, key: str = "bcnoise") -> tuple[Any, Json]:
    """Return the model, and what bcnoise's export has written under that key: by default its spaces and window."""
    check_file_size(path, MAX_MODEL_BYTES)
    model = require("onnx", "onnx").load(path, format="protobuf", load_external_data=False)
    return model, next((json.loads(entry.value) for entry in model.metadata_props if entry.key == key), {})


def declared_spaces(path: Path) -> Spaces | None:
    with reading(path, "an ONNX model"):
        _, declared = _load(path)
        return Spaces.from_json(declared["spaces"]) if declared else None


def declared_precautions(path: Path) -> Json:
    with reading(path, "an ONNX model"):
        _, declared = _load(path, PRECAUTIONS)
        return precautions(declared)


def read_onnx(path: Path, spaces: Spaces) -> OnnxPolicy | OnnxWindowed:
    """Read an ONNX file as a policy.

    Unless it says otherwise, it takes one input with all of the raw observation, or one for each key of a Dict.
    """
    onnx = require("onnx", "onnx")
    require("onnxruntime", "onnx")
    with reading(path, "an ONNX model"):
        model, declared = _load(path)
        spaces = Spaces.from_json(declared["spaces"]) if declared else spaces
        check_size(path, sum(4 * math.prod(tensor.dims) for tensor in model.graph.initializer), MAX_MODEL_BYTES)
        onnx.load_external_data_for_model(model, str(path.parent))  # refuses a file outside that folder
        policy = OnnxPolicy(str(path), model.SerializeToString(), spaces)
        if "window" in declared:
            return OnnxWindowed(policy, Window.model_validate(declared["window"]), spaces)
        _check_inputs(policy)
        return replace(policy, output=_output_of_actions(policy))


def _check_inputs(policy: OnnxPolicy) -> None:
    sizes = {name: math.prod(shape) for name, (shape, _) in policy.inputs.items()}
    spaces = policy.spaces
    if list(sizes.values()) != [spaces.observation_size] and sizes != {part.name: part.size for part in spaces.parts}:
        taken = ", ".join(f"{name} {tuple(shape)}" for name, (shape, _) in policy.inputs.items())
        raise InputError(
            f"{policy.name} takes {taken}, and an observation has {spaces.observation_size} numbers. It needs one "
            "input for all of them, or one for each key of a Dict, with a batch of one or of any size."
        )


def _output_of_actions(policy: OnnxPolicy) -> str:
    names = [output.name for output in policy.session.get_outputs()]
    answers = policy.answers(np.zeros(policy.spaces.observation_size), None)
    fitting = [name for name, answer in zip(names, answers, strict=True) if answer.size == policy.spaces.action_size]
    if not fitting:
        raise InputError(f"{policy.name} has no output of {policy.spaces.action_size} actions among {names}.")
    by_name = [name for name in fitting if name.lower() in ("action", "actions")]
    if len(fitting) > 1 and not by_name:
        raise InputError(
            f"{policy.name} has several outputs that could be the actions: {', '.join(fitting)}. Name the right one "
            '"actions", as torch.onnx.export does with output_names.'
        )
    return str((by_name or fitting)[0])
