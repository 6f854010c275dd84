"""An environment is found by its id, built once, and described for the rest of bcnoise."""

import difflib
import inspect
import itertools
import math
import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field, replace
from typing import Any

import gymnasium
import numpy as np
from gymnasium.envs.registration import EnvSpec, find_highest_version, get_env_id, parse_env_id
from gymnasium.spaces import Box, Dict

from bcnoise.config.validation import chosen_from
from bcnoise.core.errors import InputError, describe, require
from bcnoise.core.fingerprints import fingerprint_of
from bcnoise.core.images import is_image
from bcnoise.core.notices import warn
from bcnoise.core.objects import import_user_module, is_label, label_for, labelled_object, short_name
from bcnoise.core.spaces import CAMERA, IMAGE, Array, Part, Spaces, float_type
from bcnoise.core.success import When
from bcnoise.sim.camera import draw_without_a_display
from bcnoise.sim.conditions import Conditions
from bcnoise.sim.engines import ENGINES
from bcnoise.sim.engines.base import Engine
from bcnoise.sim.info import InfoKeys, rule_of_the_suite
from bcnoise.sim.instances import Factory, keep_instance, make_instance, uses_mujoco
from bcnoise.sim.used_starts import UsedStarts
from bcnoise.theory import examples

THEOREM4 = "bcnoise/Theorem4-v0"
gymnasium.register(THEOREM4, "bcnoise.theory.examples:Theorem4Env", max_episode_steps=examples.HORIZON)

# Pendulum's cost is θ² + 0.1 ω² + 0.001 u², with |θ| ≤ π, |ω| ≤ 8 and |u| ≤ 2.
_REWARD_RANGES = {"Pendulum-v1": (-(math.pi**2 + 0.1 * 8**2 + 0.001 * 2**2), 0.0)}

_BLOCK_SIZE_WITH_IMAGES = 5  # drawing is slow, so even a few episodes are worth sharing among workers


@dataclass(frozen=True, eq=False)
class Environment:
    """An environment is held as a checked recipe, which can be sent to a worker that never saw the registration."""

    id: str
    kwargs: dict[str, Any]
    engine: type[Engine]
    horizon: int | None
    spaces: Spaces
    observation_dtype: np.dtype[Any]
    registration: EnvSpec
    observation_box: tuple[Array, Array]  # flat, with any images
    frame_rate: float | None
    parallel_episodes: int | None = None
    filmed: bool = False  # a single instance must be made ready to draw itself
    on_video: bool = False  # whether its episodes are rendered for a video
    cut_after: int | None = None  # steps after which the loop leaves an episode
    info_keys: InfoKeys = field(default_factory=InfoKeys)
    observation_noise: float = 0.0  # a standard deviation, in the observations' units
    action_delay: int = 0  # steps
    seeded: bool = True  # whether the seed given to `reset` fixes the start
    used_starts: UsedStarts | None = None  # if it does not
    repeats: bool = True  # whether a seed and the actions fix the whole episode
    leaking: frozenset[str] = frozenset()  # "expert" or "imitator", if it keeps state from one episode to the next
    one_at_a_time: bool = False  # whether each episode's instance is closed before the next is made
    open_loop: bool = True  # whether random actions and replays may be run for the score and for α
    supervised: bool = False  # whether nothing may act without the expert, even in a check
    suite_rule: When = "last"
    camera: int | None = None  # the side of the rendered picture, if that is among the observations

    @property
    def name(self) -> str:
        return self.registration.name

    @property
    def conditions(self) -> Conditions:
        return Conditions(env=self.id, env_kwargs=self.kwargs, max_episode_steps=self.horizon, engine=self.engine.name)

    @property
    def one_instance(self) -> bool:
        return self.parallel_episodes == 1

    @property
    def serial(self) -> bool:
        """Say whether episodes run one after another, in the command's own process."""
        return self.one_instance or self.one_at_a_time

    @property
    def independent(self) -> bool:
        """Say whether an episode is known to follow from its own seed alone, and from nothing that came before it."""
        return self.seeded and self.repeats and not self.one_instance

    @property
    def takes_random_actions(self) -> bool:
        return self.open_loop and self.spaces.bounded

    @property
    def success_when(self) -> When:
        return self.info_keys.when or self.suite_rule

    @property
    def block_size(self) -> int:
        if self.serial:
            return 1
        return self.parallel_episodes or (_BLOCK_SIZE_WITH_IMAGES if self.spaces.images else self.engine.block_size)

    @property
    def well_known(self) -> bool:
        """Say whether it is bcnoise's, Gymnasium's or EnvPool's own: those follow their seeds and share nothing."""
        own = str(self.registration.entry_point).startswith(("gymnasium.envs.", "bcnoise."))
        return self.engine.repeatable or (own and not self.registration.additional_wrappers)

    def make(self, **extra: Any) -> gymnasium.Env[Any, Any]:
        return make_instance(self.registration, self.horizon, self.kwargs | extra)

    def kept_instance(self) -> gymnasium.Env[Any, Any]:
        return keep_instance(self.registration, self.horizon, self.kwargs, self.filmed)

    def with_camera(self, side: int) -> "Environment":
        """Add the rendered picture to the observations. The environment must have been opened as `filmed`."""
        spaces = self.spaces
        if CAMERA in spaces.names:
            raise InputError(f"{self.id} has the observation {CAMERA} already: leave out --camera.")
        draw_without_a_display()
        images = (*spaces.images, Part((CAMERA,), (side, side, 3)))
        return replace(self, camera=side, spaces=replace(spaces, images=images, form=spaces.form or spaces.parts))

    def without_camera(self) -> "Environment":
        return replace(self, camera=None, spaces=self.spaces.without_camera())

    def with_flat_images(self) -> "Environment":
        """Give the environment with each pixel as a column, as SB3 and some datasets have it."""
        return replace(self, spaces=self.spaces.flat_images())

    def limited_to(self, steps: int) -> "Environment":
        """Return the environment with its episodes cut off after at most `steps`."""
        return replace(self, cut_after=min(steps, self.cut_after or steps, self.horizon or steps))

    def passing_over(self, earlier: Iterable[UsedStarts | None]) -> "Environment":
        """Go past the starts that `earlier` work took, if the environment has begun the same sequence again.

        They are passed over by their number and never by what they are, which would change the task.
        """
        own = self.used_starts
        if own is None or len(set(own.opening)) < len(own.opening):  # where starts recur at once, none is new
            return self
        count = max((one.count for one in earlier if one and one.opening == own.opening), default=0)
        if count <= own.count:
            return self
        warn(f"{self.id} gives the same starts in every command, so the {count:,} that were used are passed over.")
        self.discard_starts(count - own.count)
        return replace(self, used_starts=own.replace(count=count))

    def discard_starts(self, count: int) -> None:
        try:
            with nullcontext(self.kept_instance()) if self.one_instance else self.make() as instance:
                for _ in range(count):
                    instance.reset()
        except Exception as error:
            raise InputError(f"{self.id} failed as it was reset ({describe(error)}).") from error

    def reserving(self, episodes: int) -> "Environment":
        """Return the environment with the starts of so many more episodes counted among the used ones."""
        return replace(self, used_starts=self.used_starts.and_further(episodes)) if self.used_starts else self


def open_environment(
    env_id: str,
    kwargs: Mapping[str, Any] | None = None,
    max_episode_steps: int | None = None,
    engine: str = "gymnasium",
    parallel_episodes: int | None = None,
    filmed: bool = False,
) -> Environment:
    """Find the environment, build it once, and refuse it unless it has continuous actions."""
    stepper = chosen_from(ENGINES, "engine", engine)
    full_id, registration = find_environment(env_id)
    if uses_mujoco(registration):
        require("mujoco", "mujoco")
    kwargs = dict(kwargs or {})
    horizon = max_episode_steps or registration.max_episode_steps
    factory = registration.entry_point if isinstance(registration.entry_point, Factory) else None
    if factory and factory.is_instance:
        parallel_episodes = 1
    kept = parallel_episodes == 1
    try:
        if kept:
            env = keep_instance(registration, horizon, kwargs, filmed)
        else:
            env = make_instance(registration, horizon, kwargs)
    except Exception as error:
        raise InputError(f"Cannot make {full_id if factory else registration.id} ({describe(error)}).") from error
    with nullcontext() if kept else env:
        spaces, dtype = describe_spaces(registration.id, env.observation_space, env.action_space, images=True)
        box = gymnasium.spaces.flatten_space(env.observation_space)
        rate = env.metadata.get("render_fps")
        suite_rule = rule_of_the_suite(env)
        if factory:
            registration, horizon = _as_made(full_id, registration, env, max_episode_steps)
    assert isinstance(box, Box)
    return Environment(
        full_id,
        kwargs,
        stepper,
        horizon,
        spaces,
        dtype,
        registration,
        (box.low, box.high),
        rate,
        parallel_episodes,
        filmed,
        suite_rule=suite_rule,
    )


def _as_made(name: str, registration: EnvSpec, env: Any, asked: int | None) -> tuple[EnvSpec, int | None]:
    """Return the registration (id and threshold) and the time limit that a factory's environment gives itself."""
    own = env.get_wrapper_attr("_max_episode_steps") if env.has_wrapper_attr("_max_episode_steps") else None
    if asked and own and asked > own:
        raise InputError(f"{name} has a time limit of {own:,} steps of its own, which --max-episode-steps cannot lift.")
    if spec := env.unwrapped.spec:
        registration = EnvSpec(spec.id, registration.entry_point, spec.reward_threshold)
    return registration, asked or own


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


def version_that_fits(env: Environment, sizes: tuple[int, int]) -> str | None:
    """Return advice that names another version with these numbers of observations and actions, if Gymnasium has one.

    Ant, Humanoid, Reacher and InvertedDoublePendulum changed their observations in v5.
    """
    if not env.well_known:
        return None
    # Ant-v4 leaves out the contact forces that Ant-v3 had, unless it is asked for them.
    choices = [{}, {"use_contact_forces": True}] if env.name == "Ant" else [{}]
    versions = [spec for spec in gymnasium.registry.values() if (spec.namespace, spec.name) == (None, env.name)]
    for spec, kwargs in itertools.product(reversed(versions), choices):
        if spec.id == env.id or _only_raises(spec):
            continue
        with suppress(InputError), warnings.catch_warnings(action="ignore"):
            if open_environment(spec.id, kwargs).spaces.sizes == sizes:
                arguments = "".join(f" --env-kwargs {key}=true" for key in kwargs)
                return f"It fits another version: give --env {spec.id}{arguments}"
    return None


def family(env_id: str) -> str:
    """Return the id without its module, namespace and version, which a retired id shares with its successor."""
    if is_label(env_id):
        return short_name(env_id)
    without_module = env_id.rpartition(":")[2]
    without_namespace = without_module.rpartition("/")[2]
    return without_namespace.rsplit("-v", 1)[0]


def known_reward_range(env_id: str | None) -> tuple[float, float] | None:
    return _REWARD_RANGES.get(env_id or "")


def _find(env_id: str) -> EnvSpec:
    try:
        namespace, name, version = parse_env_id(env_id)
    except gymnasium.error.Error:
        namespace = None
        name = env_id
        version = None
    found = gymnasium.registry.get(env_id)
    if found and not _only_raises(found):
        return found
    latest = find_highest_version(namespace, name)
    if latest is not None and (version is None or version < latest):
        return gymnasium.registry[get_env_id(namespace, name, latest)]
    known = {key.lower(): key for key in gymnasium.registry}
    close = difflib.get_close_matches(env_id.lower(), known, n=1)
    advice = f"Did you mean {known[close[0]]}? " if close else ""
    raise InputError(f"Unknown environment {env_id!r}. {advice}For your own, write module:Id-v0.")


def _only_raises(registration: EnvSpec) -> bool:
    """Say whether the entry point only raises, as those of MuJoCo's v2 and v3 ids do, which are still registered."""
    return getattr(registration.entry_point, "__name__", "") == "_raise_mujoco_py_error"


def describe_spaces(
    owner: object, observations: gymnasium.Space[Any], actions: gymnasium.Space[Any], images: bool = False
) -> tuple[Spaces, np.dtype[Any]]:
    """Return Gymnasium's spaces as bcnoise's, and the dtype that holds an observation's vectors.

    Unless `images`, every array counts as a vector.
    """
    if not isinstance(actions, Box) or not np.issubdtype(actions.low.dtype, np.floating):
        raise InputError(
            f"{owner} has the action space {actions}. bcnoise needs continuous actions (a Box of floats), "
            "not discrete ones."
        )

    def boxes(space: gymnasium.Space[Any], keys: tuple[str, ...]) -> Iterator[tuple[Part, Any]]:
        if isinstance(space, Box):
            yield Part(keys, tuple(map(int, space.shape))), space.dtype
        elif isinstance(space, Dict) and space.spaces:
            for key, inner in space.spaces.items():
                yield from boxes(inner, (*keys, key))
        else:
            raise InputError(f"{owner} observes {space}. bcnoise needs a Box, or a Dict of Boxes.")

    parts, dtypes = zip(*boxes(observations, ()), strict=True)
    low = actions.low.astype(float_type(actions.dtype)).ravel()
    high = actions.high.astype(float_type(actions.dtype)).ravel()
    pictured = [part for part, dtype in zip(parts, dtypes, strict=True) if images and is_image(part.shape, dtype)]
    vectors = tuple(part for part in parts if part not in pictured)
    named = tuple(Part(part.keys or (IMAGE,), part.shape) for part in pictured)
    spaces = Spaces(vectors, low, high, images=named, form=parts if pictured else ())
    return spaces, float_type(np.result_type(*dtypes))
