"""Makes pysc2 start the simulator in place of the game."""

import atexit
import logging
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from gameagents_sc2.compat import actions  # noqa: F401 - the stand-in also mends pysc2's imports
from gameagents_sc2.maps import MINI_GAMES
from gameagents_sc2.scenario import Scenario
from gameagents_sc2.smac.maps import SMAC_MAPS

# isort: split
from pysc2 import maps
from pysc2.lib import remote_controller
from pysc2.run_configs import lib

logger = logging.getLogger("gameagents.sc2")

# pysc2 is not told of these, as SMAC's client registers them itself.
_SMAC = {name: each.scenario for name, each in SMAC_MAPS.items()}
_scenarios: dict[str, Scenario] = {}
_map_classes: list[type] = []  # pysc2 finds maps as subclasses, which live only while they are referred to.


def install(scenarios: Iterable[Scenario] = MINI_GAMES.values()) -> None:
    """From now on, in this process, pysc2 plays these scenarios on the simulator."""
    for scenario in scenarios:
        _scenarios[scenario.name] = scenario
        if scenario.name not in maps.get_maps():
            settings = {"filename": scenario.name, "players": scenario.players}
            _map_classes.append(type(scenario.name, (maps.mini_games.MiniGame,), settings))


class _SimulatedProcess:
    """What pysc2 uses of a `StarcraftProcess`."""

    pid = None

    def __init__(self, version: Any, timeout_seconds: int | None) -> None:
        from gameagents_sc2.server.listener import HOST, Listener
        from gameagents_sc2.server.session import Session

        self._listener = Listener(lambda: Session(_SMAC | _scenarios))
        self.host, self.port, self.version, self.running = HOST, self._listener.port, version, True
        self.controller = remote_controller.RemoteController(self.host, self.port, self, timeout_seconds)
        # pysc2 closes a forgotten game as Python shuts down, when the server's threads can no longer answer.
        atexit.register(self.close)

    def close(self) -> None:
        if self.running:
            atexit.unregister(self.close)
            self.running = False
            self.controller.quit()
            self._listener.close()

    def __enter__(self) -> Any:
        return self.controller

    def __exit__(self, *exception: object) -> None:
        self.close()


class Simulator(lib.RunConfig):
    """pysc2 takes the run config of the highest priority. An installed game has 1."""

    def __init__(self, version: Any = None) -> None:
        super().__init__(Path.cwd(), Path.cwd(), None, lib.VERSIONS["3.16.1"])

    @classmethod
    def priority(cls) -> int | None:
        return 2 if _scenarios else None

    def map_data(self, map_name: str, players: int | None = None) -> bytes:
        """The server knows its maps by name."""
        return b""

    def start(self, timeout_seconds: int | None = None, **options: Any) -> _SimulatedProcess:
        return _SimulatedProcess(self.version, timeout_seconds)

    def save_replay(self, replay_data: bytes, replay_dir: str, prefix: str | None = None) -> str:
        logger.warning("No replay was saved: only the real game can make an .SC2Replay.")
        return os.devnull
