"""The outcomes of trials that were run elsewhere give each policy a guarantee, and each two a verdict."""

import itertools
import re
from collections.abc import Callable, Sequence

import numpy as np

from bcnoise.core.errors import InputError
from bcnoise.core.notices import warn
from bcnoise.core.records import Requirement
from bcnoise.datasets.trial import Trial
from bcnoise.evaluation.outcomes import DELTA
from bcnoise.evaluation.summaries import TaskTrials, TrialComparison, TrialPolicy, Trials
from bcnoise.theory import trials as theory
from bcnoise.theory.ordering import neighbours_are_alike

_MOST_POLICIES = 50
_MOST_TASKS = 200

Pair = tuple[Trial, Trial]


def judge_trials(trials: Sequence[Trial], required_success: float | None) -> Trials:
    """Guarantee each policy's success and compare each two policies, over all tasks and on each one."""
    _check_names(trials)
    _check_no_repeats(trials)
    by_task = _group_by(trials, lambda trial: trial.task)
    if len(by_task) > _MOST_TASKS:
        raise InputError(f"The trials name {len(by_task)} tasks, and should name {_MOST_TASKS} at most.")
    if len(by_task) == 1:
        policies, comparisons = _judge_policies(trials, DELTA)
        tasks = []
    else:  # half of the chance of error is for the tasks together, and half for them one by one
        policies, comparisons = _judge_policies(trials, DELTA / 2)
        tasks = [_judge_task(group, DELTA / 2 / len(by_task)) for group in by_task]
    guaranteed = [*policies, *(policy for task in tasks for policy in task.policies)]
    return Trials(
        policies=policies,
        comparisons=comparisons,
        tasks=tasks,
        requirement=Requirement.of(required_success, [one.success_at_least for one in guaranteed]),
    )


def _group_by(trials: Sequence[Trial], name_of: Callable[[Trial], str]) -> list[list[Trial]]:
    """Group the trials by a name, whose letter case is ignored."""
    groups: dict[str, list[Trial]] = {}
    for trial in trials:
        groups.setdefault(name_of(trial).casefold(), []).append(trial)
    return list(groups.values())


def _check_names(trials: Sequence[Trial]) -> None:
    names = [group[0].policy for group in _group_by(trials, lambda trial: trial.policy)]
    if not 0 < len(names) <= _MOST_POLICIES:
        raise InputError(f"The trials name {len(names)} policies, and should name from 1 to {_MOST_POLICIES}.")
    for first, second in itertools.combinations(names, 2):
        if _without_separators(first) == _without_separators(second):
            raise InputError(
                f"The policies {first!r} and {second!r} differ only in their spaces, hyphens or underscores. Spell "
                "them alike if they are one policy, and more differently if they are two."
            )


def _without_separators(name: str) -> str:
    return re.sub(r"[\s_-]+", "", name.casefold())


def _check_no_repeats(trials: Sequence[Trial]) -> None:
    seen: dict[object, Trial] = {}
    for trial in trials:
        if trial.pair is None:
            continue
        earlier = seen.setdefault((trial.series, trial.pair), trial)
        if earlier is not trial:
            raise InputError(
                f"{trial.where} repeats trial {trial.pair} of {trial.policy}, from {earlier.where}. If the numbers "
                "start over with another column, name that with --session-column or --task-column."
            )


def _judge_task(group: Sequence[Trial], delta: float) -> TaskTrials:
    policies, comparisons = _judge_policies(group, delta)
    return TaskTrials(task=group[0].task, policies=policies, comparisons=comparisons)


def _judge_policies(trials: Sequence[Trial], delta: float) -> tuple[list[TrialPolicy], list[TrialComparison]]:
    """Share the chance of error `delta` among the guarantees, and again among the comparisons."""
    groups = _group_by(trials, lambda trial: trial.policy)
    contests = list(itertools.combinations(groups, 2))
    policies = [_guarantee(group, delta / len(groups)) for group in groups]
    comparisons = [_compare(first, second, delta / len(contests)) for first, second in contests]
    return policies, comparisons


def _guarantee(group: Sequence[Trial], delta: float) -> TrialPolicy:
    scores = np.array([trial.score for trial in group])
    return TrialPolicy(
        name=group[0].policy,
        trials=len(group),
        successes=int(scores.sum()) if np.isin(scores, (0, 1)).all() else None,
        mean=scores.mean(),
        success_at_least=theory.score_at_least(scores, delta),
    )


def _compare(first: Sequence[Trial], second: Sequence[Trial], delta: float) -> TrialComparison:
    """Compare two policies, pair by pair.

    An early lead decides only where the trials' numbers show their order. Otherwise all of the pairs must.
    """
    pairs = _pair_up(first, second)
    differences = np.array([ours.score - theirs.score for ours, theirs in pairs])
    verdict, decided_at = theory.verdict(differences, delta)
    is_overtaken = np.sign(differences.sum()) != {"first": 1, "second": -1}.get(verdict)
    if is_overtaken or not _order_is_known(pairs):
        verdict = theory.verdict_of_all(differences, delta)
        decided_at = None if verdict == "undecided" else len(pairs)
    return TrialComparison(
        first=first[0].policy,
        second=second[0].policy,
        verdict=verdict,
        pairs=len(pairs),
        decided_at=decided_at,
        more_pairs=theory.pairs_still_needed(differences, delta) if verdict == "undecided" else None,
    )


def _order_is_known(pairs: Sequence[Pair]) -> bool:
    """Say whether one run of whole numbers counts all of the pairs."""
    series = {ours.series for ours, _ in pairs}
    return len(series) == 1 and all((ours.pair or "").isdecimal() for ours, _ in pairs)


def _pair_up(first: Sequence[Trial], second: Sequence[Trial]) -> list[Pair]:
    """Pair trials within their task: by their numbers, or else the n-th of one with the n-th of the other."""
    our_name = first[0].policy
    their_name = second[0].policy
    pairs: list[Pair] = []
    for group in _group_by([*first, *second], lambda trial: trial.task):
        ours = _trials_of(our_name, group)
        theirs = _trials_of(their_name, group)
        by_place = {trial.place: trial for trial in theirs if trial.pair is not None}
        numbered = [(trial, by_place[trial.place]) for trial in ours if trial.place in by_place]
        if numbered:
            if len(numbered) < min(len(ours), len(theirs)):
                warn(
                    f"Only {len(numbered)} trials of {our_name} and {their_name} share a number. "
                    "The others are not compared."
                )
            pairs += numbered
        elif ours and theirs:
            _check_not_sorted(ours, theirs)
            pairs += zip(ours, theirs, strict=False)
    return pairs


def _trials_of(policy: str, trials: Sequence[Trial]) -> list[Trial]:
    """Return one policy's trials, in the order of their numbers if each has one."""
    own = [trial for trial in trials if trial.policy.casefold() == policy.casefold()]
    if all(trial.pair for trial in own):
        own.sort(key=lambda trial: trial.place)
    return own


def _check_not_sorted(ours: Sequence[Trial], theirs: Sequence[Trial]) -> None:
    """Refuse sorted rows, which pair successes with successes and so hide the pairs that the leader has lost."""
    if neighbours_are_alike([np.array([trial.score for trial in own]) for own in (ours, theirs)]):
        raise InputError(
            f"The outcomes of {ours[0].policy} and {theirs[0].policy} come in runs, as they do when rows are sorted by "
            "their outcome or grouped by task, so they cannot be paired in their order. Number the pairs in a column "
            "named trial, name the tasks with --task-column, or restore the order in which the trials were run."
        )
