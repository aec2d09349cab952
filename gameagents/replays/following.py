"""Takes an agent through a recorded episode, and notes what it would have done."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gameagents.agents import Agent, Assessment, Player
from gameagents.envs.interface import Arrays
from gameagents.storage.replay_file import Steps


class Verdict(NamedTuple):
    steps: Steps
    best: Arrays
    """The agent's choice for each head, after the recorded choices of the earlier heads."""
    assessment: Assessment | None
    roles: Arrays


class Follower:
    """Takes an agent through one recorded episode."""

    def __init__(self, agent: Agent) -> None:
        self._agent = agent
        self.player: Player = agent.player(1, greedy=True)

    def verdicts(self, steps: Steps) -> Iterator[Verdict]:
        """An agent with a memory goes step by step; any other takes all the steps at once."""
        count = len(steps.reward)
        if not self._agent.has_memory:
            self.player = self._agent.player(count, greedy=True)
        for piece in (steps.rows([row]) for row in range(count)) if self._agent.has_memory else [steps]:
            chosen = self.player.act(np.arange(len(piece.reward)), piece.observation)
            assessment = self.player.assess(piece.actions)
            best = chosen if assessment is None else assessment.best
            yield Verdict(piece, best, assessment, self.player.roles())

    def final_value(self, observation: Arrays) -> float:
        # A final observation may allow no action. Other masks stay, as an action value depends on them.
        masks = {key: observation[key] for key in self._agent.interface.mask_shapes}
        masks = {key: mask | ~mask.any(-1, keepdims=True) for key, mask in masks.items()}
        assessment = self.player.assess(self.player.act(np.zeros(1, np.int64), observation | masks))
        return 0.0 if assessment is None or assessment.value is None else float(assessment.value[0])
