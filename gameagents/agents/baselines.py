"""The agents that need no training: `random` and `scripted`."""

from typing import Any

import numpy as np
import torch

from gameagents.agents.base import Agent
from gameagents.agents.players import Player
from gameagents.components import resolve
from gameagents.config.resolution import Config
from gameagents.envs.interface import Arrays, Interface
from gameagents.errors import InputError, RunError
from gameagents.policy.policy import EmptyMask
from gameagents.specs import Boolean, Real


class RandomAgent(Agent):
    """Uniform over the legal functions and their arguments; standard normal where there is no bound."""

    has_memory = False

    def player(self, games: int, greedy: bool = False) -> Player:
        return _RandomPlayer(self)


class _RandomPlayer(Player):
    def __init__(self, agent: Agent) -> None:
        self._interface, self._game = agent.interface, agent.game

    def act(self, games: np.ndarray, observation: Arrays) -> Arrays:
        actions: Arrays = {}
        for name, head in self._interface.action.heads.items():
            if isinstance(head, Real):
                low, high = np.array([head.low, head.high], np.float32)
                normal = torch.randn(len(games), head.size).numpy().clip(low, high)
                with np.errstate(invalid="ignore", over="ignore"):
                    uniform = low + torch.rand(len(games), head.size).numpy() * (high - low)
                choice = np.where(np.isfinite(uniform), uniform, normal)
            elif isinstance(head, Boolean):
                choice = torch.randint(2, (len(games), head.size)).float().numpy()
                choice *= 1 if head.mask is None else observation[head.mask]
            elif head.mask is None:
                choice = torch.randint(head.size, (len(games),)).numpy()
            else:
                mask = observation[head.mask]
                legal = mask[np.arange(len(games)), actions[head.given]] if head.given else mask
                choice = self._choose_legal(name, legal, actions)
            actions[name] = choice
            choice[~self._interface.in_use(name, actions)] = 0
        return actions

    def _choose_legal(self, name: str, mask: np.ndarray, earlier: Arrays) -> np.ndarray:
        counts = mask.cumsum(-1)
        empty = counts[:, -1] == 0
        if (empty & self._interface.in_use(name, {**earlier, name: empty})).any():
            raise RunError(f"game {self._game!r}: {EmptyMask(name)}, although the episode goes on")
        rank = torch.rand(len(mask), 1, dtype=torch.float64).numpy() * counts[:, -1:]
        return (counts > rank).argmax(-1)


class ScriptedAgent(Agent):
    """The game's own baseline."""

    def __init__(self, interface: Interface, config: Config) -> None:
        super().__init__(interface, config)
        if config.game.scripted is None:
            raise InputError(f"game {config.game.name!r} has no scripted baseline")
        self._script = resolve(config.game.scripted)
        self.new_script()  # so that settings which it cannot play with are refused at once

    def new_script(self) -> Any:
        with self.config.located():
            return self._script(*self.config.game.args, **self.config.launch.settings)

    def player(self, games: int, greedy: bool = False) -> Player:
        return _ScriptedPlayer(self)


class _ScriptedPlayer(Player):
    def __init__(self, agent: ScriptedAgent) -> None:
        self._agent = agent
        self._scripts: dict[int, Any] = {}

    def act(self, games: np.ndarray, observation: Arrays) -> Arrays:
        actions = []
        for game, single in zip(games.tolist(), self._agent.interface.observations(observation), strict=True):
            if game not in self._scripts:
                self._scripts[game] = self._agent.new_script()
            actions.append(self._scripts[game].act(single))
        return self._agent.interface.encode_actions(actions)

    def reset(self, games: np.ndarray) -> None:
        for game in games.tolist():
            self._scripts.pop(game, None)
