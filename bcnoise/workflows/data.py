"""`bcnoise data import`, `export` and `info`."""

import logging
from dataclasses import replace

import numpy as np

from bcnoise.configuration import names_code
from bcnoise.datasets.episode import Episode
from bcnoise.datasets.importing import read_recordings
from bcnoise.datasets.minari_format import write_minari
from bcnoise.datasets.store import Dataset, new_manifest, open_dataset
from bcnoise.datasets.summary import summarise
from bcnoise.envs import open_environment
from bcnoise.errors import InputError, require
from bcnoise.files import FORMAT, Json, new_folder, working_in
from bcnoise.noise import Noise, unlike_gaussian
from bcnoise.settings import DatasetExportSettings, DatasetInfoSettings, ImportSettings
from bcnoise.spaces import Spaces

log = logging.getLogger(__name__)


def import_data(settings: ImportSettings) -> Json:
    env = open_environment(settings.env) if settings.env else None
    recordings = read_recordings(settings.source, settings)
    episodes = recordings.episodes
    sizes = sorted({(episode.observations.shape[1], episode.labels.shape[1]) for episode in episodes})
    if len(sizes) != 1:
        fault = f"mixes episodes with {sizes} (observations, actions)" if sizes else "holds no episodes"
        raise InputError(f"{settings.source} {fault}.")
    spaces = Spaces.unbounded(*sizes[0], episodes[0].labels.dtype)
    if recordings.spaces and recordings.spaces.sizes == sizes[0]:
        spaces = recordings.spaces
    if env:
        spaces.check_fit(settings.source, env.spaces, env.id)
    if settings.sigma is not None:
        episodes = _under_noise(episodes, Noise(sigma=settings.sigma))

    manifest = new_manifest(env.spaces if env else spaces, env)
    if env is None and recordings.env and not names_code(recordings.env):
        manifest.env = recordings.env
    folder = new_folder(settings.out, "data", settings.source.resolve().stem)
    with working_in(folder):
        dataset = Dataset.create(folder, manifest)
        dataset.extend(episodes)
        dataset.finish()
    return summarise(dataset)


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
