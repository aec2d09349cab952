"""What every script needs: units in world coordinates, and actions by pysc2's names."""

from abc import ABC, abstractmethod
from collections.abc import Generator, Mapping
from typing import Any

import numpy as np

from gameagents.errors import InputError
from gameagents_sc2.interface import Interface
from gameagents_sc2.scenario import CAMERA_WIDTH, Scenario
from gameagents_sc2.settings import Settings
from gameagents_sc2.units import UnitType

Action = dict[str, Any]
Plan = Generator[Action, None, None]


class Script(ABC):
    """Plays one episode. `play` yields an action a step, and finds the new observation when it resumes."""

    needs: tuple[str, ...] = ()

    def __init__(self, map: str | Scenario, **settings: Any) -> None:
        chosen = Settings(map, **settings)
        assert chosen.scenario is not None
        self.scenario = chosen.scenario
        self.interface = Interface(chosen.pinned())
        self._indices = {name: index for index, name in enumerate(self.interface.function_names)}
        if missing := [name for name in ("no_op", *self.needs) if name not in self._indices]:
            raise InputError(f"sc2.functions: the scripted player also needs {', '.join(missing)}")
        self._columns = np.dtype([(feature.name, np.int16) for feature in self.interface.unit_features])
        self._pixels_per_unit = np.array([1, -1]) * self.interface.screen[0] / CAMERA_WIDTH
        self._plan = self._play_for_ever()
        self.observation: Mapping[str, np.ndarray] = {}

    @abstractmethod
    def play(self) -> Plan:
        """Make one move, of any number of steps. It is called again when it ends."""

    def act(self, observation: Mapping[str, np.ndarray]) -> Action:
        self.observation = observation
        return next(self._plan)

    def _play_for_ever(self) -> Plan:
        while True:
            idle = True
            for action in self.play():
                idle = False
                yield action
            if idle:
                yield self.call("no_op")

    def call(self, function: str, **arguments: Any) -> Action:
        """Arguments that are not given are zero. A function that is not available becomes no_op."""
        spaces = self.interface.action_space
        action = {name: np.zeros(space.shape or (), np.int64)[()] for name, space in spaces.items()}
        action |= {name: np.asarray(value, np.int64)[()] for name, value in arguments.items()}
        return action | {"function": np.int64(self._indices[function if self.can(function) else "no_op"])}

    def can(self, function: str) -> bool:
        return bool(self.observation["action_mask"][self._indices[function]])

    def units(self, *types: UnitType) -> np.ndarray:
        """The listed units of these types, as records with the columns' names."""
        listed = np.ascontiguousarray(self.observation["units"], np.int16).view(self._columns)[:, 0]
        return listed[(listed["unit_type"][:, None] == [kind.id for kind in types]).any(axis=1)]

    def position(self, units: Any) -> np.ndarray:
        """The world point of each unit, on a map whose camera is fixed."""
        pixels = np.stack([units["x"], units["y"]], axis=-1) + 0.5
        return self.scenario.camera + (pixels - np.array(self.interface.screen) / 2) / self._pixels_per_unit

    def pixel(self, point: Any) -> np.ndarray:
        size = np.array(self.interface.screen)
        offset = (np.asarray(point) - self.scenario.camera) * self._pixels_per_unit
        return np.clip(np.floor(offset + size / 2), 0, size - 1).astype(np.int64)

    def click(self, function: str, unit: Any, **arguments: Any) -> Action:
        return self.call(function, screen=(unit["x"], unit["y"]), **arguments)

    def distances(self, units: np.ndarray, point: Any) -> np.ndarray:
        return np.linalg.norm(self.position(units) - point, axis=-1)
