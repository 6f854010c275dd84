"""An environment is found by its id, built once, and described for the rest of bcnoise."""

import itertools
import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field, replace
from typing import Any

import gymnasium
import numpy as np
from gymnasium.envs.registration import EnvSpec
from gymnasium.spaces import Box, Dict

from bcnoise.config.validation import chosen_from
from bcnoise.core.errors import InputError, describe
from bcnoise.core.images import is_image
from bcnoise.core.notices import warn
from bcnoise.core.spaces import CAMERA, IMAGE, Array, Part, Spaces, float_type
from bcnoise.core.success import When
from bcnoise.sim.camera import draw_without_a_display
from bcnoise.sim.conditions import Conditions
from bcnoise.sim.engines import ENGINES, engine_for
from bcnoise.sim.engines.base import Engine
from bcnoise.sim.ids import is_retired
from bcnoise.sim.info import InfoKeys, rule_of
from bcnoise.sim.instances import keep_instance, make_instance
from bcnoise.sim.simulators import Simulator, Wanted
from bcnoise.sim.used_starts import UsedStarts

_BLOCK_SIZE_WITH_IMAGES = 5  # drawing is slow, so even a few episodes are worth sharing among workers


@dataclass(frozen=True, eq=False)
class Environment:
    """An environment is held as a checked recipe, which can be sent to a worker that never saw the registration."""

    id: str
    kwargs: dict[str, Any]
    engine: type[Engine]
    simulator: Simulator
    spaces: Spaces
    observation_dtype: np.dtype[Any]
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
    camera: int | None = None  # the side of the rendered picture, if that is among the observations

    @property
    def registration(self) -> EnvSpec:
        return self.simulator.registration

    @property
    def horizon(self) -> int | None:
        return self.simulator.horizon

    @property
    def frame_rate(self) -> float | None:
        return self.simulator.frame_rate

    @property
    def suite_rule(self) -> When:
        return rule_of(self.simulator.suite)

    @property
    def observation_box(self) -> tuple[Array, Array]:
        """Return the bounds of a flat observation, with any images."""
        box = gymnasium.spaces.flatten_space(self.simulator.observation_space)
        assert isinstance(box, Box)
        return box.low, box.high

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
        """Say whether episodes run one after another."""
        return self.one_instance or self.one_at_a_time

    @property
    def in_this_process(self) -> bool:
        """Say whether workers are of no use, since there may be no second copy of the simulator."""
        return self.serial or not self.engine.has_copies

    @property
    def independent(self) -> bool:
        """Say whether an episode is known to follow from its own seed alone, and from nothing that came before it."""
        return self.seeded and self.repeats and self.engine.has_copies and not self.one_instance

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
        usual = self.simulator.block_size or self.engine.block_size
        if not self.engine.has_copies:
            return min(usual, self.parallel_episodes or usual)
        return self.parallel_episodes or (min(usual, _BLOCK_SIZE_WITH_IMAGES) if self.spaces.images else usual)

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
        if not self.engine.has_camera:
            raise InputError(
                f"The engine {self.engine.name} renders no picture for --camera. Put it in the observation."
            )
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
    engine: str | None = None,
    parallel_episodes: int | None = None,
    filmed: bool = False,
) -> Environment:
    """Find the environment, and refuse it unless it has continuous actions. Without an `engine`, its id chooses."""
    stepper = chosen_from(ENGINES, "engine", engine) if engine else engine_for(env_id)
    wanted = Wanted(env_id, dict(kwargs or {}), max_episode_steps, parallel_episodes, filmed)
    simulator = stepper.describe(wanted)
    name = simulator.registration.id
    spaces, dtype = describe_spaces(name, simulator.observation_space, simulator.action_space, images=True)
    return Environment(
        simulator.id,
        wanted.kwargs,
        stepper,
        simulator,
        spaces,
        dtype,
        parallel_episodes=1 if simulator.is_instance else parallel_episodes,
        filmed=filmed,
        seeded=simulator.seeded,
    )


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
        if spec.id == env.id or is_retired(spec):
            continue
        with suppress(InputError), warnings.catch_warnings(action="ignore"):
            if open_environment(spec.id, kwargs).spaces.sizes == sizes:
                arguments = "".join(f" --env-kwargs {key}=true" for key in kwargs)
                return f"It fits another version: give --env {spec.id}{arguments}"
    return None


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
