"""Peak memory and time of `data import`, on sources of a usual size and of ten times that. Needs 2 GB of disk."""

import json
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import av
import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import zarr
from numpy.typing import NDArray

from benchmarks.measuring import ROOT, run_with_peak

STEPS = 100
SIDE = 64
FPS = 30
WIDTH = 200  # of a state, where there are no images
CAMERA = "observation.images.top"


def noise_frames(count: int) -> Iterator[NDArray[np.uint8]]:
    """Each episode's. Noise cannot be compressed, so frames that were kept in memory would show."""
    rng = np.random.default_rng(0)
    return (rng.integers(0, 256, (STEPS, SIDE, SIDE, 3), np.uint8) for _ in range(count))


def numbers(rows: int, width: int) -> NDArray[np.float32]:
    return np.random.default_rng(rows).standard_normal((rows, width), np.float32)


def write_parquet(path: Path, count: int, width: int = WIDTH, steps: int = 2 * STEPS) -> None:
    """All in one row group, which is the hard case."""
    rows = np.arange(count * steps)
    columns = {
        name: pa.FixedSizeListArray.from_arrays(numbers(len(rows), size).ravel(), size)
        for name, size in (("observation.state", width), ("action", 7))
    }
    marks = {"episode_index": rows // steps, "frame_index": rows % steps, "timestamp": rows % steps / FPS}
    pq.write_table(pa.table(columns | marks), path, row_group_size=len(rows))


def write_lerobot(folder: Path, count: int) -> None:
    (folder / "meta/episodes/chunk-000").mkdir(parents=True)
    write_parquet(folder / "steps.parquet", count, 7, STEPS)
    with av.open(folder / "top.mp4", "w") as video:
        stream = video.add_stream("libx264", FPS, {"g": "2", "preset": "ultrafast"}, height=SIDE, width=SIDE)
        for frames in noise_frames(count):
            for frame in frames:
                video.mux(stream.encode(av.VideoFrame.from_ndarray(frame, format="rgb24")))
        video.mux(stream.encode())
    starts = np.arange(count) * STEPS / FPS
    first = [0] * count
    listed = {"episode_index": np.arange(count), "length": [STEPS] * count}
    listed |= {f"{of}/{name}_index": first for of in ("data", f"videos/{CAMERA}") for name in ("chunk", "file")}
    listed |= {f"videos/{CAMERA}/from_timestamp": starts, f"videos/{CAMERA}/to_timestamp": starts + STEPS / FPS}
    pq.write_table(pa.table(listed), folder / "meta/episodes/chunk-000/file-000.parquet")
    features = {name: {"dtype": "float32", "shape": [7]} for name in ("observation.state", "action")}
    features[CAMERA] = {"dtype": "video", "shape": [SIDE, SIDE, 3]}
    info = {"codebase_version": "v3.0", "fps": FPS, "data_path": "steps.parquet", "video_path": "top.mp4"}
    (folder / "meta/info.json").write_text(json.dumps(info | {"features": features}))


def write_robomimic(path: Path, count: int) -> None:
    with h5py.File(path, "w") as file:
        for number, frames in enumerate(noise_frames(count)):
            arrays = {"obs/joints": numbers(STEPS, 7), "obs/top": frames, "actions": numbers(STEPS, 7)}
            file.create_group(f"data/demo_{number}").update(arrays)


def write_zarr(folder: Path, count: int) -> None:
    root = zarr.open_group(folder, mode="w", zarr_format=2)
    root.create_array("meta/episode_ends", data=STEPS * np.arange(1, count + 1))
    for name in ("state", "action"):
        root.create_array(f"data/{name}", data=numbers(count * STEPS, 7), chunks=(1000, 7))
    images = root.create_array("data/img", shape=(0, SIDE, SIDE, 3), dtype="uint8", chunks=(STEPS, SIDE, SIDE, 3))
    for frames in noise_frames(count):
        images.append(frames)


# How each is written, its name, and its usual number of episodes.
SOURCES: dict[str, tuple[Callable[[Path, int], None], str, int]] = {
    "LeRobot v3.0 with video": (write_lerobot, "lerobot", 50),
    "robomimic with images": (write_robomimic, "demos.hdf5", 50),
    "zarr with images": (write_zarr, "replay.zarr", 50),
    "Parquet, vectors only": (write_parquet, "steps.parquet", 400),
}


def measure(title: str, count: int) -> tuple[float, float, float]:
    """The dataset's size and the import's peak memory in MiB, and its seconds."""
    write, name, _ = SOURCES[title]
    with tempfile.TemporaryDirectory() as scratch:
        source = Path(scratch, name)
        out = Path(scratch, "out")
        write(source, count)
        flags = [] if write is write_parquet else ["--image-size", str(SIDE)]
        start = time.perf_counter()
        _, peak = run_with_peak("-m", "bcnoise", "data", "import", str(source), "--out", str(out), *flags, folder=ROOT)
        return sum(file.stat().st_size for file in out.iterdir()) / 2**20, peak, time.perf_counter() - start


def main() -> None:
    print(f"{'':<26}{'episodes':>9}{'dataset MiB':>13}{'peak MiB':>10}{'seconds':>9}")
    for title, (_, _, usual) in SOURCES.items():
        peaks = []
        for count in (usual, 10 * usual):
            size, peak, seconds = measure(title, count)
            peaks.append(peak)
            print(f"{title:<26}{count:>9,}{size:>13,.0f}{peak:>10,.0f}{seconds:>9.1f}", flush=True)
        print(f"  peak at ten times / usual: {peaks[1] / peaks[0]:.2f}", flush=True)


if __name__ == "__main__":
    main()
