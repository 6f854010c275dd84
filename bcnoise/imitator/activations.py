"""Each activation has one row, which gives it in NumPy, torch, ONNX and C."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from bcnoise.core.spaces import Array

Operator = Callable[..., str]  # adds an ONNX operator, given its name and inputs, and names the result


class Activation(NamedTuple):
    """An activation is one function in the form of each target. It cannot be exported to one that has None."""

    module: str  # its class in torch.nn, with the default arguments
    apply: Callable[[Array], Array]
    in_onnx: Callable[[Operator, str], str] | None = None
    in_c: str | None = None  # a formula of x[j]
    tanh_of: str | None = None  # what y[j] holds, within the range of `bounded_tanh`, for that formula


def _sigmoid(x: Array) -> Array:
    return np.asarray(0.5 + 0.5 * np.tanh(0.5 * x))


def _elu(x: Array, slope: float = 1.0) -> Array:
    return np.asarray(np.maximum(x, 0) + slope * np.expm1(np.minimum(x, 0)))


def _gelu(x: Array) -> Array:
    from scipy.special import ndtr

    return np.asarray(x * ndtr(x))


def _operator(name: str) -> Callable[[Operator, str], str]:
    return lambda apply, x: apply(name, x)


def _silu_in_onnx(apply: Operator, x: str) -> str:
    return apply("Mul", x, apply("Sigmoid", x))


def _gelu_in_onnx(apply: Operator, x: str) -> str:
    half = apply("Mul", x, 0.5)
    error_function = apply("Erf", apply("Mul", x, 0.5**0.5))
    return apply("Mul", half, apply("Add", error_function, 1.0))


_ROWS = (
    Activation("Identity", lambda x: x, lambda apply, x: x, "x[j]"),
    Activation("Tanh", np.tanh, _operator("Tanh"), "bounded_tanh(y[j])", tanh_of="x[j]"),
    Activation("ReLU", lambda x: np.maximum(x, 0), _operator("Relu"), "x[j] < 0.0f ? 0.0f : x[j]"),
    Activation(
        "SiLU",
        lambda x: x * _sigmoid(x),
        _silu_in_onnx,
        "x[j] * (0.5f + 0.5f * bounded_tanh(y[j]))",
        tanh_of="0.5f * x[j]",
    ),
    Activation("GELU", _gelu, _gelu_in_onnx, "0.5f * x[j] * (1.0f + erff(0.70710678f * x[j]))"),
    Activation("ELU", _elu, _operator("Elu"), "x[j] > 0.0f ? x[j] : expm1f(x[j])"),
    Activation("Sigmoid", _sigmoid, _operator("Sigmoid")),
    Activation("LeakyReLU", lambda x: np.maximum(x, 0.01 * x), _operator("LeakyRelu")),
    Activation("CELU", _elu),
    Activation("SELU", lambda x: 1.0507009873554805 * _elu(x, 1.6732632423543772)),
    Activation("ReLU6", lambda x: np.clip(x, 0, 6)),
    Activation("LogSigmoid", lambda x: -np.logaddexp(-x, 0)),
    Activation("Softplus", lambda x: np.logaddexp(x, 0)),
    Activation("Softsign", lambda x: x / (1 + np.abs(x))),
    Activation("Mish", lambda x: x * np.tanh(np.logaddexp(x, 0))),
    Activation("Hardtanh", lambda x: np.clip(x, -1, 1)),
    Activation("Hardsigmoid", lambda x: np.clip(x / 6 + 0.5, 0, 1)),
    Activation("Hardswish", lambda x: x * np.clip(x / 6 + 0.5, 0, 1)),
    Activation("Tanhshrink", lambda x: x - np.tanh(x)),
)
ACTIVATIONS = {row.module.lower(): row for row in _ROWS}
