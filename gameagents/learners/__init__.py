"""The toolkit for writing a learner, from which the built-in ones are made."""

from gameagents.agents.policy_agent import PolicyAgent, PolicyOutput, PolicyPlayer
from gameagents.envs.stepper import Episode, Step, Stepper
from gameagents.learners.a2c import A2C
from gameagents.learners.actor_critic import ActorCritic
from gameagents.learners.all_reduce import AllReduce
from gameagents.learners.base import Advance, Algorithm, Context, Member
from gameagents.learners.collector import Collector
from gameagents.learners.losses import (
    approximate_kl,
    clipped_surrogate_loss,
    policy_gradient_loss,
    value_loss,
)
from gameagents.learners.optimization import Optimizer, finite_means
from gameagents.learners.ppo import PPO
from gameagents.learners.replay_buffer import ReplayBuffer
from gameagents.learners.replay_collector import ReplayCollector
from gameagents.learners.returns import explained_variance, generalized_advantages, n_step_advantages
from gameagents.learners.rollout import Rollout, Samples
from gameagents.models.network import NetworkOutput
from gameagents.schedules import Rate, rate_at

__all__ = [
    "A2C",
    "PPO",
    "ActorCritic",
    "Advance",
    "Algorithm",
    "AllReduce",
    "Collector",
    "Context",
    "Episode",
    "Member",
    "NetworkOutput",
    "Optimizer",
    "PolicyAgent",
    "PolicyOutput",
    "PolicyPlayer",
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
    "finite_means",
    "generalized_advantages",
    "n_step_advantages",
    "policy_gradient_loss",
    "rate_at",
    "value_loss",
]
