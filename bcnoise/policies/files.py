"""Read the policy file. Format 1 holds an MLP, and format 2 the weights and the name of a user's own model."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import safetensors

from bcnoise.core.errors import InputError, UnconfirmedCodeError, reading
from bcnoise.core.files import MAX_MODEL_BYTES, Json, check_file_size
from bcnoise.core.formats import POLICY_FILE
from bcnoise.core.objects import is_label, labelled_object, short_name
from bcnoise.core.spaces import Spaces
from bcnoise.policies.mlp import MLP
from bcnoise.policies.own_model import WEIGHTS, OwnModel, TorchPolicy, packed
from bcnoise.policies.scaling import Scaling

Network = MLP | TorchPolicy  # what training gives, and a policy file holds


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
    with reading(path, POLICY_FILE.what):
        if "model" in record:
            return _read_own_model(path, record, _confirmed(path, str(record["model"]), models))
        with safetensors.safe_open(path, "numpy") as file:
            get = file.get_tensor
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
    predicted = policy.predict(tensors["examples.inputs"].numpy())
    if not np.allclose(predicted, tensors["examples.outputs"].numpy(), rtol=1e-3, atol=1e-3):
        raise InputError(
            f"With the weights in {path}, the model {model.name} does not predict what it did when they were saved. "
            "Restore its class as it was then."
        )
    return policy
