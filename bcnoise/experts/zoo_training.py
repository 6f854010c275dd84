"""Train an agent with rl-zoo3 and its tuned settings."""

import argparse
import contextlib
import logging
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import torch
from rl_zoo3.exp_manager import ExperimentManager
from stable_baselines3.common.callbacks import BaseCallback, CheckpointCallback
from stable_baselines3.common.utils import set_random_seed

from bcnoise.envs import Environment
from bcnoise.errors import InputError, describe
from bcnoise.progress import progress
from bcnoise.settings import ExpertSettings

log = logging.getLogger(__name__)

_CHECKPOINTS = 20


class _Progress(BaseCallback):
    def __init__(self, advance: Callable[[int], None]) -> None:
        super().__init__()
        self._advance, self._shown = advance, 0

    def _on_step(self) -> bool:
        self._advance(self.num_timesteps - self._shown)
        self._shown = self.num_timesteps
        return True


@contextlib.contextmanager
def _without_denormals() -> Iterator[None]:
    """Adam's averages for a dead ReLU decay to below 1e-38, where Intel's processors compute slowly."""
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)


def train_agent(settings: ExpertSettings, env: Environment, folder: Path) -> list[Path]:
    """Write a zoo run under `folder` and return its checkpoints in order, the final agent last."""
    set_random_seed(settings.seed)
    torch.set_num_threads(1)
    with (folder / "zoo.log").open("w", encoding="utf-8") as file, contextlib.redirect_stdout(file):
        manager = _manager(settings, env, folder)
        try:
            experiment = manager.setup_experiment()
        except (AssertionError, ValueError) as error:
            raise InputError(f"rl-zoo3 cannot train {settings.algo} on {env.id} ({describe(error)}).") from error
    if "Using 'default' hyperparameters" in (folder / "zoo.log").read_text(encoding="utf-8"):
        log.warning("The zoo has no tuned %s settings for %s: using its defaults.", settings.algo, env.id)
    assert experiment is not None  # None only during a hyperparameter search
    model = experiment[0]
    every = max(manager.n_timesteps // (_CHECKPOINTS * model.n_envs), 1)
    with progress("Training the expert", manager.n_timesteps, "steps") as advance, _without_denormals():
        saver = CheckpointCallback(every, manager.save_path, save_vecnormalize=True)
        # Not manager.learn, which takes Ctrl-C for the end of training.
        model.learn(manager.n_timesteps, callback=[*manager.callbacks, saver, _Progress(advance)])
    with contextlib.redirect_stdout(None):
        manager.save_trained_model(model)
    run = Path(manager.save_path)
    saved = sorted(run.glob("rl_model_*_steps.zip"), key=lambda path: int(path.stem.split("_")[2]))
    return [*saved, run / f"{manager.env_name}.zip"]


def _manager(settings: ExpertSettings, env: Environment, folder: Path) -> ExperimentManager:
    env_id = env.registration.id
    kwargs: dict[str, Any] = dict(env.kwargs)
    if settings.max_episode_steps:
        kwargs["max_episode_steps"] = settings.max_episode_steps
    flatten = {"env_wrapper": "gymnasium.wrappers.FlattenObservation"} if env.spaces.keyed else None
    return ExperimentManager(
        argparse.Namespace(algo=settings.algo, env=env_id, seed=settings.seed, env_kwargs=env.kwargs or None),
        settings.algo,
        env_id,
        str(folder),
        n_timesteps=settings.timesteps or 0,
        eval_freq=-1,
        hyperparams=flatten,
        env_kwargs=kwargs,
        seed=settings.seed,
        verbose=0,
        device="cpu",
    )
