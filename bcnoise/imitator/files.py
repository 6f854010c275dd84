"""The policy file is one safetensors file, with a header of JSON that says what its tensors are."""

import json
from pathlib import Path

import numpy as np
import safetensors

from bcnoise import migrations
from bcnoise.core.checksums import verify_checksum, with_checksum
from bcnoise.core.errors import InputError, reading
from bcnoise.core.files import MAX_MODEL_BYTES, Json, check_file_size
from bcnoise.core.formats import POLICY_FILE
from bcnoise.core.policy import Scene
from bcnoise.core.spaces import Array, Spaces
from bcnoise.imitator.encoders import ENCODERS
from bcnoise.imitator.encoders.base import StoredEncoder
from bcnoise.imitator.familiarity import Familiarity
from bcnoise.imitator.heads import HEADS
from bcnoise.imitator.own_code import Confirmed, head_named
from bcnoise.imitator.policy import Imitator, actions_of
from bcnoise.imitator.scaling import Scaling
from bcnoise.imitator.shapes import NetworkShape
from bcnoise.imitator.windows import Window

_HEAD_EXAMPLES = "examples.head"


def policy_file_of(policy: Imitator) -> bytes:
    """Return the bytes of the policy's file, with their checksum."""
    header = {
        "format": POLICY_FILE.newest,
        "encoder": policy.encoder.name,
        **policy.encoder.describe(),
        "head": policy.head.name,
        "window": policy.window.to_json(),
        "spaces": policy.spaces.to_json(),
        "origin": policy.origin,
        "known_as": policy.known_as,
    }
    tensors = policy.scalings
    if policy.familiarity:
        header["familiarity"] = policy.familiarity.describe()
        tensors |= policy.familiarity.tensors()
    if policy.head.name not in HEADS:
        tensors[_HEAD_EXAMPLES] = _head_examples(policy)
    return with_checksum(policy.encoder.as_file(tensors, {"bcnoise": json.dumps(header)}))


def read_header(path: Path) -> Json:
    """Return the header as the file has it. Every format has the `origin`."""
    with reading(path, POLICY_FILE.what):
        check_file_size(path, MAX_MODEL_BYTES)
        with safetensors.safe_open(path, "numpy") as file:
            if "bcnoise" not in (file.metadata() or {}):
                raise ValueError("it is a safetensors file of another program")
            header: Json = json.loads(file.metadata()["bcnoise"])
        POLICY_FILE.check(path, header["format"])
        return header | {"origin": dict(header["origin"])}


def read_policy(path: Path, confirmed: Confirmed | None = None) -> Imitator:
    """Load a policy file. A class that it names is imported only if the user has `confirmed` that class."""
    header = read_header(path)
    with reading(path, POLICY_FILE.what), safetensors.safe_open(path, "numpy") as file:
        if not verify_checksum(path):
            migrations.check_policy_without_checksum(path, header, file.get_tensor)
        header, tensor = migrations.policy(path, header, file.get_tensor)
        header = (confirmed or Confirmed()).allow(path, header)
        spaces = Spaces.from_json(header["spaces"])
        window = Window.model_validate(header["window"])
        head = head_named(header["head"])
        stored = StoredEncoder(path, header, tensor, NetworkShape.of(spaces, window, head))
        policy = Imitator(
            ENCODERS[header["encoder"]].read(stored),
            Scaling(tensor("inputs.centre"), tensor("inputs.scale")),
            Scaling(tensor("outputs.centre"), tensor("outputs.scale")),
            spaces,
            window,
            head,
            header["origin"],
            header["known_as"],
            familiarity=Familiarity.read(header["familiarity"], tensor) if "familiarity" in header else None,
        )
        if head.name not in HEADS:
            _check_head(path, policy, tensor(_HEAD_EXAMPLES))
        _take_a_step(policy)
        return policy


def _head_examples(policy: Imitator) -> Array:
    """Return the head's actions for made-up outputs, by which a changed class is noticed when it is loaded."""

    def made_up(columns: int) -> Array:
        return np.sin(np.arange(4 * columns)).reshape(4, columns)

    noise = made_up(len(policy.outputs.scale))[::-1].copy() if policy.samples else None
    return np.ascontiguousarray(actions_of(policy.head, lambda *added: made_up(policy.shape.outputs), noise))


def _check_head(path: Path, policy: Imitator, expected: Array) -> None:
    found = _head_examples(policy)
    if found.shape != expected.shape or not np.allclose(found, expected, rtol=1e-3, atol=1e-3, equal_nan=True):
        raise InputError(
            f"The head {policy.head.name} does not act as it did when {path} was saved. "
            "Restore its class as it was then."
        )


def _take_a_step(policy: Imitator) -> None:
    """Act once, so that parts that do not fit each other raise an error here and not in the middle of an episode."""
    spaces = policy.spaces
    dense = policy.encoder.as_dense
    if dense and (dense.widths[0], dense.widths[-1]) != (policy.shape.inputs, policy.shape.outputs):
        raise ValueError(f"the network {dense!r} does not fit its observations and actions")
    blank = {part.name: np.zeros((1, *part.shape), np.uint8) for part in spaces.images}
    typical = policy.inputs.centre[None, : spaces.observation_size]
    acting = policy.for_task(policy.window.tasks[0]) if policy.window.tasks else policy
    acting.begin([0])(typical, np.zeros(1, int), Scene(blank))
    if policy.familiarity:
        frames = list(policy.prepared(blank).values())
        if not policy.familiarity.threshold > 0 or not np.isfinite(policy.familiarity.distances(typical, frames)):
            raise ValueError("its sample of the recordings is not finite")
