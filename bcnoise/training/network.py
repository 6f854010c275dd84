"""The MLP's forward and backward passes.

The backward pass is written out because, on networks this small, autograd's bookkeeping costs about as much
as the arithmetic. The tests hold it to autograd's gradients.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn

TorchLayer = tuple[Tensor, Tensor]  # weights of shape (outputs, inputs), and biases

_aten = torch.ops.aten


@dataclass(frozen=True)
class Activation:
    module: type[nn.Module]
    forward: Callable[[Tensor], Tensor]  # may overwrite its input, if `backward` does not read it
    backward: Callable[[Tensor, Tensor, Tensor], Tensor]  # from the output's gradient, the input and the output


ACTIVATIONS = {
    # 2 σ(2x) - 1, since torch's tanh is several times slower than its sigmoid on some CPUs.
    "tanh": Activation(
        nn.Tanh, lambda x: x.add_(x).sigmoid_().add_(x).sub_(1), lambda g, _, y: _aten.tanh_backward(g, y)
    ),
    "relu": Activation(nn.ReLU, torch.relu_, lambda g, _, y: _aten.threshold_backward(g, y, 0)),
    "silu": Activation(nn.SiLU, nn.functional.silu, lambda g, x, _: _aten.silu_backward(g, x)),
    "gelu": Activation(nn.GELU, nn.functional.gelu, lambda g, x, _: _aten.gelu_backward(g, x)),
    "elu": Activation(nn.ELU, nn.functional.elu, lambda g, x, _: _aten.elu_backward(g, 1, 1, 1, False, x)),
}


def forward(layers: Sequence[TorchLayer], activation: Activation, x: Tensor) -> tuple[list[Tensor], list[Tensor]]:
    """What goes into each layer, and what comes out of it before the activation. The last is the prediction."""
    inputs, outputs = [x], [nn.functional.linear(x, *layers[0])]
    for layer in layers[1:]:
        inputs.append(activation.forward(outputs[-1]))
        outputs.append(nn.functional.linear(inputs[-1], *layer))
    return inputs, outputs


def clipped_error(predictions: Tensor, lowest: Tensor, highest: Tensor) -> Tensor:
    """The distance past the nearest right answer. The loss is its mean square."""
    return predictions - predictions.clamp(lowest, highest)


def backward(
    layers: Sequence[TorchLayer], activation: Activation, inputs: list[Tensor], outputs: list[Tensor], errors: Tensor
) -> None:
    """Set each parameter's `grad` to the gradient of the mean of `errors` squared."""
    gradient = errors * (2 / errors.numel())
    for at in reversed(range(len(layers))):
        weights, biases = layers[at]
        weights.grad, biases.grad = gradient.t() @ inputs[at], gradient.sum(0)
        if at:
            gradient = activation.backward(gradient @ weights, outputs[at - 1], inputs[at])
