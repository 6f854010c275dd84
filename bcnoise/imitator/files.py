"""Read the policy file.

Format 1 holds an MLP, and format 2 the weights and the name of a user's own model. Format 3 holds either, with a
window around it or a choice of columns before it.
"""

import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import safetensors

from bcnoise.core.checksums import verify_checksum
from bcnoise.core.errors import InputError, UnconfirmedCodeError, reading
from bcnoise.core.files import MAX_MODEL_BYTES, Json, check_file_size
from bcnoise.core.formats import POLICY_FILE
from bcnoise.core.objects import is_label, labelled_object, short_name
from bcnoise.core.policy import Scene
from bcnoise.core.spaces import Spaces
from bcnoise.imitator.convolutions import Convolution
from bcnoise.imitator.mlp import MLP
from bcnoise.imitator.own_model import WEIGHTS, OwnModel, TorchPolicy, examples_for, packed
from bcnoise.imitator.scaling import Scaling
from bcnoise.imitator.windowed import Windowed
from bcnoise.imitator.windows import Window

Network = MLP | TorchPolicy | Windowed  # what training gives, and a policy file holds

_ZEROED_WEIGHTS = 4


def read_header(path: Path) -> Json:
    with reading(path, POLICY_FILE.what):
        check_file_size(path, MAX_MODEL_BYTES)
        with safetensors.safe_open(path, "numpy") as file:
            if "bcnoise" not in (file.metadata() or {}):
                raise ValueError("it is a safetensors file of another program")
            record: Json = json.loads(file.metadata()["bcnoise"])
        POLICY_FILE.check(path, record["format"])
        return record | {"origin": dict(record["origin"])}


def read_policy(path: Path, models: Sequence[str] = ()) -> Network:
    """`models` are the classes that the user has named. The name in the file is never imported."""
    record = read_header(path)
    with reading(path, POLICY_FILE.what), safetensors.safe_open(path, "numpy") as file:
        has_checksum = verify_checksum(path)
        core: MLP | TorchPolicy
        if "model" in record:
            core = _read_own_model(path, record, _confirmed(path, str(record["model"]), models))
        else:
            core = _read_mlp(record, file.get_tensor)
            if not has_checksum:
                _check_its_end(path, core)
        return _read_windowed(core, record["windowed"], file.get_tensor) if "windowed" in record else core


def _check_its_end(path: Path, policy: MLP) -> None:
    """The last layer's weights end the file, and training never leaves several of those at exactly zero."""
    weights, _ = policy.layers[-1]
    if policy.origin.get("train") and not weights.ravel()[-_ZEROED_WEIGHTS:].any():
        raise InputError(f"{path} is damaged: it ends in zeros, as after an interrupted copy. Copy it again.")


def _read_mlp(record: Json, get: Any) -> MLP:
    return MLP(
        [(get(f"layers.{n}.weights"), get(f"layers.{n}.biases")) for n in range(record["layers"])],
        record["activation"],
        *_scalings(get),
        Spaces.from_json(record["spaces"]),
        record["input_limit"],
        record["output_limit"],
        bool(record["squash"]),
        record["origin"],
    )


def _read_windowed(core: MLP | TorchPolicy, record: Json, get: Any) -> Windowed:
    encoders = {
        name: [
            Convolution(get(f"encoders.{camera}.{n}.weights"), get(f"encoders.{camera}.{n}.biases"), int(stride))
            for n, stride in enumerate(strides)
        ]
        for camera, (name, strides) in enumerate(record["strides"].items())
    }
    window = Window.model_validate(record["window"])
    spaces = Spaces.from_json(record["spaces"])
    scalings = _scalings(lambda name: get(f"window.{name}"))
    policy = Windowed(replace(core, origin={}), window, *scalings, spaces, encoders, core.origin)
    blank = {part.name: np.zeros((1, *part.shape), np.uint8) for part in spaces.images}
    first = policy.begin([0])(np.zeros((1, spaces.observation_size)), np.zeros(1, int), Scene(blank))
    if not np.isfinite(first).all():  # parts that do not fit each other have raised by now
        raise ValueError("the weights or the normalisation are not finite")
    return policy


def _scalings(get: Any) -> tuple[Scaling, Scaling]:
    inputs, outputs = (Scaling(get(f"{name}.centre"), get(f"{name}.scale")) for name in ("inputs", "outputs"))
    return inputs, outputs


def _confirmed(path: Path, stored: str, models: Sequence[str]) -> OwnModel:
    """A class may have moved to another module, so one of the same name will do."""
    namesakes = [name for name in models if short_name(name) == short_name(stored)]
    if namesakes:
        return OwnModel.named(stored if stored in namesakes else namesakes[0])
    if is_label(stored):
        labelled_object(stored, "model")  # says that it cannot be rebuilt
    raise UnconfirmedCodeError(path, ["--model", *models, stored])


def _read_own_model(path: Path, record: Json, model: OwnModel) -> TorchPolicy:
    import safetensors.torch

    tensors = safetensors.torch.load_file(path)
    state = {name.removeprefix(WEIGHTS): tensor for name, tensor in tensors.items() if name.startswith(WEIGHTS)}
    scalings = _scalings(lambda name: tensors[name].numpy())
    policy = TorchPolicy(model, packed(state), *scalings, Spaces.from_json(record["spaces"]), record["origin"])
    examples = tensors["examples.inputs"].numpy()
    predicted = policy.predict(examples, examples_for(policy.spaces, len(examples))[1])
    if not np.allclose(predicted, tensors["examples.outputs"].numpy(), rtol=1e-3, atol=1e-3):
        raise InputError(
            f"With the weights in {path}, the model {model.name} does not predict what it did when they were saved. "
            "Restore its class as it was then."
        )
    return policy
