"""Plays an .SC2Replay on the game, to get the observations and actions of given settings."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from gameagents import ReplayMoment
from gameagents.errors import GameCrashed, InputError
from gameagents_sc2.compat import actions
from gameagents_sc2.game.installation import has_map, require_build
from gameagents_sc2.game.match import FAILURES, interface_options, running_game
from gameagents_sc2.game.reading import ObservationReader, settled_score
from gameagents_sc2.game.translation import Translator
from gameagents_sc2.interface import Interface
from gameagents_sc2.replays.episodes import Episode
from gameagents_sc2.replays.summary import Summary, summarise
from gameagents_sc2.scenario import Scenario
from gameagents_sc2.settings import Settings

# isort: split
from pysc2 import maps
from pysc2.lib.remote_controller import RequestError
from s2clientprotocol import sc2api_pb2 as api


def play(path: Path, map: str | Scenario, **settings: Any) -> Iterator[ReplayMoment]:
    summary, chosen = summarise(path), Settings(map, **settings)
    if chosen.map_name != summary.map_name:
        raise InputError(f"{path} was played on {summary.map_name}, not on {chosen.map_name}")
    translator, build = Translator(Interface(chosen.pinned())), summary.build
    config = require_build(path, build.version, build.number, build.data_version)
    request = api.RequestStartReplay(
        replay_data=summary.data,
        map_data=maps.get(summary.map_name).data(config) if has_map(config, summary.map_name) else None,
        observed_player_id=summary.player_id,
        options=interface_options(translator.interface_format()),
    )
    try:
        with running_game(config, chosen.timeout_seconds) as controller:
            controller.start_replay(request)
            viewer = _Viewer(controller, translator, summary)
            for episode in summary.episodes:
                yield from viewer.moments(episode)
    except InputError:
        raise
    except RequestError as error:
        raise InputError(f"StarCraft II refuses {path}: {error}") from None
    except (*FAILURES, EOFError) as error:
        raise GameCrashed(f"StarCraft II failed on {path}: {error}") from error


class _Viewer:
    """Follows one player through a replay that has been started."""

    def __init__(self, controller: Any, translator: Translator, summary: Summary) -> None:
        self._controller = controller
        self._translator = translator
        self._reader = ObservationReader(translator.interface_format(), controller.game_info())
        self._map_name = summary.map_name
        self._score_index = maps.get(summary.map_name).score_index
        self._loops = summary.loops
        self._loop = 0

    def moments(self, episode: Episode) -> Iterator[ReplayMoment]:
        interface = self._translator.interface
        last_loop = min(episode.last_loop, episode.first_loop + (interface.max_loops or episode.last_loop))
        observation, score, _ = self._go_to(episode.first_loop, episode)
        while self._loop < last_loop:
            next_loop = min(self._loop + interface.step_loops, last_loop)
            following, new_score, orders = self._go_to(next_loop, episode)
            reward = new_score - score
            if self._score_index < 0 and self._loop == episode.last_loop:
                reward = episode.score or 0
            yield ReplayMoment(observation, self._action(observation, orders), float(reward))
            observation, score = following, new_score
        yield ReplayMoment(
            observation, ending=episode.ending if last_loop == episode.last_loop else "truncated"
        )

    def _go_to(self, loop: int, episode: Episode) -> tuple[dict[str, np.ndarray], int, list[Any]]:
        """Give the observation and the score there, and what the player ordered on the way."""
        if loop > self._loop:
            if self._controller.status_ended:
                # The game may stop just short of the length in the header, and then shows its last moment.
                if self._loops - self._loop > self._translator.interface.step_loops:
                    raise EOFError(f"the replay ended by loop {self._loop:,} of {self._loops:,}")
            else:
                self._controller.step(loop - self._loop)
            self._loop = loop
        message = self._controller.observe()
        orders = [api.Action.FromString(order.SerializeToString()) for order in message.actions]
        seen = self._reader.transform_obs(message)
        shown = seen["score_cumulative"][self._score_index] if self._score_index >= 0 else 0
        score = settled_score(self._map_name, loop - episode.first_loop, shown)
        return self._translator.observation(seen), score, orders

    def _action(self, observation: Mapping[str, np.ndarray], orders: list[Any]) -> dict[str, Any] | None:
        call = first_call(self._reader, orders)
        return None if call is None else self._translator.action(observation, call)


def first_call(reader: Any, orders: list[Any]) -> Any:
    """The call that stands for a step, or None if pysc2 can read none of its orders.

    Only the first order answers the step's observation. People move the camera all the time, so that
    counts only in a step without another order.
    """
    calls, unreadable = [], False
    for order in orders:
        try:
            calls.append(reader.reverse_action(order))
        except (ValueError, LookupError):
            unreadable |= not order.action_raw.HasField("camera_move")
    idle, camera = actions.FUNCTIONS.no_op, actions.FUNCTIONS.move_camera
    for call in calls:
        if call.function not in (idle.id, camera.id):
            return call
    return None if unreadable else next((call for call in calls if call.function == camera.id), idle())
