"""SOAP (Vyas et al. 2024): Adam on each weight matrix, in the eigenbases of its gradients' covariances."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

_MEAN_RATE, _SQUARE_RATE = 0.1, 0.01
_EPSILON = 1e-7
_REFRESH_STEPS = 20  # between eigendecompositions, which cost as much as several steps
_LONGEST_SIDE = 160  # A longer one, such as a table's, keeps its own basis.
_LEAST_SCALE = 0.1
_RATE_BESIDE_ADAM = 16


class _Side:
    """The rows (0) or the columns (1) of one matrix."""

    def __init__(self, axis: int, size: int, like: Tensor) -> None:
        self.axis = axis
        self.covariance = like.new_zeros(size, size)
        self.basis = torch.eye(size).to(like)
        """One eigenvector a row."""

    def observe(self, gradient: Tensor) -> None:
        rows = gradient.T if self.axis else gradient
        self.covariance.addmm_(rows, rows.T, beta=1 - _SQUARE_RATE, alpha=_SQUARE_RATE)

    def turned(self, matrix: Tensor, turn: Tensor) -> Tensor:
        return matrix @ turn.T if self.axis else turn @ matrix

    def refresh(self, mean: Tensor, square: Tensor) -> None:
        """Finds the new basis, and takes Adam's moments over into it."""
        # A gradient that is not finite must reach the learner's check. The solver fails on tiny entries.
        covariance = (self.covariance / self.covariance.trace()).nan_to_num(0, 0, 0).double()
        basis = torch.linalg.eigh(covariance).eigenvectors.T.to(self.basis)
        turn = basis @ self.basis.T
        mean.copy_(self.turned(mean, turn))
        square.copy_(self.turned(square, turn.square()))
        self.basis.copy_(basis)


class Soap:
    """Each weight's step is in proportion to its size at the start, so that one rate suits all the layers."""

    def __init__(self, weights: Tensor, gradient: Tensor, matrices: Callable[[Tensor], list[Tensor]]) -> None:
        """`matrices` gives each weight's part of a flat tensor, such as these two, as a matrix."""
        self._weights = weights
        self._work, self._mean, self._square, self._scale = (torch.zeros_like(weights) for _ in range(4))
        self._gradient, self._steps = gradient, torch.zeros(())
        for weight, scale in zip(matrices(weights), matrices(self._scale), strict=True):
            scale.copy_(weight.square().mean().sqrt().clamp(min=_LEAST_SCALE))
        parts = zip(*map(matrices, (gradient, self._work, self._mean, self._square)), strict=True)
        self._parts: list[Any] = [(_sides(part[0]), *part) for part in parts if _sides(part[0])]

    @property
    def state(self) -> dict[str, Any]:
        state = {"step": self._steps, "mean": self._mean, "square": self._square, "scale": self._scale}
        for index, side in enumerate(side for sides, *_ in self._parts for side in sides):
            state |= {f"covariance {index}": side.covariance, f"basis {index}": side.basis}
        return state

    def load(self, state: dict[str, Any]) -> None:
        for name, own in self.state.items():
            own.copy_(state[name])

    def step(self, learning_rate: float) -> None:
        steps = int(self._steps.add_(1))
        self._work.copy_(self._gradient)
        for sides, _, work, _, _ in self._parts:
            for side in sides:
                work.copy_(side.turned(work, side.basis))
        self._mean.lerp_(self._work, _MEAN_RATE)
        self._square.lerp_(self._work.square_(), _SQUARE_RATE)
        mean_bias, square_bias = (1 - (1 - rate) ** steps for rate in (_MEAN_RATE, _SQUARE_RATE))
        torch.div(self._square, square_bias, out=self._work).add_(_EPSILON**2).rsqrt_().mul_(self._mean)
        for sides, gradient, work, mean, square in self._parts:
            for side in sides:
                work.copy_(side.turned(work, side.basis.T))
                side.observe(gradient)
                if steps % _REFRESH_STEPS == 1:
                    side.refresh(mean, square)
        self._weights.addcmul_(self._work, self._scale, value=-learning_rate / mean_bias)


class ScaledSoap(Soap):
    """It takes the learning rates that suit Adam, so that a config can switch between the two."""

    def step(self, learning_rate: float) -> None:
        super().step(_RATE_BESIDE_ADAM * learning_rate)


def _sides(matrix: Tensor) -> list[_Side]:
    """A bias has none."""
    sizes = enumerate(matrix.shape) if matrix.shape[1] > 1 else ()
    return [_Side(axis, size, matrix) for axis, size in sizes if 1 < size <= _LONGEST_SIDE]
