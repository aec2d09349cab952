"""Actor-critic with a Kronecker-factored trust region (Wu et al. 2017)."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any

import torch
from torch import Tensor

from gameagents.learners.a2c import A2C
from gameagents.learners.actor_critic import RolloutSteps
from gameagents.learners.kfac import KFAC
from gameagents.learners.rollout import Samples
from gameagents.limits import Count, Fraction, Natural, Positive, Range
from gameagents.schedules import Linear, Rate, rate_at

_USUAL_RATE = Linear(0.25)


@dataclass(kw_only=True)
class ACKTR(A2C):
    """The optimiser and its rates serve the plain steps. docs/policy-gradient.md explains the settings."""

    rollout_steps: RolloutSteps = 20
    optimizer: str | Callable[..., Any] = "sgd"
    value_weight: Rate = 0.25
    # Not `learning_rate`, which the games' configs set for all learners, at the scale of Adam's.
    natural_rate: Rate = _USUAL_RATE
    kl_clip: Rate = 0.001
    damping: Positive = 0.01
    statistics_decay: Fraction = 0.99
    momentum: Annotated[float, Range(0, 0.999)] = 0.9
    plain_steps: Natural = 10
    refresh_every: Count = 10
    max_factor_size: Count = 2048

    works_in_teams = False  # its curvature would be of one learner's samples alone

    def __post_init__(self) -> None:
        super().__post_init__()
        self._kfac = KFAC(self.network, self._trial, self.max_factor_size)
        self._groups = {prefix: group for prefix, group in self._weight_groups().items() if group}
        self._velocity = {w: torch.zeros_like(w) for group in self._groups.values() for w in group}
        self._updates = 0

    def update(self, samples: Samples) -> None:
        with self._kfac.recording(self.statistics_decay):
            self.backward(samples)
        natural_steps, self._updates = self._updates - self.plain_steps, self._updates + 1
        if natural_steps < 0:
            self.step()
            return
        if natural_steps % self.refresh_every == 0:
            self._kfac.refresh()
        self._natural_step()
        self.discard_gradients()

    def _before_backward(self, log_prob: Tensor, value: Tensor, weight: Tensor) -> None:
        # The rollout's actions are draws from the policy. The critic's draw is its value + N(0, 1).
        target = value.detach() + torch.randn_like(value)
        self._kfac.observe(log_prob - 0.5 * (value - target).square(), weight)

    @torch.no_grad()
    def _natural_step(self) -> None:
        natural = self._kfac.solve(self.damping)
        rate, clip = (rate_at(setting, self.progress) for setting in (self.natural_rate, self.kl_clip))
        for prefix, group in self._groups.items():
            gradients: list[Any] = [weight.grad for weight in group]
            # The step is v = rate * F^-1 g, so v'Fv = rate^2 * g'F^-1 g.
            terms = [(natural[w] * gradient).sum() for w, gradient in zip(group, gradients, strict=True)]
            size = rate**2 * torch.stack(terms).sum()
            scale = torch.where(size > clip, (clip / size).sqrt(), 1.0)
            for weight in group:
                step = natural[weight] * (rate * scale)
                weight.sub_(self._velocity[weight].lerp_(step, 1 - self.momentum))
            norm = torch.nn.utils.get_total_norm(gradients)
            self.record({f"{prefix}grad_norm": norm, f"{prefix}step_scale": scale})
        self.record({"learning_rate": scale.new_tensor(rate)})

    def _trial(self) -> Tensor:
        output = self.agent.forward_step(*self._present_inputs())
        return output.policy.log_prob(output.policy.choose(greedy=True, check_masks=False)) + output.value

    def get_state(self) -> dict[str, Any]:
        natural = {"kfac": self._kfac.state, "velocity": list(self._velocity.values())}
        return {**super().get_state(), **natural, "updates": self._updates}

    def set_state(self, state: dict[str, Any]) -> None:
        super().set_state(state)
        self._updates = state["updates"]
        tensors, saved = [*self._kfac.state, *self._velocity.values()], [*state["kfac"], *state["velocity"]]
        for tensor, values in zip(tensors, saved, strict=True):
            tensor.copy_(values)
