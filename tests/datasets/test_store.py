"""Episodes in shards."""

import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import bcnoise
from bcnoise.core.episodes import Episode
from bcnoise.core.spaces import Spaces
from bcnoise.datasets.importers.recordings import cut_episodes
from bcnoise.datasets.manifest import new_manifest
from bcnoise.datasets.store import Dataset

STATES = np.arange(14, dtype=np.float32).reshape(7, 2)  # two episodes, of three and two steps


@given(lengths=st.lists(st.integers(1, 6), min_size=1, max_size=6), extra=st.booleans(), marked=st.booleans())
def test_cutting_and_storing_keep_every_step_in_its_episode(lengths, extra, marked):
    observations = np.concatenate([10.0 * n + np.arange(steps + extra) for n, steps in enumerate(lengths)])
    labels = np.concatenate([10.0 * n + np.arange(steps) for n, steps in enumerate(lengths)])
    ends = np.isin(np.arange(len(labels)) + 1, np.cumsum(lengths)[: len(lengths) - (not marked)])
    episodes = cut_episodes("test", {"observations": observations, "labels": labels}, ends, None)
    with tempfile.TemporaryDirectory() as folder:
        dataset = Dataset.create(Path(folder), new_manifest(Spaces.unbounded(1, 1)))
        dataset.extend(episodes[:2])
        dataset.extend(episodes[2:])
        stored = list(Dataset(Path(folder)))
    assert [len(e) for e in stored] == lengths
    for number, episode in enumerate(stored):
        assert episode.observations[0] == 10 * number
        assert_array_equal(episode.observations, episode.labels)


def test_a_missing_shard_is_noticed():
    dataset = Dataset.create(Path(), new_manifest(Spaces.unbounded(2, 2)))
    for _ in range(2):
        dataset.extend([Episode(STATES, STATES)])
    dataset.finish()
    Path("shard-00001.safetensors").unlink()
    with pytest.raises(bcnoise.InputError, match="should hold 2 episodes and has 1"):
        bcnoise.load_dataset(".")
