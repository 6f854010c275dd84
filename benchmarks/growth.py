"""Time and memory at ten times the usual size, and training on 2 GB of episodes. Needs 2 GB of disk."""

import json
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

from bcnoise.config.settings import Fitting
from bcnoise.core.episodes import Episode
from bcnoise.core.progress import hidden_progress
from bcnoise.core.spaces import Spaces
from bcnoise.datasets.manifest import new_manifest
from bcnoise.datasets.store import Dataset
from bcnoise.imitator.blueprint import Blueprint
from bcnoise.training.data import TrainingData
from bcnoise.training.fit import fit
from bcnoise.training.job import Job
from benchmarks.measuring import interleaved, ratio, run_with_peak, seconds

_COLLECT = """
import time, bcnoise, bcnoise.workflows.collect
start = time.perf_counter()
steps = bcnoise.collect(env="Pendulum-v1", sigma=0.1, episodes={0}, workers=1)["steps"]
print(1e6 * (time.perf_counter() - start) / steps)
"""
_SIZES = {"usual": 200, "ten times": 2000}


def ten_times(folder: Path) -> None:
    peaks = {}

    def collecting(name: str) -> float:
        printed, peaks[name] = run_with_peak("-c", _COLLECT.format(_SIZES[name]), folder=folder)
        return float(printed)

    def training(name: str) -> float:
        dataset = Dataset(folder / f"data/Pendulum-sigma0.1-00{list(_SIZES).index(name) + 1}")
        data = TrainingData(dataset, len(dataset), dataset.spaces, 0, 2**29)
        settings = Fitting(steps=3000, accelerator="cpu", optimizer="adam", select="last")
        job = Job(Blueprint(settings, data.spaces), 0)
        return 1e6 * seconds(lambda: fit(data, job, range(3000))) / 3000

    for title, work in (("Collecting Pendulum", collecting), ("Training on it", training)):
        ratio(interleaved(title, "µs/step", {name: partial(work, name) for name in _SIZES}), "ten times", "usual")
    print("\nPeak memory of collecting (MiB):", {name: round(peak) for name, peak in peaks.items()})


def write_episodes(folder: Path, count: int) -> None:
    """Episodes of 0.4 MB, labelled by a fixed network. They drift, so that no part stands for the whole."""
    folder.mkdir()
    rng = np.random.default_rng(0)
    dataset = Dataset.create(folder, new_manifest(Spaces.unbounded(96, 4)))
    first = rng.standard_normal((96, 32), np.float32) / 10
    second = rng.standard_normal((32, 4), np.float32) / 6
    tables = (rng.standard_normal((1000, 96), np.float32) + (n / count - 0.5) for n in range(count))
    dataset.extend(Episode(x, np.tanh(x @ first) @ second) for x in tables)
    dataset.finish()


def two_gigabytes(folder: Path) -> None:
    write_episodes(folder / "tiny", 2)
    write_episodes(folder / "large", 5000)
    print("\nTraining for 5,000 updates (peak MiB, held-out root MSE)")
    for name, flags in (
        ("two episodes", "--data tiny"),
        ("2 GB, default budget", "--data large"),
        ("2 GB, all in memory", "--data large --memory-budget 4096"),
    ):
        command = f"-m bcnoise train --optimizer adam --steps 5000 --accelerator cpu --json {flags}"
        printed, peak = run_with_peak(*command.split(), folder=folder)
        print(f"  {name:<34}{peak:>10,.0f}  {json.loads(printed)['train']['validation_rmse']:.4f}", flush=True)


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch, hidden_progress():
        ten_times(Path(scratch))
        two_gigabytes(Path(scratch))


if __name__ == "__main__":
    main()
