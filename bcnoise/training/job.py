"""A job is what one fit trains. It makes the torch module, and the policy that the module's weights become."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from lightning.pytorch import Callback
from torch import nn

from bcnoise.config.settings import Fitting
from bcnoise.core.errors import RunError
from bcnoise.imitator.blueprint import Blueprint
from bcnoise.imitator.policy import Imitator
from bcnoise.imitator.shapes import as_tensors
from bcnoise.training.data import TrainingData
from bcnoise.training.frames import Film

_SAMPLED_EPISODES = 16
_SAMPLED_FRAMES = 64


@dataclass(frozen=True)
class Job:
    """A job holds what stays the same through all of a run's rounds."""

    blueprint: Blueprint
    seed: int
    callbacks: Sequence[Callback] = ()
    confined: bool = False  # whether actions with no limit are kept near the labels' range
    mixed_precision: bool | None = None  # if None, only for images on a GPU that has bfloat16
    cores: int = 1  # that may compute a pretrained encoder's features

    @property
    def settings(self) -> Fitting:
        return self.blueprint.settings

    def new_module(self, data: TrainingData) -> nn.Module:
        return self.blueprint.encoder.new_module(self.blueprint, self.seed, _sample_of_stacks(data))

    def policy_of(self, module: nn.Module, data: TrainingData) -> Imitator:
        if not all(parameter.isfinite().all() for parameter in module.parameters()):
            raise RunError("Training diverged: the weights are not finite. Lower --lr.")
        blueprint = self.blueprint
        encoder = blueprint.encoder.of_module(module, blueprint)
        origin = data.facts.to_json()
        policy = Imitator(encoder, data.inputs, data.outputs, data.spaces, blueprint.window, blueprint.head, origin)
        policy = replace(policy, familiarity=blueprint.familiarity)
        return policy.confined_to(data.confined_spaces()) if self.confined else policy


def _sample_of_stacks(data: TrainingData) -> dict[str, torch.Tensor]:
    if not data.spaces.images:
        return {}
    episodes = list(data.episodes_of(0))[:_SAMPLED_EPISODES]
    film = Film.of(episodes, data.spaces.images, data.window, sum(map(len, episodes)) // _SAMPLED_FRAMES + 1)
    return as_tensors(film.stacks(torch.arange(len(film.past))))
