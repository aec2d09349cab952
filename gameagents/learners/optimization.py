"""Gradient steps: any torch optimiser, with clipping, schedules and a stop at non-finite numbers."""

import inspect
from collections.abc import Iterable, Mapping
from typing import Any

import torch
from torch import Tensor, nn

from gameagents.errors import InputError, unknown_name
from gameagents.learners.base import NotFinite

# LBFGS needs a closure, SparseAdam sparse gradients, and Muon takes no biases.
_UNSUITABLE = ("Optimizer", "LBFGS", "SparseAdam", "Muon")
_OPTIMIZERS = {
    name.lower(): kind
    for name, kind in vars(torch.optim).items()
    if isinstance(kind, type) and issubclass(kind, torch.optim.Optimizer) and name not in _UNSUITABLE
}
_DEFAULT_OPTIONS: dict[str, dict[str, Any]] = {
    "adam": {"eps": 1e-5, "fused": True},
    "adamw": {"eps": 1e-5, "fused": True},
    "rmsprop": {"eps": 1e-5},
}


class Optimizer:
    def __init__(
        self,
        parameters: Iterable[nn.Parameter],
        name: str,
        options: Mapping[str, Any],
        max_grad_norm: float | None,
        section: str,
    ) -> None:
        """`section` is the learner's gin name, for messages."""
        self._parameters = list(parameters)
        self._max_grad_norm = max_grad_norm
        if name.lower() not in _OPTIMIZERS:
            raise InputError(f"{section}.optimizer: {unknown_name('optimizer', name, _OPTIMIZERS)}")
        kind = _OPTIMIZERS[name.lower()]
        known = set(inspect.signature(kind).parameters) - {"params", "lr"}
        if unknown := set(options) - known:
            raise InputError(f"{section}.optimizer_options: {unknown_name('option', min(unknown), known)}")
        try:
            self._optimizer = kind(self._parameters, **{**_DEFAULT_OPTIONS.get(name.lower(), {}), **options})
        except (ValueError, TypeError, RuntimeError, IndexError) as error:
            raise InputError(f"{section}.optimizer_options: {error}") from None

    def step(self, learning_rate: float) -> Tensor:
        """Apply and clear the gradients. Gives their norm before clipping."""
        gradients = [parameter.grad for parameter in self._parameters if parameter.grad is not None]
        norm = nn.utils.get_total_norm(gradients, foreach=True)
        if not norm.isfinite():
            raise NotFinite("the loss or its gradient is not finite")
        if self._max_grad_norm is not None and norm > self._max_grad_norm:
            nn.utils.clip_grads_with_norm_(self._parameters, self._max_grad_norm, norm, foreach=True)
        for group in self._optimizer.param_groups:
            group["lr"] = learning_rate
        self._optimizer.step()
        self.discard_gradients()
        return norm

    def discard_gradients(self) -> None:
        for parameter in self._parameters:
            parameter.grad = None

    def get_state(self) -> dict[str, Any]:
        return {str(index): state for index, state in self._optimizer.state_dict()["state"].items()}

    def set_state(self, state: dict[str, Any]) -> None:
        groups = self._optimizer.state_dict()["param_groups"]
        by_index = {int(index): values for index, values in state.items()}
        self._optimizer.load_state_dict({"state": by_index, "param_groups": groups})
        # Fused optimisers walk raw memory, so their moments must be laid out as the weights are.
        for parameter, values in self._optimizer.state.items():
            for key, value in values.items():
                if isinstance(value, Tensor) and value.ndim > 1 and value.shape == parameter.shape:
                    values[key] = torch.empty_like(parameter).copy_(value)
