"""Advantage actor-critic: the synchronous form of Mnih et al. 2016."""

from dataclasses import dataclass

from gameagents.learners.actor_critic import ActorCritic, RolloutSteps


@dataclass(kw_only=True)
class A2C(ActorCritic):
    works_in_teams = True

    rollout_steps: RolloutSteps = 8
