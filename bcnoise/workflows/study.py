"""`bcnoise study`: what noise buys the imitator, and what a training setting does."""

from dataclasses import replace
from functools import partial
from pathlib import Path

from bcnoise.config.settings import StudySettings
from bcnoise.core.errors import InputError
from bcnoise.core.files import Json
from bcnoise.core.importing import without_garbage_collection
from bcnoise.core.notices import warn
from bcnoise.core.records import Requirement
from bcnoise.evaluation.results import Outcome
from bcnoise.evaluation.summaries import Study
from bcnoise.experts.loading import Expert, absolute_spec
from bcnoise.imitator.adapting import given_everything
from bcnoise.imitator.files import read_policy
from bcnoise.imitator.own_model import OwnModel
from bcnoise.reporting.study_report import write_study_report
from bcnoise.sim.actors import RandomActor
from bcnoise.sim.parallel import measure_returns
from bcnoise.sim.plan import EpisodePlan
from bcnoise.sim.tasks import Task, run_tasks
from bcnoise.training.devices import device_for
from bcnoise.training.view import view_for
from bcnoise.workflows.steps.arms import Treatment, treatments_of
from bcnoise.workflows.steps.defaults import with_defaults
from bcnoise.workflows.steps.demonstrations import Sources
from bcnoise.workflows.steps.experiments import Experiment, run_experiment, with_new_starts
from bcnoise.workflows.steps.opening import checked_expert, environment_for
from bcnoise.workflows.steps.selecting import COMPARED_EPISODES
from bcnoise.workflows.steps.smallest import (
    MOST_TRIES,
    confirm_smallest,
    confirming_episodes,
    fewest_episodes,
    measure_outcome,
)
from bcnoise.workflows.steps.study_summary import rule_of, summarise


def study(given: StudySettings) -> Study:
    env = environment_for(given.env, given, camera=given.camera)
    each = [treatment.settings(0, given) for treatment in treatments_of(given)]
    arms = [(own, view_for(own, env.spaces).spaces) for own in each]
    env, expert = checked_expert(given.expert, env, given)
    settings = with_defaults(given.model_copy(update={"env": env.id, "expert": absolute_spec(given.expert)}), arms)
    settings = _with_enough_episodes(settings, asked="eval_episodes" in given.model_fields_set)
    treatments = treatments_of(settings)
    env = with_new_starts(env, settings.resume, _most_episodes(settings, treatments))
    plan = EpisodePlan(env, settings.seed, settings.eval_episodes)

    tasks: dict[str, Task] = {"expert": partial(measure_returns, plan.rollout(expert.policy, "expert"))}
    if env.takes_random_actions:
        tasks["random"] = partial(measure_returns, plan.rollout(RandomActor(env.spaces), "random"))
    models = [_checked(treatment, settings, plan) for treatment in treatments]
    for repeat in range(settings.seeds):
        for treatment, model in zip(treatments, models, strict=True):
            own = treatment.settings(repeat, settings)
            name = treatment.task_name(repeat)
            sources = Sources(own, view_for(own, env.spaces), env, expert)
            sources.oracle()  # which refuses now what would fail in every task
            tasks[name] = partial(_train_one, name, sources, model, plan)

    conclude = partial(_conclude, plan, expert, treatments, settings)
    experiment = Experiment("study", f"study-{env.name}", [env], [expert], tasks, conclude, write_study_report)
    return run_experiment(experiment, settings)


def _most_episodes(settings: StudySettings, treatments: list[Treatment]) -> int:
    """Of all the tasks together. A run also takes one to time the expert."""
    evaluated = settings.eval_episodes
    of_one_seed = sum(one.episodes + 2 * COMPARED_EPISODES + evaluated + 1 for one in treatments)
    level = settings.require_success
    confirming = MOST_TRIES * confirming_episodes(level, evaluated) if level else 0
    return 2 * evaluated + settings.seeds * of_one_seed + confirming


def _with_enough_episodes(settings: StudySettings, asked: bool) -> StudySettings:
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


def _checked(treatment: Treatment, settings: StudySettings, plan: EpisodePlan) -> OwnModel | None:
    """Whatever would stop its training is refused before any task runs."""
    own = treatment.settings(0, settings)
    if not settings.scheduler and own.accelerator not in ("auto", "cpu"):
        device_for(own.accelerator)
    if own.model is None:
        return None
    from bcnoise.training.recipe import checked_model

    return checked_model(own.model, view_for(own, plan.env.spaces))


def _train_one(name: str, sources: Sources, model: OwnModel | None, plan: EpisodePlan) -> Json:
    """Lightning takes seconds to import, which only the processes that train need to spend."""
    with without_garbage_collection():
        from bcnoise.workflows.steps.study_run import train_one

    return train_one(name, sources, model, plan)


def _conclude(
    plan: EpisodePlan,
    expert: Expert,
    treatments: list[Treatment],
    settings: StudySettings,
    results: dict[str, Json],
    folder: Path,
) -> Study:
    summary = summarise(plan.env, expert, treatments, settings, results)
    level = settings.require_success
    if level is None:
        return summary
    rule = rule_of(plan.env, settings, results)
    if not rule:
        warn("--require-success needs a definition of success: give --success-key or --success-return.")
    models = [name for one in treatments if (name := one.settings(0, settings).model)]
    anew = replace(plan, purpose="confirmation", episodes=confirming_episodes(level, plan.episodes))

    def run_anew(file: Path) -> Outcome:
        """As a task, so that a study that is resumed does not get a second try."""
        rollout = anew.rollout(given_everything(read_policy(folder / file, models)), "imitator")
        name = f"confirmation-{file.stem}"
        outcomes = run_tasks({name: partial(measure_outcome, rollout, rule)}, folder / "tasks", 1, None)
        outcomes.raise_failures()
        return Outcome.model_validate(outcomes.results[name])

    tried = confirm_smallest(summary.arms, level, run_anew)
    return summary.replace(
        confirmations=tried,
        smallest=next((one for one in tried if one.confirmed), None),
        requirement=Requirement.of(level, [max((one.success_at_least for one in tried), default=0)]),
    )
