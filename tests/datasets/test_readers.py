"""Robots' recordings import with the right numbers and frames, or are refused with the cause."""

import io
import json
import pickle
import shutil
import sys
import tracemalloc
from pathlib import Path

import av
import h5py
import minari
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import zarr
from gymnasium import spaces
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from stored_files import Planted

import bcnoise
from bcnoise.core.noise import Noise
from bcnoise.datasets.importers.in_memory import store_episodes

# Every source has these three episodes. Row n has the state (n, −n), the action n / 2, and a frame of grey 10 + 8n.
EDGES = [0, 9, 16, 26]
PARTS = [slice(0, 9), slice(9, 16), slice(16, 26)]
ROWS = np.arange(26)
EPISODE = np.repeat([0, 1, 2], [9, 7, 10])
STEP = ROWS - np.repeat(EDGES[:3], [9, 7, 10])
STATE = np.c_[ROWS, -ROWS].astype(np.float32)
ACTION = (ROWS[:, None] / 2).astype(np.float32)
GREY = 10 + 8 * ROWS
FRAMES = np.broadcast_to(GREY[:, None, None, None], (26, 16, 32, 3)).astype(np.uint8)
CAMERA = "observation.images.top"
FPS = 30


@pytest.fixture
def refusal(cli):
    def run(*words):
        outcome = cli("data import --out new/out", *words)
        assert outcome.status == 2 and not Path("new").exists() and not Path("planted").exists()
        return " ".join(outcome.err.split())

    return run


def assert_episodes(dataset, observations=STATE, camera=None, tolerance=0):
    assert [len(episode) for episode in dataset] == [9, 7, 10]
    assert_array_equal(np.concatenate([episode.observations for episode in dataset]), observations)
    assert_array_equal(np.concatenate([episode.labels for episode in dataset]), ACTION)
    assert [part.name for part in dataset.spaces.images] == ([camera] if camera else [])
    assert dataset.manifest.format == 4
    if camera:
        frames = np.concatenate([np.asarray(episode.images[camera]) for episode in dataset])
        assert frames.dtype == np.uint8
        assert np.abs(frames.reshape(26, -1) - GREY[:, None]).max() <= tolerance


def png(frame):
    file = io.BytesIO()
    Image.fromarray(frame).save(file, "png")
    return {"bytes": file.getvalue(), "path": "frame.png"}


def write_table(path, columns, rows=slice(None)):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    cells = {name: pa.array(list(values[rows])) for name, values in columns.items()}
    pq.write_table(pa.table(cells), path, row_group_size=5)


def write_video(path, frames, ticks=None):
    """With a key frame only now and then, so that an episode starts between two."""
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w") as video:
        options = {"g": "6", "crf": "1", "sc_threshold": "0"}
        stream = video.add_stream("libx264", FPS, options, height=frames.shape[1], width=frames.shape[2])
        for tick, pixels in zip(ticks or range(len(frames)), frames, strict=True):
            frame = av.VideoFrame.from_ndarray(pixels, format="rgb24")
            frame.pts = tick
            video.mux(stream.encode(frame))
        video.mux(stream.encode())


COLUMNS = {
    "observation.state": STATE,
    "action": ACTION[:, 0],  # LeRobot stores a feature of the shape (1,) as a plain number
    "next.reward": ROWS * 1.0,
    "next.success": ROWS == 15,
    "timestamp": (STEP / FPS).astype(np.float32),
    "frame_index": STEP,
    "episode_index": EPISODE,
}
V2_DATA, V2_VIDEO = "in/data/chunk-001/episode_000002.parquet", f"in/videos/chunk-001/{CAMERA}/episode_000002.mp4"
V3_LIST = "in/meta/episodes/chunk-000/file-000.parquet"


def v3_list(**changes):
    """The first two episodes share a data file, and all three a video."""
    columns = {"episode_index": [0, 1, 2], "length": [9, 7, 10], "data/chunk_index": [0] * 3}
    video = {"chunk_index": [0] * 3, "file_index": [0] * 3, "from_timestamp": EDGES[:3], "to_timestamp": EDGES[1:]}
    video = {name: np.array(x) / FPS if "time" in name else x for name, x in (video | changes).items()}
    write_table(V3_LIST, columns | {"data/file_index": [0, 0, 1]} | {f"videos/{CAMERA}/{k}": video[k] for k in video})


def lerobot(version="v2.1", camera="video", **changes):
    features = {name: {"dtype": values.dtype.name, "shape": [1], "names": None} for name, values in COLUMNS.items()}
    features["observation.state"] |= {"shape": [2], "names": {"motors": ["elbow", "wrist"]}}
    features["action"] |= {"names": [["grip"]]}
    features[CAMERA] = {"dtype": camera, "shape": [3, 16, 32], "names": ["channels", "height", "width"]}
    features["observation.images.depth"] = {"dtype": "video", "shape": [16, 32, 3], "info": {"is_depth_map": True}}
    columns = COLUMNS | ({CAMERA: list(map(png, FRAMES))} if camera == "image" else {})
    Path("in/meta").mkdir(parents=True, exist_ok=True)
    if version == "v3.0":
        data = "data/chunk-{chunk_index:03d}/file-{file_index:03d}.parquet"
        video = "videos/{video_key}/chunk-{chunk_index:03d}/file-{file_index:03d}.mp4"
        write_table("in/data/chunk-000/file-000.parquet", columns, slice(16))
        write_table("in/data/chunk-000/file-001.parquet", columns, slice(16, None))
        write_video(f"in/videos/{CAMERA}/chunk-000/file-000.mp4", FRAMES)
        v3_list()
    else:
        data = "data/chunk-{episode_chunk:03d}/episode_{episode_index:06d}.parquet"
        video = "videos/chunk-{episode_chunk:03d}/{video_key}/episode_{episode_index:06d}.mp4"
        for number, rows in enumerate(PARTS):
            write_table(f"in/data/chunk-00{number // 2}/episode_00000{number}.parquet", columns, rows)
            write_video(f"in/videos/chunk-00{number // 2}/{CAMERA}/episode_00000{number}.mp4", FRAMES[rows])
        lines = [json.dumps({"episode_index": n, "length": len(ROWS[rows])}) for n, rows in enumerate(PARTS)]
        Path("in/meta/episodes.jsonl").write_text("\n".join(lines))
    info = {"codebase_version": version, "fps": FPS, "chunks_size": 2, "total_episodes": 3, "features": features}
    Path("in/meta/info.json").write_text(json.dumps(info | {"data_path": data, "video_path": video} | changes))
    return "in"


def robomimic(**more):
    with h5py.File("in.hdf5", "w") as file:
        for number, rows in zip((0, 2, 10), PARTS, strict=True):
            arrays = {"obs/joints": STATE, "obs/top": FRAMES, "actions": ACTION, "states": -STATE} | more
            file.create_group(f"data/demo_{number}").update({name: array[rows] for name, array in arrays.items()})
    return "in.hdf5"


def replay_buffer(version=2, ends=EDGES[1:], **more):
    root = zarr.open_group("in.zarr", mode="w", zarr_format=version)
    root.create_array("meta/episode_ends", data=np.array(ends))
    for name, array in ({"state": STATE, "action": ACTION, "img": FRAMES.astype(np.float32)} | more).items():
        if array is not None:
            root.create_array(f"data/{name}", data=array, chunks=(4, *array.shape[1:]))
    return "in.zarr"


def parquet(**more):
    columns = {"obs": STATE, "action": ACTION, "top": list(map(png, FRAMES)), "episode": EPISODE} | more
    write_table("in.parquet", {name: values for name, values in columns.items() if values is not None})
    return "in.parquet"


def npz():
    np.savez("in.npz", observations=STATE, top=FRAMES, actions=ACTION, episode=EPISODE)
    return "in.npz"


def minari_folder(data_format="hdf5"):
    seen = spaces.Dict(joints=spaces.Box(-99, 99, (2,)), top=spaces.Box(0, 255, FRAMES.shape[1:], np.uint8))
    folder = Path("in/data").absolute()
    folder.mkdir(parents=True)
    storage = minari.dataset.minari_storage.MinariStorage.new(
        folder, seen, spaces.Box(-20, 20, (1,)), data_format=data_format, jpeg_encoding=False
    )
    for number, rows in enumerate(PARTS):
        with_last = np.append(ROWS[rows], 0)
        observations, flags = {"joints": STATE[with_last], "top": FRAMES[with_last]}, ROWS[rows] < 0
        fields = {"actions": ACTION[rows], "rewards": ROWS[rows], "terminations": flags, "truncations": ~flags}
        storage.update_episodes([minari.data_collector.EpisodeBuffer(number, observations=observations, **fields)])
    return "in"


SOURCES = {
    "LeRobot v2.1": (lerobot, "observation.state", CAMERA),
    "LeRobot v3.0": (lambda: lerobot("v3.0"), "observation.state", CAMERA),
    "LeRobot with pictures": (lambda: lerobot("v3.0", "image"), "observation.state", CAMERA),
    "robomimic": (robomimic, "joints", "top"),
    "zarr 2": (replay_buffer, "state", "img"),
    "zarr 3": (lambda: replay_buffer(3, img=FRAMES / 255), "state", "img"),
    "zip": (lambda: shutil.make_archive("in", "zip", replay_buffer()), "state", "img"),
    "zip of a folder": (lambda: shutil.make_archive("in", "zip", ".", replay_buffer()), "state", "img"),
    "Parquet": (parquet, "obs", "top"),
    "NPZ": (npz, "observations", "top"),
    "Minari": (minari_folder, "joints", "top"),
    "Minari in Arrow": (lambda: minari_folder("arrow"), "joints", "top"),
}


@pytest.mark.parametrize("kind", SOURCES)
def test_every_format_gives_its_keys_and_each_step_its_frame(imported, refusal, kind):
    write, vector, camera = SOURCES[kind]
    source, lossy = write(), 3 if kind.startswith("LeRobot v") else 0  # the next frame differs by 8
    dataset, result = imported(source)
    assert_episodes(dataset, camera=camera if "Minari" in kind else None)
    assert "image 16×32×3" in [key["contents"] for key in result["taken"]["available"]] and not result["warnings"]

    dataset, result = imported(source, "--observation-columns", vector, camera)
    assert_episodes(dataset, camera=camera, tolerance=lossy)
    assert (result["vectors"], result["images"]) == ({vector: [2]}, {camera: [16, 32, 3]})

    dataset, result = imported(source, "--observation-columns", camera, "--image-size", 8)
    assert_episodes(dataset, np.zeros((26, 0)), camera, lossy)
    assert result["images"] == {camera: [8, 8, 3]}

    for flag in ("--observation-columns", "--action-columns"):
        message = refusal(source, flag, "nothing")
        assert "no key matches 'nothing'" in message and f"{vector} (2)" in message and "(image 16×32×3)" in message


@pytest.mark.parametrize("version", ["v2.1", "v3.0"])
def test_lerobots_names_rewards_and_successes_are_kept(imported, cli, version):
    dataset, result = imported(lerobot(version), "--image-size", 8)
    assert (dataset.manifest.observation_columns, dataset.manifest.action_names) == (["elbow", "wrist"], ["grip"])
    assert [(e.total_reward, e.success) for e in dataset] == [(36, False), (84, True), (205, False)]
    assert result["taken"]["unused"] == ["observation.images.depth"] and list(result["images"]) == [CAMERA]
    outcome = cli("data import in")
    assert "images are left out" in outcome.err
    assert f"{CAMERA} (image 16×32×3)" in outcome.text.partition("Not used")[2]


def test_a_frame_keeps_its_colours_and_sides_and_a_new_pixel_is_a_mean(imported):
    frames = np.zeros_like(FRAMES)
    frames[:, :8, :16, 0] = 200  # the top left is red
    frames[:, 8:, ::2, 2] = 200  # the bottom has blue stripes
    small = imported(robomimic(**{"obs/top": frames}), "--image-size", 8)[0][0].images["top"][0]
    assert [small[0, 0].tolist(), small[0, 7].tolist(), small[7, 0].tolist()] == [[200, 0, 0], [0, 0, 0], [0, 0, 100]]
    lerobot()
    write_video(V2_VIDEO, frames[:10])
    assert_allclose(imported("in", "--image-size", 8)[0][2].images[CAMERA][0][1, 1], [200, 0, 0], atol=8)


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda: Path(V2_VIDEO).unlink(), f"lacks 1 of its 3 videos of {CAMERA}"),
        (lambda: Path(V2_VIDEO).write_text("version https://git-lfs.github.com/spec/v1"), "git lfs pull"),
        (lambda: Path(V2_VIDEO).write_text("ffconcat version 1.0\nfile other.mp4"), "as an MP4 video"),
        (lambda: write_video(V2_VIDEO, FRAMES[:9]), "no frame at 0.300 s, for step 9"),
        (lambda: write_video(V2_VIDEO, FRAMES[:9], [0, 1, 2, 4, 5, 6, 7, 8, 9]), "no frame at 0.100 s, for step 3"),
        (lambda: lerobot("v3.0") and v3_list(from_timestamp=[0, 8, 16]), "another episode's frames"),
        (lambda: lerobot(video_path="/videos/{episode_index}.mp4"), "outside the dataset"),
    ],
)
def test_a_faulty_video_is_refused_only_when_it_is_wanted(imported, refusal, damage, cause):
    lerobot()
    damage()
    assert cause in refusal("in", "--image-size", 8)
    assert_episodes(imported("in")[0])


def test_a_video_that_is_too_long_is_doubted_and_a_clip_may_end_at_its_last_frame(imported):
    lerobot()
    write_video(V2_VIDEO, FRAMES)
    assert "more frames than there are steps" in imported("in", "--image-size", 8)[1]["warnings"][0]
    lerobot("v3.0")
    v3_list(to_timestamp=[8, 15, 25])
    assert_episodes(imported("in", "--image-size", 8)[0], camera=CAMERA, tolerance=3)


def last_episode(rows=PARTS[2], **changes):
    return lambda: write_table(V2_DATA, COLUMNS | changes, rows)


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda: Path(V2_DATA).unlink(), "lacks 1 of its 3 data files"),
        (lambda: Path(V2_DATA).write_bytes(Path(V2_DATA).read_bytes()[:-9]), "episode_000002.parquet as Parquet"),
        (last_episode(slice(16, 25)), "has 9 rows of episode 2"),
        (last_episode(PARTS[0]), "returns to episode 0"),
        (last_episode(episode_index=EPISODE + 5), "lists episode 2, and its data files have no rows"),
        (last_episode(frame_index=-STEP), "goes back in time"),
        (last_episode(action=np.where(ROWS == 20, np.nan, 1)), "episode 2: action has NaN or infinity in row 4"),
        (last_episode(action=STATE), "action has the shape (2,)"),
        (lambda: lerobot(data_path="../in/data/chunk-000/episode_{episode_index:06d}.parquet"), "outside the dataset"),
        (lambda: lerobot(codebase_version="v1.6"), "format v1.6"),
        (lambda: Path("in/meta/episodes.jsonl").unlink(), "episodes.jsonl does not exist"),
    ],
)
def test_a_faulty_lerobot_dataset_is_refused_and_leaves_nothing(refusal, damage, cause):
    lerobot()
    damage()
    assert cause in refusal("in")


def test_a_flag_that_a_format_has_no_use_for_is_not_ignored_in_silence(imported, refusal):
    for flag in ("--episode-column", "--noise-columns"):
        assert f"{flag} is for CSV and Parquet" in refusal(npz(), flag, "x")
    assert "--reward-column cannot be applied" in refusal(minari_folder(), "--reward-column", "x")
    assert "--image-size changes nothing" in refusal(parquet(top=None), "--image-size", 8)


def test_the_same_joints_in_another_order_are_refused(imported):
    dataset = imported(lerobot())[0]
    dataset.arrange_for(dataset.spaces, dataset.observation_columns)
    with pytest.raises(bcnoise.InputError, match="in another order"):
        dataset.arrange_for(dataset.spaces, dataset.observation_columns[::-1])


def test_a_folder_above_a_dataset_points_to_it(refusal):
    lerobot()
    assert "such as in" in refusal(".")


def test_keys_are_chosen_and_joined_in_the_order_of_the_flags(imported, refusal):
    source = robomimic(**{"obs/grid": np.arange(104.0).reshape(26, 2, 2), "action_dict/grip": ROWS})
    dataset, result = imported(source, "--observation-columns", "grid", "states", "--action-columns", "action*")
    assert (dataset[0].observations[1].tolist(), dataset[0].labels[1].tolist()) == ([4, 5, 6, 7, -1, 1], [1, 0.5])
    assert (result["vectors"], result["action_names"]) == (
        {"grid": [2, 2], "states": [2]},
        ["action_dict/grip", "actions[0]"],
    )
    assert "because it is an image" in refusal(source, "--action-columns", "top")
    assert "an observation too" in refusal(source, "--observation-columns", "actions")


def test_keys_are_matched_to_an_environments_by_name(imported):
    source = robomimic(**{"obs/joints": np.c_[STATE, STATE], "obs/speed": ROWS + 100.0, "actions": ACTION / 99})
    dataset, result = imported(source, "--env", "toy:Keyed-v0")
    assert dataset[0].observations[1].tolist() == [101, 1, -1, 1, -1] and result["warnings"] == []


def test_a_robomimic_file_must_hold_its_own_arrays_and_a_frame_for_each_step(refusal):
    with h5py.File(robomimic(), "a") as file:
        del file["data/demo_10/obs/top"], file["data/demo_2/obs/joints"]
        file["data/demo_10/obs/top"] = FRAMES[:9]
    assert "demo_10: obs/top has 9 frames for 10 steps" in refusal("in.hdf5", "--observation-columns", "top")
    assert "demo_2 has no array obs/joints" in refusal("in.hdf5")
    with h5py.File("in.hdf5", "a") as file:
        file["data/demo_2/obs/joints"] = h5py.ExternalLink("other.hdf5", "joints")
    assert "refers to another file" in refusal("in.hdf5")


def test_a_folder_of_files_with_an_episode_each_and_keys_in_groups(imported, refusal):
    Path("in").mkdir()
    for number, rows in enumerate(PARTS):
        with h5py.File(f"in/episode_{number}.hdf5", "w") as file:
            file.update({"observations/qpos": STATE[rows], "observations/images/top": FRAMES[rows]})
            file["action"] = ACTION[rows]
    assert_episodes(imported("in", "--image-size", 8)[0], camera="images.top")
    with h5py.File("in/episode_2.hdf5", "a") as file:
        file.move("observations/qpos", "observations/qvel")
    assert "different keys" in refusal("in")


def test_flat_images_with_one_more_than_the_steps(imported):
    rows = np.concatenate([np.append(ROWS[part], 0) for part in PARTS])
    np.savez("in.npz", observations=FRAMES[rows], actions=ACTION, episode=EPISODE)
    assert_episodes(imported("in.npz")[0], np.zeros((26, 0)), "image")


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        ({"ends": [9, 16, 25]}, "has 26 rows, and meta/episode_ends ends at 25"),
        ({"ends": [16, 9, 26]}, "should be rising"),
        ({"state": None, "pose": STATE, "force": STATE}, "--observation-columns. The keys are action (1), force (2)"),
        ({"img": FRAMES - 20.0}, "img has values from -10"),
        ({"img": FRAMES / 40}, "img has values from 0.25"),
        ({"img": FRAMES / 100}, "episode 1: img has values from 0.82 to 1.3"),
    ],
)
def test_faulty_zarr_arrays_are_refused(refusal, arrays, cause):
    assert cause in refusal(replay_buffer(**arrays), "--image-size", 8)


@pytest.mark.parametrize(
    ("version", "codecs"),
    [
        (2, {"compressor": {"id": "pickle"}}),
        (2, {"compressor": None, "filters": [{"id": "pickle"}]}),
        (3, {"codecs": [{"name": "sharding_indexed", "configuration": {"codecs": [{"name": "numcodecs.pickle"}]}}]}),
    ],
)
def test_a_zarr_array_is_never_unpickled(imported, refusal, version, codecs):
    folder = Path(replay_buffer(version, notes=STATE), "data/notes")
    description = folder / (".zarray" if version == 2 else "zarr.json")
    description.write_text(json.dumps(json.loads(description.read_text()) | codecs))
    (folder / "0.0").write_bytes(pickle.dumps(Planted()))
    assert "pickle, which is not read" in refusal("in.zarr", "--observation-columns", "notes")
    assert_episodes(imported("in.zarr")[0])


def test_absent_steps_are_refused_and_a_number_that_zarr_left_out_is_doubted(imported, refusal):
    dataset, result = imported(replay_buffer(3, reward=1.0 * (ROWS == 25)))
    assert [episode.total_reward for episode in dataset] == [0, 0, 1]
    assert "6 of the 7 chunks of reward are absent" in result["warnings"][0]
    Path(replay_buffer(), "data/state/3.0").unlink()
    assert "1 of the 7 chunks of state are absent" in refusal("in.zarr")


def test_an_environment_that_was_wrapped_is_taken_only_if_it_is_named(imported, cli):
    np.savez("in.npz", observations=np.c_[STATE, ROWS], actions=ACTION / 99, episode=EPISODE)
    folder = imported("in.npz", "--env", "Pendulum-v1", "--env-kwargs", "g=5")[0].folder
    assert cli("data export --out there-v0", folder).text
    assert imported("there-v0")[0].manifest.env == "Pendulum-v1"
    file = Path("there-v0/data/metadata.json")
    metadata = json.loads(file.read_text())
    wrapper = {"name": "NormalizeObservation", "entry_point": "gymnasium.wrappers:NormalizeObservation", "kwargs": {}}
    spec = json.loads(metadata["env_spec"]) | {"additional_wrappers": [wrapper]}
    file.write_text(json.dumps(metadata | {"env_spec": json.dumps(spec)}))
    assert imported("there-v0")[0].manifest.env is None
    dataset, result = imported("there-v0", "--env", "Pendulum-v1")
    assert dataset.manifest.env_kwargs == {"g": 5} and "NormalizeObservation" in result["warnings"][0]


@pytest.mark.parametrize(
    "marks",
    [
        {"episode": np.array(["c", "a", "b"])[EPISODE].tolist()},
        {"step": STEP},
        {"done": np.isin(ROWS + 1, EDGES)},
        {"is_first": STEP == 0},
        {"episode_index": EPISODE, "frame_index": STEP},
    ],
)
def test_parquet_with_a_column_for_each_number_in_one_file_or_cut_anywhere(imported, marks):
    columns = {"obs_1": STATE[:, 1], "obs_0": ROWS, "action": ACTION[:, 0], "reward": ROWS, "note": ["x"] * 26} | marks
    write_table("in.parquet", columns)
    dataset, result = imported("in.parquet")
    assert_episodes(dataset)
    assert [episode.total_reward for episode in dataset] == [36, 84, 205]
    assert (result["observation_columns"], result["taken"]["unused"]) == (["obs_0", "obs_1"], ["note"])
    if not {"done", "is_first"} & marks.keys():
        for number, rows in ((1, slice(12)), (2, slice(12, 16)), (10, slice(16, None))):
            write_table(f"in/part-{number}.parquet", columns, rows)
        assert_episodes(imported("in")[0])


def test_parquet_files_that_each_number_their_episode_zero_are_not_joined(imported):
    for number, rows in enumerate(PARTS):
        seen = [{"joints": row} for row in STATE]
        write_table(f"in/{number}.parquet", {"obs": seen, "action": ACTION, "episode": 0 * ROWS}, rows)
    dataset, result = imported("in")
    assert_episodes(dataset)
    assert result["vectors"] == {"obs.joints": [2]}


@pytest.mark.parametrize(
    ("columns", "cause"),
    [
        ({"obs": [*STATE[:20].tolist(), None, *STATE[21:].tolist()]}, "episode 2: obs has no value in row 4"),
        ({"obs": [*STATE[:3].tolist(), [1, None], *STATE[4:].tolist()]}, "obs has no value in row 3"),
        ({"obs": [*STATE[:3].tolist(), [1], [1, 2, 3], *STATE[5:].tolist()]}, "obs has 1 values in row 3"),
        ({"obs": ["1"] * 26}, "does not hold numbers"),
        ({"episode": EPISODE % 2}, "row 16 returns to episode 0"),
        ({"step": -STEP}, "step goes back in time in row 1"),
        ({"top": [png(FRAMES[0])] * 25 + [{"bytes": None, "path": "../x.png"}]}, "top has no picture in row 9"),
        ({"top": [png(FRAMES[0])] * 25 + [{"bytes": b"%!PS", "path": ""}]}, "no readable PNG or JPEG picture in row 9"),
    ],
)
def test_faulty_parquet_columns_are_refused(refusal, columns, cause):
    assert cause in refusal(parquet(**columns), "--image-size", 8)


@pytest.mark.parametrize("keyed", [False, True])
def test_images_in_python_stay_uint8_and_tell_datasets_apart(keyed):
    def stored(observations):
        episodes = [{"observations": observations(rows), "actions": ACTION[rows]} for rows in PARTS]
        return bcnoise.load_dataset(store_episodes(episodes, Noise(0), keyed))

    both = stored(lambda rows: {"top": FRAMES[rows], "joints": STATE[rows]})
    assert_episodes(both, camera="top")
    assert_episodes(stored(lambda rows: FRAMES[rows]), np.zeros((26, 0)), "image")
    assert stored(lambda rows: {"top": FRAMES[rows] + 1, "joints": STATE[rows]}).folder != both.folder
    with pytest.raises(bcnoise.InputError, match="top has 26 frames for 9 steps"):
        stored(lambda rows: {"top": FRAMES, "joints": STATE[rows]})


@pytest.mark.parametrize("keys", [["joints", "top"], ["top"]])
def test_images_go_out_to_minari_and_come_back(imported, cli, keys):
    assert cli("data export --out there-v0", imported(robomimic(), "--observation-columns", *keys)[0].folder).text
    assert_array_equal(minari.MinariDataset("there-v0/data")[1].observations["top"][:-1], FRAMES[9:16])
    assert_episodes(imported("there-v0")[0], STATE[:, : 2 * ("joints" in keys)], "top")


def test_action_limits_are_one_number_or_one_for_each(imported, refusal):
    source = parquet(action=STATE)
    dataset, result = imported(source, "--action-low", -25, "--action-high", 25, 0.5)
    assert (dataset.spaces.low.tolist(), dataset.spaces.high.tolist()) == ([-25, -25], [25, 0.5])
    assert result["warnings"] == []
    result = imported(source, "--action-high", 12)[1]
    assert result["action_low"] == [None, None] and "50% of the actions lie outside" in result["warnings"][0]
    assert "has 3 numbers, and there are 2 actions" in refusal(source, "--action-low", 1, 2, 3)
    assert "action 1 has 2 and 1" in refusal(source, "--action-low", 0, 2, "--action-high", 1)
    assert "limits of its own" in refusal(source, "--action-low", 0, "--env", "Pendulum-v1")


@pytest.mark.parametrize(
    ("module", "write"),
    [("av", lerobot), ("pyarrow.parquet", parquet), ("zarr.storage", replay_buffer), ("h5py", robomimic)],
)
def test_a_missing_library_gives_the_command_that_installs_it(refusal, monkeypatch, module, write):
    source = write()
    monkeypatch.setitem(sys.modules, module, None)
    assert 'pip install "bcnoise[recordings]"' in refusal(source, "--image-size", 8)


def test_what_a_killed_import_left_is_no_dataset_and_no_obstacle(imported):
    Path("out/.dataset.partial").mkdir(parents=True)
    Path("out/.dataset.partial/shard-00007.safetensors").touch()
    assert_episodes(imported(npz(), "--out", "out")[0])
    assert sorted(path.name for path in Path("out").iterdir()) == ["manifest.json", "shard-00000.safetensors"]


def test_memory_does_not_grow_with_the_source(imported, monkeypatch):
    monkeypatch.setattr("bcnoise.datasets.store._SHARD_BYTES", 2**18)
    frames, peaks = np.random.default_rng(0).integers(0, 256, (20, 48, 48, 3), np.uint8), []
    for count in (2, 6, 60):  # the first also loads the libraries
        with h5py.File("in.hdf5", "w") as file:
            for number in range(count):
                file.create_group(f"data/demo_{number}").update({"obs/top": frames, "actions": ACTION[:20]})
        tracemalloc.start()
        imported("in.hdf5")
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < peaks[1] + 0.1 * 54 * frames.nbytes


def test_the_push_t_demonstrations(imported, reference):
    dataset, result = imported(reference / "recordings/pusht.zarr.zip")
    assert (result["episodes"], result["steps"], result["vectors"]) == (206, 25_650, {"state": [5]})
    assert (result["taken"]["unused"], result["warnings"]) == (["keypoint", "n_contacts"], [])
    assert_allclose(dataset[0].observations[0], [222, 97, 222.99382, 381.59903, 3.0079994])
    assert dataset[0].labels[0].tolist() == [233, 71]
