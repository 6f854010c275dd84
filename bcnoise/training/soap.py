"""SOAP (Vyas et al., 2024) runs Adam for each weight matrix in the eigenbasis of its gradients' covariances."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim.adam import adam

_BETAS = 0.95, 0.99
_NEW_BASIS_EVERY = 20
_COVARIANCE_EVERY = 4  # the covariances change slowly, and cost a third of an update
_WIDEST = 512  # a longer side keeps Adam's own basis, since rotating it costs more than it gains


class SOAP(torch.optim.Optimizer):
    """The SOAP optimiser keeps only tensors in its state, so that a checkpoint stays plain data.

    Adam's moments are kept in the rotated space. Side 0 of a matrix is its rows, and side 1 the rest. Bases are
    found on the CPU, since not every device can factorise a matrix.
    """

    def __init__(self, parameters: Iterable[nn.Parameter], lr: float, weight_decay: float = 0) -> None:
        super().__init__(parameters, {"lr": lr})
        self._weight_decay = weight_decay

    def step(self, closure: Any = None) -> Any:
        loss = None if closure is None else closure()
        with torch.no_grad():
            for group in self.param_groups:
                group["updates"] = group.get("updates", 0) + 1
                self._update([one for one in group["params"] if one.grad is not None], group["lr"], group["updates"])
        return loss

    def _update(self, parameters: list[Any], lr: float, update: int) -> None:
        states = [self.state[one] for one in parameters]
        gradients = []
        for one, state in zip(parameters, states, strict=True):
            gradient = one.grad.reshape(len(one), -1) if one.ndim > 1 else one.grad
            if not state:
                state.update(_first_state(gradient))
            elif update % _COVARIANCE_EVERY == 0:
                _add_to_covariances(state, gradient)
                if update % _NEW_BASIS_EVERY == 0 or update < _NEW_BASIS_EVERY:
                    _renew_bases(state)
            gradients.append(_rotated(state, gradient).contiguous())
        moves = [torch.zeros_like(gradient) for gradient in gradients]
        means = [state["mean"] for state in states]
        squares = [state["square"] for state in states]
        steps = [state["count"] for state in states]
        adam(
            moves, gradients, means, squares, [], steps, fused=True, amsgrad=False,
            beta1=_BETAS[0], beta2=_BETAS[1], lr=lr, weight_decay=0, eps=1e-8, maximize=False,
        )  # fmt: skip
        for one, state, move in zip(parameters, states, moves, strict=True):
            if self._weight_decay:
                one.mul_(1 - lr * self._weight_decay)
            one.add_(_rotated_back(state, move).view(one.shape))


def _sides(state: dict[str, Tensor]) -> list[int]:
    return [side for side in (0, 1) if f"basis{side}" in state]


def _covariance(gradient: Tensor, side: int) -> Tensor:
    return gradient.T @ gradient if side else gradient @ gradient.T


def _first_state(gradient: Tensor) -> dict[str, Tensor]:
    state = {"mean": gradient.new_zeros(gradient.shape), "square": gradient.new_zeros(gradient.shape)}
    state["count"] = gradient.new_zeros((), dtype=torch.float32)
    for side, size in enumerate(gradient.shape if gradient.ndim == 2 else ()):
        if 1 < size <= _WIDEST:
            covariance = _covariance(gradient, side)
            state[f"covariance{side}"] = covariance
            _, axes = torch.linalg.eigh(covariance.cpu().double().nan_to_num())
            state[f"basis{side}"] = axes.flip(1).to(gradient).contiguous()
    return state


def _add_to_covariances(state: dict[str, Tensor], gradient: Tensor) -> None:
    for side in _sides(state):
        state[f"covariance{side}"].lerp_(_covariance(gradient, side), 1 - _BETAS[1] ** _COVARIANCE_EVERY)


def _renew_bases(state: dict[str, Tensor]) -> None:
    """Take one step of power iteration, and sort the axes by their variance. The second moments follow their axes."""
    mean = _rotated_back(state, state["mean"])
    for side in _sides(state):
        basis = state[f"basis{side}"]
        stretched = state[f"covariance{side}"] @ basis
        order = (basis * stretched).sum(dim=0).argsort(descending=True, stable=True)
        state["square"] = state["square"].index_select(side, order)
        # Where no gradient has been, the axis stays as it is.
        stretched = stretched + (1e-7 * stretched.abs().max() + 1e-30) * basis
        axes, _ = torch.linalg.qr(stretched[:, order].cpu())
        state[f"basis{side}"] = axes.to(basis).contiguous()
    state["mean"] = _rotated(state, mean).contiguous()


def _rotated(state: dict[str, Tensor], matrix: Tensor) -> Tensor:
    matrix = state["basis0"].T @ matrix if "basis0" in state else matrix
    return matrix @ state["basis1"] if "basis1" in state else matrix


def _rotated_back(state: dict[str, Tensor], matrix: Tensor) -> Tensor:
    matrix = state["basis0"] @ matrix if "basis0" in state else matrix
    return matrix @ state["basis1"].T if "basis1" in state else matrix
