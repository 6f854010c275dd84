"""`bcnoise trials`: guarantees and verdicts from the outcomes of trials that were run elsewhere."""

import itertools
import re

import numpy as np

from bcnoise.config.settings import TrialsSettings
from bcnoise.core.errors import InputError
from bcnoise.core.notices import warn
from bcnoise.core.records import Requirement
from bcnoise.core.spaces import Array
from bcnoise.datasets.importers.trial_sheets import Trial, read_trials
from bcnoise.evaluation.outcomes import DELTA
from bcnoise.evaluation.summaries import TrialComparison, TrialPolicy, Trials
from bcnoise.theory import trials as theory

_MOST_POLICIES = 50


def trials(settings: TrialsSettings) -> Trials:
    by_policy: dict[str, list[Trial]] = {}
    for path in settings.files:
        for trial in read_trials(path, settings.encoding, settings.files):
            by_policy.setdefault(trial.policy.casefold(), []).append(trial)
    if not 0 < len(by_policy) <= _MOST_POLICIES:
        raise InputError(f"The trials name {len(by_policy)} policies, and should name from 1 to {_MOST_POLICIES}.")
    groups = list(by_policy.values())
    if len({re.sub(r"[\W_]+", "", name) for name in by_policy}) < len(by_policy):
        warn("Some policies' names differ only in spaces or punctuation. They are taken for different policies.")
    pairs = list(itertools.combinations(groups, 2))
    policies = [_guarantee(group, DELTA / len(groups)) for group in groups]
    return Trials(
        policies=policies,
        comparisons=[_compare(first, second, DELTA / len(pairs)) for first, second in pairs],
        requirement=Requirement.of(settings.require_success, [one.success_at_least for one in policies]),
        path=str(settings.files[0]),
    )


def _guarantee(group: list[Trial], delta: float) -> TrialPolicy:
    seen: dict[str, Trial] = {}
    for trial in group:
        if trial.pair is not None and (earlier := seen.setdefault(trial.pair, trial)) is not trial:
            raise InputError(f"{trial.where} repeats trial {trial.pair} of {trial.policy}, from {earlier.where}.")
    scores = np.array([trial.score for trial in group])
    return TrialPolicy(
        name=group[0].policy,
        trials=len(group),
        successes=int(scores.sum()) if np.isin(scores, (0, 1)).all() else None,
        mean=scores.mean(),
        success_at_least=theory.score_at_least(scores, delta),
    )


def _compare(first: list[Trial], second: list[Trial], delta: float) -> TrialComparison:
    differences = _differences(first, second)
    verdict, decided_at = theory.verdict(differences, delta)
    lead = np.sign(differences.sum())
    if lead == {"first": -1, "second": 1}.get(verdict):
        warn(
            f"The early trials of {first[0].policy} and {second[0].policy} decided for the one that is now behind. The "
            "conditions or a policy may have changed, or the rows may be sorted, and then nothing here holds."
        )
    return TrialComparison(
        first=first[0].policy,
        second=second[0].policy,
        verdict=verdict,
        pairs=len(differences),
        decided_at=decided_at,
        more_pairs=theory.pairs_still_needed(differences, delta) if verdict == "undecided" else None,
    )


def _differences(first: list[Trial], second: list[Trial]) -> Array:
    """Trials are paired by their numbers, or else the n-th of one policy with the n-th of the other."""
    theirs = {trial.pair: trial for trial in second if trial.pair is not None}
    numbered = [(trial, theirs[trial.pair]) for trial in first if trial.pair in theirs]
    if numbered and len(numbered) < min(len(first), len(second)):
        names = f"{first[0].policy} and {second[0].policy}"
        warn(f"Only {len(numbered)} trials of {names} share a number, and the others are left out of their comparison.")
    return np.array([ours.score - other.score for ours, other in numbered or zip(first, second, strict=False)])
