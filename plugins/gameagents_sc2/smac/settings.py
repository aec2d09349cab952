"""The `smac.*` settings, and the environments that they make."""

from dataclasses import dataclass
from typing import Any

from gameagents.envs import SingleEnv
from gameagents_sc2.raw.settings import RawSettings
from gameagents_sc2.scenario import Scenario
from gameagents_sc2.settings import Difficulty, Race
from gameagents_sc2.smac.maps import SMAC_MAPS

_PROTOSS, _TERRAN = ("Stalker", "Zealot", "Colossus"), ("Marine",)


@dataclass(frozen=True, kw_only=True)
class SmacSettings(RawSettings):
    """The last three are as in SMAC's own client."""

    difficulty: Difficulty = "very_hard"
    reward_sparse: bool = False
    reward_only_positive: bool = True
    state_last_action: bool = True

    section = "smac"
    maps_help = "Get SMAC's maps as https://github.com/oxwhirl/smac#smac-maps describes"

    @property
    def scenario(self) -> Scenario:
        return SMAC_MAPS[self.map].scenario

    @property
    def map_path(self) -> str:
        return f"SMAC_Maps/{self.map}.SC2Map"

    @property
    def players(self) -> tuple[Race, Race, Difficulty]:
        def race(enemy: bool) -> Race:
            name = SMAC_MAPS[self.map].units(enemy)[0].name
            return "protoss" if name in _PROTOSS else "terran" if name in _TERRAN else "zerg"

        return race(False), race(True), self.difficulty


def make_vector_env(map: str, *, num_envs: int = 1, **settings: Any) -> Any:
    from gameagents_sc2.smac.env import Smac

    options = {name: settings.pop(name) for name in ("autoreset_mode", "render_mode") if name in settings}
    chosen, smac_map = SmacSettings(map, **settings), SMAC_MAPS[map]
    names = "step_loops", "reward_sparse", "reward_only_positive", "state_last_action"
    games = chosen.games(num_envs, sum(spawn.count for spawn in smac_map.scenario.setup))
    return Smac(games, smac_map, **{name: getattr(chosen, name) for name in names}, **options)


def make_env(map: str, *, render_mode: str | None = None, **settings: Any) -> SingleEnv:
    return SingleEnv(make_vector_env(map, render_mode=render_mode, **settings))
