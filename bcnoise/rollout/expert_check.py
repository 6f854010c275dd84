"""Find out whether a user's controller is random, or keeps state that one episode passes to another."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from bcnoise.datasets.episode import Episode
from bcnoise.envs import Environment
from bcnoise.errors import InputError
from bcnoise.experts.controller import Controller
from bcnoise.experts.loading import Expert
from bcnoise.notices import warn
from bcnoise.policy import Actor
from bcnoise.rollout.environment_check import check_environment, on_one_instance
from bcnoise.rollout.loop import replay, replay_together
from bcnoise.spaces import Array

_TOLERANCE = 1e-4  # of the largest action: a warm-started solver's answers differ by less
_QUESTIONS = 3
_FEWEST_CALLS, _MOST_CALLS, _CALLING_SECONDS = 60, 600, 1.0
_EXPLAINED_SHARE, _SIGNIFICANCE = 0.3, 1e-6


@dataclass(frozen=True)
class _Diagnosis:
    leaks: bool = False  # an episode's actions depend on the episodes before it
    mixes: bool = False  # they depend on the episodes beside it
    scatter: float | None = None


def check_expert(env: Environment, expert: Expert, workers: int | None) -> tuple[Environment, Expert]:
    """The environment and the expert as they can safely be run together."""
    controller, asked_for_one = expert.policy, env.one_instance
    env, episodes = check_environment(env, controller, workers, at_length=isinstance(controller, Controller))
    if not isinstance(controller, Controller):
        return env, expert

    found = _diagnose(controller, episodes, [episode.labels for episode in episodes], env.one_instance)
    if found.leaks and (resetting := controller.resetting()):
        controller = resetting
        first = [replay(controller, episode) for episode in episodes]
        found = replace(_diagnose(controller, episodes, first, alone=True), mixes=True)
    if found.leaks:
        _report_leak(expert.spec, controller, asked_for_one)
    elif found.mixes and not env.one_instance:
        warn(
            f"The expert {expert.spec} keeps state that episodes would share if they ran side by side. So they "
            "run one at a time, as with --parallel-episodes 1."
        )
        env, _ = on_one_instance(env, controller)
    if found.scatter is not None:
        warn(
            f"The expert {expert.spec} has randomness of its own: it answers the same observations differently "
            "each time. No imitator's error can fall below that scatter, and --seed does not fix its episodes."
        )
    return env, replace(expert, policy=controller, scatter=found.scatter)


def scatter(first: Sequence[Array], second: Sequence[Array]) -> float:
    """The root mean square distance of an action from its mean, from two independent answers to each question."""
    differences = np.concatenate(first).astype(float) - np.concatenate(second)
    return math.sqrt(np.square(differences).sum(axis=1).mean() / 2)


def _report_leak(spec: str, controller: Controller, asked_for_one: bool) -> None:
    fault = f"The expert {spec} keeps state from one episode to the next, so its episodes are not independent."
    remedy = controller.remedy_for_state()
    if not asked_for_one:
        raise InputError(f"{fault} {remedy} To run it as it is, give --parallel-episodes 1.")
    warn(f"{fault} Intervals and guarantees assume that they are. {remedy}")


def _diagnose(controller: Controller, episodes: list[Episode], first: list[Array], alone: bool) -> _Diagnosis:
    again = [replay(controller, episode) for episode in reversed(episodes)][::-1]
    if _agree(first, again):
        return _Diagnosis(mixes=not alone and not _agree(first, replay_together(controller, episodes)))

    distances = np.abs(np.concatenate(first) - np.concatenate(again)).max(axis=1)
    observations = np.concatenate([episode.observations for episode in episodes])
    remembers = _remembers(controller, observations[np.argsort(-distances, kind="stable")[:_QUESTIONS]])
    if remembers is None:  # each first answer was the same, as with a class that is random only later on
        _, second, third = (replay(controller, episodes[0]) for _ in range(3))
        remembers = not controller.is_class or _agree([second], [third])
    return _Diagnosis(leaks=True) if remembers else _Diagnosis(scatter=scatter(first, again))


def _agree(first: Sequence[Array], second: Sequence[Array]) -> bool:
    ours, theirs = np.concatenate(first), np.concatenate(second)
    return bool(np.abs(ours - theirs).max() <= _TOLERANCE * np.abs(ours).max())


def _remembers(actor: Actor, questions: Array) -> bool | None:
    """Whether the past explains how answers vary, which tells state from randomness. None if they do not vary.

    The questions are asked in a random order, each as the first of a new episode. An answer's distance from the
    mean answer is regressed on the previous question, the two previous distances and the time.
    """
    from scipy.stats import f

    order = np.random.default_rng(0).integers(len(questions), size=_MOST_CALLS)
    deadline = time.perf_counter() + _CALLING_SECONDS
    answers: list[Array] = []
    for number in order:
        if len(answers) >= _FEWEST_CALLS and time.perf_counter() > deadline:
            break
        answers.append(actor.begin([0])(questions[[number]], np.array([0]))[0].astype(float))
    asked, table = order[: len(answers)], np.array(answers)
    distances = table - np.array([table[asked == number].mean(axis=0) for number in asked])
    distance = distances[:, np.argmax(distances.var(axis=0))]
    if np.abs(distance[2:]).max() <= 1e-9 * np.abs(table).max():
        return None

    pairs = np.eye(len(questions) ** 2)[len(questions) * asked[1:-1] + asked[2:]]
    past = np.column_stack([pairs, distance[1:-1], distance[:-2], np.linspace(0, 1, len(pairs))])
    weights, _, rank, _ = np.linalg.lstsq(past, distance[2:])
    unexplained = max(np.square(distance[2:] - past @ weights).sum() / np.square(distance[2:]).sum(), 1e-12)
    ratio = (1 - unexplained) / rank / (unexplained / (len(past) - rank))
    return bool(1 - unexplained > _EXPLAINED_SHARE and f.sf(ratio, rank, len(past) - rank) < _SIGNIFICANCE)
