"""`bcnoise export`: convert, check against the policy, and only then write."""

import tempfile
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from bcnoise.config.settings import ExportSettings
from bcnoise.config.trust import check_confirmed
from bcnoise.core.episodes import Episode
from bcnoise.core.errors import InputError
from bcnoise.core.files import new_folder, write_file
from bcnoise.core.notices import warn
from bcnoise.core.policy import Policy
from bcnoise.core.spaces import Array, Spaces
from bcnoise.core.stages import staged
from bcnoise.evaluation.footprint import footprint
from bcnoise.evaluation.summaries import PolicyExport
from bcnoise.experts.c_policy import compile_policy, find_compiler
from bcnoise.experts.onnx_policy import OnnxPolicy, OnnxWindowed
from bcnoise.export.checking import made_up_episodes
from bcnoise.export.comparing import Comparison, actions_along, farthest_from_zero
from bcnoise.export.to_c import to_c
from bcnoise.export.to_onnx import to_onnx
from bcnoise.imitator.files import Network
from bcnoise.imitator.mlp import MLP
from bcnoise.imitator.own_model import OwnModel, TorchPolicy
from bcnoise.imitator.windowed import Windowed
from bcnoise.sim.environment import Environment, open_environment
from bcnoise.workflows.steps.given_policies import GivenPolicy, open_policies

_TRACING = "The export traces forward, so that must not branch on its data, and must use x.shape[0], not len(x)"
_SUFFIXES = {"onnx": ".onnx", "sb3": ".zip", "c": ".c"}


@dataclass(frozen=True)
class _Converted:
    files: dict[str, str | bytes]  # by name, with the main one last
    actions: Array | None  # along the episodes, if they could be run here
    running: Policy | None = None  # the exported code, as a policy


def export(settings: ExportSettings) -> PolicyExport:
    stored, *others = open_policies([str(settings.run)], settings.model)
    if others:
        raise InputError(f"{settings.run} holds several policies: name one, such as {stored.spec}.")
    if (policy := stored.network) is None:
        raise InputError(f"{settings.run} is not a run or a policy file of bcnoise's, so it cannot be exported.")
    suffix = _SUFFIXES[settings.format]
    out = settings.out
    file = out if out is not None and out.suffix.lower() == suffix and not out.is_dir() else None
    name = file.name if file else f"policy{suffix}"
    episodes = made_up_episodes(policy)
    if settings.format == "sb3":
        policy, converted = _for_sb3(_plain_mlp(policy), name, episodes, _environment(stored, settings))
    else:
        converted = (_for_c if settings.format == "c" else _for_onnx)(policy, name, episodes)
    comparison = Comparison(policy, episodes)
    comparison.check_float32_suffices()
    difference = None if converted.actions is None else comparison.check(converted.actions, _cause(policy, settings))

    folder = file.parent if file else new_folder(out, "checkpoints", f"{settings.format}-{stored.name}")
    folder.mkdir(parents=True, exist_ok=True)
    # The first file names the stage, since p.c and p.C have the same header.
    with staged(folder, next(iter(converted.files)), last=name) as stage:
        for one, content in converted.files.items():
            write_file(stage / one, content)
    return PolicyExport(
        target=settings.format,
        observations=0 if converted.actions is None else len(converted.actions),
        max_difference=difference,
        policy=footprint(converted.running, episodes) if converted.running else None,
        path=str(folder / name),
    )


def _for_onnx(policy: Network, name: str, episodes: list[Episode]) -> _Converted:
    model = _own_model(policy)
    unclipped = Spaces.unbounded(*policy.spaces.sizes)
    with model.blamed(f"as ONNX. {_TRACING}") if model else nullcontext():
        content = to_onnx(policy)
        running: OnnxPolicy | OnnxWindowed = OnnxPolicy(name, content, unclipped, "actions")
        if isinstance(policy, Windowed) and isinstance(running, OnnxPolicy):
            running = OnnxWindowed(running, policy.window, policy.spaces.with_box(unclipped.low, unclipped.high))
        return _Converted({name: content}, actions_along(running, episodes), running)


def _for_c(policy: Network, name: str, episodes: list[Episode]) -> _Converted:
    files: dict[str, str | bytes] = {path.name: text for path, text in to_c(policy, Path(name)).items()}
    if find_compiler() is None:
        warn("There is no C compiler here, so the code was not checked. Run `bcnoise eval` on it where there is one.")
        return _Converted(files, None)
    with tempfile.TemporaryDirectory() as folder:
        for one, text in files.items():
            write_file(Path(folder, one), text)
        running = compile_policy(Path(folder, name)).with_spaces(Spaces.unbounded(*policy.spaces.sizes))
    return _Converted(files, actions_along(running, episodes), running)


def _plain_mlp(policy: Network) -> MLP:
    if not isinstance(policy, MLP) or policy.spaces.whole:
        raise InputError(
            "Only the built-in MLP exports to SB3, and only if it maps all of one observation to one action. "
            "Give --format onnx for your own model, a history, a chunk, --observe or images."
        )
    return policy


def _for_sb3(policy: MLP, name: str, episodes: list[Episode], env: Environment | None) -> tuple[MLP, _Converted]:
    """With the policy in the environment's spaces."""
    from bcnoise.export.to_sb3 import sb3_actions, to_sb3

    if env:
        policy.spaces.check_fit("The policy", env.spaces, env.id)
        low, high = (env.spaces.clip(bound) for bound in (policy.spaces.low, policy.spaces.high))
        policy = policy.with_spaces(Spaces(env.spaces.parts, low, high))
    content = to_sb3(policy, env)
    actions = sb3_actions(content, np.concatenate([episode.observations for episode in episodes]))
    return policy, _Converted({name: content}, actions)


def _cause(policy: Network, settings: ExportSettings) -> str:
    """Why an export would differ, although float32 is fine enough for its observations and actions."""
    if _own_model(policy):
        return f"{_TRACING}."
    if settings.format == "sb3":
        return (
            "SB3 has the normalisation folded into its first layer, which loses precision where a mean is far above "
            f"its spread: {farthest_from_zero(policy)}. Centre it in the environment, or use --format onnx."
        )
    return "The export computes in float32, whose rounding this network magnifies."


def _own_model(policy: Network) -> OwnModel | None:
    core = policy.core if isinstance(policy, Windowed) else policy
    return core.model if isinstance(core, TorchPolicy) else None


def _environment(stored: GivenPolicy, settings: ExportSettings) -> Environment | None:
    """SB3 goes on training only in an environment whose spaces equal the agent's."""
    arguments = stored.conditions().env_kwargs
    check_confirmed(stored.spec, {"env": stored.origin.env, "env_kwargs": arguments}, settings.model_dump())
    env_id = settings.env or stored.origin.env
    return None if env_id is None else open_environment(env_id, arguments | settings.env_kwargs).with_flat_images()
