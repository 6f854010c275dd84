"""An ONNX file from any exporter can act as a policy."""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from bcnoise.core.episodes import Episode
from bcnoise.core.errors import InputError, describe, reading, require
from bcnoise.core.files import MAX_MODEL_BYTES, Json, check_file_size, check_size
from bcnoise.core.fingerprints import digest_of
from bcnoise.core.graphs import Graph, Port
from bcnoise.core.notices import warn
from bcnoise.core.policy import Act, Policy, Scene
from bcnoise.core.seeds import generator
from bcnoise.core.spaces import Array, Images, Spaces
from bcnoise.experts.onnx_inputs import constant_inputs, fed_back, observed_by
from bcnoise.experts.onnx_sampling import Sampling, with_draws_as_inputs
from bcnoise.experts.teacher import Teacher
from bcnoise.experts.wiring import Wiring, output_for, output_mark
from bcnoise.imitator.origin import precautions
from bcnoise.imitator.planning import Planning
from bcnoise.imitator.windows import Window

PRECAUTIONS = "bcnoise.precautions"
PREVIOUS = "previous"  # the input that takes a graph's own last output


@dataclass(frozen=True, eq=False, repr=False)
class OnnxPolicy(Teacher):
    """An ONNX policy runs its graph on one observation at a time.

    Many graphs take only that, and dynamic quantisation mixes a batch's rows.
    """

    graph: Graph
    spaces: Spaces
    columns: Mapping[str, slice]  # of the observation, for each input that takes some
    constants: Mapping[str, Array]
    states: Mapping[str, str]  # for each input of state, the output that is fed back to it
    sampling: Sampling
    output: str
    digest: str

    def begin(self, seeds: Sequence[int]) -> Act:
        ports = self.graph.inputs
        run = self.graph.session.run
        outputs = [self.output, *self.states.values()]
        draws = self.sampling.draws
        rngs = [generator(seed, "controller") for seed in seeds] if draws else []
        first_feed = {**self.constants, **{name: ports[name].zeros() for name in self.states}}
        feeds = [dict(first_feed) for _ in seeds]

        def answer(row: int) -> Array:
            feed = feeds[row]
            for name, draw in draws.items():
                feed[name] = draw.sample(rngs[row])
            action, *states = run(outputs, feed)
            for name, state in zip(self.states, states, strict=True):
                feed[name] = state.reshape(ports[name].shape)
            return np.asarray(action)

        def act(observations: Array, rows: Array, scene: Scene) -> Array:
            running = rows.tolist()
            for name, columns in self.columns.items():
                shape, dtype = ports[name]
                batch = np.ascontiguousarray(observations[:, columns], dtype).reshape(len(running), *shape)
                for at, row in enumerate(running):
                    feeds[row][name] = batch[at, ...]
            try:
                actions = np.array([answer(row) for row in running])
                return self.spaces.clip(actions.reshape(len(running), self.spaces.action_size))
            except Exception as error:
                raise InputError(f"{self.graph.name} failed to act ({describe(error)}).") from error

        return act

    def with_spaces(self, spaces: Spaces) -> Self:
        return replace(self, spaces=spaces)

    @property
    def recurrent(self) -> bool:
        return bool(self.states)

    @property
    def is_random(self) -> bool:
        return bool(self.sampling.draws) or self.sampling.unseeded

    @property
    def parameters(self) -> int:
        return self.graph.parameters

    @property
    def weight_bytes(self) -> int:
        return len(self.graph.content)

    @property
    def fingerprint(self) -> str:
        return self.digest


@dataclass(frozen=True, eq=False, repr=False)
class OnnxWindowed(Planning):
    """This policy runs a file that bcnoise exported with a window, images or smoothing.

    The graph plans and smooths, and the window is kept here.
    """

    graph: Graph
    window: Window
    spaces: Spaces
    task: str | None = None  # for a graph that is told it

    @property
    def samples(self) -> bool:
        return "noise" in self.graph.inputs

    def plan(self, seen: Array, frames: Images, noise: Array | None) -> Array:
        return self.to_run(seen, frames, noise, None)

    def to_run(self, seen: Array, frames: Images, noise: Array | None, previous: Array | None) -> Array:
        given = {"observations": seen, "noise": noise, **{image_input(name): batch for name, batch in frames.items()}}
        if "task" in self.graph.inputs:
            given["task"] = np.tile(self.window.marks(self.task), (len(seen), 1))
        ports = dict(self.graph.inputs)
        if previous is not None and self.window.smoothing:
            given[PREVIOUS] = previous
            ports[PREVIOUS] = Port((1, *self.graph.session.get_outputs()[0].shape[1:]), "f4")

        def answer(at: int) -> Array:
            feed = {
                name: np.asarray(given[name])[at].astype(kind).reshape(shape) for name, (shape, kind) in ports.items()
            }
            return np.asarray(self.graph.session.run(["actions"], feed)[0])

        try:
            chunks = np.concatenate([answer(at) for at in range(len(seen))])
            return self.spaces.clip(chunks.reshape(len(seen), self.window.chunk, self.spaces.action_size))
        except Exception as error:
            raise InputError(f"{self.graph.name} failed to act ({describe(error)}).") from error

    def along(self, episode: Episode, seed: int) -> Array:
        """Go step by step, since each plan may need the one before it."""
        return Policy.along(self, episode, seed)

    def as_in(self, episode: Episode) -> Self:
        return replace(self, task=self.task or episode.task)

    def with_spaces(self, spaces: Spaces) -> Self:
        return replace(self, spaces=spaces)

    @property
    def parameters(self) -> int:
        return self.graph.parameters

    @property
    def weight_bytes(self) -> int:
        return len(self.graph.content)

    @property
    def fingerprint(self) -> str:
        return digest_of(self.graph.content)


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


def read_onnx(path: Path, spaces: Spaces, wiring: Wiring | None = None) -> OnnxPolicy | OnnxWindowed:
    """Read an ONNX file as a policy for these spaces, unless bcnoise exported it and it declares its own."""
    onnx = require("onnx", "onnx")
    require("onnxruntime", "onnx")
    wiring = wiring or Wiring()
    with reading(path, "an ONNX model"):
        model, declared = _load(path)
        check_size(path, sum(4 * math.prod(tensor.dims) for tensor in model.graph.initializer), MAX_MODEL_BYTES)
        onnx.load_external_data_for_model(model, str(path.parent))  # refuses a file outside that folder
        graph = Graph(str(path), model.SerializeToString())
        if not declared:
            return _wired(graph, spaces, wiring)
        if wiring.output not in (None, "actions"):
            raise InputError(f"{path} was exported by bcnoise, so its output is known. Leave out --expert-output.")
        own = Spaces.from_json(declared["spaces"])
        if "window" in declared:
            return OnnxWindowed(graph, Window.model_validate(declared["window"]), own)
        return exported_policy(graph, own)


def exported_policy(graph: Graph, spaces: Spaces) -> OnnxPolicy:
    """Return the policy of a graph that bcnoise exported without a window. `spaces` are those that it declares."""
    return _wired(graph, spaces, Wiring()).with_spaces(spaces)


def _wired(graph: Graph, spaces: Spaces, wiring: Wiring) -> OnnxPolicy:
    """Find out what each of the graph's inputs and outputs is for."""
    constants = constant_inputs(graph)
    answers = graph.tried(constants)
    states = fed_back(graph, answers, spaces, wiring.output)
    observing = [name for name in graph.inputs if name not in constants and name not in states]
    read, columns = observed_by(graph, observing, spaces, wiring.reads)

    sizes = {name: answer.size for name, answer in answers.items() if name not in states.values()}
    output = output_for(sizes, spaces.action_size, wiring.output, graph.name)
    digest = digest_of(graph.content, read.mark, output_mark(sizes, spaces.action_size, output))

    seeded, sampling = with_draws_as_inputs(graph, [output, *states.values()], constants)
    if sampling.unseeded:
        warn(f"{graph.name} draws random numbers in a way that cannot be seeded, so --seed does not fix its episodes.")
    return OnnxPolicy(seeded, read.spaces, columns, constants, states, sampling, output, digest)
