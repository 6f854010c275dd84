"""An id names an environment: one of Gymnasium's registry, of Meta-World, or an object that Python was given."""

import difflib
import inspect
import math
from importlib.util import find_spec
from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec, find_highest_version, get_env_id, parse_env_id

from bcnoise.core.errors import InputError, require
from bcnoise.core.fingerprints import fingerprint_of
from bcnoise.core.notices import warn
from bcnoise.core.objects import import_user_module, is_label, label_for, labelled_object, short_name
from bcnoise.sim import meta_world
from bcnoise.sim.instances import Factory
from bcnoise.theory import examples

THEOREM4 = "bcnoise/Theorem4-v0"
gymnasium.register(THEOREM4, "bcnoise.theory.examples:Theorem4Env", max_episode_steps=examples.HORIZON)

# Pendulum's cost is θ² + 0.1 ω² + 0.001 u², with |θ| ≤ π, |ω| ≤ 8 and |u| ≤ 2.
_REWARD_RANGES = {"Pendulum-v1": (-(math.pi**2 + 0.1 * 8**2 + 0.001 * 2**2), 0.0)}


def find_environment(env_id: str) -> tuple[str, EnvSpec]:
    """Return the id that will run, with its module if it has one, and its registration."""
    if is_label(env_id):
        return env_id, EnvSpec(short_name(env_id), Factory(labelled_object(env_id, "env")))
    module, _, name = env_id.strip().rpartition(":")
    if module:
        import_user_module(module)
    registration = _find(name)
    if registration.id != name:
        warn(f"{name} is not current in Gymnasium: running {registration.id}.")
    full_id = f"{module}:{registration.id}" if module else registration.id
    return full_id, registration


def id_of(given: Any) -> Any:
    """Give the label for an environment or a factory that the Python API was given. Anything else stays."""
    if not (isinstance(given, gymnasium.Env) or hasattr(given, "num_envs")) or inspect.isclass(given):
        return label_for(given) if callable(given) else given
    # One that is already made is known by what its constructor was given. Its other attributes are its state.
    inner = getattr(given, "unwrapped", given)
    named = [vars(inner).get(name) for name in sorted(inspect.signature(type(inner)).parameters)]
    parameters = [value for value in named if isinstance(value, int | float | str)]
    return label_for(given, fingerprint_of([str(getattr(given, "spec", None)), type(given), type(inner), parameters]))


def family(env_id: str) -> str:
    """Return the id without its module, namespace and version, which a retired id shares with its successor."""
    if is_label(env_id):
        return short_name(env_id)
    without_module = env_id.rpartition(":")[2]
    without_namespace = without_module.rpartition("/")[2]
    return without_namespace.rsplit("-v", 1)[0]


def known_reward_range(env_id: str | None) -> tuple[float, float] | None:
    return _REWARD_RANGES.get(env_id or "")


def is_registered(env_id: str) -> bool:
    """Say whether an id is for Gymnasium: it names a module or an object, or the registry has some version of it."""
    if is_label(env_id) or ":" in env_id or env_id.startswith(meta_world.OWN_IDS):
        return True
    try:
        namespace, name, _ = parse_env_id(env_id.strip())
    except gymnasium.error.Error:
        return False
    return env_id.strip() in gymnasium.registry or find_highest_version(namespace, name) is not None


def _find(env_id: str) -> EnvSpec:
    if registration := meta_world.registration_of(env_id):
        return registration
    try:
        namespace, name, version = parse_env_id(env_id)
    except gymnasium.error.Error:
        namespace = None
        name = env_id
        version = None
    found = gymnasium.registry.get(env_id)
    if found and not is_retired(found):
        return found
    latest = find_highest_version(namespace, name)
    if latest is not None and (version is None or version < latest):
        return gymnasium.registry[get_env_id(namespace, name, latest)]
    raise unknown_environment(env_id)


def unknown_environment(env_id: str) -> InputError:
    has_envpool = find_spec("envpool") is not None
    ids = [*gymnasium.registry, *(require("envpool", "envpool").list_all_envs() if has_envpool else ())]
    if env_id in ids:
        return InputError(f"Only EnvPool has {env_id}. Give --engine envpool, or leave --engine out.")
    known = {key.lower(): key for key in ids}
    close = difflib.get_close_matches(env_id.lower(), known, n=1)
    advice = [f"Did you mean {known[close[0]]}?"] if close else []
    advice.append("For your own, write module:Id-v0, or module:function with --engine vector.")
    if not has_envpool:
        advice.append('For MuJoCo Playground, Meta-World or DeepMind Control, run: pip install "bcnoise[envpool]"')
    return InputError(f"Unknown environment {env_id!r}. {' '.join(advice)}")


def is_retired(registration: EnvSpec) -> bool:
    """Say whether the entry point only raises, as those of MuJoCo's v2 and v3 ids do, which are still registered."""
    return getattr(registration.entry_point, "__name__", "") == "_raise_mujoco_py_error"
