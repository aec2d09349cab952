"""One simulated game on the server, which its one or two clients step together."""

import threading
from dataclasses import replace
from typing import Any

import numpy as np

from gameagents_sc2.scenario import Scenario
from gameagents_sc2.sim import kernels
from gameagents_sc2.sim.abilities import SUCCESS
from gameagents_sc2.sim.loop import is_over
from gameagents_sc2.sim.players import opponent_of
from gameagents_sc2.sim.records import Attributes
from gameagents_sc2.sim.state import Game
from gameagents_sc2.sim.world import make_world, seed_world, start_episodes

ONLY_GAME = np.zeros(1, np.int64)
JOIN_SECONDS = 60


class NotSimulated(Exception):
    """A request that the real game would serve and the simulator cannot."""


class OutOfTurn(Exception):
    """A request that the real game would refuse too."""


class HostedGame:
    """Hold `lock` to use it. `creation` is the RequestCreateGame, and `participants` counts its agents."""

    def __init__(self, scenario: Scenario, seed: int, creation: Any, participants: int) -> None:
        self.scenario = replace(scenario, fog=False) if creation.disable_fog else scenario
        self.creation = creation
        self.participants = participants
        self.lock = threading.Condition()
        self.joinings: dict[int, Any] = {}
        """Each player's RequestJoinGame."""
        self.world = make_world(self.scenario, 1)
        self.players = self.world["status"]["players"][0]
        self._earlier_loops = 0
        self._wanted_loops: dict[int, int] = {}
        seed_world(self.world, ONLY_GAME, np.array([seed], np.uint64))
        self.restart()

    def read(self) -> Game:
        return Attributes(self.world[0])

    def restart(self) -> None:
        start_episodes(self.world, ONLY_GAME)

    @property
    def loop(self) -> int:
        """As the protocol counts. A map that respawns its units goes on in the same match."""
        return self._earlier_loops + int(self.world["status"]["loop"][0])

    def kill(self, slots: list[int]) -> None:
        """They die in the next loop."""
        self.world["units"]["health"][0, slots] = 0

    def join(self, owner: int, request: Any) -> None:
        """Wait, as the real game does, until everyone has joined."""
        self.joinings[owner] = request
        self.lock.notify_all()
        if not self.lock.wait_for(lambda: len(self.joinings) == self.participants, JOIN_SECONDS):
            raise OutOfTurn(f"the second agent did not join from this process within {JOIN_SECONDS} seconds")

    def step(self, owner: int, loops: int) -> None:
        """The game runs only as far as every participant has asked it to."""
        units = self.world["units"][0, : self.read().status.slots]
        if self.scenario.respawns and not (units["alive"] & (units["health"] > 0)).any():
            self._earlier_loops = self.loop + loops - 1
            self.restart()
            return
        wanted = self._wanted_loops[owner] = self.read().status.loop + loops
        if len(self._wanted_loops) == self.participants:
            kernels.advance(self.world, ONLY_GAME, min(self._wanted_loops.values()) - self.read().status.loop)
            now = self.read().status.loop
            self._wanted_loops = {other: loop for other, loop in self._wanted_loops.items() if loop > now}
            self.lock.notify_all()
        self.lock.wait_for(lambda: is_over(game := self.read()) or game.status.loop >= wanted)
        self._wanted_loops.pop(owner, None)

    def leave(self, owner: int) -> None:
        """Whoever leaves a running game loses it."""
        if not is_over(self.read()):
            self.world["status"]["decided"] = True
            self.players["outcome"][[owner, opponent_of(owner)]] = -1, 1
        self.lock.notify_all()

    def take_result(self, owner: int) -> tuple[int, int, int]:
        """Give and forget a player's latest ActionResult, with the slot and the ability that failed."""
        player = self.players[owner]
        result = int(player["action_result"]), int(player["failed_unit"]), int(player["failed_ability"])
        player["action_result"] = SUCCESS
        return result


class Lobby:
    """Where the second agent finds the host's game. Both name the same port when they join."""

    def __init__(self) -> None:
        self._games: dict[int, HostedGame] = {}
        self._lock = threading.Condition()

    def offer(self, port: int, game: HostedGame) -> None:
        with self._lock:
            self._games[port] = game
            self._lock.notify_all()

    def take(self, port: int) -> HostedGame:
        with self._lock:
            if not self._lock.wait_for(lambda: port in self._games, JOIN_SECONDS):
                raise OutOfTurn(f"no agent in this process hosted a game within {JOIN_SECONDS} seconds")
            return self._games.pop(port)
