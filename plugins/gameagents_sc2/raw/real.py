"""Raw control of the real game, with one running copy of it for each game of the batch."""

import contextlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from gameagents.errors import GameCrashed, InputError
from gameagents_sc2.compat import actions  # noqa: F401 - which makes the protocol importable
from gameagents_sc2.game.env import draw_observation, title_of
from gameagents_sc2.game.match import FAILURES, LOOPS_BEFORE_A_NEW_MATCH, running_game
from gameagents_sc2.game.reading import settled_score
from gameagents_sc2.raw.games import RawGames
from gameagents_sc2.raw.settings import RawSettings
from gameagents_sc2.sim.abilities import ABILITIES
from gameagents_sc2.sim.state import NO_OWNER, NOBODY, OPPONENT, PLAYER

# isort: split
from pysc2.env import sc2_env
from s2clientprotocol import debug_pb2
from s2clientprotocol import sc2api_pb2 as api

_SEEDS = 2**32
_RESPAWN_LOOPS, _MAX_WAITING_LOOPS = 2, 100


class RealGames(RawGames):
    def __init__(self, settings: RawSettings, size: int, capacity: int) -> None:
        super().__init__(settings.scenario, size, capacity)
        self._copies = [_Copy(settings, table) for table in self.units]

    def seed(self, games: np.ndarray, seeds: np.ndarray) -> None:
        for game, seed in zip(games.tolist(), seeds.tolist(), strict=True):
            self._copies[game].seed, self._copies[game].needs_match = seed % _SEEDS, True

    def reset(self, games: np.ndarray) -> None:
        for copy in (self._copies[game] for game in games.tolist()):
            with copy.watched():
                copy.reset()
            self.pathable = copy.pathable

    def step(self, games: np.ndarray, orders: np.ndarray, loops: int) -> None:
        for game, own in zip(games.tolist(), orders, strict=True):
            with self._copies[game].watched():
                self._copies[game].step(own, loops)

    def scores(self, games: np.ndarray) -> np.ndarray:
        return np.array([self._copies[game].score for game in games.tolist()], float)

    def draw(self, game: int) -> np.ndarray:
        copy = self._copies[game]
        return draw_observation(copy.seen, copy.map.playable_area, copy.title)

    def close(self) -> None:
        for copy in self._copies:
            copy.process.close()


class _Copy:
    """It starts the game at its first reset."""

    def __init__(self, settings: RawSettings, table: np.ndarray) -> None:
        self.seed, self.needs_match, self.score = 0, True, 0.0
        self.process = contextlib.ExitStack()
        self._settings, self._table = settings, table
        self._controller: Any = None
        self._rows: dict[int, int] = {}
        self._serial = self._loops = self._episode_loops = 0

    @contextlib.contextmanager
    def watched(self) -> Iterator[None]:
        try:
            yield
        except InputError:
            raise
        except FAILURES as error:
            self._controller, self.needs_match = None, True
            self.process.__exit__(type(error), error, None)
            raise GameCrashed(f"StarCraft II failed on {self._settings.map}: {error}") from error

    def reset(self) -> None:
        scenario = self._settings.scenario
        if self.needs_match or self._loops >= LOOPS_BEFORE_A_NEW_MATCH:
            self._begin_match()
        elif scenario.respawns:
            tags = [unit.tag for unit in self.seen.raw_data.units]
            self._controller.debug([debug_pb2.DebugCommand(kill_unit={"tag": tags})])
            self._controller.step(_RESPAWN_LOOPS)
        elif self._controller.restart().need_hard_reset:
            self._begin_match()
        self._episode_loops = 0
        for _ in range(_MAX_WAITING_LOOPS):
            self._rows.clear()
            self._observe()
            if not scenario.respawns or len(self._rows) == len(self._table):
                return
            self._controller.step(1)
        raise RuntimeError(f"the map has made {len(self._rows)} of its {len(self._table)} units")

    def step(self, orders: np.ndarray, loops: int) -> None:
        tags, request = {row: tag for tag, row in self._rows.items()}, api.RequestAction()
        for row, ability, target, x, y in orders.tolist():
            if row != NOBODY:
                command = request.actions.add().action_raw.unit_command
                command.ability_id = ABILITIES[ability].id
                command.unit_tags.append(tags[row])
                if target != NOBODY:
                    command.target_unit_tag = tags[target]
                elif ABILITIES[ability].needs_point:
                    command.target_world_space_pos.x, command.target_world_space_pos.y = x, y
        if not self._controller.status_ended:
            self._controller.actions(request)
            self._controller.step(loops)
        self._loops += loops
        self._episode_loops += loops
        self._observe()

    def _begin_match(self) -> None:
        settings = self._settings
        config, data = settings.installed_map()
        if self._controller is None:
            self._controller = self.process.enter_context(running_game(config, settings.timeout_seconds))
            self.title = title_of(settings.map, self._controller.ping())
        local_map = {"map_path": settings.map_path, "map_data": data}
        creation = api.RequestCreateGame(local_map=local_map, random_seed=self.seed)
        creation.player_setup.add(type=api.Participant)
        race, *computer = settings.players
        if computer:
            rival = {"race": sc2_env.Race[computer[0]], "difficulty": sc2_env.Difficulty[computer[1]]}
            creation.player_setup.add(type=api.Computer, **rival)
        self._controller.create_game(creation)
        self._controller.join_game(
            api.RequestJoinGame(race=sc2_env.Race[race], options={"raw": True, "score": True})
        )
        self.map = self._controller.game_info().start_raw
        grid = self.map.pathing_grid
        cells = np.frombuffer(grid.data, np.uint8)
        if grid.bits_per_pixel == 1:
            self.pathable = np.unpackbits(cells).reshape(grid.size.y, grid.size.x).astype(bool)
        else:  # Before 4.9, the grid marks the blocked cells, from the top.
            self.pathable = cells.reshape(grid.size.y, grid.size.x)[::-1] == 0
        self.seed, self.needs_match, self._loops = (self.seed + 1) % _SEEDS, False, 0

    def _observe(self) -> None:
        """A unit keeps its row. New ones take the lowest free rows, in the order of their tags."""
        self.seen = seen = self._controller.observe().observation
        self.score = settled_score(self._settings.map, self._episode_loops, seen.score.score)
        listed = {unit.tag: (rank, unit) for rank, unit in enumerate(seen.raw_data.units)}
        table, known = self._table, {tag: row for tag, row in self._rows.items() if tag in listed}
        free = sorted(set(range(len(table))) - set(known.values()))
        table["serial"][free] = 0
        for tag, row in zip(sorted(listed.keys() - known.keys()), free, strict=False):
            self._serial += 1
            known[tag], table["serial"][row] = row, self._serial
        self._rows = known
        for tag, row in known.items():
            rank, unit = listed[tag]
            owner = unit.owner if unit.owner in (PLAYER, OPPONENT) else NO_OWNER
            vitals = unit.health, unit.health_max, unit.shield, unit.energy, unit.weapon_cooldown
            table[row] = table["serial"][row], rank, unit.unit_type, owner, unit.pos.x, unit.pos.y, *vitals
