"""A head says how many outputs the network has, what its loss is, and how its outputs become actions."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

if TYPE_CHECKING:
    from torch import Tensor

# Runs the network on a batch of windows. Its arguments are the columns that the head adds to the input.
Predict = Callable[..., Any]


class Batch(NamedTuple):
    """A batch has standardised windows of observations, and the range of right answers for each one's actions.

    Both ends equal the label, unless it is on a bound of the action box. The policy clips, so every prediction
    beyond that bound is right too, and that end is infinite.
    """

    observations: Tensor
    lowest: Tensor
    highest: Tensor
    mask: Tensor | None = None  # 0 where a chunk runs past its episode's end, and the last label is repeated
    images: Mapping[str, Tensor] | None = None  # uint8 stacks of frames, with the channels last

    @property
    def labels(self) -> Tensor:
        """Return the standardised actions, with a chunk's steps side by side."""
        return self.highest.where(self.lowest.isinf(), self.lowest).nan_to_num(posinf=0)

    def nearest_answers(self, predictions: Tensor) -> Tensor:
        """Return the right answer that is nearest to each prediction."""
        return predictions.detach().clamp(self.lowest, self.highest)

    def mean(self, errors: Tensor) -> Tensor:
        """Average errors in the shape of the labels, without those beyond an episode's end."""
        return errors.mean() if self.mask is None else (errors * self.mask).sum() / self.mask.sum()


class Head(ABC):
    """A head turns a network's outputs into a loss and into actions. Subclass it for a head of your own.

    Every method is given torch tensors of standardised values. A `size` is the number of values in a chunk of actions.
    A head holds no weights, and is made without arguments.
    """

    name: str  # as --head names it
    samples: ClassVar[bool] = False  # whether it is given noise when it acts
    outputs_are_actions: ClassVar[bool] = False  # whether the network can be exported without the head
    acts_on_arrays: ClassVar[bool] = False  # whether `act` also works on NumPy arrays, and so needs no torch

    def outputs(self, size: int) -> int:
        """Return the number of the network's outputs."""
        return size

    @abstractmethod
    def loss(self, outputs: Tensor, batch: Batch) -> Tensor:
        """Return the number that training lowers."""

    def actions(self, outputs: Any, noise: Any) -> Any:
        """Turn outputs into actions. `noise` is None, or if the head `samples`, standard normal in their shape."""
        return outputs

    def added_inputs(self, size: int) -> int:
        """Return the number of columns that the head adds to the network's input."""
        return 0

    def added_in_training(self, batch: Batch) -> Sequence[Tensor]:
        """Return those columns for a batch."""
        return ()

    def act(self, predict: Predict, noise: Any) -> Any:
        """Return the actions. Override this where they take more than one pass of the network."""
        return self.actions(predict(), noise)

    def typical_actions(self, predict: Predict, zeros: Tensor) -> Any:
        """Return the actions that the validation loss is measured on. `zeros` has their shape."""
        return self.act(predict, zeros if self.samples else None)
