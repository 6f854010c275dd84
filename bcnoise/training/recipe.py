"""What is trained: the torch module for a view of the data, and the policy that its weights become."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from lightning.pytorch import Callback
from torch import nn

from bcnoise.config.settings import Fitting
from bcnoise.core.errors import InputError, RunError
from bcnoise.core.seeds import derive_seed
from bcnoise.core.spaces import Spaces
from bcnoise.imitator.cnn_module import CNNModel, Encoder
from bcnoise.imitator.files import Network
from bcnoise.imitator.loss import Batch, loss_of
from bcnoise.imitator.mlp import MLP
from bcnoise.imitator.mlp_module import MLPModel, initial_layers
from bcnoise.imitator.own_model import OwnModel, TorchPolicy, as_arguments, examples_for, packed
from bcnoise.imitator.scaling import Scaling
from bcnoise.imitator.windowed import Windowed, spaces_of_core
from bcnoise.imitator.windows import Window
from bcnoise.training.data import TrainingData
from bcnoise.training.frames import Film
from bcnoise.training.view import View

_SAMPLED_EPISODES = 16
_SAMPLED_FRAMES = 64


@dataclass(frozen=True)
class Recipe:
    """What is trained, and how."""

    settings: Fitting
    seed: int
    model: OwnModel | None = None  # if None, the built-in MLP or CNN
    callbacks: Sequence[Callback] = ()
    window: Window = Window()  # noqa: RUF009
    confined: bool = False  # whether actions with no limit are kept near the labels' range
    mixed_precision: bool | None = None  # if None, only for images on a GPU that has bfloat16


def checked_model(name: str | None, view: View) -> OwnModel | None:
    """The user's model, refused before any long work if it cannot be made or trained."""
    if name is None:
        return None
    model = OwnModel.named(name)
    spaces = spaces_of_core(view.window, view.spaces)
    model.check_repeatable(spaces)
    module = model.build(spaces).train()
    labels = torch.zeros(4, spaces.action_size)
    observations = torch.linspace(-1, 1, 4)[:, None].repeat(1, spaces.observation_size)
    images = {camera: torch.from_numpy(stacks) for camera, stacks in examples_for(spaces, 4)[1].items()}
    if isinstance(getattr(module, "loss", None), nn.Module):
        raise InputError(
            f"The model {name} has a module named loss, which would not be used. Rename it, and to train with it, "
            "call it from a method loss(x, targets)."
        )
    with model.blamed("on a first batch"), torch.random.fork_rng(devices=[]):
        loss_of(module, Batch(observations, labels, labels, images=images)).backward()
    return model


def new_module(data: TrainingData, recipe: Recipe) -> nn.Module:
    spaces = spaces_of_core(data.window, data.spaces)
    seed = derive_seed(recipe.seed, "weights", 0)
    if recipe.model is not None:
        return recipe.model.build(spaces, seed)
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        encoders = {name: Encoder(sample) for name, sample in _sample_of_stacks(data).items()}
    inputs = spaces.observation_size + sum(encoder.features for encoder in encoders.values())
    layers = initial_layers([inputs, *recipe.settings.hidden, spaces.action_size], recipe.seed)
    mlp = MLPModel(layers, recipe.settings.activation)
    return CNNModel(encoders, mlp) if encoders else mlp


def _sample_of_stacks(data: TrainingData) -> dict[str, torch.Tensor]:
    if not data.spaces.images:
        return {}
    episodes = list(data.episodes_of(0))[:_SAMPLED_EPISODES]
    film = Film.of(episodes, data.spaces.images, data.window, sum(map(len, episodes)) // _SAMPLED_FRAMES + 1)
    return dict(as_arguments(np.zeros(0), film.stacks(torch.arange(len(film.past))))[1])


def policy_of(module: nn.Module, data: TrainingData, recipe: Recipe) -> Network:
    """With no window and no images, the network is a policy by itself, in a file that earlier releases open."""
    if not all(parameter.isfinite().all() for parameter in module.parameters()):
        raise RunError("Training diverged: the weights are not finite. Lower --lr.")
    spaces = data.confined_spaces() if recipe.confined else data.spaces
    facts = data.facts.to_json()
    if data.window.plain and not spaces.images:
        return replace(_network(module, recipe, spaces, data.inputs, data.outputs), origin=facts)
    of_core = spaces_of_core(data.window, spaces)
    encoders = {}
    if isinstance(module, CNNModel):
        encoders = {name: encoder.layers() for name, encoder in module.encoders.items()}
        features = sum(encoder.features for encoder in module.encoders.values())
        module = module.mlp
        of_core = Spaces.unbounded(features + of_core.observation_size, of_core.action_size)
    core = _network(module, recipe, of_core, *map(Scaling.identity, of_core.sizes))
    return Windowed(core, data.window, data.inputs, data.outputs, spaces, encoders, facts)


def _network(module: nn.Module, recipe: Recipe, spaces: Spaces, inputs: Scaling, outputs: Scaling) -> MLP | TorchPolicy:
    if recipe.model is not None:
        return TorchPolicy(recipe.model, packed(module.state_dict()), inputs, outputs, spaces)
    assert isinstance(module, MLPModel)
    return MLP(module.layers(), recipe.settings.activation, inputs, outputs, spaces)
