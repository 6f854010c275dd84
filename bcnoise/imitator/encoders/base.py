"""An encoder is the network that maps a window of named observations to the outputs that a head asks for."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self

import safetensors.numpy

from bcnoise.core.files import Json
from bcnoise.core.spaces import Array, Images
from bcnoise.imitator.heads.base import Predict
from bcnoise.imitator.shapes import NetworkShape

if TYPE_CHECKING:
    from torch import Tensor, nn

    from bcnoise.imitator.blueprint import Blueprint
    from bcnoise.imitator.encoders.dense import Dense


@dataclass(frozen=True)
class StoredEncoder:
    """A stored encoder is an open policy file, whose code the user has confirmed, to rebuild an encoder from."""

    path: Path
    header: Json
    tensor: Callable[[str], Array]
    shape: NetworkShape


class Encoder(ABC):
    """An encoder's class makes the torch module that is trained. An instance holds its weights, and acts."""

    name: ClassVar[str]  # in the policy file

    @classmethod
    @abstractmethod
    def suits(cls, blueprint: Blueprint) -> bool:
        """Say whether this is the encoder that a run's settings and observations ask for."""

    @classmethod  # noqa: B027
    def check(cls, blueprint: Blueprint) -> None:
        """Refuse, before any long work, what could not be trained or saved."""

    @classmethod
    @abstractmethod
    def new_module(cls, blueprint: Blueprint, seed: int, sample: Mapping[str, Tensor]) -> nn.Module:
        """Make an untrained module. `sample` has some of the training images, as the module will be given them."""

    @classmethod
    @abstractmethod
    def of_module(cls, module: nn.Module, blueprint: Blueprint) -> Self:
        """Copy the weights of a module that `new_module` made."""

    @classmethod
    @abstractmethod
    def read(cls, stored: StoredEncoder) -> Self:
        """Rebuild it from what `describe` and `tensors` gave."""

    @abstractmethod
    def predictor(self, features: Array, stacks: Images) -> Predict:
        """Return the function through which a head calls it on arrays."""

    @abstractmethod
    def as_module(self) -> nn.Module:
        """Return it as a torch module, for an export to trace."""

    def copy_into(self, module: Any) -> None:
        """Give its weights to a module that `new_module` has made, which then computes the same."""
        module.load_state_dict(self.as_module().state_dict())

    @abstractmethod
    def describe(self) -> Json:
        """Return its entries of the policy file's header."""

    @abstractmethod
    def tensors(self) -> dict[str, Array]:
        """Return its arrays of the policy file."""

    @property
    @abstractmethod
    def parameters(self) -> int:
        """Count the numbers that were learnt."""

    @property
    def as_dense(self) -> Dense | None:
        """Return the encoder as a list of layers, if it is nothing more than that."""
        return None

    def identity(self) -> tuple[Json, Iterable[bytes]]:
        """Return the structure and the weights that its fingerprint covers."""
        return self.describe(), (tensor.tobytes() for tensor in self.tensors().values())

    def as_file(self, others: dict[str, Array], metadata: dict[str, str]) -> bytes:
        """Return a safetensors file of its own tensors and the `others`."""
        return safetensors.numpy.save(others | self.tensors(), metadata)

    def blamed(self, when: str) -> AbstractContextManager[None]:
        """Name the user's code, if it has any, in an error that arises inside."""
        return nullcontext()


@contextmanager
def seeded_torch(seed: int) -> Iterator[None]:
    """Seed torch's generator for the CPU, and put it back as it was afterwards."""
    import torch

    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        yield
