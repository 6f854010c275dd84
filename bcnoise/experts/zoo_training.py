"""This module trains an agent with rl-zoo3 and its tuned settings."""

import argparse
import contextlib
from collections.abc import Callable, Iterator
from importlib.resources import files
from pathlib import Path
from typing import Any

import torch
import yaml
from rl_zoo3.exp_manager import ExperimentManager
from stable_baselines3.common.callbacks import BaseCallback, CheckpointCallback
from stable_baselines3.common.utils import set_random_seed

from bcnoise.config.settings import ExpertSettings
from bcnoise.core.errors import InputError, describe
from bcnoise.core.files import write_file
from bcnoise.core.notices import tell, warn
from bcnoise.core.progress import progress
from bcnoise.sim.environment import Environment
from bcnoise.sim.ids import family

_CHECKPOINTS = 20


class _Progress(BaseCallback):
    def __init__(self, advance: Callable[[int], None]) -> None:
        super().__init__()
        self._advance = advance
        self._shown = 0

    def _on_step(self) -> bool:
        self._advance(self.num_timesteps - self._shown)
        self._shown = self.num_timesteps
        return True


@contextlib.contextmanager
def _without_denormals() -> Iterator[None]:
    """Flush denormals to zero. Adam's averages for a dead ReLU decay below 1e-38, where Intel's processors are slow."""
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
    assert experiment is not None  # None only during a hyperparameter search
    model = experiment[0]
    every = max(manager.n_timesteps // (_CHECKPOINTS * model.n_envs), 1)
    with progress("Training the expert", manager.n_timesteps, "steps") as advance, _without_denormals():
        saver = CheckpointCallback(every, manager.save_path, save_vecnormalize=True)
        # Not manager.learn, which takes Ctrl-C for the end of training.
        model.learn(manager.n_timesteps, callback=[*manager.callbacks, saver, _Progress(advance)])
    with contextlib.redirect_stdout(None):
        manager.save_trained_model(model)
    if model.env is not None:
        model.env.close()
    run = Path(manager.save_path)
    saved = sorted(run.glob("rl_model_*_steps.zip"), key=lambda path: int(path.stem.split("_")[2]))
    return [*saved, run / f"{manager.env_name}.zip"]


def _tuned_settings(algo: str, env: Environment) -> dict[str, Any]:
    """Return the zoo's settings for the environment. It lists those of MuJoCo under earlier versions."""
    listed = yaml.safe_load((files("rl_zoo3") / "hyperparams" / f"{algo}.yml").read_bytes())
    versions = sorted(name for name in listed if env.well_known and family(name) == env.name)
    if env.registration.id in listed:
        return dict(listed[env.registration.id])
    if versions:
        tell(f"Using the {algo} settings that the zoo tuned for {versions[-1]}.")
        return dict(listed[versions[-1]])
    if "default" not in listed:
        raise InputError(f"rl-zoo3 has no {algo} settings for {env.id}. Choose another --algo.")
    warn(f"The zoo has no tuned {algo} settings for {env.id}: using its defaults.")
    return dict(listed["default"])


def _manager(settings: ExpertSettings, env: Environment, folder: Path) -> ExperimentManager:
    env_id = env.registration.id
    kwargs: dict[str, Any] = dict(env.kwargs)
    if settings.max_episode_steps:
        kwargs["max_episode_steps"] = settings.max_episode_steps
    tuned = _tuned_settings(settings.algo, env)
    changes: dict[str, Any] = {"env_wrapper": "gymnasium.wrappers.FlattenObservation"} if env.spaces.keyed else {}
    if env.parallel_episodes and env.parallel_episodes < tuned.get("n_envs", 1):
        changes["n_envs"] = env.parallel_episodes
        warn(f"The zoo's settings were tuned for {tuned['n_envs']} environments at once, not {changes['n_envs']}.")
    config = folder / "zoo.yml"
    write_file(config, yaml.safe_dump({env_id: tuned}))
    return ExperimentManager(
        argparse.Namespace(algo=settings.algo, env=env_id, seed=settings.seed, env_kwargs=env.kwargs or None),
        settings.algo,
        env_id,
        str(folder),
        n_timesteps=settings.timesteps or 0,
        eval_freq=-1,
        hyperparams=changes,
        config=str(config),
        env_kwargs=kwargs,
        seed=settings.seed,
        verbose=0,
        device="cpu",
    )
