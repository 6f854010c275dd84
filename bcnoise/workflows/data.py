"""`bcnoise data import`, `export` and `info`."""

from dataclasses import replace

import numpy as np

from bcnoise.conditions import Conditions, all_in_words
from bcnoise.configuration import check_confirmed
from bcnoise.datasets.column_names import key_of_each_value, order_for
from bcnoise.datasets.doubts import warn_of_actions_outside, warn_of_long_episodes
from bcnoise.datasets.episode import Episode
from bcnoise.datasets.importing import read_recordings
from bcnoise.datasets.minari_format import write_minari
from bcnoise.datasets.recordings import Recordings
from bcnoise.datasets.rounding import rounding_in
from bcnoise.datasets.store import Dataset, Manifest, new_manifest, open_dataset
from bcnoise.datasets.summary import summarise
from bcnoise.envs import family, find_environment, open_environment
from bcnoise.errors import InputError, require
from bcnoise.files import FORMAT, Json, new_folder, working_in
from bcnoise.noise import Noise, unlike_gaussian
from bcnoise.notices import warn, warn_of_all, warnings_so_far
from bcnoise.settings import DatasetExportSettings, DatasetInfoSettings, ImportSettings
from bcnoise.spaces import Spaces


def import_data(settings: ImportSettings) -> Json:
    if settings.env:  # a wrong id is refused before a large file is read
        find_environment(settings.env)
    recordings = read_recordings(settings.source, settings)
    manifest = _manifest(recordings, settings)
    episodes, spaces = recordings.episodes, Spaces.from_json(manifest.spaces)
    fields = dict(recordings.taken.fields)
    if recordings.taken.by_column:
        order = order_for(fields["observations"], spaces)
        episodes = [episode.with_columns(order) for episode in episodes]
        manifest.observation_columns = fields["observations"] = [fields["observations"][at] for at in order]
    if settings.sigma is not None:
        episodes = _under_noise(episodes, Noise(sigma=settings.sigma))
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
    taken = {
        "fields": fields,
        "keys": key_of_each_value(spaces) if spaces.keyed and recordings.taken.by_column else None,
        "constant": np.flatnonzero(rounding.constant).tolist(),
        "episode_ends": recordings.taken.episode_ends,
        "unused": recordings.taken.unused,
    }
    return summarise(dataset) | {"taken": taken}


def _manifest(recordings: Recordings, settings: ImportSettings) -> Manifest:
    """The spaces and conditions are the source's own, except for what the user names."""
    episodes, recorded = recordings.episodes, recordings.conditions
    sizes = sorted({(episode.observations.shape[1], episode.labels.shape[1]) for episode in episodes})
    if len(sizes) != 1:
        fault = f"mixes episodes with {sizes} (observations, actions)" if sizes else "holds no episodes"
        raise InputError(f"{settings.source} {fault}.")
    spaces = Spaces.unbounded(*sizes[0], episodes[0].labels.dtype)
    if recordings.spaces and recordings.spaces.sizes == sizes[0]:
        spaces = recordings.spaces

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


def _under_noise(episodes: list[Episode], noise: Noise) -> list[Episode]:
    """A certificate rests on the declared law, so draws that plainly contradict it are refused."""
    draws = [episode.noise for episode in episodes if episode.noise is not None]
    if draws and (fault := unlike_gaussian(np.concatenate(draws), noise.sigma)):
        raise InputError(
            f"--sigma {noise.sigma:g} declares independent Gaussian noise, and the recorded noise draws have {fault}."
        )
    return [replace(episode, noise_law=noise) for episode in episodes]


def export_data(settings: DatasetExportSettings) -> Json:
    dataset = open_dataset(settings.dataset)
    if not dataset:
        raise InputError(f"{dataset.folder} holds no episodes.")
    require("minari", "minari")
    folder = new_folder(settings.out, "data", f"minari-{dataset.folder.resolve().name}")
    with working_in(folder):
        write_minari(dataset, folder)
    return {"format": FORMAT, "target": settings.format, "episodes": len(dataset), "path": str(folder)}


def describe_data(settings: DatasetInfoSettings) -> Json:
    return summarise(open_dataset(settings.dataset))
