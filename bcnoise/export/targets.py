"""`TARGETS` names what a policy can be exported to. Each target also runs what it has made, for the check."""

import tempfile
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from bcnoise.core.episodes import Episode
from bcnoise.core.files import write_file
from bcnoise.core.graphs import Graph
from bcnoise.core.notices import warn
from bcnoise.core.policy import Policy
from bcnoise.core.spaces import Array, Spaces
from bcnoise.experts.c_policy import compile_policy, find_compiler
from bcnoise.experts.onnx_policy import OnnxWindowed, exported_policy
from bcnoise.export.comparing import actions_along, farthest_from_zero
from bcnoise.export.onnx_checks import checks_as_onnx
from bcnoise.export.to_c import to_c
from bcnoise.export.to_lerobot import to_lerobot
from bcnoise.export.to_onnx import to_onnx
from bcnoise.imitator.heads import HEADS
from bcnoise.imitator.own_code import blaming_head
from bcnoise.imitator.policy import Imitator
from bcnoise.sim.environment import Environment

_TRACING = "The export traces forward, so that must not branch on its data, and must use x.shape[0], not len(x)"
_ROUNDING = "The export computes in float32, whose rounding this network magnifies."


@dataclass(frozen=True)
class Source:
    """A source is the policy that a target is to convert, with what the target needs in order to run it."""

    policy: Imitator
    name: str  # of the main file
    episodes: list[Episode]  # along which the export is checked
    environment: Callable[[], Environment | None]  # opens the run's, for a target that needs its spaces


@dataclass(frozen=True)
class Converted:
    """A converted policy has an export's files, with what is needed to hold them against the original."""

    files: dict[str, str | bytes]  # by name, with the main one last
    policy: Imitator  # whose actions it should have
    actions: Array | None  # along the episodes, if it could be run here
    cause: str  # of a difference, where float32 is fine enough for the observations and actions
    running: Policy | None = None  # the exported code, as a policy


class Target(NamedTuple):
    """A target is one format that a policy can be exported to."""

    suffix: str | None  # of its main file, or None if the export is a whole folder
    convert: Callable[[Source], Converted]


def _as_a_graph(source: Source, is_flat: bool) -> tuple[bytes, Converted]:
    """Return the policy as ONNX, and all but the files of its conversion."""
    policy = source.policy
    unclipped = Spaces.unbounded(*policy.spaces.sizes)
    when = f"as ONNX. {_TRACING}"
    with policy.encoder.blamed(when), blaming_head(policy.head, when):
        graph = Graph(source.name, to_onnx(policy, is_flat))
        running: Policy = OnnxWindowed(graph, policy.window, policy.spaces.with_box(unclipped.low, unclipped.high))
        if is_flat and policy.memoryless:
            running = exported_policy(graph, unclipped)
        actions = actions_along(running, source.episodes)
    has_own_code = "model" in policy.encoder.describe() or policy.head.name not in HEADS
    cause = f"{_TRACING}." if has_own_code else _ROUNDING
    return graph.content, Converted({}, policy, actions, cause, running.as_in(source.episodes[0]))


def _for_onnx(source: Source) -> Converted:
    content, converted = _as_a_graph(source, source.policy.maps_rows)
    files: dict[str, str | bytes] = {}
    if checks := checks_as_onnx(source.policy, source.episodes[0]):
        files[f"{Path(source.name).stem}.checks.onnx"] = checks
    return replace(converted, files=files | {source.name: content})


def _for_lerobot(source: Source) -> Converted:
    content, converted = _as_a_graph(source, is_flat=False)
    return replace(converted, files=to_lerobot(source.policy, content))


def _for_c(source: Source) -> Converted:
    policy = source.policy
    files: dict[str, str | bytes] = {path.name: text for path, text in to_c(policy, Path(source.name)).items()}
    if find_compiler() is None:
        warn("There is no C compiler here, so the code was not checked. Run `bcnoise eval` on it where there is one.")
        return Converted(files, policy, None, _ROUNDING)
    with tempfile.TemporaryDirectory() as folder:
        for name, text in files.items():
            write_file(Path(folder, name), text)
        running = compile_policy(Path(folder, source.name)).with_spaces(Spaces.unbounded(*policy.spaces.sizes))
    return Converted(files, policy, actions_along(running, source.episodes), _ROUNDING, running)


def _for_sb3(source: Source) -> Converted:
    """Convert to an agent with the environment's own spaces, since SB3 goes on training only if they are equal."""
    from bcnoise.export.to_sb3 import dense_for_sb3, sb3_actions, to_sb3

    policy = source.policy
    dense_for_sb3(policy)  # which refuses a policy before its environment is opened
    if policy.window.smoothing:
        warn("An SB3 agent keeps no state, so it lacks the policy's limit on each step. The other formats have it.")
        policy = policy.unsmoothed()
    if env := source.environment():
        policy.spaces.check_fit("The policy", env.spaces, env.id)
        low = env.spaces.clip(policy.spaces.low)
        high = env.spaces.clip(policy.spaces.high)
        policy = policy.with_spaces(Spaces(env.spaces.parts, low, high))
    content = to_sb3(policy, env)
    actions = sb3_actions(content, np.concatenate([episode.observations for episode in source.episodes]))
    cause = (
        "SB3 has the normalisation folded into its first layer, which loses precision where a mean is far above "
        f"its spread: {farthest_from_zero(policy)}. Centre it in the environment, or use --format onnx."
    )
    return Converted({source.name: content}, policy, actions, cause)


TARGETS = {
    "onnx": Target(".onnx", _for_onnx),
    "sb3": Target(".zip", _for_sb3),
    "c": Target(".c", _for_c),
    "lerobot": Target(None, _for_lerobot),
}
