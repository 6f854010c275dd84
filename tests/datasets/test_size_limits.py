"""A small file that unpacks to more than the limit is refused before it is read, and a large dataset is not."""

import io
import json
import sys
import tracemalloc
from pathlib import Path

import h5py
import minari
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import zarr
from gymnasium import spaces
from PIL import Image

import bcnoise.workflows.data  # noqa: F401  (the limit is lowered in the modules that it loads)
from bcnoise.datasets.importers.sizes import declared_batches

MIB = 2**20
LIMIT = 8 * MIB


@pytest.fixture(autouse=True)
def low_limit(monkeypatch):
    for name, module in list(sys.modules.items()):
        if name.startswith("bcnoise.datasets.importers.") and hasattr(module, "MAX_DATA_BYTES"):
            monkeypatch.setattr(module, "MAX_DATA_BYTES", LIMIT)
    monkeypatch.setattr("bcnoise.datasets.importers.parquet_columns._BATCH_BYTES", MIB // 4)
    monkeypatch.setattr("bcnoise.datasets.importers.zarr_format.MAX_JSON_BYTES", MIB // 4)  # the size of a buffer


@pytest.fixture
def refusal(cli):
    """The message, after a check that neither NumPy nor Arrow ever held a quarter of the limit."""
    pools = []  # a pool must outlive its buffers

    def run(*words):
        cli("data import --out out", *words)  # loads the libraries
        usual = pa.default_memory_pool()
        pools.append(pa.proxy_memory_pool(usual))
        pa.set_memory_pool(pools[-1])
        tracemalloc.start()
        try:
            outcome = cli("data import --out out", *words)
            peak = tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()
            pa.set_memory_pool(usual)
        assert outcome.status == 2 and "past the limit of 8 MiB" in outcome.err, outcome.err
        assert max(peak, pools[-1].max_memory()) < LIMIT / 4
        return outcome.err

    return run


def lists(array):
    return pa.FixedSizeListArray.from_arrays(array.ravel(), array.shape[1])


def npz(observations, actions):
    np.savez_compressed("in.npz", observations=observations, actions=actions)
    return "in.npz"


def hdf5(observations, actions, names=("observations", "actions")):
    with h5py.File("in.h5", "w") as file:
        for name, array in zip(names, (observations, actions), strict=True):
            file.create_dataset(name, array.shape, array.dtype)
    return "in.h5"


def robomimic(observations, actions):
    return hdf5(observations, actions, ("data/demo_0/obs/joints", "data/demo_0/actions"))


def replay_buffer(observations, actions, episodes=1):
    root = zarr.open_group("in.zarr", mode="w")
    root.create_array("meta/episode_ends", data=np.arange(1, episodes + 1) * len(actions) // episodes)
    for name, array in (("state", observations), ("action", actions)):
        root.create_array(f"data/{name}", data=array, chunks=(500, *array.shape[1:]))
    return "in.zarr"


def parquet(observations, actions, episodes=1):
    numbers = np.arange(len(actions)) * episodes // len(actions)
    pq.write_table(pa.table({"obs": lists(observations), "action": lists(actions), "episode": numbers}), "in.parquet")
    return "in.parquet"


def lerobot(observations, actions, declared=None):
    Path("in/meta").mkdir(parents=True)
    steps = np.arange(len(actions))
    columns = {"state": lists(observations), "action": lists(actions), "frame_index": steps, "episode_index": 0 * steps}
    pq.write_table(pa.table(columns), "in/0.parquet")
    features = {
        "state": {"dtype": observations.dtype.name, "shape": declared or observations.shape[1:]},
        "action": {"dtype": "float32", "shape": [1]},
    }
    info = {"codebase_version": "v2.1", "fps": 30, "features": features, "data_path": "{episode_index}.parquet"}
    Path("in/meta/info.json").write_text(json.dumps(info))
    Path("in/meta/episodes.jsonl").write_text(json.dumps({"episode_index": 0, "length": len(actions)}))
    return "in"


def minari_folder(observations, actions, data_format="hdf5"):
    folder = Path("in/data").absolute()
    folder.mkdir(parents=True)
    seen = spaces.Box(0, 255, observations.shape[1:], observations.dtype)
    storage = minari.dataset.minari_storage.MinariStorage.new(
        folder, seen, spaces.Box(-1, 1, (1,)), data_format=data_format
    )
    flags = np.zeros(len(actions) - 1, bool)
    fields = {"actions": actions[1:], "rewards": 1.0 * flags, "terminations": flags, "truncations": flags}
    storage.update_episodes([minari.data_collector.EpisodeBuffer(0, observations=observations, **fields)])
    return "in"


def write_stream(path, table, compression):
    with pa.ipc.new_stream(path, table.schema, options=pa.ipc.IpcWriteOptions(compression=compression)) as writer:
        writer.write_table(table)


def imitation(observations, actions):
    Path("in").mkdir()
    Path("in/state.json").write_text(json.dumps({"_data_files": [{"filename": "0.arrow"}]}))
    rows = {"obs": observations, "acts": actions}
    table = pa.table({name: pa.ListArray.from_arrays([0, len(x)], lists(x)) for name, x in rows.items()})
    write_stream("in/0.arrow", table, "zstd")
    return "in"


WRITERS = {
    "NPZ": npz,
    "HDF5": hdf5,
    "robomimic": robomimic,
    "zarr": replay_buffer,
    "Parquet": parquet,
    "LeRobot": lerobot,
    "Minari": minari_folder,
    "Minari in Arrow": lambda *arrays: minari_folder(*arrays, "arrow"),
    "Minari in Parquet": lambda *arrays: minari_folder(*arrays, "parquet"),
    "imitation": imitation,
}


@pytest.mark.parametrize("kind", WRITERS)
def test_floats_past_the_limit_are_refused_unread(refusal, kind):
    source = WRITERS[kind](np.ones((3072, 1024), np.float32), np.ones((3072, 1), np.float32))
    assert "holds 12 MiB" in refusal(source)


@pytest.mark.parametrize("kind", WRITERS)
def test_bytes_count_as_the_floats_that_they_become(refusal, kind):
    source = WRITERS[kind](np.ones((1280, 1024), np.uint8), np.ones((1280, 1), np.float32))
    assert "holds 10 MiB" in refusal(source)


@pytest.mark.parametrize("kind", WRITERS)
def test_an_episode_within_the_limit_is_imported(imported, kind):
    source = WRITERS[kind](np.ones((1792, 1024), np.float32), np.ones((1792, 1), np.float32))
    assert imported(source)[1]["episodes"] == 1


@pytest.mark.parametrize("write", [parquet, replay_buffer])
def test_the_limit_is_for_an_episode_and_not_for_the_dataset(imported, write):
    source = write(np.ones((3072, 1024), np.float32), np.ones((3072, 1), np.float32), episodes=6)
    assert [len(episode) for episode in imported(source)[0]] == [512] * 6


def test_a_files_own_rows_count_and_not_what_its_description_says(refusal):
    source = lerobot(np.ones((3072, 1024), np.float32), np.ones((3072, 1), np.float32), declared=[2])
    assert "holds 12 MiB" in refusal(source)


def test_narrow_columns_count_together(refusal):
    column = np.ones(2**17)  # 1 MiB
    pq.write_table(pa.table({"action": column} | {f"obs_{n}": column for n in range(11)}), "in.parquet")
    assert "holds 12 MiB" in refusal("in.parquet")


def test_a_first_row_may_hold_nearly_all_of_a_columns_values(refusal):
    values = pa.ListArray.from_arrays([0, *[3 * MIB] * 100], np.ones(3 * MIB, np.float32))
    pq.write_table(pa.table({"obs": values, "action": np.ones(100)}), "in.parquet")
    assert "A row of in.parquet holds 12 MiB" in refusal("in.parquet")


def pictures(cells, **more):
    ones = np.ones(len(cells))
    pq.write_table(pa.table({"obs": ones, "action": ones, "top": cells} | more), "in.parquet")
    return "in.parquet"


def picture(side, kind):
    file = io.BytesIO()
    Image.new("RGB", (side, side), (9, 9, 9)).save(file, kind)
    return file.getvalue()


def test_a_picture_that_is_stored_once_counts_in_every_row(refusal, imported):
    cells = [picture(8, "bmp"), *[picture(256, "bmp")] * 63]  # 12 MiB
    assert "as far as it was measured" in refusal(pictures(cells), "--image-size", 8)
    dataset = imported(pictures(cells, episode=np.arange(64) // 16), "--image-size", 8)[0]
    assert [np.asarray(episode.images["top"]).tolist() for episode in dataset] == [[[[[9] * 3] * 8] * 8] * 16] * 4


def test_frames_count_in_the_size_that_they_are_kept_in(refusal, imported):
    source = pictures([picture(256, "png")] * 64)
    message = refusal(source, "--observation-columns", "top")
    assert "holds 12 MiB" in message and "--image-size" in message
    assert imported(source, "--image-size", 8)[1]["steps"] == 64


def test_frames_in_flat_arrays_are_not_counted_as_floats(imported):
    assert imported(npz(np.ones((512, 64, 64, 3), np.uint8), np.ones(512)))[1]["steps"] == 512  # 6 MiB


@pytest.mark.parametrize("compression", [None, "lz4", "zstd"])
def test_the_declared_size_of_an_arrow_batch_is_that_of_its_buffers(compression):
    words = pa.DictionaryArray.from_arrays(np.zeros(8000, np.int8), ["x" * 4000])
    write_stream("in.arrow", pa.table({"a": np.ones(8000), "b": words}), compression)
    assert list(declared_batches(Path("in.arrow"))) == [(1, 4000 + 8), (8000, 8000 * 9)]
