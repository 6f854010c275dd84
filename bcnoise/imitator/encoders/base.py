"""An encoder is the network that maps a window of named observations to the outputs that a head asks for."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self

import safetensors.numpy

from bcnoise.core.episodes import Episode
from bcnoise.core.files import Json
from bcnoise.core.images import Frames, Pixels, Shape, as_last, as_seen
from bcnoise.core.spaces import Array, Images, Part
from bcnoise.imitator.heads.base import Predict
from bcnoise.imitator.shapes import NetworkShape

if TYPE_CHECKING:
    from torch import Tensor, nn

    from bcnoise.imitator.blueprint import Blueprint
    from bcnoise.imitator.encoders.backbone import Backbone
    from bcnoise.imitator.encoders.dense import Dense

Unpack = Callable[[Frames, Part, Array], Iterator[Pixels]]  # yields what training holds of the frames at rising steps


def as_pictures(frames: Frames, part: Part, steps: Array) -> Iterator[Pixels]:
    """Unpack frames in the size that the imitator sees, with their channels last."""
    return (as_seen(frame, part.shape) for frame in frames.at(steps))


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
    shifts_frames: ClassVar[bool] = True  # whether training shifts its frames at random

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
    def held_shape(cls, blueprint: Blueprint, part: Part) -> Shape:
        """Return the shape of what training holds in memory for each of a camera's frames."""
        return as_last(part.shape)

    @classmethod
    def unpacker(cls, module: Any, blueprint: Blueprint, episodes: Iterable[Episode], threads: int) -> Unpack:
        """Get ready to train the module on these episodes, and return what turns their frames into its images."""
        return as_pictures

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

    def traced_images(self, images: Mapping[str, Tensor]) -> Mapping[str, Tensor]:
        """Turn pictures into the images that its module takes, for an export to trace."""
        return images

    def complete_graph(self, model: Any) -> None:  # noqa: B027
        """Add to a traced ONNX model whatever torch could not trace."""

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

    @property
    def backbone(self) -> Backbone | None:
        """Return the frozen network that it starts with, if it has one."""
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
