"""Proximal policy optimisation (Schulman et al. 2017)."""

import contextlib
from dataclasses import dataclass

from torch import Tensor

from gameagents.devices import torch_threads
from gameagents.learners.actor_critic import ActorCritic
from gameagents.learners.base import Advance
from gameagents.learners.losses import clipped_surrogate_loss, value_loss
from gameagents.learners.rollout import Samples
from gameagents.limits import Count, Positive
from gameagents.policy.policy import Tensors
from gameagents.training.schedules import Rate, rate_at


@dataclass(kw_only=True)
class PPO(ActorCritic):
    works_in_teams = True

    epochs: Count = 4
    minibatches: Count = 4
    clip: Rate = 0.2
    value_clip: Positive | None = None
    max_kl: Positive | None = None
    compiled: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        self._twin = None
        if self.compiled and self.value_clip is None and self.samples_at_once is None:
            from gameagents.learners.dense_twin import DenseTwin, has_twin  # which imports numba

            if has_twin(self.agent):
                self._collector = self._twin = DenseTwin(self.agent, self._games)

    def advance(self, progress: float) -> Advance:
        # torch's idle threads spin, on the core that the twin's second thread needs.
        with contextlib.nullcontext() if self._twin is None else torch_threads(1):
            return super().advance(progress)

    def backward(self, samples: Samples) -> Tensors:
        if self._twin is None:
            return super().backward(samples)
        rates = (rate_at(rate, self.progress) for rate in (self.clip, self.value_weight, self.entropy_weight))
        return self.pooled(self._twin.backward(samples, *rates), samples)

    def policy_loss(self, log_prob: Tensor, columns: Tensors) -> Tensors:
        log_ratio, clip = log_prob - columns["log_prob"], rate_at(self.clip, self.progress)
        return {
            "policy_loss": clipped_surrogate_loss(log_ratio, columns["advantage"], clip),
            "clip_fraction": (log_ratio.detach().expm1().abs() > clip).float(),
        }

    def critic_loss(self, value: Tensor, columns: Tensors) -> Tensor:
        return value_loss(value, columns["target"], columns["value"], self.value_clip)

    def update(self, samples: Samples) -> None:
        for _ in range(self.epochs):
            for minibatch in samples.split(self.minibatches, shuffle=True):
                measures = self.backward(minibatch)
                if self.max_kl is not None and measures["kl"] > self.max_kl:
                    self.discard_gradients()
                    return
                self.step()
