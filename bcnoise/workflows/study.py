"""`bcnoise study` trains each arm on several seeds, runs them all on the same episodes, and compares the arms."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from bcnoise.config.conflicts import changes_nothing
from bcnoise.config.folders import repeating_command
from bcnoise.config.recipes import recipe_for
from bcnoise.config.runs import METRICS
from bcnoise.config.settings import StudySettings, TrainSettings
from bcnoise.config.yaml_files import stored_settings
from bcnoise.core.episodes import Episode
from bcnoise.core.files import Json, write_json
from bcnoise.core.importing import without_garbage_collection
from bcnoise.core.notices import warn, warnings_so_far
from bcnoise.core.objects import is_label
from bcnoise.core.records import Requirement
from bcnoise.datasets.copies import census
from bcnoise.evaluation.confirmation import (
    MOST_TRIES,
    confirm_smallest,
    episodes_to_confirm,
    outcome_of_a_confirmation,
    with_enough_episodes,
)
from bcnoise.evaluation.measurement import footprint, is_ahead
from bcnoise.evaluation.outcomes import SuccessChoice, SuccessRule
from bcnoise.evaluation.results import Outcome
from bcnoise.evaluation.sampling import Sampling
from bcnoise.evaluation.scores import Scores
from bcnoise.evaluation.studies import FinishedRun, StudyResults, summarise_study
from bcnoise.evaluation.summaries import Study
from bcnoise.experts.checks import opened_expert, tried_expert
from bcnoise.experts.specs import parse_spec
from bcnoise.imitator.adapting import given_everything
from bcnoise.imitator.blueprint import Blueprint
from bcnoise.imitator.files import policy_file_of, read_policy
from bcnoise.imitator.own_code import Confirmed
from bcnoise.reporting.study_report import write_study_report
from bcnoise.sim.actors import RandomActor
from bcnoise.sim.environment import Environment
from bcnoise.sim.experiments import check_repeats_its_task, finished_tasks, past_interrupted_starts
from bcnoise.sim.from_settings import as_opened, environment_for
from bcnoise.sim.plan import EpisodePlan
from bcnoise.sim.running import episodes_of, run_and_record
from bcnoise.sim.tasks import Task, run_tasks
from bcnoise.sim.timing import microseconds
from bcnoise.sim.workers import Workers
from bcnoise.training.arms import Treatment, as_one_run, treatments_of, with_its_data
from bcnoise.training.devices import check_device, device_for
from bcnoise.training.methods import check_all_are_used
from bcnoise.training.observing import blueprint_for, observed_spaces, observing_as_its_teacher
from bcnoise.training.origins import origin_of
from bcnoise.training.selection import COMPARED_EPISODES, selected_checkpoint
from bcnoise.training.sources import Sources, open_sources


def study(given: StudySettings) -> Study:
    if given.data:
        given = with_its_data(given, open_sources(as_one_run(given)).settings)
    elif given.as_recorded:
        raise changes_nothing("as_recorded", "--data")
    env = environment_for(given.env, given, camera=given.camera)
    expert = opened_expert(given.expert, env, given)
    given = observing_as_its_teacher(given, env.spaces, expert.reads)
    # The study's own flags choose its one recipe, so no arm can change another.
    pictures = bool(observed_spaces(given, env.spaces).images)
    settings = given.following(recipe_for(pictures=pictures, expert=True))
    settings = with_enough_episodes(settings, asked="eval_episodes" in given.model_fields_set)
    treatments = treatments_of(settings)
    check_all_are_used(given.provenance.named, [one.settings(0, settings) for one in treatments], "--methods")
    templates = [_checked_sources(treatment.settings(0, settings), env, settings) for treatment in treatments]

    env, expert = tried_expert(env, expert, given)
    settings = settings.model_copy(update=as_opened(env) | {"expert": parse_spec(given.expert).absolute})
    env = past_interrupted_starts(env, settings.resume, _most_episodes(settings, treatments))
    plan = EpisodePlan(env, settings.seed, settings.eval_episodes)
    if is_label(expert.spec) and expert.can_be_asked_again:
        check_repeats_its_task(settings.resume, "expert", plan.rollout(expert.policy, "expert"))

    tasks: dict[str, Task] = {"expert": partial(run_and_record, plan.rollout(expert.policy, "expert"), Scores.of)}
    if env.takes_random_actions:
        tasks["random"] = partial(run_and_record, plan.rollout(RandomActor(env.spaces), "random"), Scores.of)
    for repeat in range(settings.seeds):
        for treatment, template in zip(treatments, templates, strict=True):
            sources = replace(template, settings=treatment.settings(repeat, settings), env=env, expert=expert)
            sources.oracle()  # which refuses now what would fail in every task
            tasks[treatment.task_name(repeat)] = partial(_train_one, treatment.task_name(repeat), sources, plan)

    name = f"study-{env.name}"
    digests = [census(one.stored, one.settings.episodes or 0).digest for one in templates if one.stored is not None]
    with finished_tasks("study", name, settings, [env], [expert.fingerprint, *digests], tasks) as (folder, outcomes):
        results = StudyResults.read(outcomes.results, treatments, settings)
        result = summarise_study(env, expert, treatments, settings, results)
        if settings.require_success is not None:
            rule = results.rule(SuccessChoice.of(env, settings.success_return))
            blueprints = [template.blueprint for template in templates]
            result = _with_the_smallest(result, settings.require_success, rule, plan, blueprints, folder)
        result = result.replace(failed=sorted(outcomes.failures), warnings=warnings_so_far(), path=str(folder))
        write_study_report(folder, result, stored_settings(settings), repeating_command("study", folder, settings))
        write_json(folder / METRICS, result.to_json())
    return result


def _checked_sources(own: TrainSettings, env: Environment, settings: StudySettings) -> Sources:
    """Open what an arm learns from, and refuse whatever would stop its training before any task runs."""
    if own.data:
        return open_sources(own)
    if not settings.scheduler:
        check_device(own.accelerator)
    return Sources(own, blueprint_for(own, env.spaces), env, None)


def _most_episodes(settings: StudySettings, treatments: list[Treatment]) -> int:
    """Count the episodes of all the tasks together. A run also takes one to time the expert."""
    evaluated = settings.eval_episodes
    of_one_seed = sum(one.episodes + 2 * COMPARED_EPISODES + evaluated + 1 for one in treatments)
    level = settings.require_success
    to_confirm = MOST_TRIES * episodes_to_confirm(level, evaluated) if level else 0
    return 2 * evaluated + settings.seeds * of_one_seed + to_confirm


def _train_one(name: str, sources: Sources, plan: EpisodePlan) -> Json:
    """Carry out the task of one run: clone the expert, and run the imitator."""
    with without_garbage_collection():  # Lightning takes seconds to import, which only those that train need spend
        from bcnoise.training.cloning import clone

    settings = sources.settings
    collected: list[Episode] = []
    episodes = collected if sources.stored is None else sources.stored
    cloned = clone(sources, episodes, Workers(1))
    success = SuccessChoice.of(plan.env, settings.success_return)
    selected = selected_checkpoint(cloned.fit, sources, partial(is_ahead, success), Workers(1))
    imitator, updates = cloned.fit.checkpoints[selected]
    origin = origin_of(imitator, sources, episodes, cloned.noise, updates)

    acting = given_everything(imitator)
    sampling = Sampling(independent=plan.env.independent, trained_on=[origin.starts])
    scores = Scores.of(episodes_of(plan.rollout(acting, "imitator")), sampling)
    assert sources.expert is not None
    file = f"policies/{name}.safetensors"
    run = FinishedRun(
        seed=settings.seed,
        return_=scores.mean_return,
        training_episodes=len(cloned.data.training),
        labels=(sources.lessons.view.steps if sources.lessons else sum(map(len, collected))) + settings.queries,
        demonstration_return=_mean_return([episode for episode in collected if episode.actor == "expert"]),
        collection_return=_mean_return(collected),
        noise=cloned.noise,
        device=device_for(sources.blueprint, imitator.parameters),
        file=file,
        policy=footprint(acting, microseconds(acting, episodes), microseconds(sources.expert.policy, episodes, plan)),
        selected=selected,
        measured=scores,
    )
    return run.to_json() | {"files": {file: policy_file_of(replace(imitator, origin=origin.to_json()))}}


def _mean_return(episodes: Sequence[Episode]) -> float | None:
    return float(np.mean([episode.total_reward or 0 for episode in episodes])) if episodes else None


def _with_the_smallest(
    result: Study, level: float, rule: SuccessRule, plan: EpisodePlan, blueprints: Sequence[Blueprint], folder: Path
) -> Study:
    """Add the smallest policy that reaches the success rate on new episodes too."""
    if not rule:
        warn("--require-success needs a definition of success: give --success-key or --success-return.")
    arms = [blueprint.settings for blueprint in blueprints]
    confirmed = Confirmed([arm.model for arm in arms if arm.model], [arm.head for arm in arms], arms[0].model_kwargs)
    anew = replace(plan, purpose="confirmation", episodes=episodes_to_confirm(level, plan.episodes))

    def run_anew(file: Path) -> Outcome:
        """Run a policy as a task, so that a study that is resumed does not get a second try."""
        rollout = anew.rollout(given_everything(read_policy(folder / file, confirmed)), "imitator")
        task = partial(run_and_record, rollout, partial(outcome_of_a_confirmation, rule, plan.env.independent))
        name = f"confirmation-{file.stem}"
        outcomes = run_tasks({name: task}, folder / "tasks", 1, None)
        outcomes.raise_failures()
        return Outcome.model_validate(outcomes.results[name])

    tried = confirm_smallest(result.arms, level, run_anew)
    return result.replace(
        confirmations=tried,
        smallest=next((one for one in tried if one.confirmed), None),
        requirement=Requirement.of(level, [max((one.success_at_least for one in tried), default=0)]),
    )
