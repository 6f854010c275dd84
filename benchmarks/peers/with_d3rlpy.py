"""d3rlpy's side of the benchmarks."""

import time
from typing import Any

import d3rlpy
import gymnasium
import numpy as np
from jobs import numpy_expert, random_table, save_imitator, serve


def _learner(observations: Any, actions: Any, ends: Any, width: int) -> tuple[Any, Any]:
    dataset = d3rlpy.dataset.MDPDataset(observations, actions, np.zeros(len(ends)), ends)
    encoder = d3rlpy.models.VectorEncoderFactory([width, width])
    learner = d3rlpy.algos.BCConfig(batch_size=256, learning_rate=3e-3, encoder_factory=encoder).create("cpu:0")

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


def cloning(episodes: int, count: int) -> dict[str, object]:
    """d3rlpy runs no outside expert, so a plain loop collects."""
    env, expert, rows = gymnasium.make("LunarLanderContinuous-v3"), numpy_expert(), []
    for seed in range(episodes):
        observation, ended = env.reset(seed=seed)[0], False
        while not ended:
            following, _, terminated, truncated, _ = env.step(action := expert(observation))
            rows.append((observation, action, ended := terminated or truncated))
            observation = following
    observations, actions, ends = map(np.array, zip(*rows, strict=True))
    learner, fit = _learner(observations, actions, ends, 128)
    fit(count)
    save_imitator(learner.impl.modules.imitator)
    return {"activation": "relu", "squash": True}


d3rlpy.seed(0)
serve(updates, cloning)
