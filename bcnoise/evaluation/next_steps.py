"""What to do next with a policy follows from its measurements."""

import math
from dataclasses import dataclass
from typing import Literal

from bcnoise.config.settings import MAX_EVALUATION_EPISODES
from bcnoise.evaluation.advice import gate_outlook
from bcnoise.evaluation.results import RunResult, Until
from bcnoise.evaluation.verdict import MARGIN

Action = Literal[
    "use it",
    "try it",  # on the real system, since it has not acted
    "run more episodes",
    "aim at a target",
    "raise the limits",
    "show it more",
    "mend the environment",
    "look at the recordings",
    "define success",
]

USUAL_SCORE = 0.95
_MORE = 4  # times the episodes, which halves an interval
_OF_THE_EXPERTS_RATE = 0.9


@dataclass(frozen=True)
class NextStep:
    """A next step has the number that goes with its action: episodes to run, or a success rate to aim at."""

    action: Action
    episodes: int | None = None
    success: float | None = None  # if None, a target is the usual score


def more_episodes(episodes: int) -> int:
    return min(_MORE * episodes, MAX_EVALUATION_EPISODES)


def next_step(result: RunResult) -> NextStep:
    """Choose the one step that would do most: mend what stands in the way, then improve, then measure, then use."""
    if result.until and not result.until.reached:
        return _after_a_missed_target(result.until)
    if result.no_guarantee or (result.own_outcome and result.own_outcome.episodes == 1):
        return NextStep("mend the environment")
    if result.counted is None:
        is_no_better = result.verdict and result.verdict.is_ != "better"
        fails_its_gate = result.requirement and not result.requirement.met
        return NextStep("look at the recordings" if is_no_better or fails_its_gate else "try it")
    if result.requirement and not result.requirement.met:
        outlook = None if result.varied else gate_outlook(result, result.requirement.success)
        if outlook and outlook.at_this_rate and outlook.at_this_rate <= MAX_EVALUATION_EPISODES:
            return NextStep("run more episodes", max(outlook.at_this_rate, 2 * result.evaluation.episodes))
        return _improve(result, result.requirement.success)
    if result.until or result.requirement or (result.verdict and result.verdict.is_ in ("close", "better")):
        return NextStep("use it")
    if _looks_behind(result):
        return _improve(result, _a_little_below(_experts_rate(result) or 0))
    if result.verdict or result.guarded:
        return NextStep("run more episodes", more_episodes(result.evaluation.episodes))
    return NextStep("define success" if result.counted.successes is None else "use it")


def _after_a_missed_target(until: Until) -> NextStep:
    match until.limit:
        case "expert":
            return NextStep("aim at a target", success=_a_little_below(until.expert.value) if until.expert else None)
        case "episodes":
            return NextStep("mend the environment")
        case "observations":
            return NextStep("show it more")
        case _:
            return NextStep("raise the limits")


def _improve(result: RunResult, success: float | None) -> NextStep:
    """A target needs an expert to ask, and a success rate or else a score, which needs random actions."""
    if not (result.verdict or result.guarded) or result.expert is None:
        return NextStep("look at the recordings")
    if success is None and result.without_noise.normalized_score is None:
        return NextStep("define success")
    return NextStep("aim at a target", success=success)


def _looks_behind(result: RunResult) -> bool:
    """Say whether the estimates themselves fall short, so that more episodes would hardly show it to be good enough."""
    if result.verdict and result.verdict.is_ == "worse":
        return True
    if result.guarded and result.guarded.takeovers > MARGIN * result.guarded.episodes:
        return True
    score = result.without_noise.normalized_score
    if score is not None and score < 1 - MARGIN:
        return True
    counted = result.counted
    if counted is None or counted.successes is None:
        return False
    experts = _experts_rate(result)
    return counted.successes / counted.episodes < (1 if experts is None else experts) - MARGIN


def _experts_rate(result: RunResult) -> float | None:
    expert = result.outcomes.expert if result.outcomes else None
    return expert.success.mean if expert and expert.success else None


def _a_little_below(rate: float) -> float | None:
    """Return a success rate that an expert with this one clearly reaches, if there is any."""
    return math.floor(100 * _OF_THE_EXPERTS_RATE * rate + 1e-9) / 100 or None
