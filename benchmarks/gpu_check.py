"""Train, resume and reload each model on a GPU, compare with the CPU, and print the speed: `make gpu-check`.

It needs torch, Lightning, NumPy, pydantic and safetensors, and no simulator. Give `cpu` to try the check itself.
"""

import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import torch

from bcnoise.config.settings import Fitting
from bcnoise.core.episodes import Episode
from bcnoise.core.errors import InputError
from bcnoise.core.images import Frames
from bcnoise.core.noise import Noise
from bcnoise.core.progress import hidden_progress
from bcnoise.core.spaces import Part, Spaces
from bcnoise.imitator.policy import Imitator
from bcnoise.training.checkpoints import read_checkpoint
from bcnoise.training.data import TrainingData
from bcnoise.training.devices import named_device
from bcnoise.training.fit import Observer, fit
from bcnoise.training.job import Job
from bcnoise.training.observing import blueprint_for

ROOT = Path(__file__).parent.parent
OBSERVATIONS = np.random.default_rng(0).standard_normal((100, 200, 8), np.float32)
_RELOAD = """
import sys, numpy, bcnoise
path, model = sys.argv[1], sys.argv[2] or None
numpy.save(path + ".actions", bcnoise.load_policy(path, model=model)(numpy.load(path + ".npy")))
"""


@dataclass(frozen=True)
class Case:
    data: TrainingData
    sample: np.ndarray  # of observations
    model: str | None = None
    settings: dict[str, float | str] = field(default_factory=dict)
    slack: float = 1  # a factor on the limits that rounding decides


@dataclass(frozen=True)
class Trained:
    policy: Imitator
    losses: list[float]  # on the validation episodes
    seconds: float


def on_vectors(model: str | None) -> Case:
    episodes = [Episode(x, np.tanh(x[:, :2] * x[:, 2:4])) for x in OBSERVATIONS]
    data = TrainingData(episodes, len(episodes), Spaces.unbounded(8, 2), 0, 2**30)
    if model:
        return Case(data, OBSERVATIONS[0], model, {"optimizer": "adam"})
    return Case(data, OBSERVATIONS[0], None, {"optimizer": "soap"}, slack=10)


def on_images(side: int) -> Case:
    """The label is where a bar is, with some noise. The budget holds half of the frames, so the loader is checked."""
    rng = np.random.default_rng(0)
    camera = Part(("top",), (side, side, 3))
    episodes = []
    for columns in rng.integers(side, size=(40, 100)):
        frames = np.zeros((len(columns), *camera.shape), np.uint8)
        frames[np.arange(len(columns)), :, columns] = 255
        labels = rng.normal(columns[:, None] / side, 0.07)
        episodes.append(Episode(np.zeros((len(columns), 0)), labels, images={"top": Frames.of(frames, camera.shape)}))
    spaces = replace(Spaces.unbounded(0, 1), parts=(), images=(camera,))
    data = TrainingData(episodes, len(episodes), spaces, 0, 2000 * camera.size)
    return Case(data, frames, settings={"optimizer": "adam", "batch_size": 64, "lr": 0.0005}, slack=10)


def train(
    case: Case, device: str, updates: int, checkpoint: Path, reference: bool = False, stop: bool = False
) -> Trained:
    """Resumes from `checkpoint` if it exists. With `stop`, it is interrupted halfway."""
    settings = Fitting.model_validate({"steps": updates, "accelerator": device, "model": case.model, **case.settings})
    losses: list[float] = []

    def on_losses(update: int, _: float, validation: float | None) -> None:
        if stop and update > updates // 2:
            raise KeyboardInterrupt
        losses.append(validation or np.nan)

    observer = Observer(on_losses, lambda *_: None, {updates // 2}, checkpoint, 0, Noise())
    job = Job(blueprint_for(settings, case.data.spaces), 0)
    if device == "cpu" and case.data.spaces.images and not reference:  # standing in for a GPU
        job = replace(job, mixed_precision=True)
    saved = read_checkpoint(checkpoint) if checkpoint.exists() else None
    start = time.perf_counter()
    policy = fit(case.data, job, range(updates), observer=observer, checkpoint=saved).policy
    return Trained(policy, losses, time.perf_counter() - start)


def reloaded_actions(policy: Imitator, case: Case, path: Path) -> np.ndarray:
    """In a process that sees no GPU."""
    policy.save(path)
    np.save(f"{path}.npy", case.sample)
    environment = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    subprocess.run([sys.executable, "-c", _RELOAD, path, case.model or ""], cwd=ROOT, env=environment, check=True)
    return np.load(f"{path}.actions.npy")


def check(name: str, case: Case, device: str, updates: int, folder: Path) -> bool:
    try:  # this also warms the device up
        train(case, device, updates, folder / "resumed.ckpt", stop=True)
    except KeyboardInterrupt:
        assert read_checkpoint(folder / "resumed.ckpt").updates == updates // 2
    resumed = train(case, device, updates, folder / "resumed.ckpt")
    whole = train(case, device, updates, folder / "whole.ckpt")
    on_cpu = train(case, "cpu", updates, folder / "cpu.ckpt", reference=True)
    actions = whole.policy(case.sample)
    # Rounding differs between devices, and training amplifies it, so the last losses agree less than the first.
    findings = {
        "last loss / first loss": (whole.losses[-1] / whole.losses[0], 0.2),
        "first loss against the CPU's": (abs(whole.losses[0] / on_cpu.losses[0] - 1), 0.02 * case.slack),
        "last loss against the CPU's": (abs(whole.losses[-1] / on_cpu.losses[-1] - 1), 0.25),
        "resumed actions, largest difference": (np.abs(resumed.policy(case.sample) - actions).max(), 1e-3 * case.slack),
        "reloaded actions, largest difference": (
            np.abs(reloaded_actions(whole.policy, case, folder / "policy") - actions).max(),
            1e-6,
        ),
    }
    speed = updates / whole.seconds
    cpu_speed = updates / on_cpu.seconds
    print(f"\n{name}: {speed:,.0f} updates/s on {device}, and {cpu_speed:,.0f} on one CPU thread")
    for what, (value, limit) in findings.items():
        print(f"  {what:<40}{value:>10.2g}  {'ok' if value <= limit else f'FAILED: the limit is {limit:g}'}")
    return all(value <= limit for value, limit in findings.values())


def main(accelerator: str = "cuda", updates: str = "2000") -> int:
    """`updates` is a multiple of 200, so that half of them is a whole number of Lightning's steps."""
    try:
        device = named_device(accelerator)
    except InputError:
        print(f"torch {torch.__version__} finds no {accelerator} device here, so nothing was checked.", file=sys.stderr)
        return 2
    print(f"torch {torch.__version__} on {torch.cuda.get_device_name() if device == 'cuda' else device}")
    cases = {
        "MLP": on_vectors(None),
        "own model": on_vectors("examples.residual:Residual"),
        "CNN in bfloat16": on_images(16 if device == "cpu" else 96),  # most CPUs only emulate bfloat16
    }
    passed = []
    for name, case in cases.items():
        with tempfile.TemporaryDirectory() as scratch, hidden_progress():
            passed.append(check(name, case, device, int(updates), Path(scratch)))
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
