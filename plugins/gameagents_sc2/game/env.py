"""The real game as a Gymnasium environment."""

import contextlib
import logging
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import gymnasium
import numpy as np

from gameagents.errors import GameCrashed, InputError
from gameagents_sc2.compat import features
from gameagents_sc2.game.installation import STAND_IN_VERSION, require_game
from gameagents_sc2.game.translation import Translator
from gameagents_sc2.interface import Interface
from gameagents_sc2.maps import MINI_GAMES
from gameagents_sc2.picture import Scene, Sprite, draw_scene
from gameagents_sc2.replays.saving import replay_folder, save_replay
from gameagents_sc2.scenario import Box
from gameagents_sc2.settings import Settings

# isort: split
from s2clientprotocol import error_pb2
from s2clientprotocol import sc2api_pb2 as api

if TYPE_CHECKING:
    from gameagents_sc2.game.match import Match

_SEEDS = 2**32

logger = logging.getLogger("gameagents.sc2")


class RealGame(gymnasium.Env):
    """Starts the game at the first reset, and again at the next reset after a crash."""

    def __init__(self, settings: Settings, interface: Interface, render_mode: str | None = None) -> None:
        if render_mode not in (None, "rgb_array"):
            raise InputError(f"render_mode must be 'rgb_array' or None, not {render_mode!r}")
        self.metadata = {"render_modes": ["rgb_array"], "render_fps": interface.render_fps}
        self.render_mode = render_mode
        self.observation_space = interface.observation_space
        self.action_space = interface.action_space
        self.observation_spec = interface.observation_spec
        self.action_spec = interface.action_spec
        self._settings = settings
        self._translator = Translator(interface)
        self._match: Match | None = None
        self._replay_folder = replay_folder()
        self._title = settings.map_name
        self._timestep: Any = None
        self._shown: dict[str, np.ndarray] = {}

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
        super().reset(seed=seed)
        game_seed = int(self.np_random.integers(_SEEDS)) if seed is None else seed % _SEEDS
        with self._watch():
            if self._match is None:
                self._match = self._start(game_seed)
            else:
                self._match.seed_next_episode(game_seed, insist=seed is not None)
            (self._timestep,) = self._match.reset()
        return self._observe(), {}

    def step(self, action: Any) -> tuple[dict[str, np.ndarray], float, bool, bool, dict[str, Any]]:
        if self._match is None:
            raise gymnasium.error.ResetNeeded("call reset() before step()")
        call = self._translator.call(self._shown, action)
        army = self._army()
        was_available = self._shown["action_mask"][int(action["function"])]
        with self._watch():
            (self._timestep,) = self._match.step([call])
            ended = self._timestep.last()
            replay = self._match.replay() if ended and self._replay_folder else None
        if self._replay_folder and replay is not None:
            save_replay(self._replay_folder / self._match.replay_name, replay)
        outcome = self._outcome() if ended else None
        terminated = outcome is not None
        result = self._action_result() if was_available else error_pb2.NotSupported
        info = {"action_result": result, "outcome": outcome or 0, "army_lost": max(army - self._army(), 0)}
        return self._observe(), float(self._timestep.reward), terminated, ended and not terminated, info

    def render(self) -> Any:
        if self.render_mode is None or self._match is None:
            return None
        area = self._match.game_info[0].start_raw.playable_area
        return draw_observation(self._message().observation, area, self._title)

    def close(self) -> None:
        match, self._match = self._match, None
        if match is not None:
            match.close()

    def _start(self, seed: int) -> "Match":
        from gameagents_sc2.game.match import Match

        require_game(self._settings.map_name, self._settings.version)
        self._match = Match(self._settings, self._translator.interface_format(), seed)
        self._title = title_of(self._settings.map_name, self._match.ping())
        return self._match

    @contextlib.contextmanager
    def _watch(self) -> Iterator[None]:
        from gameagents_sc2.game.match import FAILURES

        try:
            yield
        except InputError:
            raise
        except FAILURES as error:
            match, self._match = self._match, None
            if match is not None:
                match.kill()
            raise GameCrashed(f"StarCraft II failed on {self._settings.map_name}: {error}") from error

    def _army(self) -> int:
        return int(self._timestep.observation["player"][features.Player.army_count])

    def _message(self) -> Any:
        return self._timestep.observation["_response_observation"]()

    def _action_result(self) -> int:
        results = map(int, self._timestep.observation["action_result"])
        return next((result for result in results if result != error_pb2.Success), int(error_pb2.Success))

    def _observe(self) -> dict[str, np.ndarray]:
        observation = self._translator.observation(self._timestep.observation)
        self._shown = {name: observation[name].copy() for name in ("units", "action_mask")}
        return observation

    def _outcome(self) -> int | None:
        """1, 0 or -1 for the agent's victory, tie or defeat, or None if only the time ran out.

        The game ends a mini-game alike on its timer and on a defeat. The map's rules tell which.
        """
        if self._timestep.discount != 0:
            return None
        player, scenario = self._timestep.observation["player"], self._settings.scenario
        if scenario is None or scenario.name not in MINI_GAMES:
            results = {entry.player_id: entry.result for entry in self._message().player_result}
            outcome = {api.Victory: 1, api.Defeat: -1}.get(results.get(player[features.Player.player_id]), 0)
            if outcome or scenario is None:
                return outcome
        if not (scenario.ends_without_army and player[features.Player.army_count] == 0):
            return None
        return -1 if scenario.name in MINI_GAMES else 0


def title_of(map_name: str, ping: Any) -> str:
    if ping.data_version != STAND_IN_VERSION:
        return map_name
    logger.warning("The 'game' back end is talking to the simulator: its scores are simulator scores.")
    return f"{map_name} (simulator)"


def draw_observation(seen: Any, playable_area: Any, title: str) -> np.ndarray:
    units = sorted(seen.raw_data.units, key=lambda unit: (unit.tag, unit.pos.x, unit.pos.y))
    area = Box((playable_area.p0.x, playable_area.p1.x), (playable_area.p0.y, playable_area.p1.y))
    sprites = [_sprite(unit) for unit in units]
    return draw_scene(
        Scene(area=area, sprites=sprites, title=title, loop=seen.game_loop, score=seen.score.score)
    )


def _sprite(unit: Any) -> Sprite:
    return Sprite(
        type_id=unit.unit_type,
        alliance=unit.alliance,
        position=(unit.pos.x, unit.pos.y),
        radius=unit.radius,
        facing=unit.facing,
        health=unit.health / unit.health_max if unit.health_max else 1,
        progress=unit.build_progress,
        selected=unit.is_selected,
    )
