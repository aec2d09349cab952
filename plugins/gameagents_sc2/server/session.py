"""Answers the protocol's requests, for one client."""

import secrets
from collections.abc import Callable, Mapping
from pathlib import PureWindowsPath
from typing import Any

import numpy as np

from gameagents_sc2.game.installation import STAND_IN_VERSION
from gameagents_sc2.scenario import Scenario
from gameagents_sc2.server.actions import perform
from gameagents_sc2.server.descriptions import write_catalog, write_map
from gameagents_sc2.server.observations import write_observation
from gameagents_sc2.server.table import NotSimulated, Table
from gameagents_sc2.sim.abilities import SUCCESS
from gameagents_sc2.sim.listing import PLAYER_ID
from gameagents_sc2.sim.loop import is_over

# isort: split
from s2clientprotocol import sc2api_pb2 as api

# The patch whose rules and figures are simulated.
GAME_VERSION, BUILD = "3.16.1", 55958

_BEFORE_A_GAME = {"ping", "quit", "available_maps", "save_map", "create_game", "join_game"}


class _OutOfTurn(Exception):
    """A request that the real game would refuse too."""


class Session:
    def __init__(self, scenarios: Mapping[str, Scenario]) -> None:
        self._scenarios = scenarios
        self._status = api.launched
        self._creation: Any = None
        self._joining: Any = None
        self._table: Table
        self._executed: list[Any] = []
        self._bookmark: np.ndarray | None = None

    def answer(self, request: Any) -> Any:
        name = request.WhichOneof("request") or "empty"
        response = api.Response(id=request.id)
        handler: Callable[[Any, Any], None] | None = getattr(self, f"_on_{name}", None)
        try:
            if handler is None:
                raise NotSimulated(f"{name} requests")
            if name not in _BEFORE_A_GAME and self._status not in (api.in_game, api.ended):
                raise _OutOfTurn(f"{name} needs a game that has been created and joined")
            getattr(response, name).SetInParent()
            handler(getattr(request, name), getattr(response, name))
        except NotSimulated as error:
            response.error.append(f"The gameagents simulator does not simulate {error}.")
        except _OutOfTurn as error:
            response.error.append(str(error))
        response.status = self._status
        return response

    def _on_ping(self, request: Any, out: Any) -> None:
        out.game_version, out.data_version = f"{GAME_VERSION}.{BUILD}", STAND_IN_VERSION
        out.data_build = out.base_build = BUILD

    def _on_quit(self, request: Any, out: Any) -> None:
        self._status = api.quit

    def _on_available_maps(self, request: Any, out: Any) -> None:
        out.local_map_paths.extend(f"mini_games/{name}.SC2Map" for name in self._scenarios)

    def _on_save_map(self, request: Any, out: Any) -> None:
        raise NotSimulated("games between two agents")

    def _on_create_game(self, request: Any, out: Any) -> None:
        if (name := _map_name(request)) not in self._scenarios:
            raise NotSimulated(f"the map {name!r}. It has {', '.join(self._scenarios)}")
        if request.realtime:
            raise NotSimulated("real time; it moves only when it is stepped")
        if [player.type for player in request.player_setup] != [api.Participant]:
            raise NotSimulated("opponents or observers; its maps have one player")
        self._creation, self._status = request, api.init_game

    def _on_join_game(self, request: Any, out: Any) -> None:
        if self._status != api.init_game:
            raise _OutOfTurn("join_game must follow create_game")
        creation = self._creation
        seed = creation.random_seed if creation.HasField("random_seed") else secrets.randbits(32)
        self._table = Table(self._scenarios[_map_name(creation)], seed, creation.disable_fog, request.options)
        self._joining, self._bookmark = request, None
        self._resume()
        out.player_id = PLAYER_ID

    def _on_restart_game(self, request: Any, out: Any) -> None:
        self._table.restart()
        self._resume()

    def _on_leave_game(self, request: Any, out: Any) -> None:
        self._status = api.launched

    def _on_quick_save(self, request: Any, out: Any) -> None:
        self._bookmark = self._table.world.copy()

    def _on_quick_load(self, request: Any, out: Any) -> None:
        if self._bookmark is None:
            raise _OutOfTurn("quick_load must follow quick_save")
        self._table.world[:] = self._bookmark
        self._resume()

    def _on_game_info(self, request: Any, out: Any) -> None:
        out.map_name, out.local_map_path = self._table.scenario.name, self._creation.local_map.map_path
        out.options.CopyFrom(self._table.options)
        out.player_info.add(
            player_id=PLAYER_ID,
            type=api.Participant,
            race_requested=self._joining.race,
            race_actual="Terran",
            player_name=self._joining.player_name,
        )
        write_map(self._table, out.start_raw)

    def _on_data(self, request: Any, out: Any) -> None:
        write_catalog(self._table, out)

    def _on_action(self, request: Any, out: Any) -> None:
        self._require_running()
        for action in request.actions:
            out.result.append(perform(self._table, action))
            # With feature layers, pysc2 cannot read a raw action back.
            readable = action.ListFields() and not (action.HasField("action_raw") and self._table.has_layers)
            if readable and out.result[-1] == SUCCESS:
                action.game_loop = self._table.read().status.loop
                self._executed.append(action)

    def _on_step(self, request: Any, out: Any) -> None:
        self._require_running()
        self._table.advance(max(request.count, 1))
        game = self._table.read()
        out.simulation_loop = game.status.loop
        if is_over(game):
            self._status = api.ended

    def _on_observation(self, request: Any, out: Any) -> None:
        if request.disable_fog and self._table.scenario.fog:
            raise NotSimulated("lifting the fog for one observation; set disable_fog when creating the game")
        write_observation(self._table, out.observation)
        out.actions.extend(self._executed)
        self._executed.clear()
        if self._status == api.ended:
            result = api.Defeat if self._table.read().status.defeated else api.Tie
            out.player_result.add(player_id=PLAYER_ID, result=result)

    def _on_save_replay(self, request: Any, out: Any) -> None:
        """Only the game can make a replay, but pysc2's launcher asks for one by default."""
        out.data = b""

    def _resume(self) -> None:
        self._executed.clear()
        self._status = api.ended if is_over(self._table.read()) else api.in_game

    def _require_running(self) -> None:
        if self._status == api.ended:
            raise _OutOfTurn("Game has already ended")


def _map_name(creation: Any) -> str:
    return creation.battlenet_map_name or PureWindowsPath(creation.local_map.map_path).stem
