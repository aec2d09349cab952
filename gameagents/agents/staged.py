"""The agent of a curriculum whose stages each have a model. A rule picks the one that acts."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from gameagents.agents.base import Agent
from gameagents.agents.conditions import Condition, read_condition
from gameagents.agents.players import Assessment, Player
from gameagents.config.resolution import Config
from gameagents.config.scoping import stages_of
from gameagents.envs.interface import Arrays, Interface
from gameagents.errors import InputError, blamed_on

if TYPE_CHECKING:
    import torch


def stage_prefix(index: int) -> str:
    return f"stage{index + 1}."


class StagedAgent(Agent):
    """The first stage whose `acts_when` holds acts, and otherwise the last."""

    def __init__(self, interface: Interface, config: Config, members: Sequence[Agent]) -> None:
        super().__init__(interface, config)
        self.members = members
        self.conditions: dict[int, Condition] = {}
        stages = stages_of(config)
        if stages[-1].acts_when is not None:
            raise InputError(
                f"curriculum.stages: the last stage, {stages[-1].name!r}, acts when no other does, "
                "so it takes no acts_when"
            )
        for index, stage in enumerate(stages):
            if stage.acts_when is not None:
                with blamed_on(f"curriculum.stages: acts_when of stage {stage.name!r}"):
                    self.conditions[index] = read_condition(stage.acts_when, interface.observation)

    def player(self, games: int, greedy: bool = False) -> Player:
        return _StagedPlayer(self, games, greedy)

    def weights(self) -> Arrays:
        each = enumerate(member.weights() for member in self.members)
        return {stage_prefix(index) + name: array for index, own in each for name, array in own.items()}

    def load_weights(self, weights: Arrays) -> None:
        for index, member in enumerate(self.members):
            member.load_weights({name: weights[stage_prefix(index) + name] for name in member.weights()})

    def to(self, device: "torch.device", precision: str = "fp32") -> None:
        for member in self.members:
            member.to(device, precision)


class _StagedPlayer(Player):
    """Every model that may act sees every step, so that its memory is whole when its turn comes."""

    def __init__(self, agent: StagedAgent, games: int, greedy: bool) -> None:
        self._conditions = list(agent.conditions.values())
        self._stages = np.array([*agent.conditions, len(agent.members) - 1])
        self._players = [agent.members[index].player(games, greedy) for index in self._stages]
        self._steps = np.zeros(games, np.int64)

    def act(self, games: np.ndarray, observation: Arrays) -> Arrays:
        holds = [condition(observation, self._steps[games]) for condition in self._conditions]
        self._chosen = np.argmax([*holds, np.ones(len(games), bool)], axis=0)
        self._steps[games] += 1
        return self._of_chosen([player.act(games, observation) for player in self._players])

    def assess(self, actions: Arrays) -> Assessment | None:
        views = [view for player in self._players if (view := player.assess(actions)) is not None]
        if len(views) < len(self._players):
            return None
        log_probs, best, probabilities = map(self._of_chosen, list(zip(*views, strict=True))[:3])
        # The critics were trained on other games, so none knows what an episode of this agent is worth.
        return Assessment(log_probs, best, probabilities, value=None)

    def roles(self) -> Arrays:
        inner = self._of_chosen([player.roles() for player in self._players])
        return {"stage": self._stages[self._chosen] + 1, **inner}

    def reset(self, games: np.ndarray) -> None:
        self._steps[games] = 0
        for player in self._players:
            player.reset(games)

    def _of_chosen(self, candidates: Sequence[Arrays]) -> Arrays:
        rows = np.arange(len(self._chosen))
        keys = [key for key in candidates[0] if all(key in arrays for arrays in candidates)]
        return {key: np.stack([arrays[key] for arrays in candidates])[self._chosen, rows] for key in keys}

    def get_state(self) -> dict[str, Any]:
        return {"steps": self._steps, "players": [player.get_state() for player in self._players]}

    def set_state(self, state: dict[str, Any]) -> None:
        self._steps = state["steps"]
        for player, saved in zip(self._players, state["players"], strict=True):
            player.set_state(saved)
