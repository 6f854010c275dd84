"""`bcnoise collect` runs the expert, and writes its episodes as a dataset."""

from bcnoise.config.folders import check_same_expert, resumable_folder
from bcnoise.config.settings import CollectSettings
from bcnoise.datasets.checks import check_labelled_by, warn_of_few_starts
from bcnoise.datasets.manifest import MANIFEST, manifest_for
from bcnoise.datasets.store import Dataset
from bcnoise.datasets.summary import DatasetSummary, summarise
from bcnoise.experts.checks import checked_expert
from bcnoise.experts.specs import parse_spec
from bcnoise.sim.checks import check_info_keys
from bcnoise.sim.from_settings import as_opened, environment_for
from bcnoise.sim.loop import Rollout
from bcnoise.sim.parallel import stream
from bcnoise.sim.workers import Workers


def collect(settings: CollectSettings) -> DatasetSummary:
    env = environment_for(settings.env, settings, camera=settings.camera)
    env, expert = checked_expert(parse_spec(settings.expert).absolute, env, settings)
    settings = settings.model_copy(update=as_opened(env) | {"expert": expert.spec})
    name = f"{env.name}-sigma{settings.sigma:g}"
    with resumable_folder("collect", settings, "data", name) as folder, Workers(settings.workers) as workers:
        if (folder / MANIFEST).exists():
            dataset = Dataset(folder)
            check_same_expert(folder, dataset.manifest.expert, expert.record)
            check_labelled_by(expert, dataset, folder)
        else:
            dataset = Dataset.create(folder, manifest_for(env, expert, settings))
        env = env.passing_over([dataset.manifest.used_starts]).reserving(settings.episodes)
        dataset.note_used_starts(env.used_starts)
        missing = range(len(dataset), settings.episodes)
        noise = settings.noise_at(settings.sigma)
        rollout = Rollout(env, expert.policy, settings.seed, "collection", missing, noise)
        for block in stream([rollout], workers, "Collecting"):
            dataset.extend(block)
        dataset.finish()
        if settings.success_key or settings.success_when or settings.cost_key:
            check_info_keys(env, dataset)
        warn_of_few_starts(env.id, (e.start_digest for e in dataset), (e.course_digest for e in dataset))
    return summarise(dataset)
