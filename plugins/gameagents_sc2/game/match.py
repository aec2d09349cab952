"""One running copy of the game. This is the only module that relies on the insides of pysc2 4.0.0."""

import contextlib
from typing import Any

import psutil

from gameagents.cli.options import stdout_reserved
from gameagents_sc2.compat import parse_flags
from gameagents_sc2.settings import Settings

# isort: split
import websocket
from absl.testing import flagsaver
from pysc2 import maps
from pysc2.env import sc2_env
from pysc2.lib import protocol, remote_controller, sc_process

FAILURES = (
    protocol.ConnectionError,
    protocol.ProtocolError,
    remote_controller.ConnectError,
    remote_controller.RequestError,
    sc_process.SC2LaunchError,
    websocket.WebSocketException,
    OSError,
)


class Match(sc2_env.SC2Env):
    """pysc2's environment, with a seed for any episode and no process left after a failed start."""

    def __init__(self, settings: Settings, interface_format: Any, seed: int) -> None:
        parse_flags()
        self._timeout_seconds = settings.timeout_seconds
        players = [sc2_env.Agent(sc2_env.Race[settings.race])]
        if (maps.get(settings.map_name).players or 1) > 1:
            race, difficulty = sc2_env.Race[settings.opponent_race], sc2_env.Difficulty[settings.difficulty]
            players.append(sc2_env.Bot(race, difficulty, sc2_env.BotBuild[settings.opponent_build]))
        self._must_recreate = False
        try:
            super().__init__(
                map_name=settings.map_name,
                players=players,
                agent_interface_format=interface_format,
                step_mul=settings.step_loops,
                game_steps_per_episode=settings.max_loops,
                random_seed=seed,
                version=settings.version,
            )
        except BaseException:
            self.kill()
            raise

    def ping(self) -> Any:
        return self._controllers[0].ping()

    def seed_next_episode(self, seed: int, *, insist: bool) -> None:
        """A mini-game restarts in its match and keeps its generator, unless `insist` makes a new match."""
        self._random_seed, self._must_recreate = seed, insist

    def kill(self) -> None:
        """Close without waiting for a game that may never answer."""
        for process in getattr(self, "_sc2_procs", None) or ():
            if process.running and process.pid:
                with contextlib.suppress(psutil.NoSuchProcess):
                    psutil.Process(process.pid).kill()
        self.close()

    def _launch_game(self) -> None:
        # The game inherits standard output, which must stay clean for `--json`.
        with stdout_reserved(), flagsaver.flagsaver(sc2_timeout=self._timeout_seconds):
            super()._launch_game()

    def _restart(self) -> None:
        if self._must_recreate:
            self._must_recreate = False
            self._create_join()
        else:
            super()._restart()
