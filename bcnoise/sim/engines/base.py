"""An engine resets and steps a batch of episodes."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING, ClassVar

from bcnoise.core.policy import Scene
from bcnoise.core.spaces import Array
from bcnoise.sim.info import Tally

if TYPE_CHECKING:
    from bcnoise.sim.environment import Environment


Transition = tuple[Array, Array, Array, Array]  # observations, rewards, terminated, truncated


class Engine(ABC):
    """An instance runs one episode for each of its seeds. The class says what the engine can do."""

    name: ClassVar[str]  # as --engine names it
    block_size: ClassVar[int]  # episodes that step together, unless the user gives a number
    # Whether a seed is known to repeat an episode and copies to share nothing, so that neither needs checking.
    repeatable: ClassVar[bool] = False
    has_instances: ClassVar[bool] = False  # whether each episode has an environment that a controller can be given
    films: ClassVar[bool] = False  # whether it can `render` for a video

    def __init__(self, env: Environment, seeds: Sequence[int]) -> None:
        self.env = env
        self.seeds = seeds
        self.tallies = [Tally(env.info_keys) for _ in seeds]  # add each step's info to its episode's
        self.scene = Scene()  # after the latest reset or step, with a frame for each of its rows

    @abstractmethod
    def reset(self) -> Array:
        """Start the episodes, and give a row of flat observations for each."""

    @abstractmethod
    def step(self, actions: Array, rows: Array) -> Transition:
        """Step the episodes at the positions `rows`. One that has ended is never stepped or reset again."""

    @abstractmethod
    def close(self) -> None:
        """Give back whatever it has opened."""

    def render(self, row: int) -> Array:
        """Give a picture of an episode. It is called only if the engine `films` and the environment is `on_video`."""
        raise NotImplementedError
