"""This engine steps a batched simulator of the user's own, of which there is one copy in the command's process."""

from __future__ import annotations

import inspect
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import numpy as np
from gymnasium.envs.registration import EnvSpec

from bcnoise.core.errors import InputError, describe
from bcnoise.core.files import Json
from bcnoise.core.objects import is_label, labelled_object, object_named, short_name
from bcnoise.core.policy import Scene
from bcnoise.core.seeds import generator
from bcnoise.core.spaces import Array
from bcnoise.sim.engines.base import Engine, Transition
from bcnoise.sim.engines.batched import Batched, as_batched
from bcnoise.sim.engines.slots import BatchedInfos, Quotas, entry_of, rows_of
from bcnoise.sim.instances import kept
from bcnoise.sim.simulators import Simulator, Wanted, registered_as, time_limit_within

if TYPE_CHECKING:
    from bcnoise.sim.environment import Environment

# Before a block, a simulator that cannot be reset has to end the episodes that are under way. So blocks are long.
_FEWEST_IN_A_BLOCK = 256
_MOST_IDLE_STEPS = 100_000


class VectorEngine(Engine):
    """Every slot is stepped each time. One that runs none of the block's episodes gets the action nearest to zero."""

    name = "vector"
    has_copies = False

    @classmethod
    def claims(cls, env_id: str) -> bool:
        return is_label(env_id) and _is_made(labelled_object(env_id, "env"))

    @classmethod
    def describe(cls, wanted: Wanted) -> Simulator:
        if not (is_label(wanted.id) or ":" in wanted.id):
            raise InputError(f"With --engine vector, --env names a function as module:function, and not {wanted.id}.")
        batched = _opened(wanted.id, wanted.kwargs)
        block_size = batched.slots
        if not batched.resets:
            block_size *= math.ceil(_FEWEST_IN_A_BLOCK / batched.slots)
        return Simulator(
            wanted.id,
            registered_as(batched.spec, EnvSpec(short_name(wanted.id))),
            time_limit_within(batched.time_limit, wanted),
            batched.observation_space,
            batched.action_space,
            block_size=block_size,
            seeded=batched.resets,
        )

    def __init__(self, env: Environment, seeds: Sequence[int]) -> None:
        super().__init__(env, seeds)
        self._batched = _opened(env.id, env.kwargs)
        slots = np.arange(self._batched.slots)
        if not self._batched.resets:  # slots may differ, as in their terrain, so the first ones stand for no others
            slots = generator(seeds[0], "slots").permutation(slots)
        self._quotas = Quotas(len(seeds), slots[: len(seeds)])
        self._idle = env.spaces.clip(np.zeros((self._batched.slots, env.spaces.action_size)))
        self._wanted = env.info_keys.wanted
        self._infos = BatchedInfos(entry_of)
        self.scene = Scene({}, self._infos)

    def begin(self, running: Array) -> tuple[Array, Array]:
        """An episode begins only at a slot's start. One that was already under way does not count."""
        batched = self._batched
        if batched.resets and not len(running):
            with self._blamed():
                batched.reset(self.seeds[-self.waiting :][: batched.slots])
        rows = self._quotas.take(running, batched.at_a_start)
        idle_steps = 0
        while not (len(rows) or len(running)):
            if idle_steps > 2 * (batched.time_limit or _MOST_IDLE_STEPS) + 1:
                raise InputError(f"{self.env.id} has ended no episode in {idle_steps:,} steps, so none can begin.")
            with self._blamed():
                batched.step(self._idle)
            idle_steps += 1
            rows = self._quotas.take(running, batched.at_a_start)
        if not len(rows):
            return rows, np.empty(0)
        self.waiting -= len(rows)
        slots = self._quotas.slot_of[rows]
        self._infos.add(batched.infos, rows, slots)
        return rows, self.flattened(rows_of(batched.observations, slots), len(rows))

    def step(self, actions: Array, rows: Array) -> Transition:
        slots = self._quotas.slot_of[rows]
        sent = self._idle.copy()
        sent[slots] = actions
        with self._blamed():
            step = self._batched.step(sent)
            rewards = step.rewards.astype(float).reshape(len(sent))[slots]
        terminated = step.terminated.astype(bool)[slots]
        truncated = step.truncated.astype(bool)[slots]
        if not step.knows_last:
            self.knows_last_observations = False
        self._infos.replace(step.infos, rows, slots)
        wanted = {key: values for key, values in step.infos.items() if key.removeprefix("_") in self._wanted}
        for row, slot in zip(rows.tolist(), slots.tolist(), strict=True):
            self.tallies[row].add(entry_of(wanted, slot))
        return self.flattened(rows_of(step.observations, slots), len(rows)), rewards, terminated, truncated

    def close(self) -> None:
        """The simulator stays open until the command ends."""

    @contextmanager
    def _blamed(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            raise InputError(f"{self.env.id} failed as it was stepped or reset ({describe(error)}).") from error


def _is_made(given: Any) -> bool:
    return hasattr(given, "num_envs") and not inspect.isclass(given)


def _opened(env_id: str, kwargs: Json) -> Batched:
    def make() -> Batched:
        given = object_named(env_id, "env")
        is_made = _is_made(given)
        try:
            if is_made and kwargs:
                raise TypeError("a simulator that is already made takes no arguments")
            return as_batched(given if is_made else given(**kwargs), borrowed=is_made)
        except Exception as error:
            raise InputError(f"Cannot make {env_id} ({describe(error)}).") from error

    return kept((env_id, repr(kwargs)), make)
