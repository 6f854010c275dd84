"""Training on 100,000 frames of 96 × 96 × 3 within the memory budget, against holding them all in 4 GB."""

import sys
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from bcnoise.config.recipes import RECIPES
from bcnoise.config.settings import Fitting
from bcnoise.core.episodes import Episode
from bcnoise.core.files import MIB
from bcnoise.core.images import Frames
from bcnoise.core.progress import hidden_progress
from bcnoise.core.spaces import Part, Spaces
from bcnoise.datasets.manifest import new_manifest
from bcnoise.datasets.store import Dataset
from bcnoise.imitator.blueprint import Blueprint
from bcnoise.training.data import TrainingData
from bcnoise.training.fit import fit
from bcnoise.training.job import Job
from benchmarks.measuring import ROOT, interleaved, ratio, run_with_peak, seconds

CAMERA = Part(("top",), (96, 96, 3))
BUDGETS = {"default budget": Fitting().memory_budget, "all in memory": 4096}


def episodes() -> Iterator[Episode]:
    """A camera pans over coloured blocks. A little sensor noise makes the frames as slow to unpack as real ones."""
    rng = np.random.default_rng(0)
    scene = rng.integers(0, 250, (12, 24, 3), np.uint8).repeat(8, axis=0).repeat(8, axis=1)
    for places in rng.integers(96, size=(500, 200)):
        frames = (scene[:, at : at + 96] + rng.integers(0, 4, CAMERA.shape, np.uint8) for at in places)
        yield Episode(np.zeros((200, 0)), places[:, None] / 96, images={"top": Frames.of(frames, CAMERA.shape)})


def updates_per_second(folder: Path, budget: int) -> float:
    """With the defaults for images. The time includes reading and unpacking the frames."""
    dataset = Dataset(folder)
    settings = Fitting(accelerator="cpu", select="last").following(RECIPES["pictures"])
    data = TrainingData(dataset, len(dataset), dataset.spaces, 0, budget * MIB)
    return settings.steps / seconds(lambda: fit(data, Job(Blueprint(settings, data.spaces), 0), range(settings.steps)))


def main() -> None:
    peaks = {}

    def measure(name: str) -> float:
        printed, peaks[name] = run_with_peak("-m", "benchmarks.streaming", scratch, str(BUDGETS[name]), folder=ROOT)
        return float(printed)

    with tempfile.TemporaryDirectory() as scratch:
        spaces = replace(Spaces.unbounded(0, 1), parts=(), images=(CAMERA,))
        dataset = Dataset.create(Path(scratch), new_manifest(spaces))
        dataset.extend(episodes())
        dataset.finish()
        print(f"On disk: {sum(file.stat().st_size for file in Path(scratch).iterdir()) / MIB:,.0f} MiB")
        contenders = {name: partial(measure, name) for name in BUDGETS}
        speeds = interleaved("Training the CNN", "updates/s", contenders, repeats=1)  # each takes minutes
    ratio(speeds, *BUDGETS)
    print("\nPeak memory (MiB):", {name: round(peak) for name, peak in peaks.items()})


if __name__ == "__main__":
    with hidden_progress():
        print(updates_per_second(Path(sys.argv[1]), int(sys.argv[2]))) if sys.argv[1:] else main()
