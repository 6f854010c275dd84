"""Updates per second on a 2×256 ReLU network with batches of 256. With --gpu, on CUDA and without the peers."""

import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import nn

from bcnoise.config.settings import Fitting
from bcnoise.core.episodes import Episode
from bcnoise.core.progress import hidden_progress
from bcnoise.core.spaces import Spaces
from bcnoise.imitator.blueprint import Blueprint
from bcnoise.training.data import TrainingData
from bcnoise.training.devices import named_device
from bcnoise.training.fit import fit
from bcnoise.training.job import Job
from benchmarks.measuring import interleaved, peer, ratio, seconds

OBSERVATIONS = np.random.default_rng(0).standard_normal((50_000, 8), np.float32)


def ours(device: str, count: int) -> float:
    """The whole of `fit`, with the start of Lightning."""
    episodes = [Episode(x, np.tanh(x[:, :2])) for x in np.split(OBSERVATIONS, 200)]
    data = TrainingData(episodes, len(episodes), Spaces.unbounded(8, 2), 0, 2**30)
    settings = Fitting.model_validate(
        {
            "steps": count,
            "hidden": (256, 256),
            "activation": "relu",
            "accelerator": device,
            "optimizer": "adam",
            "select": "last",
        }
    )
    return count / seconds(lambda: fit(data, Job(Blueprint(settings, data.spaces), 0), range(count)))


def bare(device: str, count: int) -> float:
    model = nn.Sequential(nn.Linear(8, 256), nn.ReLU(), nn.Linear(256, 256), nn.ReLU(), nn.Linear(256, 2)).to(device)
    adam = torch.optim.Adam(model.parameters(), 3e-3, fused=True)
    x = torch.from_numpy(OBSERVATIONS).to(device)
    y = x[:, :2].tanh()

    def loop() -> float:
        for batch in torch.randint(len(x), (count, 256), device=device):
            loss = nn.functional.mse_loss(model(x[batch]), y[batch])
            adam.zero_grad()
            loss.backward()
            adam.step()
        return loss.item()  # waits for the device

    return count / seconds(loop)


def main() -> None:
    device = "cuda" if "--gpu" in sys.argv else "cpu"
    named_device(device)
    torch.set_num_threads(1)
    count, peers = (20_000, []) if device == "cuda" else (2000, ["imitation", "d3rlpy"])
    with tempfile.TemporaryDirectory() as scratch, hidden_progress():
        for warm_up in (ours, bare):
            warm_up(device, 20)
        contenders = {"bcnoise": partial(ours, device, count), "bare loop": partial(bare, device, count)}
        contenders |= {name: partial(peer, name, Path(scratch), "updates", count=count // 2) for name in peers}
        medians = interleaved(f"Training on {device}", "updates/s", contenders)
    for other in ("bare loop", *peers):
        ratio(medians, "bcnoise", other)


if __name__ == "__main__":
    main()
