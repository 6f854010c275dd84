"""`bcnoise study`: what noise buys the imitator."""

import itertools
from functools import partial

import numpy as np

from bcnoise.configuration import validate
from bcnoise.datasets.doubts import warn_of_few_starts
from bcnoise.datasets.episode import Episode
from bcnoise.evaluation.benchmark import Protocol
from bcnoise.evaluation.intervals import Sample, mean_interval, normalized_score, student_interval
from bcnoise.experts.loading import absolute_spec
from bcnoise.files import Json
from bcnoise.notices import warn
from bcnoise.policy import Actor
from bcnoise.processes import Workers
from bcnoise.reporting.study_report import write_study_report
from bcnoise.rollout.actors import RandomActor
from bcnoise.rollout.parallel import measure_returns
from bcnoise.seeds import derive_seed
from bcnoise.settings import StudySettings, TrainSettings
from bcnoise.tasks import Task
from bcnoise.training.fit import check_accelerator
from bcnoise.workflows.cloning import clone, plan_rounds
from bcnoise.workflows.experiments import Experiment, run_experiment
from bcnoise.workflows.setting_up import checked_expert, environment_for

Arm = tuple[str, float, int]  # method, σ, demonstrations


def study(given: StudySettings) -> Json:
    env = environment_for(given.env, given)
    env, expert = checked_expert(given.expert, env, given)
    settings = given.model_copy(update={"env": env.id, "expert": absolute_spec(given.expert)})
    if not settings.scheduler:
        check_accelerator(settings.accelerator)

    protocol = Protocol(env, settings.seed, settings.eval_episodes)
    arms: list[Arm] = list(itertools.product(settings.methods, sorted(settings.sigmas), sorted(settings.episodes)))
    tasks: dict[str, Task] = {"expert": partial(measure_returns, protocol.rollout(expert.policy, "expert"))}
    if env.spaces.bounded:
        tasks["random"] = partial(measure_returns, protocol.rollout(RandomActor(env.spaces), "random"))
    for repeat, arm in itertools.product(range(settings.seeds), arms):
        tasks[_task_name(arm, repeat)] = partial(_run_arm, _settings_of(arm, repeat, settings), expert.policy, protocol)

    def summarise(results: dict[str, Json]) -> Json:
        evaluation = {"episodes": settings.eval_episodes, "seed": settings.seed, "engine": env.engine}
        heading = {"env": env.id, "conditions": env.conditions.model_dump(), "expert": expert.to_json()}
        return heading | {"evaluation": evaluation} | _compare(arms, results, settings)

    experiment = Experiment("study", f"study-{env.name}", [env], [expert], tasks, summarise, write_study_report)
    return run_experiment(experiment, settings)


def _task_name(arm: Arm, repeat: int) -> str:
    return "{}-sigma{!r}-episodes{}-seed{}".format(*arm, repeat)


def _settings_of(arm: Arm, repeat: int, settings: StudySettings) -> TrainSettings:
    """Arms share their training seeds, so that their differences are paired."""
    shared = settings.model_dump(include=set(TrainSettings.model_fields) - {"out", "resume"})
    own = dict(zip(("method", "sigma", "episodes"), arm, strict=True))
    return validate(TrainSettings, shared | own | {"seed": derive_seed(settings.seed, "replicates", repeat)})


def _run_arm(settings: TrainSettings, expert: Actor, protocol: Protocol) -> Json:
    episodes: list[Episode] = []
    cloned = clone(settings, protocol.env.spaces, episodes, (protocol.env, expert), Workers(1))
    returns = measure_returns(protocol.rollout(cloned.imitator, "imitator"))["returns"]
    return {
        "seed": settings.seed,
        "return": float(np.mean(returns)),
        "training_episodes": len(cloned.data.training),
        "labels": sum(map(len, episodes)),
        "demonstration_return": float(np.mean([e.total_reward or 0 for e in episodes if e.actor == "expert"])),
        "collection_return": float(np.mean([e.total_reward or 0 for e in episodes])),
        "noise": cloned.noise.to_json(),
    }


def _compare(arms: list[Arm], results: dict[str, Json], settings: StudySettings) -> Json:
    expert = None
    if "expert" in results:
        sample = Sample.of_tasks([results["expert"]])
        warn_of_few_starts(settings.env, sample.starts, sample.courses)
        expert = mean_interval(sample)
    random = float(np.mean(results["random"]["returns"])) if "random" in results else None

    def runs_of(arm: Arm) -> dict[int, Json]:
        found = [results[name] for repeat in range(settings.seeds) if (name := _task_name(arm, repeat)) in results]
        return {
            run["seed"]: {key: value for key, value in run.items() if key != "format"}
            | {"normalized_score": expert and normalized_score(run["return"], expert["mean"], random)}
            for run in found
        }

    def across_seeds(values: list[float | None]) -> Json | None:
        return student_interval(np.array(values)) if values and None not in values else None

    summaries = []
    for arm in arms:
        runs, plain = runs_of(arm), runs_of(("bc", 0.0, arm[2]))
        if not runs:
            continue
        paired = [] if arm[:2] == ("bc", 0.0) else [seed for seed in runs if seed in plain]
        summary: Json = dict(zip(("method", "sigma", "episodes"), arm, strict=True))
        summary["labels"] = float(np.mean([run["labels"] for run in runs.values()]))
        for run in runs.values():
            run.setdefault("training_episodes", _trained_on_in_the_first_release(arm, settings))
        summary["training_episodes"] = min(run["training_episodes"] for run in runs.values())
        for key in ("normalized_score", "return", "demonstration_return", "collection_return"):
            summary[key] = across_seeds([run[key] for run in runs.values()])
        summary["gain"] = across_seeds([runs[seed]["return"] - plain[seed]["return"] for seed in paired])
        summaries.append(summary | {"runs": list(runs.values())})
    budgets = {(arm["episodes"], arm["training_episodes"]) for arm in summaries}
    if len(budgets) > len({size for size, _ in budgets}):
        warn("Arms of one size trained on different numbers of episodes. Start anew with --config to make them equal.")
    return {"expert_return": expert, "random_return": random, "arms": summaries}


def _trained_on_in_the_first_release(arm: Arm, settings: StudySettings) -> int:
    """Its tasks do not say."""
    plan = plan_rounds(_settings_of(arm, 0, settings), first_release=True)
    return sum(slot.purpose == "training" for round_ in plan for slot in round_.slots)
