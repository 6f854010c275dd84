"""`bcnoise export`: convert, check against the policy, and only then write."""

import numpy as np

from bcnoise.configuration import check_confirmed
from bcnoise.envs import Environment, open_environment
from bcnoise.errors import InputError, RunError
from bcnoise.experts.loading import fitted_to
from bcnoise.export.to_onnx import onnx_actions, to_onnx
from bcnoise.files import FORMAT, Json, new_folder, write_file
from bcnoise.settings import ExportSettings
from bcnoise.workflows.candidates import Stored, open_policies

TOLERANCE = 1e-3
_CHECKED = 2000
_SUFFIXES = {"onnx": ".onnx", "sb3": ".zip"}


def export(settings: ExportSettings) -> Json:
    stored, *others = open_policies([settings.run])
    if others:
        raise InputError(f"{settings.run} holds several policies: name one, such as {stored.path}.")
    policy = stored.policy
    # Spread like the training observations, and half as wide again so that the clipping is checked too.
    draws = 1.5 * np.random.default_rng(0).standard_normal((_CHECKED, policy.spaces.observation_size))
    observations = policy.inputs.undo(draws).astype(np.float32)
    if settings.format == "onnx":
        content = to_onnx(policy)
        actions = onnx_actions(content, observations)
    else:
        from bcnoise.export.to_sb3 import sb3_actions, to_sb3

        env = _environment(stored, settings)
        policy = fitted_to(policy, env.spaces) if env else policy
        content = to_sb3(policy, env)
        actions = sb3_actions(content, observations)

    difference = float(np.abs(actions - policy(observations)).max())
    if not difference <= TOLERANCE:
        column = int(np.argmax(np.abs(policy.inputs.centre) / policy.inputs.scale))
        raise RunError(
            f"The exported actions differ from the policy's by up to {difference:.3g}, above the limit of "
            f"{TOLERANCE:g}, so nothing was written. float32 loses precision where actions are very large or a "
            f"mean is far above its spread; observation {column} has the mean {policy.inputs.centre[column]:.6g} "
            f"and the spread {policy.inputs.scale[column]:.3g}. Centre it in the environment"
            + (", or use --format onnx." if settings.format == "sb3" else ".")
        )
    suffix, out = _SUFFIXES[settings.format], settings.out
    if out is not None and out.suffix.lower() == suffix and not out.is_dir():
        out.parent.mkdir(parents=True, exist_ok=True)
    else:
        out = new_folder(out, "checkpoints", f"{settings.format}-{stored.name}") / f"policy{suffix}"
    write_file(out, content)
    return {
        "format": FORMAT,
        "target": settings.format,
        "observations": _CHECKED,
        "max_difference": difference,
        "path": str(out),
    }


def _environment(stored: Stored, settings: ExportSettings) -> Environment | None:
    """SB3 goes on training only in an environment whose spaces equal the agent's."""
    arguments = stored.conditions().env_kwargs
    check_confirmed(stored.path, {"env": stored.origin.env, "env_kwargs": arguments}, settings.model_dump())
    env_id = settings.env or stored.origin.env
    if env_id is None:
        return None
    env = open_environment(env_id, arguments | settings.env_kwargs)
    stored.policy.spaces.check_fit(stored.name, env.spaces, env.id)
    return env
