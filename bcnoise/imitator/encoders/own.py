"""A user's own torch module is an encoder like any other. torch is imported only when one is made."""

from __future__ import annotations

import copy
from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from bcnoise.core.errors import InputError
from bcnoise.core.files import Json
from bcnoise.core.objects import is_label, object_named
from bcnoise.core.seeds import derive_seed
from bcnoise.core.spaces import Array, Images
from bcnoise.imitator.encoders.base import Encoder, StoredEncoder, seeded_torch
from bcnoise.imitator.heads.base import Predict
from bcnoise.imitator.own_code import blaming
from bcnoise.imitator.shapes import NetworkShape, as_tensors

if TYPE_CHECKING:
    from torch import Tensor, nn

    from bcnoise.imitator.blueprint import Blueprint

_WEIGHTS = "model."  # starts their names in the file
_EXAMPLES = 16
_ROWS_AT_ONCE = 1024


@dataclass(frozen=True)
class OwnModel:
    """A user's own model is the class that --model names, with the arguments of --model-kwargs."""

    name: str  # module:Class, or a label
    make: Any
    kwargs: Json

    @classmethod
    def named(cls, name: str, kwargs: Json) -> Self:
        from torch import nn

        if not (is_label(name) or ":" in name):
            raise InputError(f"--model cannot be {name}: it should have the form module:Class.")
        make = object_named(name, "model")
        if not callable(make) or isinstance(make, nn.Module):
            raise InputError(f"The model {name} should be a class, which is made as Class(inputs, outputs).")
        return cls(name, make, kwargs)

    @property
    def takes_sequence(self) -> bool:
        """Say whether the class asks, by an attribute of this name, for a history with an axis for the steps."""
        return bool(getattr(self.make, "takes_sequence", False))

    def build(self, shape: NetworkShape, seed: int = 0) -> nn.Module:
        """Make a module in evaluation mode, which has shown that it maps a batch of inputs to outputs."""
        import torch

        steps = 1 if shape.window.sequence else shape.window.history
        arguments: list[Any] = [steps * shape.columns + shape.added, shape.outputs]
        if shape.frames:
            arguments.append({name: (steps * c, h, w) for name, (h, w, c) in shape.frames.items()})
        written = [*map(str, arguments), *(f"{key}={value!r}" for key, value in self.kwargs.items())]
        with self.blamed(f"as {self.name}({', '.join(written)})"), seeded_torch(seed):
            module = self.make(*arguments, **copy.deepcopy(self.kwargs))
            if not isinstance(module, torch.nn.Module):
                raise TypeError("it is not a torch.nn.Module")
            with torch.no_grad():  # this pass also gives lazy layers their size
                found = tuple(module.eval()(*_arguments(shape, *shape.examples(3))).shape)
            if found != (3, shape.outputs):
                raise ValueError(
                    f"forward gives the shape {found} for a batch of 3, and should give (3, {shape.outputs})"
                )
            if not all(isinstance(value, torch.Tensor) for value in module.state_dict().values()):
                raise TypeError("its state_dict holds more than tensors, and so cannot be saved as data")
        return module

    def blamed(self, when: str) -> AbstractContextManager[None]:
        return blaming(f"The model {self.name}", when)


@dataclass(frozen=True, eq=False, repr=False)
class OwnEncoder(Encoder):
    """The encoder of a user's model acts through its torch module, on the CPU and in evaluation mode."""

    name = "own"

    model: OwnModel
    shape: NetworkShape
    weights: bytes  # safetensors, so that workers are sent plain data

    def __repr__(self) -> str:
        return self.model.name

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_module"}

    @cached_property
    def _module(self) -> nn.Module:
        import safetensors.torch

        module = self.model.build(self.shape)
        with self.blamed("to take the saved weights, so its class may have changed"):
            module.load_state_dict(safetensors.torch.load(self.weights))
        return module

    def as_module(self) -> nn.Module:
        return self._module

    def predictor(self, features: Array, stacks: Images) -> Predict:
        return lambda *added: self._predict(np.hstack([features, *added]), stacks)

    def _predict(self, x: Array, stacks: Images) -> Array:
        import torch

        module = self._module
        threads = torch.get_num_threads()
        torch.set_num_threads(1)  # rounding can depend on their number
        try:
            with self.blamed("to act"), torch.no_grad():
                # Rows with images come a few at a time as it is.
                batches = [x] if stacks else np.split(x, range(_ROWS_AT_ONCE, len(x), _ROWS_AT_ONCE))
                outputs = [module(*_arguments(self.shape, batch, stacks)) for batch in batches]
                return torch.cat(outputs).double().numpy()
        finally:
            torch.set_num_threads(threads)

    @property
    def parameters(self) -> int:
        return sum(parameter.numel() for parameter in self._module.parameters())

    def blamed(self, when: str) -> AbstractContextManager[None]:
        return self.model.blamed(when)

    @classmethod
    def suits(cls, blueprint: Blueprint) -> bool:
        return blueprint.model is not None

    @classmethod
    def check(cls, blueprint: Blueprint) -> None:
        """Refuse a model unless its class and its state_dict alone decide its actions, since only those are saved."""
        import torch

        model = _model_of(blueprint)
        first = model.build(blueprint.shape, seed=0)
        second = model.build(blueprint.shape, seed=1)
        x = _arguments(blueprint.shape, *blueprint.shape.examples(8))
        with model.blamed("on a first batch"), seeded_torch(0), torch.no_grad():
            for parameter in first.parameters():  # a last layer of zeros would hide any difference
                parameter.add_(0.01 * torch.randn_like(parameter))
            second.load_state_dict(first.state_dict())
            once = first(*x)
            twice = first(*x)
            rebuilt = second(*x)
        if not torch.allclose(once, twice, atol=1e-6, equal_nan=True):
            raise InputError(
                f"The model {model.name} gives other actions each time in evaluation mode. Draw random numbers, and "
                "keep state, only while self.training is true."
            )
        if not torch.allclose(once, rebuilt, atol=1e-6, equal_nan=True):
            raise InputError(
                f"The model {model.name} has random values outside its state_dict, which would be lost when it is "
                "saved. Keep them with register_buffer, and keep layers in an nn.ModuleList."
            )
        if isinstance(getattr(first, "loss", None), torch.nn.Module):
            raise InputError(
                f"The model {model.name} has a module named loss, which would not be used. Rename it, and to train "
                "with it, call it from a method loss(x, targets)."
            )

    @classmethod
    def new_module(cls, blueprint: Blueprint, seed: int, sample: Mapping[str, Tensor]) -> nn.Module:
        return _model_of(blueprint).build(blueprint.shape, derive_seed(seed, "weights", 0))

    @classmethod
    def of_module(cls, module: nn.Module, blueprint: Blueprint) -> Self:
        return cls(_model_of(blueprint), blueprint.shape, _packed(module.state_dict()))

    def describe(self) -> Json:
        return {"model": self.model.name, "model_kwargs": self.model.kwargs}

    def identity(self) -> tuple[Json, Iterable[bytes]]:
        """Return the arguments and the weights, without the name of the class, which may move to another module."""
        return {"model_kwargs": self.model.kwargs}, [self.weights]

    def tensors(self) -> dict[str, Array]:
        """Return a few examples of what it predicts, by which a changed class is noticed when it is loaded."""
        x, stacks = self.shape.examples(_EXAMPLES)
        return {"examples.inputs": x, "examples.outputs": self._predict(x, stacks)}

    def as_file(self, others: dict[str, Array], metadata: dict[str, str]) -> bytes:
        """Serialise the file with torch, since the weights may have a type that NumPy lacks."""
        import safetensors.torch
        import torch

        tensors = {name: torch.tensor(array) for name, array in (others | self.tensors()).items()}
        tensors |= {_WEIGHTS + name: tensor for name, tensor in safetensors.torch.load(self.weights).items()}
        return safetensors.torch.save(tensors, metadata)

    @classmethod
    def read(cls, stored: StoredEncoder) -> Self:
        import safetensors.torch

        model = OwnModel.named(stored.header["model"], stored.header["model_kwargs"])
        tensors = safetensors.torch.load_file(stored.path)
        state = {name.removeprefix(_WEIGHTS): x for name, x in tensors.items() if name.startswith(_WEIGHTS)}
        encoder = cls(model, stored.shape, _packed(state))
        examples = stored.tensor("examples.inputs")
        _, stacks = stored.shape.examples(len(examples))
        if not np.allclose(encoder._predict(examples, stacks), stored.tensor("examples.outputs"), rtol=1e-3, atol=1e-3):
            raise InputError(
                f"With the weights in {stored.path}, the model {model.name} does not predict what it did when they "
                "were saved. Restore its class as it was then."
            )
        return encoder


def _model_of(blueprint: Blueprint) -> OwnModel:
    assert blueprint.model is not None
    return blueprint.model


def _arguments(shape: NetworkShape, x: Array, stacks: Images) -> tuple[Any, ...]:
    import torch

    return shape.arguments(torch.tensor(x, dtype=torch.float32), as_tensors(stacks))


def _packed(state: Mapping[str, Tensor]) -> bytes:
    """Serialise copies of the tensors, since safetensors refuses those that share memory, as tied weights do."""
    import safetensors.torch

    return safetensors.torch.save({name: tensor.detach().cpu().contiguous().clone() for name, tensor in state.items()})
