"""Opponents that are made of other agents: earlier copies of the learner, and mixtures."""

from collections import Counter, deque
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from gameagents.agents.base import Agent
from gameagents.agents.building import build_agent
from gameagents.agents.players import Player
from gameagents.config.resolution import Config
from gameagents.envs.batch import blank_actions, put, take
from gameagents.envs.interface import Arrays
from gameagents.envs.seating import Vacancies
from gameagents.errors import InputError

SELF = "self"


def opponent_shares(config: Config) -> dict[str, float]:
    """The names in `opponent.player`, each with its weight."""
    named = config.section("opponent").player
    shares = named if isinstance(named, Mapping) else Counter([named] if isinstance(named, str) else named)
    if not shares:
        with config.located():
            raise InputError("opponent.player must name at least one agent")
    return dict(shares)


def opposing_player(agents: Mapping[Agent, float], vacancies: Vacancies) -> Player:
    """With several `agents`, one is drawn by its weight for each episode."""
    players = [agent.player(vacancies.games * vacancies.seats) for agent in agents]
    for player in players:
        player.take_seats(vacancies.batch, vacancies.seats)
    return players[0] if len(players) == 1 else _Mixture(players, list(agents.values()), vacancies)


class _Mixture(Player):
    def __init__(self, players: list[Player], weights: list[float], vacancies: Vacancies) -> None:
        self._players, self._weights, self._vacancies = players, torch.tensor(weights).double(), vacancies
        self._chosen = np.zeros(vacancies.games * vacancies.seats, np.int64)

    def act(self, games: np.ndarray, observation: Arrays) -> Arrays:
        actions = blank_actions(self._vacancies.interface.action, len(games))
        for index, player in enumerate(self._players):
            if (own := self._chosen[games] == index).any():
                put(actions, own, player.act(games[own], take(observation, own)))
        return actions

    def reset(self, games: np.ndarray) -> None:
        drawn = torch.multinomial(self._weights, len(games) // self._vacancies.seats, replacement=True)
        self._chosen[games] = drawn.numpy().repeat(self._vacancies.seats)
        for player in self._players:
            player.reset(games)

    def get_state(self) -> dict[str, Any]:
        return {"chosen": self._chosen.copy(), "players": [player.get_state() for player in self._players]}

    def set_state(self, state: dict[str, Any]) -> None:
        self._chosen[:] = state["chosen"]
        for player, saved in zip(self._players, state["players"], strict=True):
            player.set_state(saved)


class PastSelves:
    """Copies of the learner. After each update, a random one of them takes over the other side."""

    def __init__(self, learner: Agent, config: Config) -> None:
        self.agent = build_agent(learner.interface, config)
        self._learner = learner
        self._settings = config.section("opponent")
        self._copies: deque[Arrays] = deque(maxlen=self._settings.copies)
        self._copied_at = -self._settings.copy_every_steps
        self.after_update(0)

    def after_update(self, steps: int) -> None:
        if steps - self._copied_at >= self._settings.copy_every_steps:
            self._copies.append(self._copy())
            self._copied_at = steps
        self._chosen = int(torch.randint(len(self._copies), ()))
        self.agent.load_weights(self._copies[self._chosen])

    def replace_first_copy(self) -> None:
        self._copies[0] = self._copy()
        self.agent.load_weights(self._copies[self._chosen])

    def _copy(self) -> Arrays:
        return {name: array.copy() for name, array in self._learner.weights().items()}

    def get_state(self) -> dict[str, Any]:
        return {"copies": list(self._copies), "copied_at": self._copied_at, "chosen": self._chosen}

    def set_state(self, state: dict[str, Any]) -> None:
        self._copies = deque(state["copies"], self._settings.copies)
        self._copied_at, self._chosen = state["copied_at"], state["chosen"]
        self.agent.load_weights(self._copies[self._chosen])
