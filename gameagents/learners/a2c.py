"""Advantage actor-critic: the synchronous form of Mnih et al. 2016."""

from dataclasses import dataclass

from torch import Tensor

from gameagents.learners.actor_critic import ActorCritic, RolloutSteps
from gameagents.learners.losses import policy_gradient_loss
from gameagents.learners.rollout import Samples
from gameagents.policy.policy import Tensors


@dataclass(kw_only=True)
class A2C(ActorCritic):
    works_in_teams = True

    rollout_steps: RolloutSteps = 8

    def policy_loss(self, log_prob: Tensor, columns: Tensors) -> Tensors:
        return {"policy_loss": policy_gradient_loss(log_prob, columns["advantage"])}

    def update(self, samples: Samples) -> None:
        self.backward(samples)
        self.step()
