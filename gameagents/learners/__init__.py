"""The toolkit for writing a learner, from which the built-in ones are made."""

from gameagents.agents.policy_agent import PolicyAgent, PolicyOutput
from gameagents.envs.stepper import Episode, Step, Stepper
from gameagents.learners.actor_critic import ActorCritic
from gameagents.learners.base import Advance, Algorithm, Context
from gameagents.learners.losses import (
    approximate_kl,
    clipped_surrogate_loss,
    policy_gradient_loss,
    value_loss,
)
from gameagents.learners.optimization import Optimizer
from gameagents.learners.ppo import PPO
from gameagents.learners.replay_buffer import ReplayBuffer
from gameagents.learners.replay_collector import ReplayCollector
from gameagents.learners.returns import explained_variance, generalized_advantages, n_step_advantages
from gameagents.learners.rollout import Collector, Rollout, Samples
from gameagents.models.network import NetworkOutput
from gameagents.schedules import Rate, rate_at

__all__ = [
    "PPO",
    "ActorCritic",
    "Advance",
    "Algorithm",
    "Collector",
    "Context",
    "Episode",
    "NetworkOutput",
    "Optimizer",
    "PolicyAgent",
    "PolicyOutput",
    "Rate",
    "ReplayBuffer",
    "ReplayCollector",
    "Rollout",
    "Samples",
    "Step",
    "Stepper",
    "approximate_kl",
    "clipped_surrogate_loss",
    "explained_variance",
    "generalized_advantages",
    "n_step_advantages",
    "policy_gradient_loss",
    "rate_at",
    "value_loss",
]
