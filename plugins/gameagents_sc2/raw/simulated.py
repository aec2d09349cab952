"""Raw control of the simulator. A unit's row is its slot."""

from typing import Any

import numpy as np

from gameagents_sc2.picture import draw_scene
from gameagents_sc2.raw.games import RawGames
from gameagents_sc2.raw.tables import ORDER_ROW
from gameagents_sc2.scenario import Scenario
from gameagents_sc2.sim import kernels
from gameagents_sc2.sim.ground import walkable_cells
from gameagents_sc2.sim.records import Attributes
from gameagents_sc2.sim.scene import cells, describe_scene
from gameagents_sc2.sim.state import PLAYER
from gameagents_sc2.sim.world import make_world, restore_world, save_world, seed_world


class SimulatedGames(RawGames):
    def __init__(self, scenario: Scenario, size: int, capacity: int) -> None:
        super().__init__(scenario, size, capacity)
        self.world = make_world(scenario, size)
        self._scores = self.world["status"]["players"]["score"][:, PLAYER]
        # As in the real game, structures take cells from the pathing grid. No map here loses or gains one.
        kernels.reset(self.world, np.zeros(1, np.int64))
        self.pathable = walkable_cells(scenario) & ~cells(self.world["status"]["blocked"][0]).astype(bool)

    def seed(self, games: np.ndarray, seeds: np.ndarray) -> None:
        seed_world(self.world, games, seeds)

    def reset(self, games: np.ndarray) -> None:
        kernels.reset(self.world, games)
        self._wait(games, int(self.scenario.respawns))

    def step(self, games: np.ndarray, orders: np.ndarray, loops: int) -> None:
        kernels.play_raw(self.world, games, orders, loops, self.units)

    def scores(self, games: np.ndarray) -> np.ndarray:
        return self._scores[games]

    def draw(self, game: int) -> np.ndarray:
        return draw_scene(describe_scene(self.scenario, Attributes(self.world[game])))

    def get_state(self) -> dict[str, Any]:
        return save_world(self.world)

    def set_state(self, state: dict[str, Any]) -> None:
        restore_world(self.world, state)
        self._wait(np.arange(len(self.world)), 0)

    def _wait(self, games: np.ndarray, loops: int) -> None:
        self.step(games, np.empty((len(games), 0), ORDER_ROW), loops)
