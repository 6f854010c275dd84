"""`bcnoise data import`, `export` and `info`."""

import numpy as np

from bcnoise.config.confirming import check_confirmed
from bcnoise.config.settings import DatasetExportSettings, DatasetInfoSettings, ImportSettings
from bcnoise.core.errors import InputError, require
from bcnoise.core.files import new_folder, working_in
from bcnoise.core.notices import warn, warn_of_all, warnings_so_far
from bcnoise.core.spaces import Spaces
from bcnoise.datasets.column_names import key_of_each_value, order_for
from bcnoise.datasets.doubts import warn_of_actions_outside, warn_of_long_episodes
from bcnoise.datasets.importers.minari_format import write_minari
from bcnoise.datasets.importers.reading import read_recordings
from bcnoise.datasets.importers.recordings import Recordings, spaces_of, under_noise
from bcnoise.datasets.rounding import rounding_in
from bcnoise.datasets.store import Dataset, Manifest, new_manifest, open_dataset
from bcnoise.datasets.summary import DatasetSummary, ImportSummary, WhatWasTaken, summarise
from bcnoise.envs.conditions import Conditions, all_in_words
from bcnoise.envs.environment import family, find_environment, open_environment
from bcnoise.evaluation.summaries import DatasetExport


def import_data(settings: ImportSettings) -> ImportSummary:
    # A wrong id is refused before a large file is read, and the time limit tells episodes from steps.
    registered = find_environment(settings.env)[1].max_episode_steps if settings.env else None
    limit = settings.max_episode_steps or registered
    recordings = read_recordings(settings.source, settings.model_copy(update={"max_episode_steps": limit}))
    manifest = _manifest(recordings, settings)
    episodes, spaces = recordings.episodes, Spaces.from_json(manifest.spaces)
    fields = dict(recordings.taken.fields)
    if recordings.taken.by_column:
        order = order_for(fields["observations"], spaces)
        episodes = [episode.with_columns(order) for episode in episodes]
        manifest.observation_columns = fields["observations"] = [fields["observations"][at] for at in order]
    if settings.sigma is not None:
        settings.check_sigma_scale(spaces.action_size)
        episodes = under_noise(episodes, settings.noise_at(settings.sigma))
    warn_of_actions_outside(episodes, spaces)
    warn_of_long_episodes(map(len, episodes), manifest.max_episode_steps)
    manifest.warnings = warnings_so_far()
    rounding = rounding_in(episodes, range(len(episodes)))
    warn_of_all(rounding.doubts)

    folder = new_folder(settings.out, "data", settings.source.resolve().stem)
    with working_in(folder):
        dataset = Dataset.create(folder, manifest)
        dataset.extend(episodes)
        dataset.finish()
    taken = WhatWasTaken(
        fields=fields,
        keys=key_of_each_value(spaces) if spaces.keyed and recordings.taken.by_column else None,
        constant=np.flatnonzero(rounding.constant).tolist(),
        episode_ends=recordings.taken.episode_ends,
        unused=recordings.taken.unused,
    )
    return ImportSummary(**dict(summarise(dataset)), taken=taken)


def _manifest(recordings: Recordings, settings: ImportSettings) -> Manifest:
    """The spaces and conditions are the source's own, except for what the user names."""
    spaces, recorded = spaces_of(settings.source, recordings), recordings.conditions

    kept = Conditions() if settings.env and family(settings.env) != family(recorded.env or "") else recorded
    arguments, limit = kept.env_kwargs | settings.env_kwargs, settings.max_episode_steps or kept.max_episode_steps
    if settings.env is None:
        about = {"env": kept.env, "env_kwargs": arguments, "max_episode_steps": limit}
        manifest = new_manifest(spaces).model_copy(update=about | {"reward_threshold": recordings.reward_threshold})
    else:
        check_confirmed(settings.source, {"env_kwargs": kept.env_kwargs}, settings.model_dump())
        env = open_environment(settings.env, arguments, limit)
        spaces.check_fit(settings.source, env.spaces, env.id)
        manifest = new_manifest(env.spaces, env)
    if theirs := recorded.values_unlike(manifest.conditions):
        ours = {name: getattr(manifest, name) for name in theirs}
        warn(f"{settings.source} records {all_in_words(theirs)}, and is imported with {all_in_words(ours)}.")
    return manifest


def export_data(settings: DatasetExportSettings) -> DatasetExport:
    dataset = open_dataset(settings.dataset)
    if not dataset:
        raise InputError(f"{dataset.folder} holds no episodes.")
    require("minari", "minari")
    folder = new_folder(settings.out, "data", f"minari-{dataset.folder.resolve().name}")
    with working_in(folder):
        write_minari(dataset, folder)
    return DatasetExport(target=settings.format, episodes=len(dataset), path=str(folder))


def describe_data(settings: DatasetInfoSettings) -> DatasetSummary:
    return summarise(open_dataset(settings.dataset))
