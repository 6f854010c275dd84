"""An engine resets and steps a batch of episodes."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from bcnoise.core.errors import InputError, describe
from bcnoise.core.policy import Scene
from bcnoise.core.spaces import Array
from bcnoise.sim.info import Tally
from bcnoise.sim.simulators import Simulator, Wanted, describe_gymnasium

if TYPE_CHECKING:
    from bcnoise.sim.environment import Environment


Transition = tuple[Array, Array, Array, Array]  # observations, rewards, terminated, truncated


class Engine(ABC):
    """An instance runs one episode for each of its seeds. The class says what the engine can do."""

    name: ClassVar[str]  # as --engine names it
    block_size: ClassVar[int]  # episodes that step together, unless the user gives a number
    # Whether a seed is known to repeat an episode and copies to share nothing, so that neither needs checking.
    repeatable: ClassVar[bool] = False
    has_copies: ClassVar[bool] = True  # whether a second copy of a simulator can be opened, as in a worker
    has_camera: ClassVar[bool] = False  # whether it puts the rendered picture of --camera into its scene
    has_instances: ClassVar[bool] = False  # whether each episode has an environment that a controller can be given
    films: ClassVar[bool] = False  # whether it can `render` for a video

    @classmethod
    def claims(cls, env_id: str) -> bool:
        """Say whether this id selects the engine unasked."""
        return False

    @classmethod
    def describe(cls, wanted: Wanted) -> Simulator:
        """Describe the simulator. Unless an engine knows better, it is like Gymnasium's of the same id."""
        return describe_gymnasium(wanted)

    def __init__(self, env: Environment, seeds: Sequence[int]) -> None:
        self.env = env
        self.seeds = seeds
        self.tallies = [Tally(env.info_keys) for _ in seeds]  # add each step's info to its episode's
        self.scene = Scene()  # after the latest reset or step, with a frame for each of its rows
        self.waiting = len(seeds)  # episodes that have not begun
        self.knows_last_observations = True  # False if a simulator has shown the next start in place of one

    def begin(self, running: Array) -> tuple[Array, Array]:
        """Begin the episodes that can begin beside the `running` ones, and return their rows and observations.

        Some must begin if none is running. Unless an engine has slots that are used again, they all begin at once.
        """
        self.waiting = 0
        return np.arange(len(self.seeds)), self.reset()

    def reset(self) -> Array:
        """Start all of the episodes, and give a row of flat observations for each. Override this or `begin`."""
        raise NotImplementedError

    @abstractmethod
    def step(self, actions: Array, rows: Array) -> Transition:
        """Step the episodes at the positions `rows`. One that has ended is never stepped again."""

    @abstractmethod
    def close(self) -> None:
        """Give back whatever it has opened."""

    def render(self, row: int) -> Array:
        """Give a picture of an episode. It is called only if the engine `films` and the environment is `on_video`."""
        raise NotImplementedError

    def flattened(self, observations: Any, count: int) -> Array:
        """Return a batch of the simulator's own observations as flat rows, and put its images into the scene."""
        spaces = self.env.spaces.without_camera()
        images: dict[str, Array] = {}
        try:
            if spaces.images:
                observations, images = spaces.split(observations)
            elif spaces.keyed:
                observations = spaces.flatten(observations)
            rows = np.array(observations, self.env.observation_dtype).reshape(count, spaces.observation_size)
        except (KeyError, TypeError, ValueError) as error:
            raise InputError(
                f"{self.env.id} gave an observation that does not fit its space ({describe(error)})."
            ) from error
        if images:
            self.scene = replace(self.scene, images={name: np.array(frames) for name, frames in images.items()})
        return rows
