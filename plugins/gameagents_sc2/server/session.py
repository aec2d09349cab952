"""Answers the protocol's requests, for one client."""

import contextlib
import secrets
from collections.abc import Callable, Mapping
from pathlib import PureWindowsPath
from typing import Any

import numpy as np

from gameagents_sc2.game.installation import STAND_IN_VERSION
from gameagents_sc2.scenario import Scenario
from gameagents_sc2.server.actions import perform
from gameagents_sc2.server.descriptions import write_catalog, write_map
from gameagents_sc2.server.hosting import HostedGame, Lobby, NotSimulated, OutOfTurn
from gameagents_sc2.server.observations import write_observation
from gameagents_sc2.server.seat import Seat, tag_of
from gameagents_sc2.sim.abilities import ABILITIES, SUCCESS
from gameagents_sc2.sim.loop import is_over
from gameagents_sc2.sim.state import OPPONENT, PLAYER
from gameagents_sc2.smac.maps import SMAC_MAPS

# isort: split
from s2clientprotocol import common_pb2 as common
from s2clientprotocol import sc2api_pb2 as api

# The patch whose rules and figures are simulated.
GAME_VERSION, BUILD = "3.16.1", 55958

_BEFORE_A_GAME = {"ping", "quit", "available_maps", "save_map", "create_game", "join_game"}
_RESULTS = {1: api.Victory, 0: api.Tie, -1: api.Defeat}
_LOBBY = Lobby()


class Session:
    def __init__(self, scenarios: Mapping[str, Scenario]) -> None:
        self._scenarios = scenarios
        self._status = api.launched
        self._creation: Any = None
        self._seat: Seat
        self._executed: list[Any] = []
        self._errors: list[Any] = []
        self._bookmark: np.ndarray | None = None

    def answer(self, request: Any) -> Any:
        name = request.WhichOneof("request") or "empty"
        response = api.Response(id=request.id)
        handler: Callable[[Any, Any], None] | None = getattr(self, f"_on_{name}", None)
        try:
            if handler is None:
                raise NotSimulated(f"{name} requests")
            if name not in _BEFORE_A_GAME and not self._is_seated:
                raise OutOfTurn(f"{name} needs a game that has been created and joined")
            getattr(response, name).SetInParent()
            with contextlib.nullcontext() if name in _BEFORE_A_GAME else self._seat.hosted.lock:
                handler(getattr(request, name), getattr(response, name))
        except (NotSimulated, OutOfTurn) as error:
            # The protocol answers a usage error with no body.
            reason = f"The gameagents simulator does not simulate {error}."
            response = api.Response(
                id=request.id, error=[reason if isinstance(error, NotSimulated) else str(error)]
            )
        response.status = self._status
        return response

    def close(self) -> None:
        """Leave the game, so that the other player does not wait for this one."""
        if self._is_seated:
            with self._seat.hosted.lock:
                self._seat.hosted.leave(self._seat.owner)
        self._status = api.launched

    @property
    def _is_seated(self) -> bool:
        return self._status in (api.in_game, api.ended)

    def _on_ping(self, request: Any, out: Any) -> None:
        out.game_version, out.data_version = f"{GAME_VERSION}.{BUILD}", STAND_IN_VERSION
        out.data_build = out.base_build = BUILD

    def _on_quit(self, request: Any, out: Any) -> None:
        self.close()
        self._status = api.quit

    def _on_available_maps(self, request: Any, out: Any) -> None:
        for name in self._scenarios:
            out.local_map_paths.append(f"{'SMAC_Maps' if name in SMAC_MAPS else 'mini_games'}/{name}.SC2Map")

    def _on_save_map(self, request: Any, out: Any) -> None:
        """pysc2 sends the map to both agents' games, and the simulator knows its maps by name."""

    def _on_create_game(self, request: Any, out: Any) -> None:
        if (name := _map_name(request)) not in self._scenarios:
            raise NotSimulated(f"the map {name!r}. It has {', '.join(self._scenarios)}")
        if request.realtime:
            raise NotSimulated("real time; it moves only when it is stepped")
        kinds = [player.type for player in request.player_setup]
        # On a map for one, the real game accepts a computer and gives it nothing to do.
        if kinds not in ([api.Participant], [api.Participant, api.Computer], [api.Participant] * 2):
            raise NotSimulated(
                "these players; it takes an agent, and then at most a computer or another agent"
            )
        if kinds.count(api.Participant) > self._scenarios[name].players:
            raise NotSimulated(
                f"two agents on {name}, which is a map for one; a scenario for two has players=2"
            )
        self.close()
        self._creation, self._status = request, api.init_game

    def _on_join_game(self, request: Any, out: Any) -> None:
        port, is_host = request.server_ports.game_port, self._status == api.init_game
        if not (is_host or (port and self._status == api.launched)):
            raise OutOfTurn("join_game must follow create_game, or name the host's ports")
        seat = (
            Seat(self._host(), PLAYER, request.options)
            if is_host
            else Seat(_LOBBY.take(port), OPPONENT, request.options)
        )
        if is_host and seat.hosted.participants > 1:
            if not port:
                raise OutOfTurn("a game between two agents needs server_ports")
            _LOBBY.offer(port, seat.hosted)
        with seat.hosted.lock:
            seat.hosted.join(seat.owner, request)
        self._seat, self._bookmark = seat, None
        self._resume()
        out.player_id = seat.owner

    def _host(self) -> HostedGame:
        creation = self._creation
        seed = creation.random_seed if creation.HasField("random_seed") else secrets.randbits(32)
        participants = sum(player.type == api.Participant for player in creation.player_setup)
        return HostedGame(self._scenarios[_map_name(creation)], seed, creation, participants)

    def _on_restart_game(self, request: Any, out: Any) -> None:
        self._played_alone("restart_game").restart()
        self._resume()

    def _on_leave_game(self, request: Any, out: Any) -> None:
        self.close()

    def _on_quick_save(self, request: Any, out: Any) -> None:
        self._bookmark = self._played_alone("quick_save").world.copy()

    def _on_quick_load(self, request: Any, out: Any) -> None:
        if self._bookmark is None:
            raise OutOfTurn("quick_load must follow quick_save")
        self._seat.hosted.world[:] = self._bookmark
        self._resume()

    def _on_game_info(self, request: Any, out: Any) -> None:
        hosted = self._seat.hosted
        out.map_name, out.local_map_path = hosted.scenario.name, hosted.creation.local_map.map_path
        out.options.CopyFrom(self._seat.options)
        for owner, setup in enumerate(hosted.creation.player_setup[: hosted.scenario.players], PLAYER):
            player = hosted.joinings.get(owner, setup)
            out.player_info.add(
                player_id=owner,
                type=setup.type,
                race_requested=player.race,
                race_actual="Terran" if player.race == common.Random or owner == PLAYER else player.race,
                player_name=player.player_name,
            )
        write_map(self._seat, out.start_raw)

    def _on_data(self, request: Any, out: Any) -> None:
        write_catalog(self._seat, out)

    def _on_action(self, request: Any, out: Any) -> None:
        self._require_running()
        for action in request.actions:
            out.result.append(result := perform(self._seat, action))
            if result != SUCCESS:
                # pysc2 throws the answer to an action away, and shows only the observation's errors.
                command = (
                    action.action_raw if action.HasField("action_raw") else action.action_feature_layer
                ).unit_command
                self._errors.append(api.ActionError(result=result, ability_id=command.ability_id))
            # With feature layers, pysc2 cannot read a raw action back.
            elif action.ListFields() and not (action.HasField("action_raw") and self._seat.has_layers):
                action.game_loop = self._seat.hosted.loop
                self._executed.append(action)

    def _on_step(self, request: Any, out: Any) -> None:
        self._require_running()
        hosted = self._seat.hosted
        hosted.step(self._seat.owner, max(request.count, 1))
        game = hosted.read()
        result, slot, ability = hosted.take_result(self._seat.owner)
        if result != SUCCESS:
            failed = {"unit_tag": tag_of(game.units[slot]), "ability_id": ABILITIES[ability].id}
            self._errors.append(api.ActionError(result=result, **failed))
        out.simulation_loop = hosted.loop
        if is_over(game):
            self._status = api.ended

    def _on_observation(self, request: Any, out: Any) -> None:
        hosted = self._seat.hosted
        if request.disable_fog and hosted.scenario.fog:
            raise NotSimulated("lifting the fog for one observation; set disable_fog when creating the game")
        write_observation(self._seat, out.observation)
        out.actions.extend(self._executed)
        out.action_errors.extend(self._errors)
        self._resume()
        if self._status == api.ended:
            for owner in range(PLAYER, PLAYER + hosted.scenario.players):
                out.player_result.add(player_id=owner, result=_RESULTS[hosted.players["outcome"][owner]])

    def _on_debug(self, request: Any, out: Any) -> None:
        if others := {command.WhichOneof("command") for command in request.debug} - {"kill_unit"}:
            raise NotSimulated(f"the debug command {min(map(str, others))}")
        game = self._seat.hosted.read()
        tags = {tag for command in request.debug for tag in command.kill_unit.tag}
        self._seat.hosted.kill(
            [u.slot for u in game.units[: game.status.slots] if u.alive and tag_of(u) in tags]
        )

    def _on_save_replay(self, request: Any, out: Any) -> None:
        """Only the game can make a replay, but pysc2's launcher asks for one by default."""
        out.data = b""

    def _resume(self) -> None:
        self._executed.clear()
        self._errors.clear()
        self._status = api.ended if is_over(self._seat.hosted.read()) else api.in_game

    def _played_alone(self, request_name: str) -> HostedGame:
        if self._seat.hosted.participants > 1:
            raise OutOfTurn(f"{request_name} is for games with one agent")
        return self._seat.hosted

    def _require_running(self) -> None:
        if self._status == api.ended:
            raise OutOfTurn("Game has already ended")


def _map_name(creation: Any) -> str:
    return creation.battlenet_map_name or PureWindowsPath(creation.local_map.map_path).stem
