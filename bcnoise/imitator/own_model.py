"""A user's own torch module, as a policy. torch is imported only when one is made."""

import hashlib
import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from bcnoise.core.checksums import with_checksum
from bcnoise.core.errors import InputError, RunError, describe
from bcnoise.core.files import Json, write_file
from bcnoise.core.objects import import_named, is_label, labelled_object
from bcnoise.core.policy import Memoryless
from bcnoise.core.spaces import Array, Images, Spaces
from bcnoise.imitator.scaling import Scaling
from bcnoise.imitator.trained import Trained

if TYPE_CHECKING:
    from torch import Tensor, nn

WEIGHTS = "model."  # starts their names in the file
_EXAMPLES = 16


@dataclass(frozen=True)
class OwnModel:
    name: str  # module:Class, or a label
    make: Any

    @classmethod
    def named(cls, name: str) -> Self:
        from torch import nn

        if not (is_label(name) or ":" in name):
            raise InputError(f"--model cannot be {name}: it should have the form module:Class.")
        make = labelled_object(name, "model") if is_label(name) else import_named(name, "model")
        if not callable(make) or isinstance(make, nn.Module):
            raise InputError(f"The model {name} should be a class, which is made as Class(inputs, outputs).")
        return cls(name, make)

    def build(self, spaces: Spaces, seed: int = 0) -> "nn.Module":
        """A new module in evaluation mode, which has shown that it maps observations to actions."""
        import torch

        inputs, outputs = spaces.sizes
        shapes = [{part.name: part.shape for part in spaces.images}] if spaces.images else []
        with (
            self.blamed(f"as {self.name}({', '.join(map(str, [inputs, outputs, *shapes]))})"),
            torch.random.fork_rng(devices=[]),
        ):
            torch.default_generator.manual_seed(seed)
            module = self.make(inputs, outputs, *shapes)
            if not isinstance(module, torch.nn.Module):
                raise TypeError("it is not a torch.nn.Module")
            with torch.no_grad():
                shape = tuple(
                    module.eval()(*as_arguments(*examples_for(spaces, 3))).shape
                )  # also gives lazy layers their size
            if shape != (3, outputs):
                raise ValueError(f"forward gives the shape {shape} for a batch of 3, and should give (3, {outputs})")
            if not all(isinstance(value, torch.Tensor) for value in module.state_dict().values()):
                raise TypeError("its state_dict holds more than tensors, and so cannot be saved as data")
        return module

    def check_repeatable(self, spaces: Spaces) -> None:
        """A saved policy is its class and its state_dict, so those alone must decide its actions."""
        import torch

        first = self.build(spaces, seed=0)
        second = self.build(spaces, seed=1)
        x = as_arguments(*examples_for(spaces, 8))
        with self.blamed("on a first batch"), torch.random.fork_rng(devices=[]), torch.no_grad():
            for parameter in first.parameters():  # a last layer of zeros would hide any difference
                parameter.add_(0.01 * torch.randn_like(parameter))
            second.load_state_dict(first.state_dict())
            once = first(*x)
            twice = first(*x)
            rebuilt = second(*x)
        if not torch.allclose(once, twice, atol=1e-6, equal_nan=True):
            raise InputError(
                f"The model {self.name} gives other actions each time in evaluation mode. Draw random numbers, and "
                "keep state, only while self.training is true."
            )
        if not torch.allclose(once, rebuilt, atol=1e-6, equal_nan=True):
            raise InputError(
                f"The model {self.name} has random values outside its state_dict, which would be lost when it is "
                "saved. Keep them with register_buffer, and keep layers in an nn.ModuleList."
            )

    @contextmanager
    def blamed(self, when: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if isinstance(error, InputError | RunError | OSError) or "memory" in describe(error).lower():
                raise
            raise InputError(f"The model {self.name} failed {when} ({describe(error)}).") from error


@dataclass(frozen=True, eq=False, repr=False)
class TorchPolicy(Memoryless, Trained):
    """Scale the observation, apply the module on the CPU, unscale and clip."""

    model: OwnModel
    weights: bytes  # safetensors, so that workers are sent plain data
    inputs: Scaling
    outputs: Scaling
    spaces: Spaces
    origin: Json = field(default_factory=dict)

    def __repr__(self) -> str:
        return f"TorchPolicy({self.model.name})"

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "module"}

    @cached_property
    def module(self) -> "nn.Module":
        import safetensors.torch

        module = self.model.build(self.spaces)
        with self.model.blamed("to take the saved weights, so its class may have changed"):
            module.load_state_dict(safetensors.torch.load(self.weights))
        return module

    def act(self, observations: Array) -> Array:
        return self.spaces.clip(self.outputs.undo(self.predict(self.inputs.apply(observations))))

    def predict(self, scaled: Array, stacks: Images | None = None) -> Array:
        import torch

        module = self.module
        threads = torch.get_num_threads()
        torch.set_num_threads(1)  # rounding can depend on their number
        try:
            with self.model.blamed("to act"), torch.no_grad():
                if stacks:  # they come a few at a time
                    return np.asarray(module(*as_arguments(scaled, stacks)).double().numpy())
                batches = torch.tensor(scaled, dtype=torch.float32).split(1024)
                return torch.cat([module(batch) for batch in batches]).double().numpy()
        finally:
            torch.set_num_threads(threads)

    def with_spaces(self, spaces: Spaces) -> Self:
        return replace(self, spaces=spaces)

    @property
    def fingerprint(self) -> str:
        digest = hashlib.sha256(json.dumps(self.spaces.to_json()).encode() + self.weights)
        for array in self._scalings().values():
            digest.update(array.tobytes())
        return digest.hexdigest()[:16]

    @property
    def parameters(self) -> int:
        return sum(parameter.numel() for parameter in self.module.parameters())

    def save(self, path: Path) -> None:
        self.write(path, {"format": 3 if self.spaces.whole else 2, "origin": self.origin}, {})

    def write(self, path: Path, record: Json, arrays: dict[str, Array]) -> None:
        """With a few examples of what it predicts, by which a changed class is noticed when it is loaded."""
        import safetensors.torch
        import torch

        x, stacks = examples_for(self.spaces, _EXAMPLES)
        arrays = arrays | self._scalings() | {"examples.inputs": x, "examples.outputs": self.predict(x, stacks)}
        tensors = {name: torch.tensor(array) for name, array in arrays.items()}
        tensors |= {WEIGHTS + name: tensor for name, tensor in safetensors.torch.load(self.weights).items()}
        record = record | {"model": self.model.name, "spaces": self.spaces.to_json()}
        write_file(path, with_checksum(safetensors.torch.save(tensors, {"bcnoise": json.dumps(record)})))

    def _scalings(self) -> dict[str, Array]:
        return self.inputs.tensors("inputs") | self.outputs.tensors("outputs")


def packed(state: "dict[str, Tensor]") -> bytes:
    """Copies, since safetensors refuses tensors that share memory, as tied weights do."""
    import safetensors.torch

    return safetensors.torch.save({name: tensor.detach().cpu().contiguous().clone() for name, tensor in state.items()})


def examples_for(spaces: Spaces, count: int) -> tuple[Array, Images]:
    """Inputs to try a model on. The images are not stored with its predictions, so they come from a formula."""
    stacks = {}
    for part in spaces.images:
        channels, height, width = part.shape
        ramp = np.arange(count * part.size).reshape(count, height, width, channels)
        stacks[part.name] = (ramp * 37 % 251).astype(np.uint8)
    return np.random.default_rng(0).standard_normal((count, spaces.observation_size), np.float32), stacks


def as_arguments(x: "Array | Tensor", stacks: "Mapping[str, Array | Tensor] | None") -> tuple[Any, ...]:
    """Those of `forward`. The stacks go from uint8 with the channels last to floats from 0 to 1 with them first."""
    import torch

    vectors = torch.as_tensor(x, dtype=torch.float32)
    if not stacks:
        return (vectors,)
    return vectors, {name: torch.as_tensor(stack).permute(0, 3, 1, 2) * (1 / 255) for name, stack in stacks.items()}
