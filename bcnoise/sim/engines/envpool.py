"""This engine steps EnvPool's environments, which are written in C++."""

from __future__ import annotations

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import replace
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any, NamedTuple

import gymnasium
import numpy as np
from gymnasium.envs.registration import EnvSpec
from gymnasium.spaces import Box, Dict, Discrete

from bcnoise.core.errors import InputError, describe, require
from bcnoise.core.policy import Scene
from bcnoise.core.spaces import CAMERA, Array
from bcnoise.sim.camera import as_frame
from bcnoise.sim.engines.base import Engine, Transition
from bcnoise.sim.engines.slots import BatchedInfos, Quotas, entry_of
from bcnoise.sim.ids import is_registered, is_retired, unknown_environment
from bcnoise.sim.simulators import Simulator, Wanted, describe_gymnasium

if TYPE_CHECKING:
    from bcnoise.sim.environment import Environment


class _Sizes(NamedTuple):
    block_size: int
    episodes_per_slot: int = 1


# By the module of the family. A Playground robot takes up to 200 MB, and as long to make as to run an episode.
_SIZES = {"playground": _Sizes(8, episodes_per_slot=6), "myosuite": _Sizes(10)}
_USUAL_SIZES = _Sizes(25)


class EnvPoolEngine(Engine):
    """EnvPool steps a whole batch in one call, and gives no episode an instance of its own.

    A slot takes a seed only as it is made. So where it runs several episodes, the later ones go on with its stream.
    """

    name = "envpool"
    block_size = 100  # its cost is mostly for each call
    repeatable = True
    has_camera = True

    @classmethod
    def claims(cls, env_id: str) -> bool:
        return not is_registered(env_id) and find_spec("envpool") is not None and env_id in _all_ids()

    @classmethod
    def describe(cls, wanted: Wanted) -> Simulator:
        """An id that Gymnasium runs too is described by Gymnasium, so that both engines' episodes have one form."""
        twin = gymnasium.registry.get(wanted.id)
        is_own = wanted.id in _all_ids()
        if is_registered(wanted.id) and not (is_own and twin and is_retired(twin)):
            # Gymnasium may lack a package for it, or not know one of EnvPool's arguments.
            with suppress(InputError) if is_own else nullcontext():
                simulator = describe_gymnasium(wanted)
                if simulator.id not in _all_ids():
                    raise InputError(f"EnvPool has no {simulator.id}. Use --engine gymnasium.")
                return simulator
        if not is_own:
            raise unknown_environment(wanted.id)
        with _making(wanted.id):
            spec = require("envpool", "envpool").make_spec(wanted.id, **wanted.kwargs)
            observations = _as_boxes(spec.gymnasium_observation_space)
            actions = spec.gymnasium_action_space
        suite = require("envpool.registration", "envpool").registry.specs[wanted.id][0].rpartition(".")[2]
        sizes = _SIZES.get(suite, _USUAL_SIZES)
        # Its reward thresholds for these ids are no definition of success: Meta-World's is that of a single step.
        registration = EnvSpec(wanted.id, "envpool", max_episode_steps=spec.config.max_episode_steps)
        horizon = wanted.max_episode_steps or registration.max_episode_steps
        return Simulator(wanted.id, registration, horizon, observations, actions, suite=suite, **sizes._asdict())

    def __init__(self, env: Environment, seeds: Sequence[int]) -> None:
        super().__init__(env, seeds)
        count = min(len(seeds), env.block_size) if env.simulator.episodes_per_slot > 1 else len(seeds)
        options: dict[str, Any] = {"max_episode_steps": env.horizon} if env.horizon else {}
        if env.camera:
            options["render_mode"] = "rgb_array"
        with _making(env.id):
            self._pool = require("envpool", "envpool").make_gymnasium(
                env.id, num_envs=count, env_seed=list(seeds[:count]), num_threads=1, **options | env.kwargs
            )
            _ = self._pool.observation_space
            self._actions = self._pool.action_space
        self._quotas = Quotas(len(seeds), np.arange(count, dtype=np.int32))
        self._wanted = env.info_keys.wanted
        self._infos = BatchedInfos(entry_of)
        self.scene = Scene({}, self._infos)

    def begin(self, running: Array) -> tuple[Array, Array]:
        rows = self._quotas.take(running)
        if not len(rows):
            return rows, np.empty(0)
        self.waiting -= len(rows)
        slots = self._quotas.slot_of[rows]
        observations, infos = self._pool.reset(slots)
        self._infos.add(infos, rows, np.arange(len(rows)))
        return rows, self._observe(observations, slots)

    def step(self, actions: Array, rows: Array) -> Transition:
        slots = self._quotas.slot_of[rows]
        shaped = actions.astype(self._actions.dtype).reshape(len(rows), *self._actions.shape)
        observations, rewards, terminated, truncated, infos = self._pool.step(shaped, slots)
        self._infos.replace(infos, rows, np.arange(len(rows)))
        if keys := self._wanted & infos.keys():
            for at, row in enumerate(rows.tolist()):
                self.tallies[row].add({key: infos[key][at] for key in keys})
        return self._observe(observations, slots), rewards.astype(float), terminated, truncated

    def _observe(self, observations: Any, slots: Array) -> Array:
        env = self.env
        rows = self.flattened(observations, len(slots))
        if env.camera:
            try:
                pictures = [self._pool.render(env_ids=[slot])[0] for slot in slots.tolist()]
            except Exception as error:
                raise InputError(
                    f"EnvPool cannot draw {env.id} ({describe(error)}). Use --engine gymnasium."
                ) from error
            frames = np.stack([as_frame(picture, env.camera, env.id) for picture in pictures])
            self.scene = replace(self.scene, images={**self.scene.images, CAMERA: frames})
        return rows

    def close(self) -> None:
        self._pool.close()
        del self._pool  # which frees its simulators now, and not when the garbage collector comes by


def _all_ids() -> list[str]:
    return list(require("envpool", "envpool").list_all_envs())


@contextmanager
def _making(env_id: str) -> Iterator[None]:
    try:
        with warnings.catch_warnings():  # EnvPool builds each space on first use, some from float64 bounds
            warnings.filterwarnings("ignore", ".*(precision lowered|minimum values are equal)")
            yield
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"EnvPool cannot make {env_id} ({describe(error)}).") from error


def _as_boxes(space: gymnasium.Space[Any]) -> gymnasium.Space[Any]:
    """Return an observation's space as Boxes. EnvPool may give the smallest positive number for no lower bound."""
    if isinstance(space, Discrete):
        return Box(int(space.start), int(space.start + space.n - 1), (), np.int64)
    if isinstance(space, Dict):
        return Dict([(key, _as_boxes(inner)) for key, inner in space.items()])
    if isinstance(space, Box) and space.low.dtype.kind == "f":
        low = np.where(space.low == np.finfo(space.low.dtype).tiny, -np.inf, space.low)
        return Box(low.astype(space.low.dtype), space.high, dtype=space.low.dtype.type)
    return space
