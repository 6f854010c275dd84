"""A query asks the expert to label an observation near the demonstrated ones (Galashov et al., 2022)."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from bcnoise.config.settings import TrainSettings
from bcnoise.core.episodes import Episode
from bcnoise.core.errors import InputError
from bcnoise.core.files import MIB
from bcnoise.core.policy import Actor, Policy, Scene, one_blas_thread
from bcnoise.core.progress import progress
from bcnoise.core.spaces import Array
from bcnoise.imitator.blueprint import Blueprint
from bcnoise.sim.environment import Environment
from bcnoise.training.neighbourhood import Neighbourhood

_AT_ONCE = 1000


@dataclass(frozen=True)
class Oracle:
    """An oracle is an expert that can label any observation of its environment."""

    env: Environment
    expert: Actor

    def labelled_near(
        self,
        episodes: Sequence[Episode],
        positions: Sequence[int],
        count: int,
        scale: float | None,
        rng: np.random.Generator,
    ) -> Episode:
        """Label `count` observations near the episodes at `positions`, at one `scale` or else at several.

        The result has the form of an episode, but its steps do not follow one another.
        """
        near = Neighbourhood(episodes, positions)
        observations = near.at_several_scales(count, rng) if scale is None else near.at_one_scale(count, scale, rng)
        if self.env.observation_dtype.kind != "f":
            observations = observations.round()
        box = _bounds_that_hold(self.env.observation_box, (episodes[at] for at in positions))
        observations = observations.clip(*box).astype(episodes[0].observations.dtype)
        labels = []
        with one_blas_thread(), progress("Querying", count, "labels") as advance:
            for start in range(0, count, _AT_ONCE):
                labels.append(self._answers(observations[start : start + _AT_ONCE], rng))
                advance(len(labels[-1]))
        return Episode(observations, np.concatenate(labels))

    def _answers(self, observations: Array, rng: np.random.Generator) -> Array:
        """Ask the expert about each observation, as the first step of an episode of its own."""
        act = self.expert.begin(rng.integers(2**31, size=len(observations)).tolist())
        try:
            labels = act(observations, np.arange(len(observations)), Scene())
            if not np.isfinite(labels).all():
                raise InputError("The expert returned NaN or infinity.")
        except InputError as error:
            error.add_note(
                "That was at an observation that --queries made up, which the system may never reach. Give a small "
                "--query-scale, or narrow the environment's observation box to what the expert can answer."
            )
            raise
        return labels


def _bounds_that_hold(box: tuple[Array, Array], episodes: Iterable[Episode]) -> tuple[Array, Array]:
    """Drop each bound of the box that a demonstration passes, since environments often declare it carelessly."""
    low, high = box
    for episode in episodes:
        observations = episode.observations
        rounding = 1e-6 * np.abs(observations).max(axis=0)
        low = np.where(observations.min(axis=0) + rounding < low, -np.inf, low)
        high = np.where(observations.max(axis=0) - rounding > high, np.inf, high)
    return low, high


def oracle_for(
    settings: TrainSettings, blueprint: Blueprint, env: Environment | None, expert: Policy | None
) -> Oracle | None:
    """Return the oracle, or None without `--queries`. Refuse queries that could not be asked or learnt from."""
    if not settings.queries:
        return None
    if env is None or expert is None:
        raise InputError("--queries asks the expert for further labels, and there is none. Give --env and --expert.")
    if refusal := why_no_queries(blueprint, env, expert):
        raise InputError(refusal)
    needed = settings.queries * query_bytes(env) / MIB
    if needed > settings.memory_budget:
        raise InputError(f"{settings.queries:,} queries need --memory-budget {int(needed) + 1} or more.")
    return Oracle(env, expert)


def query_bytes(env: Environment) -> int:
    return 8 * sum(env.spaces.sizes)


def why_no_queries(blueprint: Blueprint, env: Environment, expert: Policy) -> str | None:
    """Say why queries could not be asked or learnt from, if they could not."""
    if reason := _why_it_cannot_answer(env, expert):
        return f"--queries needs an expert that can label an observation by itself, and this one {reason}."
    if blueprint.spaces.images or blueprint.window.history > 1 or blueprint.window.chunk > 1:
        return (
            "A query is one made-up observation, with no picture and no steps before or after it. So --queries "
            "cannot teach an imitator with images, --history or --chunk. Use --sigma or --method dagger."
        )
    return None


def _why_it_cannot_answer(env: Environment, expert: Policy) -> str | None:
    if env.spaces.without_camera().images or expert.spaces.images:
        return "is given images, which cannot be made up"
    if not expert.replayable:
        return "asks for info or env, which a made-up observation does not have"
    return expert.why_it_has_memory
