"""The simulator as a batched Gymnasium environment."""

from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode

from gameagents.envs import BatchedEnv
from gameagents_sc2.compat import actions as pysc2_actions
from gameagents_sc2.interface import Interface
from gameagents_sc2.picture import draw_scene
from gameagents_sc2.scenario import Scenario
from gameagents_sc2.sim import kernels
from gameagents_sc2.sim.abilities import NEVER
from gameagents_sc2.sim.functions import ORDER_IDS, pack_functions
from gameagents_sc2.sim.geometry import make_view
from gameagents_sc2.sim.layers import layer_codes
from gameagents_sc2.sim.records import Attributes
from gameagents_sc2.sim.scene import describe_scene
from gameagents_sc2.sim.state import CALL, PLAYER
from gameagents_sc2.sim.threads import Threads
from gameagents_sc2.sim.world import make_world, restore_world, save_world, seed_world, start_episodes

_LISTS = ("player", "units", "action_mask")


class Simulator(BatchedEnv):
    """Many games of one scenario. Each depends on its own seed and actions alone."""

    def __init__(
        self,
        scenario: Scenario,
        interface: Interface,
        num_envs: int,
        *,
        threads: int = 1,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        render_mode: str | None = None,
    ) -> None:
        super().__init__(
            num_envs,
            interface.observation_space,
            interface.action_space,
            autoreset_mode=autoreset_mode,
            render_mode=render_mode,
        )
        self.metadata["render_fps"] = interface.render_fps
        self.observation_spec = interface.observation_spec
        self.action_spec = interface.action_spec
        self.world = make_world(scenario, num_envs)
        self._scenario = scenario
        self._interface = interface
        self._status = self.world["status"]
        self._player = self._status["players"][:, PLAYER]
        self._army, self._army_lost = (
            self.world["census"]["forces"][:, PLAYER]["army"],
            np.zeros(num_envs, int),
        )
        self._last_loop = min(scenario.loops, interface.max_loops or scenario.loops)
        self._view = make_view(interface.screen, interface.minimap)
        self._functions = pack_functions(interface.functions)
        self._callable = pack_functions([*interface.functions, pysc2_actions.FUNCTIONS.select_point])
        self._helpers = interface.helpers
        self._callable["condition"][np.flatnonzero(self._helpers.is_helper)] = NEVER
        self._threads = Threads(threads)
        self._layer_codes = {name: layer_codes(layers) for name, layers in interface.layers.items()}

    def seed_games(self, games: np.ndarray, seeds: np.ndarray) -> None:
        seed_world(self.world, games, seeds)

    def reset_games(self, games: np.ndarray) -> None:
        start_episodes(self.world, games)

    def step_games(self, games: np.ndarray, actions: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        self._interface.check_actions(actions)
        calls = np.zeros(len(games), CALL)
        for name in self.action_spec.heads:
            calls[name] = actions[name]
        if self._helpers.names:
            self._resolve_helpers(games, calls)
        scores, army = self._player["score"][games], self._army[games]

        def play(rows: slice) -> None:
            kernels.act(self.world, games[rows], PLAYER, self._view, self._callable, calls[rows])
            kernels.advance(self.world, games[rows], self._interface.step_loops)

        self._threads.share(play, len(games))
        self._army_lost[games] = (army - self._army[games]).clip(0)
        rewards, terminated = self._player["score"][games] - scores, self._status["decided"][games]
        return rewards, terminated, ~terminated & (self._status["loop"][games] >= self._last_loop)

    def step_info(self, games: np.ndarray) -> dict[str, np.ndarray]:
        info = {name: self._player[name][games] for name in ("action_result", "outcome")}
        return info | {"army_lost": self._army_lost[games]}

    def observe(self, games: np.ndarray) -> dict[str, np.ndarray]:
        observation = self._fill(games, (*self._layer_codes, *_LISTS))
        self._helpers.write_masks(observation["units"], observation["action_mask"])
        return observation

    def _fill(self, games: np.ndarray, names: tuple[str, ...]) -> dict[str, np.ndarray]:
        """`names` holds all the lists, and any of the pictures."""
        spaces = self._interface.observation_space
        arrays = {name: np.zeros((len(games), *spaces[name].shape), spaces[name].dtype) for name in names}

        def fill(rows: slice) -> None:
            for name, codes in self._layer_codes.items():
                if name in arrays:
                    kernels.draw(self.world, games[rows], PLAYER, self._view, name, codes, arrays[name][rows])
            lists = [arrays[name][rows] for name in _LISTS]
            kernels.describe(self.world, games[rows], PLAYER, self._view, self._functions, ORDER_IDS, *lists)

        self._threads.share(fill, len(games))
        return arrays

    def _resolve_helpers(self, games: np.ndarray, calls: np.ndarray) -> None:
        """Turn each available helper into its click. The engine refuses the others."""
        rows = np.flatnonzero(self._helpers.is_helper[calls["function"]])
        if len(rows):
            units = self._fill(games[rows], _LISTS)["units"]
            clicked, modes, pixels = self._helpers.clicks(units, calls["function"][rows])
            rows = rows[clicked]
            calls["function"][rows] = len(self._callable) - 1
            calls["select_point_act"][rows], calls["screen"][rows] = modes[clicked], pixels[clicked]

    def close_extras(self, **options: Any) -> None:
        self._threads.close()

    def draw(self, game: int) -> np.ndarray:
        return draw_scene(describe_scene(self._scenario, Attributes(self.world[game])))

    def get_state(self) -> dict[str, Any]:
        return {**save_world(self.world), "seeded": self._seeded.copy(), "ended": self._ended.copy()}

    def set_state(self, state: dict[str, Any]) -> None:
        restore_world(self.world, state)
        self._seeded[:] = state["seeded"]
        self._ended = np.array(state["ended"], bool)
