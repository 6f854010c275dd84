"""A study's smallest policy with a guarantee is confirmed on episodes that did not choose it."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from bcnoise.config.settings import StudySettings
from bcnoise.core.episodes import Episode
from bcnoise.core.errors import InputError
from bcnoise.evaluation.outcomes import DELTA, SuccessRule, outcome
from bcnoise.evaluation.results import Outcome
from bcnoise.evaluation.sampling import Sampling
from bcnoise.evaluation.summaries import Arm, Confirmation, StudyRun
from bcnoise.theory.trials import episodes_to_show

MOST_TRIES = 3  # they share the chance of error
_SPARE = 5  # times the fewest episodes that could confirm, so that a few may fail


def fewest_episodes(level: float) -> int:
    """Return the fewest episodes with which a run's guarantee could reach the level."""
    return episodes_to_show(level, 1, DELTA) or 0


def with_enough_episodes(settings: StudySettings, asked: bool) -> StudySettings:
    """Raise the evaluation's episodes to what --require-success takes, unless the user has `asked` for a number."""
    if settings.require_success is None:
        return settings
    fewest = fewest_episodes(settings.require_success)
    if not asked:
        return settings.model_copy(update={"eval_episodes": max(3 * fewest, settings.eval_episodes)})
    if settings.eval_episodes < fewest:
        raise InputError(
            f"To show a success rate of {settings.require_success:g} takes --eval-episodes {fewest} or more."
        )
    return settings


def episodes_to_confirm(level: float, evaluated: int) -> int:
    return max(evaluated, _SPARE * (episodes_to_show(level, 1, DELTA / MOST_TRIES) or 0))


def outcome_of_a_confirmation(rule: SuccessRule, independent: bool, episodes: Iterable[Episode]) -> Outcome:
    """Sum up a confirmation with a gate's guarantee, since a study that confirms nothing is soon run with more."""
    sampling = Sampling(may_stop=True, independent=independent)
    return outcome(list(episodes), rule, DELTA / MOST_TRIES, has_costs=False, sampling=sampling)


def confirm_smallest(arms: Sequence[Arm], level: float, run_anew: Callable[[Path], Outcome]) -> list[Confirmation]:
    """Try the best run of each size that passed, from the smallest up, until one passes again."""
    best_of_size: dict[int, tuple[Arm, StudyRun]] = {}
    passed = [(arm, run) for arm in arms for run in arm.runs if (run.success_at_least or 0) >= level and run.file]
    for arm, run in sorted(passed, key=lambda pair: (pair[1].success_at_least, pair[1].return_)):
        assert run.policy is not None
        best_of_size[run.policy.parameters or 0] = arm, run
    tried = []
    for parameters, (arm, run) in sorted(best_of_size.items())[:MOST_TRIES]:
        assert run.file is not None
        found = run_anew(Path(run.file))
        guarantee = found.success_at_least or 0.0
        tried.append(
            Confirmation(
                file=run.file,
                varied=arm.varied,
                parameters=parameters,
                episodes=found.episodes,
                successes=found.successes or 0,
                starts=found.starts,
                no_guarantee=found.no_guarantee,
                success_at_least=guarantee,
                confirmed=guarantee >= level,
            )
        )
        if tried[-1].confirmed:
            break
    return tried
