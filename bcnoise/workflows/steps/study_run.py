"""One task of a study: clone the expert, and run the imitator."""

import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np

from bcnoise.core.episodes import Episode
from bcnoise.core.files import Json
from bcnoise.evaluation.footprint import footprint
from bcnoise.evaluation.summaries import StudyRun
from bcnoise.imitator.adapting import given_everything
from bcnoise.imitator.own_model import OwnModel
from bcnoise.sim.parallel import measure_returns
from bcnoise.sim.plan import EpisodePlan
from bcnoise.sim.workers import Workers
from bcnoise.training.devices import device_for
from bcnoise.training.methods import clone
from bcnoise.training.recipe import Recipe
from bcnoise.workflows.steps.demonstrations import Sources
from bcnoise.workflows.steps.evaluator import time_of
from bcnoise.workflows.steps.run_dataset import origin_of
from bcnoise.workflows.steps.selecting import selected_checkpoint


def train_one(name: str, sources: Sources, model: OwnModel | None, plan: EpisodePlan) -> Json:
    settings = sources.settings
    view = sources.view
    file = f"policies/{name}.safetensors"
    episodes: list[Episode] = []
    recipe = Recipe(settings, settings.seed, model, window=view.window)
    cloned = clone(settings, recipe, view.spaces, episodes, sources.collector, Workers(1), oracle=sources.oracle())
    selected = selected_checkpoint(cloned.fit, sources, Workers(1))
    imitator, updates = cloned.fit.checkpoints[selected]
    acting = given_everything(imitator)
    measured = measure_returns(plan.rollout(acting, "imitator"))
    assert sources.expert is not None
    run = StudyRun(
        seed=settings.seed,
        return_=float(np.mean(measured["returns"])),
        training_episodes=len(cloned.data.training),
        labels=sum(map(len, episodes)) + settings.queries,
        demonstration_return=float(np.mean([e.total_reward or 0 for e in episodes if e.actor == "expert"])),
        collection_return=float(np.mean([e.total_reward or 0 for e in episodes])),
        noise=cloned.noise,
        device=device_for(settings.accelerator),
        file=file,
        policy=footprint(acting, episodes, time_of(sources.expert.policy, episodes, plan)),
    )
    origin = origin_of(imitator, sources, episodes, cloned.noise, updates)
    with tempfile.TemporaryDirectory() as folder:
        replace(imitator, origin=origin.to_json()).save(Path(folder, "policy"))
        return run.to_json() | {
            "selected": selected,
            "measured": measured,
            "files": {file: Path(folder, "policy").read_bytes()},
        }
