"""A plugin whose learner always takes its likeliest action, so that any split of the games plays alike."""

import os
from dataclasses import dataclass

from gameagents import Learner, hookimpl
from gameagents.learners import PPO, PolicyAgent


class Steady(PolicyAgent):
    def choose(self, policy, greedy=False):
        return super().choose(policy, greedy=True)


@dataclass(kw_only=True)
class Brittle(PPO):
    """The last learner raises at its third gradient step."""

    def step(self):
        self.steps_taken = getattr(self, "steps_taken", 0) + 1
        if self.context.team.rank == self.context.team.size - 1 and self.steps_taken == 3:
            raise KeyError(f"a bug in process {os.getpid()}")
        super().step()


class WithCostCritic(PPO):
    value_heads = ("cost",)


@hookimpl
def gameagents_learners():
    steady = [Learner("steady", PPO, agent=Steady), Learner("steady_critics", WithCostCritic, agent=Steady)]
    return [*steady, Learner("brittle", Brittle)]
