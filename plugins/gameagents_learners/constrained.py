"""PPO under a limit on the mean cost of an episode, with a Lagrange multiplier."""

import logging
import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Annotated, Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from gameagents import InputError
from gameagents.learners import PPO, NetworkOutput, Rollout, Samples
from gameagents.limits import Count, Natural, NonNegative, Positive, Range
from gameagents.models import dense, initialized

Tensors = dict[str, Tensor]
_PREDICTOR_SIZE = 32
_UPDATES_WITHOUT_COST = 50  # before a warning
_LOG_RANGE = math.log(1000)  # The multiplier settles within this factor of its start.
_log = logging.getLogger("gameagents.constrained")


def failures_ahead(cost: Tensor, continues: Tensor, lag: int) -> Tensor:
    """[time, game]: whether this step or one of the next `lag` - 1 in its episode and rollout has a cost."""
    ahead = cost > 0
    for _ in range(lag - 1):
        ahead = (cost > 0) | (continues & functional.pad(ahead[1:], (0, 0, 0, 1)))
    return ahead


def penalized_advantage(
    advantage: Tensor, cost_advantage: Tensor, weight: Tensor, multiplier: float
) -> Tensor:
    """That of the Lagrangian, return - multiplier * cost, standardised over the weighted samples."""
    combined = advantage - multiplier * cost_advantage
    centred = combined - (combined * weight).sum() / weight.sum()
    return centred / (((centred.square() * weight).sum() / weight.sum()).sqrt() + 1e-8)


@dataclass(kw_only=True)
class Constrained(PPO):
    """A PI controller of the cost's excess over the limit sets the multiplier (Stooke et al. 2020).

    It works on the multiplier's logarithm, so that it suits rewards and costs of any size.
    """

    cost: str = "cost"
    limit: NonNegative = 25.0
    initial_multiplier: Positive = 1.0
    multiplier_rate: Annotated[float, Range(0, 10)] = 0.03
    multiplier_gain: Annotated[float, Range(0, 10)] = 1.5
    failure_weight: NonNegative = 0.0
    failure_lag: Count = 10
    failure_starts: Natural = 10
    normalize_advantages: bool = field(default=False, init=False)
    compiled: bool = field(default=False, init=False)

    value_heads = ("shaped_cost",)
    works_in_teams = controls_several_seats = False

    def __post_init__(self) -> None:
        if self.cost not in ("cost", *self.context.config.signals):
            raise InputError(
                f"constrained.cost: the game declares no signal {self.cost!r}. If its info holds that "
                f"number, set env.signals = [{self.cost!r}]."
            )
        if self.failure_weight and self.failure_lag > self.rollout_steps:
            raise InputError(
                f"constrained.failure_lag must be at most its rollout_steps, {self.rollout_steps}"
            )
        super().__post_init__()
        self._integral, self._updates = 0.0, 0

    def extra_modules(self) -> Mapping[str, nn.Module]:
        """The failure predictor of Achiam et al. 2017, on the policy's features."""
        if not self.failure_weight:
            return {}
        hidden = dense(self.network.feature_size, [_PREDICTOR_SIZE], "tanh")
        return {
            "predictor": nn.Sequential(hidden, initialized(nn.Linear(_PREDICTOR_SIZE, 1), 0.1), nn.Flatten(0))
        }

    def extra_columns(self, rollout: Rollout) -> Tensors:
        cost = rollout.signals.get(self.cost, torch.zeros_like(rollout.reward))
        if not self.failure_weight:
            return {"shaped_cost": cost}
        chance = self.extras["predictor"](self.forward(Samples.of(rollout)).features).sigmoid().view_as(cost)
        is_known = torch.arange(len(cost), device=cost.device) <= len(cost) - self.failure_lag
        return {
            "shaped_cost": cost + self.failure_weight * chance * (self._updates >= self.failure_starts),
            "fails": failures_ahead(cost, rollout.continues, self.failure_lag).float(),
            "fails_is_known": is_known[:, None].expand_as(cost),
        }

    def extra_losses(self, samples: Samples, output: NetworkOutput) -> Tensors:
        if not self.failure_weight:
            return {}
        logits, columns = self.extras["predictor"](output.features.detach()), samples.columns
        loss = functional.binary_cross_entropy_with_logits(logits, columns["fails"], reduction="none")
        return {"failure_loss": loss * columns["fails_is_known"]}

    def samples(self, rollout: Rollout) -> Samples:
        samples, multiplier = super().samples(rollout), self._next_multiplier()
        self.record({"multiplier": torch.tensor(multiplier, device=self.agent.device)})
        own = samples.columns
        advantage = penalized_advantage(
            own["advantage"] * self.network.value_head.std,
            own["shaped_cost_advantage"],
            own["weight"],
            multiplier,
        )
        return replace(samples, columns=own | {"advantage": advantage})

    def _next_multiplier(self) -> float:
        """It follows the game's own cost in the latest episodes, whatever the predictor adds."""
        mean = self.context.games().signal_means().get(self.cost)
        self._updates += 1
        if mean is None and self._updates == _UPDATES_WITHOUT_COST:
            _log.warning(f"No episode with a {self.cost!r} in its info has ended yet, so nothing is limited.")
        excess = 0.0 if mean is None else (mean - self.limit) / max(abs(mean) + self.limit, 1e-9) * 2
        self._integral = min(max(self._integral + self.multiplier_rate * excess, -_LOG_RANGE), _LOG_RANGE)
        return self.initial_multiplier * math.exp(self._integral + self.multiplier_gain * excess)

    def get_state(self) -> dict[str, Any]:
        return super().get_state() | {"controller": [self._integral, self._updates]}

    def set_state(self, state: dict[str, Any]) -> None:
        super().set_state(state)
        self._integral, self._updates = state["controller"]
