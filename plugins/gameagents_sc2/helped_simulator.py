"""The simulator with helper actions."""

from typing import Any

import numpy as np

from gameagents_sc2.compat import actions as pysc2_actions
from gameagents_sc2.sim import kernels
from gameagents_sc2.sim.env import Simulator
from gameagents_sc2.sim.functions import ORDER_IDS, pack_functions
from gameagents_sc2.sim.state import CALL

_SELECT_POINT = pack_functions([pysc2_actions.FUNCTIONS.select_point])


class HelpedSimulator(Simulator):
    """The engine takes a helper for no_op, so its click is made here, just before the step."""

    def step_games(self, games: np.ndarray, actions: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        self._interface.check_actions(actions)
        helpers, spaces = self._interface.helpers, self._interface.observation_space
        helped = helpers.is_helper[actions["function"]]
        if helped.any():
            chosen = games[helped]
            player, units, mask = (
                np.zeros((len(chosen), *spaces[name].shape), spaces[name].dtype)
                for name in ("player", "units", "action_mask")
            )
            kernels.describe(self.world, chosen, self._view, self._functions, ORDER_IDS, player, units, mask)
            clicked, modes, pixels = helpers.clicks(units, actions["function"][helped])
            calls = np.zeros(clicked.sum(), CALL)
            calls["select_point_act"], calls["screen"] = modes[clicked], pixels[clicked]
            results = np.empty(len(calls), np.int64)
            kernels.act(self.world, chosen[clicked], self._view, _SELECT_POINT, calls, results)
        return super().step_games(games, actions)

    def observe(self, games: np.ndarray) -> dict[str, np.ndarray]:
        observation = super().observe(games)
        self._interface.helpers.write_masks(observation["units"], observation["action_mask"])
        return observation
