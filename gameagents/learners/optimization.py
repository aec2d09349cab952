"""Gradient steps: any torch optimiser, SOAP or a plugin's, with clipping."""

import inspect
import itertools
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim.adam import adam

from gameagents.errors import InputError, unknown_name
from gameagents.learners.base import NotFinite
from gameagents.learners.soap import ScaledSoap, Soap
from gameagents.memory import require_memory

# LBFGS needs a closure, and SparseAdam sparse gradients. The others work matrix by matrix.
_UNSUITABLE = ("LBFGS", "SparseAdam", "Muon", "Adafactor")
_FLOATS_A_LINE = 16
_BYTES_A_WEIGHT = 16  # with its gradient and Adam's two moments
_OPTIMIZERS: dict[str, Any] = {"soap": Soap, "scaled_soap": ScaledSoap} | {
    name.lower(): kind
    for name, kind in vars(torch.optim).items()
    if torch.optim.Optimizer in getattr(kind, "__mro__", ())[1:] and name not in _UNSUITABLE
}
_FUSED = {"eps": 1e-5, "fused": True}
_DEFAULT_OPTIONS: dict[str, dict[str, Any]] = {"adam": _FUSED, "adamw": _FUSED, "rmsprop": {"eps": 1e-5}}


class _TorchRule:
    def __init__(self, optimizer: torch.optim.Optimizer) -> None:
        self._optimizer = optimizer

    @property
    def state(self) -> dict[str, Any]:
        return next(iter(self._optimizer.state.values()), {})

    def step(self, learning_rate: float) -> None:
        for group in self._optimizer.param_groups:
            group["lr"] = learning_rate
        self._optimizer.step()

    def load(self, state: dict[str, Any]) -> None:
        groups = self._optimizer.state_dict()["param_groups"]
        self._optimizer.load_state_dict({"state": {0: state} if state else {}, "param_groups": groups})


class _OwnRule(_TorchRule):
    """A plugin's optimiser, which sees each weight in its own shape."""

    @property
    def state(self) -> dict[str, Any]:
        return {"weights": self._optimizer.state_dict()["state"]}

    def step(self, learning_rate: float) -> None:
        views = {weight: weight.data for group in self._optimizer.param_groups for weight in group["params"]}
        super().step(learning_rate)
        for weight, view in views.items():  # for an optimiser that does not work in place
            weight.data = view.copy_(weight.data)

    def load(self, state: dict[str, Any]) -> None:
        self._optimizer.load_state_dict(self._optimizer.state_dict() | {"state": state["weights"]})


class _DefaultAdam:
    """torch's Adam without its class, which imports torch's compiler and so doubles a run's start-up time."""

    def __init__(self, weights: Tensor, gradient: Tensor) -> None:
        self._weights, self._gradient = weights, gradient
        self.state: dict[str, Any] = {}

    def step(self, learning_rate: float) -> None:
        if not self.state:
            moments = {name: torch.zeros_like(self._weights) for name in ("exp_avg", "exp_avg_sq")}
            self.state = {"step": self._weights.new_zeros(()), **moments}
        mean, square, steps = ([self.state[name]] for name in ("exp_avg", "exp_avg_sq", "step"))
        usual: dict[str, Any] = {"beta1": 0.9, "beta2": 0.999, "weight_decay": 0.0, **_FUSED}
        tensors: Any = [self._weights], [self._gradient], mean, square, [], steps
        adam(*tensors, lr=learning_rate, amsgrad=False, maximize=False, **usual)

    def load(self, state: dict[str, Any]) -> None:
        self.state = {name: value.to(self._weights, copy=True) for name, value in state.items()}


class Optimizer:
    """Clips gradients and takes a step, at a learning rate that is given each time.

    The weights become views of one flat tensor, so that a step costs a few calls however many they are.
    Nothing here waits for the device. A gradient that is not finite shows in the norm that `step` gives.
    """

    def __init__(
        self,
        parameters: Iterable[nn.Parameter],
        name: str | Callable[..., Any] = "adam",
        options: Mapping[str, Any] | None = None,
        max_grad_norm: float | None = None,
        section: str = "learner",
    ) -> None:
        """`name` may also be a class like torch's. `section` is the learner's gin name, for messages."""
        options = options or {}
        kind: Any = _named_optimizer(name, options, section) if isinstance(name, str) else name
        self._max_grad_norm = max_grad_norm
        self._parameters = [parameter for parameter in parameters if parameter.requires_grad]
        count = sum(map(_room, self._parameters))
        needed = _BYTES_A_WEIGHT * count * self._parameters[0].is_cpu
        require_memory(needed, f"run.model: training {count:,} weights", "Make its layers smaller.")
        self._weights = self._parameters[0].new_zeros(count)
        self.gradient = self._weights.grad = torch.zeros_like(self._weights)
        """Of all the weights, flat. It may be changed in place."""
        views = self._views(self._weights), self._views(self.gradient)
        for parameter, weight, gradient in zip(self._parameters, *views, strict=True):
            parameter.data = weight.copy_(parameter.detach())
            parameter.grad = gradient
        self._rule: _TorchRule | _DefaultAdam | Soap
        try:
            if not isinstance(name, str):
                self._rule = _OwnRule(kind(self._parameters, **options))
            elif issubclass(kind, Soap):
                self._rule = kind(self._weights, self.gradient, self._matrices)
            elif kind is torch.optim.Adam and not options:
                self._rule = _DefaultAdam(self._weights, self.gradient)
            else:
                options = {**_DEFAULT_OPTIONS.get(name.lower(), {}), **options}
                self._rule = _TorchRule(kind([self._weights], **options))
        except (ValueError, TypeError, RuntimeError, IndexError) as error:
            raise InputError(f"{section}.optimizer_options: {error}") from None

    def step(self, learning_rate: float) -> Tensor:
        """Apply and clear the gradients. Gives their norm before clipping."""
        norm = self.gradient.dot(self.gradient).sqrt()
        if self._max_grad_norm is not None:
            self.gradient.div_(norm.div(self._max_grad_norm).clamp_(min=1))
        self._rule.step(learning_rate)
        self.discard_gradients()
        return norm

    def discard_gradients(self) -> None:
        self.gradient.zero_()

    def get_state(self) -> dict[str, Any]:
        """Moments are stored weight by weight, so that files do not depend on the order in memory."""
        return {
            key: self._views(value) if getattr(value, "shape", None) == self._weights.shape else value
            for key, value in self._rule.state.items()
        }

    def set_state(self, state: dict[str, Any]) -> None:
        moments = {key: self._flattened(value) for key, value in state.items() if isinstance(value, list)}
        self._rule.load(state | moments)

    def _views(self, flat: Tensor) -> list[Tensor]:
        starts = itertools.accumulate(map(_room, self._parameters), initial=0)
        pairs = zip(self._parameters, starts, strict=False)
        return [flat.as_strided(weight.shape, weight.stride(), start) for weight, start in pairs]

    def _matrices(self, flat: Tensor) -> list[Tensor]:
        """A row for each output, with the rest in the order of memory."""
        shapes = [(len(view), -1) if view.ndim else (1, 1) for view in self._parameters]
        pairs = zip(self._views(flat), shapes, strict=True)
        return [view.as_strided((view.numel(),), (1,)).view(shape) for view, shape in pairs]

    def _flattened(self, parts: list[Tensor]) -> Tensor:
        flat = torch.zeros_like(self._weights)
        for view, part in zip(self._views(flat), parts, strict=True):
            view.copy_(part)
        return flat


def _named_optimizer(name: str, options: Mapping[str, Any], section: str) -> Any:
    if name.lower() in map(str.lower, _UNSUITABLE):
        raise InputError(f"{section}.optimizer: {name} cannot work on weights kept in one flat tensor")
    if name.lower() not in _OPTIMIZERS:
        raise InputError(f"{section}.optimizer: {unknown_name('optimizer', name, _OPTIMIZERS)}")
    kind = _OPTIMIZERS[name.lower()]
    known = set() if issubclass(kind, Soap) else set(inspect.signature(kind).parameters) - {"params", "lr"}
    if unknown := set(options) - known:
        raise InputError(f"{section}.optimizer_options: {unknown_name('option', min(unknown), known)}")
    return kind


def _room(weight: Tensor) -> int:
    """Each weight starts on a cache line, as torch's own tensors do."""
    return math.ceil(weight.numel() / _FLOATS_A_LINE) * _FLOATS_A_LINE


def flattened(tensors: Sequence[Tensor]) -> Tensor:
    # torch's parameters_to_vector cannot take channels-last weights.
    return torch.cat([tensor.reshape(-1) for tensor in tensors])


@torch.no_grad()
def assign(weights: Sequence[Tensor], vector: Tensor) -> None:
    for weight, part in zip(weights, vector.split([weight.numel() for weight in weights]), strict=True):
        weight.copy_(part.view(weight.shape))


def finite_means(measures: Mapping[str, list[Tensor]]) -> dict[str, float]:
    """Fetch the mean of each measure of an update, in one wait for the device."""
    each = [torch.stack(values).mean() for values in measures.values()]
    means = torch.stack(each).tolist() if each else []
    if not all(map(math.isfinite, means)):
        raise NotFinite("the loss or its gradient is not finite")
    return dict(zip(measures, means, strict=True))
