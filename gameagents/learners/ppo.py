"""Proximal policy optimisation (Schulman et al. 2017)."""

import contextlib
from dataclasses import dataclass
from functools import partial

from torch import Tensor

from gameagents.devices import torch_threads
from gameagents.errors import notes
from gameagents.learners.actor_critic import ActorCritic
from gameagents.learners.base import Advance
from gameagents.learners.losses import clipped_surrogate_loss, value_loss
from gameagents.learners.rollout import Samples
from gameagents.learners.team_collector import TeamCollector
from gameagents.limits import Count, Positive
from gameagents.policy.policy import Tensors
from gameagents.schedules import Rate, rate_at


@dataclass(kw_only=True)
class PPO(ActorCritic):
    """Proximal policy optimisation. Subclass it, and override the hooks of `ActorCritic`."""

    works_in_teams = True

    epochs: Count = 4
    minibatches: Count = 4
    clip: Rate = 0.2
    value_clip: Positive | None = None
    max_kl: Positive | None = None
    compiled: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        self._backend = None
        if not self.compiled:
            return
        from gameagents.learners.compiled_backend import CompiledBackend, obstacle  # which imports numba

        if type(self) is not PPO:
            reason: str | None = f"{type(self).__name__} may change the loss"
        elif isinstance(self._collector, TeamCollector):
            reason = "it plays only one seat"
        elif self.context.config.run.rollout_workers:
            reason = "it cannot learn from the rollouts of workers"
        elif self.value_clip is not None or self.samples_at_once is not None:
            reason = "it has no value_clip or samples_at_once"
        else:
            reason = obstacle(self.agent)
        notes.info(f"PPO's compiled backend is not used, as {reason}." if reason else "PPO runs compiled.")
        if reason is None:
            self._collector = self._backend = CompiledBackend(self.agent, self._games)

    def advance(self, progress: float) -> Advance:
        # torch's idle threads spin, on the core that the backend's second thread needs.
        with contextlib.nullcontext() if self._backend is None else torch_threads(1):
            return super().advance(progress)

    def backward(self, samples: Samples) -> Tensors:
        if self._backend is None:
            return super().backward(samples)
        return self._all_reduced(self._backend.backward(samples, self._rates()), samples)

    def policy_loss(self, log_prob: Tensor, columns: Tensors) -> Tensors:
        log_ratio, clip = log_prob - columns["log_prob"], rate_at(self.clip, self.progress)
        loss = clipped_surrogate_loss(log_ratio, columns["advantage"], clip)
        return {"policy_loss": loss, "clip_fraction": (log_ratio.detach().expm1().abs() > clip).float()}

    def critic_loss(self, value: Tensor, columns: Tensors) -> Tensor:
        return value_loss(value, columns["target"], columns["value"], self.value_clip)

    def update(self, samples: Samples) -> None:
        # Other learners, or a limit on the divergence, tie the critic's steps to the actor's.
        backend = self._backend if self.context.team is None and self.max_kl is None else None
        if backend and backend.gains_from_two_threads(len(samples) // self.minibatches):
            steps = [partial(self._step_of, prefix) for prefix in self._optimizers]
            schedule = self.epochs, self.minibatches, self._rates()
            for measures in backend.learn_side_by_side(samples, *schedule, steps):
                self.record(measures)
            return
        for _ in range(self.epochs):
            for minibatch in samples.split(self.minibatches, shuffle=True):
                measures = self.backward(minibatch)
                if self.max_kl is not None and measures["kl"] > self.max_kl:
                    self.discard_gradients()
                    return
                self.step()

    def _rates(self) -> tuple[float, ...]:
        rates = self.clip, self.value_weight, self.entropy_weight
        return tuple(float(rate_at(rate, self.progress)) for rate in rates)
