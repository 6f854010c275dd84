"""These checks find out, before any long work, whether episodes can run side by side and be paired."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from bcnoise.core.episodes import Episode
from bcnoise.core.errors import InputError
from bcnoise.core.noise import Noise
from bcnoise.core.notices import collecting_warnings, tell, warn
from bcnoise.core.policy import Actor
from bcnoise.core.progress import hidden_progress
from bcnoise.sim.actors import Replay
from bcnoise.sim.environment import Environment
from bcnoise.sim.info import NONE
from bcnoise.sim.instances import close_kept_instance
from bcnoise.sim.loop import Rollout, run_episodes
from bcnoise.sim.parallel import gather
from bcnoise.sim.used_starts import UsedStarts
from bcnoise.sim.workers import Workers

_EPISODES = 3
_FIRST_STEPS = 4
# A fault may show only late, so longer episodes follow for as long as the last ones were quick.
_LATER_STEPS = (32, 256, 1024)
_QUICK_SECONDS = 0.2
_STIRRING = 1e-3  # of the action's range: at an equilibrium, a clean expert would move nothing
_DOES_NOT_REPEAT = "does not repeat an episode from its seed"


@dataclass(frozen=True)
class _Finding:
    episodes: list[Episode]  # each was run alone
    fault: str | None  # completes the sentence "ENV ..."
    seconds: float


def check_environment(
    env: Environment, actor: Actor, workers: int | None, at_length: bool = False
) -> tuple[Environment, list[Episode]]:
    """Return the environment as it can safely be run, and the episodes that showed it.

    `at_length` asks for long episodes even of an environment that is known to be sound.
    """
    if env.horizon is None:  # one that never ends is refused here
        run_episodes(trial(env, actor, [0]))
    if not env.engine.has_copies:
        return _on_its_only_copy(env, actor)
    if env.serial:
        return in_turn(env, actor)
    finding = _examine(env.limited_to(_FIRST_STEPS), actor)
    if finding.fault is None and (at_length or not env.well_known):
        finding = _in_a_worker(env, actor, finding, workers)
    if finding.fault is None:
        return env, finding.episodes
    if finding.fault == _DOES_NOT_REPEAT and not _starts_vary_only_when_used(env, actor, finding.episodes):
        # A single instance would freeze whatever its constructor draws, such as a mass.
        warn(f"{env.id} {finding.fault}. So its episodes run one at a time, each on a new instance.")
        return in_turn(replace(env, repeats=False), actor)
    warn(f"{env.id} {finding.fault}. So its episodes run one at a time on one instance, as with --parallel-episodes 1.")
    return in_turn(replace(env, parallel_episodes=1), actor)


def _on_its_only_copy(env: Environment, actor: Actor) -> tuple[Environment, list[Episode]]:
    """Find out whether a batched simulator follows its seeds. Its slots are its own to keep apart."""

    def tried() -> list[Episode]:
        rollout = trial(env.limited_to(_LATER_STEPS[0]), actor, range(_EPISODES))
        with hidden_progress():
            return gather([rollout], Workers(1), "Checking")[0]

    episodes = tried()
    if env.seeded and [one.start_digest for one in episodes] != [one.start_digest for one in tried()]:
        env = replace(env, seeded=False)
    if not env.seeded:
        tell(
            f"{env.id} cannot repeat a start, so policies are compared from different starts, with unpaired "
            "intervals, and α is not estimated."
        )
    return env, episodes


def _starts_vary_only_when_used(env: Environment, actor: Actor, on_new_instances: Sequence[Episode]) -> bool:
    if len({episode.start_digest for episode in on_new_instances}) > 1:
        return False
    try:
        on_one_instance = _there_and_back(replace(env, parallel_episodes=1), actor)
        return len({episode.start_digest for episode in on_one_instance}) > 1
    except InputError:  # an instance that cannot be reset twice is never asked to
        return False
    finally:
        close_kept_instance()


def check_info_keys(env: Environment, episodes: Sequence[Episode], of_an_expert: bool = True) -> None:
    """Report a key that no episode's info had: a misspelt one would read as no success, or no cost.

    Some environments set the flag only on success, or report a cost only where there is one. So only the flag's
    absence from all of an expert's episodes is refused.
    """
    keys = env.info_keys
    if keys.ask_for_a_flag and all(episode.success is None for episode in episodes):
        asked = f"--success-key {keys.success}" if keys.success else f"--success-when {keys.when}"
        place = "in" if env.success_when == "any" else "at the end of"
        fault = f"{asked}: the info of {env.id} has no such success flag {place} any episode."
        if of_an_expert:
            raise InputError(f"{fault} Check its name, and that it is set whether or not the episode succeeds.")
        warn(f"{fault} They all count as failures.")
    if keys.cost not in (None, NONE) and all(episode.cost is None for episode in episodes):
        warn(f"--cost-key {keys.cost}: the info of {env.id} never had that key, so no cost is reported.")


def in_turn(env: Environment, actor: Actor) -> tuple[Environment, list[Episode]]:
    """Return the environment with its episodes run in turn, and the episodes that show whether it follows its seed."""
    env = replace(env, one_at_a_time=True)
    if not env.engine.has_copies:  # which has been tried already
        return env, []
    episodes = _there_and_back(env, actor)
    starts = tuple(episode.start_digest for episode in episodes)
    if starts == starts[::-1]:
        return env, episodes
    warn(
        f"{env.id} ignores the seed that is given to reset, so no episode can be repeated. Policies are "
        "compared from different starts, with unpaired intervals."
    )
    return replace(env, seeded=False, used_starts=env.used_starts or UsedStarts(opening=starts)), episodes


def _there_and_back(env: Environment, actor: Actor) -> list[Episode]:
    """Run a few starts in order, and then in reverse.

    There may be a real machine behind the environment, so only the actor moves it, and only a few steps.
    """
    indices = [*range(_EPISODES), *reversed(range(_EPISODES))]
    return [run_episodes(trial(env.limited_to(_FIRST_STEPS), actor, [index]))[0] for index in indices]


def _in_a_worker(env: Environment, actor: Actor, finding: _Finding, workers: int | None) -> _Finding:
    """Examine longer episodes in a worker. An error or a crash is left to the real work, which names its episode."""
    job = partial(_examine_at_length, env, actor, finding)
    with Workers(workers) as pool, collecting_warnings(shown=False):
        ((_, outcome),) = pool.for_work(job).as_completed([job])
    return finding if isinstance(outcome, Exception) else outcome


def _examine_at_length(env: Environment, actor: Actor, finding: _Finding) -> _Finding:
    """Examine ever longer episodes, and keep the earlier ones, which alone show an expert before it had any state."""
    reached = _FIRST_STEPS
    for steps in _LATER_STEPS:
        whole = max(map(len, finding.episodes)) < reached or reached == env.horizon
        if finding.fault or whole or finding.seconds > _QUICK_SECONDS:
            break
        longer = _examine(env.limited_to(steps), actor)
        reached = steps
        finding = replace(longer, episodes=finding.episodes + longer.episodes)
    return finding


def _examine(env: Environment, actor: Actor) -> _Finding:
    start = time.perf_counter()
    reach = float(np.min(env.spaces.high - env.spaces.low)) if env.spaces.bounded else 1.0
    noise = Noise(sigma=_STIRRING * reach)
    alone = [run_episodes(replace(trial(env, actor, [n]), noise=noise))[0] for n in range(_EPISODES)]
    seconds = time.perf_counter() - start
    fault = None if env.well_known else _fault(env, actor, alone, quick=seconds < _QUICK_SECONDS)
    return _Finding(alone, fault, 3 * seconds)


def _fault(env: Environment, actor: Actor, alone: list[Episode], quick: bool) -> str | None:
    if not all(repeats(env, actor, [episode]) for episode in alone):
        return _DOES_NOT_REPEAT
    # As many as the work will open, since a licence may have a few seats.
    count = env.block_size if quick and env.cut_after == _FIRST_STEPS else min(env.block_size, _EPISODES)
    try:
        if not repeats(env, actor, [alone[n % _EPISODES] for n in range(count)]):
            return "has instances that interfere with each other, as when they share a simulator or a device"
    except InputError as error:
        return f"cannot run {count} instances at once ({error.__cause__ or error})"
    try:
        used = replace(env, parallel_episodes=1)
        if env.cut_after != _FIRST_STEPS and _has_a_box2d_world(used):
            return None
        if not all(repeats(used, actor, [episode]) for episode in [*alone, alone[0]]):
            return "gives other episodes on a used instance than on a new one, as when it seeds itself only once"
    except InputError:  # an instance that cannot be reset twice is never asked to
        return None
    finally:
        close_kept_instance()
    return None


def _has_a_box2d_world(env: Environment) -> bool:
    """Say whether it uses Box2D, where contacts soon make a used world differ from a new one, which does no harm."""
    attributes = vars(env.kept_instance().unwrapped).values()
    return any(type(value).__module__.startswith("Box2D") for value in attributes)


def repeats(env: Environment, actor: Actor, episodes: Sequence[Episode]) -> bool:
    """Say whether the same seeds and actions give the `actor`'s episodes again, when they run side by side.

    The recorded actions are replayed, so that nothing depends on the actor, unless nothing may act without it.
    """
    assert env.cut_after is not None
    indices = [episode.index or 0 for episode in episodes]
    if env.supervised:
        rollout = replace(trial(env, actor, indices), noise=episodes[0].noise_law or Noise())
    else:
        rollout = trial(env, Replay.of(episodes, env.cut_after), indices)
    return all(map(_alike, episodes, run_episodes(rollout)))


def _alike(first: Episode, second: Episode) -> bool:
    same_frames = all(
        np.array_equal(first.images[name].digests, frames.digests) for name, frames in second.images.items()
    )
    return (
        len(first) == len(second)
        and same_frames
        and all(
            np.allclose(getattr(first, name), getattr(second, name), rtol=1e-6, atol=1e-9)
            for name in ("observations", "rewards", "final_observation")
        )
    )


def trial(env: Environment, actor: Actor, indices: Sequence[int]) -> Rollout:
    """Return a rollout of these episodes for a check."""
    return Rollout(env, actor, 0, "monitoring", indices).unfilmed()
