"""The actor in an rsl_rl checkpoint is read from its weights, without rsl_rl and without running anything."""

import re
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from bcnoise.core.errors import InputError, reading
from bcnoise.core.files import MAX_MODEL_BYTES, check_file_size, check_size, check_unpacked_size
from bcnoise.core.notices import tell, warn
from bcnoise.core.spaces import Array, Spaces
from bcnoise.experts.layered import Layered, cells_in
from bcnoise.experts.rsl_rl_settings import USUAL_FILES, SavedSettings, settings_beside
from bcnoise.experts.wiring import Wiring, reading_for
from bcnoise.imitator.activations import ACTIVATIONS
from bcnoise.imitator.encoders.dense import Dense, Linear
from bcnoise.imitator.policy import Imitator
from bcnoise.imitator.scaling import Scaling

_NETWORKS = ("actor", "student", "teacher")  # the first that a checkpoint has is the one that rsl_rl plays
_DEFAULT_ACTIVATION = "elu"
_OTHER_NAMES = {"crelu": "celu", "lrelu": "leakyrelu", "swish": "silu"}
_EPSILON = 0.01  # which the normaliser adds to the standard deviation
_EXPORT = "Export it to TorchScript or ONNX, and give that file."

# Up to version 3, all networks share one state dict. These are the places of each one's memory and, up to version 2,
# the entry of the checkpoint that has its normaliser.
_MEMORIES = {"actor": "memory_a", "student": "memory_s", "teacher": "memory_t"}
_NORMALISERS = {
    "actor": "obs_norm_state_dict",
    "student": "obs_norm_state_dict",
    "teacher": "privileged_obs_norm_state_dict",
}
_OF_ANY_NETWORK = re.compile(r"((actor|critic|student|teacher)(_obs_normalizer)?|memory_[acst])\..*")
_NOISE = ("std", "log_std", "distribution.std_param", "distribution.log_std_param")
_KNOWN = re.compile(
    r"mlp\.\d+\.(weight|bias)|rnn\.rnn\..*|obs_normalizer\.(_mean|_var|_std|count)|distribution\.range_(scale|offset)"
)


@dataclass(frozen=True)
class _Network:
    """A network has its weights under the names of version 4 and later, whichever version saved it."""

    name: str
    weights: dict[str, Array]
    is_modular: bool  # whether it was saved with those names, and so may have any distribution


def read_checkpoint(path: Path, spaces: Spaces, wiring: Wiring) -> Imitator | Layered:
    """Read a checkpoint as the policy that rsl_rl's `get_inference_policy` gives."""
    with reading(path, "an rsl_rl checkpoint"):
        network = _chosen(path, _load(path), wiring.output)
        weights = network.weights
        if unknown := [name for name in weights if not (_KNOWN.fullmatch(name) or name in _NOISE)]:
            raise InputError(f"{path} has weights that rsl_rl's MLP, LSTM and GRU lack, as {unknown[0]}. {_EXPORT}")
        layers = _layers(path, weights)
        cells = cells_in(weights, "rnn.rnn", str(path))
        saved = settings_beside(path, network.name, [len(biases) for _, biases in layers[:-1]])

        width = len(cells[0].from_input if cells else layers[0][0])
        own = reading_for([width], spaces, wiring.reads or _groups(path, saved, spaces), str(path)).spaces
        layers[-1] = _mean_of(path, layers[-1], network, saved, spaces.action_size)
        squashes = "distribution.range_scale" in weights
        dense = Dense(layers, _activation(path, saved), squash=squashes)
        inputs = _normaliser(weights, width)
        outputs = _action_range(weights, spaces.action_size) if squashes else Scaling.identity(spaces.action_size)
        if cells:
            return Layered(inputs, np.full(width, np.inf), cells, dense, outputs, own)
        return Imitator(dense, inputs, outputs, own)


def _load(path: Path) -> Mapping[str, Any]:
    import torch

    check_file_size(path, MAX_MODEL_BYTES)
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            check_unpacked_size(path, archive, MAX_MODEL_BYTES)
    try:
        checkpoint = torch.load(path, map_location="cpu", weights_only=True)
    except Exception as error:  # torch's message advises turning weights_only off
        raise InputError(
            f"{path} is damaged, or holds pickled objects beside its weights, which are never loaded. It should be "
            "a checkpoint of rsl_rl or a TorchScript file."
        ) from error
    return checkpoint if isinstance(checkpoint, Mapping) else {}


def _chosen(path: Path, checkpoint: Mapping[str, Any], asked: str | None) -> _Network:
    shared = checkpoint.get("model_state_dict", {})
    present = [name for name in _NETWORKS if f"{name}_state_dict" in checkpoint or f"{name}.0.weight" in shared]
    if not present:
        raise InputError(
            f"{path} is neither TorchScript nor a checkpoint of rsl_rl: it has no actor in an actor_state_dict or a "
            f"model_state_dict. {_EXPORT}"
        )
    if asked is not None and asked not in present:
        raise InputError(f"--expert-output {asked}: {path} has no such network. Choose among {', '.join(present)}.")
    name = asked or present[0]
    if asked is None and len(present) > 1:
        tell(f"{path} acts as its {name}, as in rsl_rl. --expert-output {present[1]} takes the other network.")
    is_modular = f"{name}_state_dict" in checkpoint
    tensors = checkpoint[f"{name}_state_dict"] if is_modular else _renamed(checkpoint, name)
    check_size(path, 4 * sum(tensor.numel() for tensor in tensors.values()), MAX_MODEL_BYTES)
    return _Network(name, {key: tensor.detach().float().numpy() for key, tensor in tensors.items()}, is_modular)


def _renamed(checkpoint: Mapping[str, Any], network: str) -> dict[str, Any]:
    """Take one network out of a shared state dict. What belongs to no known network is kept, to be refused."""
    places = {network: "mlp", f"{network}_obs_normalizer": "obs_normalizer", _MEMORIES[network]: "rnn"}
    tensors = {f"obs_normalizer.{key}": value for key, value in checkpoint.get(_NORMALISERS[network], {}).items()}
    for key, value in checkpoint["model_state_dict"].items():
        place, _, rest = key.partition(".")
        if place in places:
            tensors[f"{places[place]}.{rest}"] = value
        elif not _OF_ANY_NETWORK.fullmatch(key):
            tensors[key] = value
    return tensors


def _layers(path: Path, weights: Mapping[str, Array]) -> list[Linear]:
    """Return the linear layers, which must alternate with activations."""
    places = {name.rpartition(".")[0] for name in weights if name.startswith("mlp.")}
    expected = [f"mlp.{2 * number}" for number in range(len(places))]
    if not places or places != set(expected) or any(weights[f"{place}.weight"].ndim != 2 for place in places):
        raise InputError(f"{path} has layers other than linear ones and activations. {_EXPORT}")
    return [(weights[f"{place}.weight"].T, weights[f"{place}.bias"]) for place in expected]


def _groups(path: Path, saved: SavedSettings | None, spaces: Spaces) -> tuple[str, ...]:
    """Return the observation groups that the run's settings name, if the observation has such keys."""
    if saved is None or not spaces.keyed:
        return ()
    keys = {part.keys[0] for part in spaces.parts}
    missing = [group for group in saved.groups if group not in keys]
    if missing and (len(saved.groups) > 1 or "policy" in keys):
        raise InputError(
            f"{saved.path} says that {path} reads {', '.join(saved.groups)}, and the observation has no {missing[0]}. "
            f"Name its keys among {', '.join(spaces.names)} with --expert-reads."
        )
    return () if missing else saved.groups  # another simulator may have its own name for the one group


def _mean_of(path: Path, last: Linear, network: _Network, saved: SavedSettings | None, actions: int) -> Linear:
    """Return the part of the last layer that gives the mean. Some actors also predict the standard deviation."""
    matrix, biases = last
    distribution = saved.distribution if saved else None
    if distribution and not distribution.endswith("GaussianDistribution"):
        raise InputError(f"{path} has a {distribution}, and only Gaussian ones are read from a checkpoint. {_EXPORT}")
    squashes = "distribution.range_scale" in network.weights
    has_fixed_noise = any(name in network.weights for name in _NOISE)
    has_two_halves = squashes or distribution == "HeteroscedasticGaussianDistribution"
    if network.name == "actor" and not (has_fixed_noise or has_two_halves):
        if network.is_modular and distribution is None:
            raise InputError(
                f"{path} does not record its distribution, on which the meaning of its outputs depends. Put the run's "
                f"settings in {path.parent / USUAL_FILES[0]}, or export it to TorchScript or ONNX."
            )
        has_two_halves = not network.is_modular
    own = len(biases) // 2 if has_two_halves else len(biases)
    if own != actions:
        raise InputError(f"{path} has {own} actions, and {actions} are needed. It belongs to another environment.")
    return matrix[:, :own], biases[:own]


def _activation(path: Path, saved: SavedSettings | None) -> str:
    if saved is None:
        warn(
            f"{path} does not record its activation, and no settings of its run lie beside it. It is run with "
            f"{_DEFAULT_ACTIVATION}, which is rsl_rl's default. If it had another, its actions are wrong: write "
            f'"policy: {{activation: NAME}}" in {path.parent / USUAL_FILES[1]}.'
        )
        return _DEFAULT_ACTIVATION
    name = _OTHER_NAMES.get(saved.activation, saved.activation)
    if name not in ACTIVATIONS:
        raise InputError(f"{saved.path} gives {path} the activation {saved.activation}, which is unknown. {_EXPORT}")
    return name


def _normaliser(weights: Mapping[str, Array], width: int) -> Scaling:
    if "obs_normalizer._mean" not in weights:
        return Scaling.identity(width)
    centre = weights["obs_normalizer._mean"].ravel()
    scale = weights["obs_normalizer._std"].ravel() + np.float32(_EPSILON)
    return Scaling(centre.astype(float), scale.astype(float))


def _action_range(weights: Mapping[str, Array], actions: int) -> Scaling:
    ones = np.ones(actions)
    return Scaling(ones * weights["distribution.range_offset"], ones * weights["distribution.range_scale"])
