"""d3rlpy's side of the benchmarks."""

import time
from typing import Any

import d3rlpy
import gymnasium
import numpy as np
from jobs import numpy_expert, random_table, save_imitator, serve


def _learner(observations: Any, actions: Any, ends: Any, width: int, **options: Any) -> tuple[Any, Any]:
    dataset = d3rlpy.dataset.MDPDataset(observations, actions, np.zeros(len(ends)), ends)
    encoder = d3rlpy.models.VectorEncoderFactory([width, width])
    config = d3rlpy.algos.BCConfig(batch_size=256, encoder_factory=encoder, **{"learning_rate": 3e-3} | options)
    learner = config.create("cpu:0")

    def fit(count: int) -> None:
        silent = d3rlpy.logging.NoopAdapterFactory()
        learner.fit(dataset, count, n_steps_per_epoch=count, logger_adapter=silent, show_progress=False)

    return learner, fit


def updates(count: int) -> float:
    observations, actions = random_table()
    _, fit = _learner(observations, actions, np.arange(len(actions)) % 250 == 249, 256)
    fit(20)
    start = time.perf_counter()
    fit(count)
    return count / (time.perf_counter() - start)


def cloning(env_id: str, seed: int, episodes: int, steps: int, width: int = 128, lr: float = 3e-3) -> dict[str, object]:
    """d3rlpy runs no outside expert, so a plain loop collects. It has a scaler and a cosine schedule of its own."""
    d3rlpy.seed(seed)
    env = gymnasium.make(env_id)
    expert = numpy_expert()
    rows = []
    for number in range(episodes):
        observation = env.reset(seed=1000 * seed + number)[0]
        ended = False
        while not ended:
            following, _, terminated, truncated, _ = env.step(action := expert(observation))
            rows.append((np.float32(observation), action, ended := terminated or truncated))
            observation = following
    observations, actions, ends = map(np.array, zip(*rows, strict=True))
    mean = observations.mean(axis=0)
    spread = observations.std(axis=0)
    scaler = d3rlpy.preprocessing.StandardObservationScaler(mean, spread)
    adam = d3rlpy.optimizers.AdamFactory(lr_scheduler_factory=d3rlpy.optimizers.CosineAnnealingLRFactory(steps))
    learner, fit = _learner(
        observations, actions, ends, width, learning_rate=lr, observation_scaler=scaler, optim_factory=adam
    )
    fit(steps)
    save_imitator(learner.impl.modules.imitator)
    return {"activation": "relu", "squash": True, "mean": mean.tolist(), "spread": (spread + scaler.eps).tolist()}


serve(updates, cloning)
