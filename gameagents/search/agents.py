"""Agents that search: `mcts:N`, and any trained policy with a number of simulations."""

import re
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch

from gameagents.agents.base import Agent
from gameagents.agents.players import Player
from gameagents.config.resolution import Config
from gameagents.config.sections import MAX_SIMULATIONS
from gameagents.envs.batch import Batch, joined
from gameagents.envs.forward_model import ForwardModel, Positions
from gameagents.envs.interface import Arrays, Interface
from gameagents.errors import InputError
from gameagents.search.gumbel import GumbelSearch, require_guide
from gameagents.search.uct import uct_moves

MCTS_PREFIX = "mcts:"
# With many simulations, the values can be trusted more than in training, and the priors need be less.
_AT_PLAY = {"value_scale": 0.1, "temperature": 2.5}
_MAX_NODES = 200_000  # of the trees that grow together. Each node holds a copy of the game.


class MctsAgent(Agent):
    def __init__(self, name: str, interface: Interface, config: Config) -> None:
        super().__init__(interface, config)
        number = name.removeprefix(MCTS_PREFIX)
        if not (re.fullmatch("[0-9]{1,9}", number) and 1 <= int(number) <= MAX_SIMULATIONS):
            raise InputError(f"{name!r} needs 1 to {MAX_SIMULATIONS:,} playouts, as in 'mcts:400'")
        self._playouts = int(number)

    def player(self, games: int, greedy: bool = False) -> Player:
        return _SearchingPlayer(partial(uct_moves, playouts=self._playouts), self._playouts)


class SearchingAgent(Agent):
    """An agent's policy and critic guide it. It takes the discount from that agent's learner."""

    def __init__(self, agent: Agent, simulations: int) -> None:
        super().__init__(agent.interface, agent.config)
        self._guide, self._simulations = require_guide(agent.acting), simulations
        discount = agent.acting.config.values[agent.config.inner_learner.name].get("discount")
        self._settings: Any = _AT_PLAY | ({"discount": discount} if isinstance(discount, int | float) else {})

    def player(self, games: int, greedy: bool = False) -> Player:
        def choose(model: ForwardModel, roots: Positions) -> Arrays:
            return (
                GumbelSearch(self._guide, model, self._simulations, **self._settings)
                .run(roots, greedy)
                .actions
            )

        return _SearchingPlayer(choose, self._simulations)

    def to(self, device: torch.device, precision: str = "fp32") -> None:
        self._guide.to(device, precision)


def searches(agent: Agent) -> bool:
    return isinstance(agent, MctsAgent | SearchingAgent)


def opponent_searches(config: Config) -> bool:
    settings = config.section("opponent")
    names = [settings.player] if isinstance(settings.player, str) else settings.player
    return bool(settings.search) or any(name.startswith(MCTS_PREFIX) for name in names)


class _SearchingPlayer(Player):
    def __init__(self, choose: Callable[[ForwardModel, Positions], Arrays], simulations: int) -> None:
        self._choose, self._at_once = choose, max(1, _MAX_NODES // simulations)
        self._batch: Batch | None = None

    def take_seats(self, batch: Batch, seats: int) -> None:
        self._batch, self._seats = batch, seats

    def act(self, games: np.ndarray, observation: Arrays) -> Arrays:
        if self._batch is None:
            raise InputError("a search needs the game itself, and cannot act on an observation alone")
        groups = np.split(games // self._seats, range(self._at_once, len(games), self._at_once))
        parts = [self._choose(self._batch.forward_model(), self._batch.positions(own)) for own in groups]
        return joined(parts)
