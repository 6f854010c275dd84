"""Steps per second of `collect`, writing included, against bare `env.step`, two workers, EnvPool and imitation."""

import contextlib
import tempfile
import time
from functools import partial
from pathlib import Path

import gymnasium

import bcnoise
from bcnoise.core.progress import hidden_progress
from bcnoise.datasets.store import Dataset
from benchmarks.measuring import LANDER, interleaved, peer, ratio, seconds

WALKER = "BipedalWalker-v3"


def collect(env: str, episodes: int, workers: int = 1, engine: str = "gymnasium") -> float:
    start = time.perf_counter()
    result = bcnoise.collect(env=env, episodes=episodes, workers=workers, engine=engine)
    return float(result["steps"] / (time.perf_counter() - start))


def bare(env_id: str, episodes: Dataset) -> float:
    """The same steps, since their cost depends on the contacts. Making and resetting are not timed."""
    total = 0.0
    for episode in episodes:
        env = gymnasium.make(env_id)
        env.reset(seed=episode.seed)
        assert episode.executed is not None
        total += seconds(partial(list, map(env.step, episode.executed)))
    return sum(map(len, episodes)) / total


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch), hidden_progress():
        recorded = {
            env: bcnoise.load_dataset(bcnoise.collect(env=env, episodes=episodes)["path"])
            for env, episodes in ((LANDER, 200), (WALKER, 25))
        }
        collect(LANDER, 1, engine="envpool")
        for env, episodes in recorded.items():
            contenders = {"one worker": partial(collect, env, len(episodes)), "env.step": partial(bare, env, episodes)}
            if env == LANDER:
                contenders["two workers"] = partial(collect, env, 200, 2)
                contenders["envpool"] = partial(collect, env, 200, engine="envpool")
                contenders["imitation"] = partial(peer, "imitation", Path(scratch), "collection", episodes=200)
            else:
                contenders["two workers"] = partial(collect, env, 50, 2)
            medians = interleaved(f"Collecting {env}", "steps/s", contenders)
            ratio(medians, "one worker", "env.step")
            ratio(medians, "two workers", "one worker")
            if env == LANDER:
                ratio(medians, "envpool", "imitation")


if __name__ == "__main__":
    main()
