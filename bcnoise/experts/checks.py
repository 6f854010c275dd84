"""These checks find out whether a user's controller is random, or keeps state that one episode passes to another."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from bcnoise.config.settings import Simulation
from bcnoise.core.episodes import Episode
from bcnoise.core.errors import InputError
from bcnoise.core.notices import warn, warnings_so_far
from bcnoise.core.policy import Actor, Policy, replay, replay_together
from bcnoise.core.spaces import Array
from bcnoise.experts.controller import Controller
from bcnoise.experts.loading import Expert, open_expert
from bcnoise.experts.wiring import Wiring
from bcnoise.imitator.own_code import Confirmed
from bcnoise.sim.actors import IdleActor
from bcnoise.sim.checks import check_environment, check_info_keys, in_turn, repeats, trial
from bcnoise.sim.environment import Environment
from bcnoise.sim.loop import run_episodes
from bcnoise.sim.running import scatter

_TOLERANCE = 1e-4  # of the largest action: a warm-started solver's answers differ by less
_QUESTIONS = 3
_LOOK_BACK = 8
_RECORDED_STEPS = 200
_RERUN_EPISODES = 3
_RERUN_STEPS = 16
_FEWEST_CALLS = 80
_MOST_CALLS = 600
_CALLING_SECONDS = 1.0
_EXPLAINED_SHARE = 0.3
_SIGNIFICANCE = 1e-6


@dataclass(frozen=True)
class _Diagnosis:
    leaks: bool = False  # an episode's actions depend on the episodes before it
    mixes: bool = False  # they depend on the episodes beside it
    scatter: float | None = None


def checked_expert(spec: str | None, env: Environment, settings: Simulation) -> tuple[Environment, Expert]:
    """Open the expert, and find out how it and the environment can be run, before any long work."""
    return tried_expert(env, opened_expert(spec, env, settings), settings)


def opened_expert(spec: str | None, env: Environment, settings: Simulation) -> Expert:
    """Open the expert as the settings say, without running it."""
    earlier = len(warnings_so_far())
    confirmed = Confirmed.by(settings)  # it may be a run with the same model
    expert = open_expert(spec, env, settings.statistics, confirmed, Wiring.of(settings))
    return replace(expert, warnings=tuple(warnings_so_far()[earlier:]))


def tried_expert(env: Environment, expert: Expert, settings: Simulation) -> tuple[Environment, Expert]:
    """Find out how an opened expert and the environment can be run."""
    earlier = len(warnings_so_far())
    env, expert = check_expert(env, expert, settings.workers, settings.parallel_episodes == 1)
    return env, replace(expert, warnings=(*expert.warnings, *warnings_so_far()[earlier:]))


def check_expert(
    env: Environment, expert: Expert, workers: int | None, asked_for_one: bool, role: str = "expert"
) -> tuple[Environment, Expert]:
    """Return the environment and the expert, or any other policy from outside, as they can safely be run together."""
    privileged = not expert.policy.replayable
    if privileged:
        env, episodes = _tried_with_privileges(env, expert.policy, workers)
    else:
        env, episodes = check_environment(env, expert.policy, workers, at_length=isinstance(expert.policy, Controller))
    whole = any(len(episode) == env.horizon or episode.terminated for episode in episodes)  # a flag may come last
    if role == "expert" and (whole or env.well_known):
        check_info_keys(replace(env, info_keys=replace(env.info_keys, cost=None)), episodes)
    if expert.policy.is_random:
        again = [replay(expert.policy, episode) for episode in episodes]
        return env, replace(expert, scatter=scatter(_labels(episodes), again))
    if not isinstance(expert.policy, Controller):
        return env, expert
    if privileged:
        controller, found = _examine_by_running(env, expert.policy, episodes)
    else:
        controller, found = _examine(expert.policy, episodes, _labels(episodes), env.serial)
    if found.mixes and not env.serial:
        warn(
            f"The {controller.role} {controller.spec} keeps state that episodes would share if they ran side by side. "
            "So they run one at a time."
        )
        env, _ = in_turn(env, controller)
    if found.leaks:
        env = replace(env, leaking=env.leaking | {"expert" if role == "expert" else "imitator"})
    return env, replace(expert, policy=_reported(controller, found, asked_for_one), scatter=found.scatter)


def check_along(policy: Policy, episodes: Sequence[Episode]) -> Policy:
    """Check a policy that will only be replayed for state and randomness, along the first steps of recordings."""
    if not isinstance(policy, Controller):
        return policy
    if not policy.replayable:
        raise InputError(f"The policy {policy.spec} asks for info or env, so it cannot be replayed along recordings.")
    short = [episode.part(slice(_RECORDED_STEPS)) for episode in episodes[:3]]
    controller, found = _examine(policy, short, [replay(policy, episode) for episode in short], alone=True)
    return _reported(controller, found, asked_for_one=False)


def _tried_with_privileges(env: Environment, actor: Policy, workers: int | None) -> tuple[Environment, list[Episode]]:
    """Check the environment, and then run a controller that asks for info or env briefly in it.

    The environment is judged without the controller, which may be what keeps an episode from repeating.
    """
    if not env.engine.has_instances and isinstance(actor, Controller) and "env" in actor.asks:
        raise InputError(
            f"{actor.spec} asks for env, and the engine {env.engine.name} has no instance for an episode. "
            "Use --engine gymnasium."
        )
    probe = actor if env.one_instance or env.supervised else IdleActor(env.spaces)
    env, _ = check_environment(env, probe, workers)
    return env, [_run_briefly(env, actor, [number])[0] for number in range(_RERUN_EPISODES)]


def _run_briefly(env: Environment, actor: Actor, indices: Sequence[int]) -> list[Episode]:
    return run_episodes(trial(env.limited_to(_RERUN_STEPS), actor, indices))


def _examine_by_running(
    env: Environment, controller: Controller, first: list[Episode]
) -> tuple[Controller, _Diagnosis]:
    """Examine a controller that reads more than a recording holds, by running it again from the same starts."""
    name = f"The {controller.role} {controller.spec}"
    numbers = range(len(first))
    if resetting := controller.resetting():
        return resetting, _Diagnosis(mixes=True)
    if env.in_this_process:  # there may be a real machine behind it, or no start may repeat
        return controller, _Diagnosis()
    if not repeats(env.limited_to(_RERUN_STEPS), controller, first):
        raise InputError(
            f"{name} changes the environment that it is given, so the recorded actions do not explain its episodes. "
            "Plan on a copy, as from copy.deepcopy(env), and draw random numbers from the parameter rng."
        )

    def same(others: list[Episode]) -> bool:
        same_lengths = list(map(len, first)) == list(map(len, others))
        return same_lengths and _agree(_labels(first), _labels(others))

    again = [_run_briefly(env, controller, [number])[0] for number in reversed(numbers)]
    again.reverse()
    if not same(again):
        warn(
            f"{name} acts differently each time from the same start, so --seed does not fix its episodes. Draw random "
            "numbers from the parameter rng, and keep state in a class: intervals and guarantees assume that no state "
            "passes from one episode to the next."
        )
        opening = [episode.labels[:1] for episode in first]
        opening_again = [episode.labels[:1] for episode in again]
        return controller, _Diagnosis(scatter=scatter(opening, opening_again))
    return controller, _Diagnosis(mixes=not same(_run_briefly(env, controller, numbers)))


def _examine(
    controller: Controller, episodes: list[Episode], first: list[Array], alone: bool
) -> tuple[Controller, _Diagnosis]:
    """Examine a controller by replaying it. `first` holds its first answers.

    An object with a `reset()` says that it has state, however late that shows.
    """
    resetting = controller.resetting()
    if resetting is None:
        return controller, _diagnose(controller, episodes, first, alone)
    after_reset = [replay(resetting, episode) for episode in episodes]
    return resetting, replace(_diagnose(resetting, episodes, after_reset, alone=True), mixes=True)


def _reported(controller: Controller, found: _Diagnosis, asked_for_one: bool) -> Controller:
    name = f"The {controller.role} {controller.spec}"
    if found.leaks:
        fault = f"{name} keeps state from one episode to the next, so its episodes are not independent."
        if not asked_for_one:
            raise InputError(f"{fault} {controller.remedy_for_state()} To run it as it is, give --parallel-episodes 1.")
        warn(f"{fault} So nothing is guaranteed from them. {controller.remedy_for_state()}")
        return controller
    if found.scatter is not None and controller.replayable:
        floor = " No imitator's error can fall below that scatter." if controller.role == "expert" else ""
        warn(
            f"{name} has randomness of its own: it answers the same observations differently each time, so --seed "
            f"does not fix its episodes.{floor}"
        )
    return controller.found_to_be(random=found.scatter is not None)


def _diagnose(controller: Controller, episodes: list[Episode], first: list[Array], alone: bool) -> _Diagnosis:
    again = [replay(controller, episode) for episode in reversed(episodes)]
    again.reverse()
    if _agree(first, again):
        return _Diagnosis(mixes=not alone and not _agree(first, replay_together(controller, episodes)))

    distances = np.abs(np.concatenate(first) - np.concatenate(again)).max(axis=1)
    steps = [(episode, slice(time, time + 1)) for episode in episodes for time in range(len(episode))]
    farthest = np.argsort(-distances, kind="stable")[:_QUESTIONS]
    remembers = _remembers(controller, [Episode.part(*steps[at]) for at in farthest])
    if remembers is None:  # each first answer was the same, as with a class that is random only later on
        replay(controller, episodes[0])  # only the two replays after this one are compared
        second = replay(controller, episodes[0])
        third = replay(controller, episodes[0])
        remembers = not controller.is_class or _agree([second], [third])
    return _Diagnosis(leaks=True) if remembers else _Diagnosis(scatter=scatter(first, again))


def _labels(episodes: Sequence[Episode]) -> list[Array]:
    return [episode.labels for episode in episodes]


def _agree(first: Sequence[Array], second: Sequence[Array]) -> bool:
    ours = np.concatenate(first)
    theirs = np.concatenate(second)
    return bool(np.abs(ours - theirs).max() <= _TOLERANCE * np.abs(ours).max())


def _remembers(actor: Actor, questions: Sequence[Episode]) -> bool | None:
    """Say whether the past explains how answers vary, which tells state from randomness, or None if they do not vary.

    The questions are asked in a random order, each as the first of a new episode. An answer's distance from the
    mean answer is regressed on the previous questions, the two previous distances and the time.
    """
    from scipy.stats import f

    order = np.random.default_rng(0).integers(len(questions), size=_MOST_CALLS)
    deadline = time.perf_counter() + _CALLING_SECONDS
    answers: list[Array] = []
    for number in order:
        if len(answers) >= _FEWEST_CALLS and time.perf_counter() > deadline:
            break
        (actions,) = replay_together(actor, [questions[number]])
        answers.append(actions[0].astype(float))
    asked = order[: len(answers)]
    table = np.array(answers)
    settled = np.arange(len(asked)) >= _LOOK_BACK
    mean_answers = np.array([table[settled & (asked == number)].mean(axis=0) for number in asked])
    distances = table - mean_answers
    distance = distances[:, np.argmax(distances.var(axis=0))]
    if np.ptp(distance[_LOOK_BACK:]) <= 1e-9 * np.abs(table).max():
        return None

    count = len(questions)
    now = np.arange(_LOOK_BACK, len(asked))
    with_the_last = np.eye(count**2)[count * asked[now - 1] + asked[now]]
    earlier = [np.eye(count)[asked[now - lag]] for lag in range(2, _LOOK_BACK + 1)]
    past = np.column_stack([with_the_last, *earlier, distance[now - 1], distance[now - 2], now / len(asked)])
    weights, _, rank, _ = np.linalg.lstsq(past, distance[now])
    residuals = distance[now] - past @ weights
    unexplained = max(np.square(residuals).sum() / np.square(distance[now]).sum(), 1e-12)
    explained = 1 - unexplained
    freedom = len(past) - rank
    f_ratio = explained / rank / (unexplained / freedom)
    return bool(explained > _EXPLAINED_SHARE and f.sf(f_ratio, rank, freedom) < _SIGNIFICANCE)
