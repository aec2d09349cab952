"""The `per_unit.*` settings, and the environments that they make."""

from dataclasses import dataclass
from typing import Any

from gameagents.envs import SingleEnv
from gameagents_sc2.maps import MINI_GAMES
from gameagents_sc2.per_unit.maps import PER_UNIT_MAPS
from gameagents_sc2.raw.settings import RawSettings
from gameagents_sc2.scenario import Scenario


@dataclass(frozen=True)
class PerUnitSettings(RawSettings):
    section = "per_unit"
    maps_help = "Get the mini-games as https://github.com/google-deepmind/pysc2#get-the-maps describes"

    @property
    def scenario(self) -> Scenario:
        return MINI_GAMES[self.map]

    @property
    def map_path(self) -> str:
        return f"mini_games/{self.map}.SC2Map"


def make_vector_env(map: str, *, num_envs: int = 1, **settings: Any) -> Any:
    from gameagents_sc2.per_unit.env import PerUnit

    options = {name: settings.pop(name) for name in ("autoreset_mode", "render_mode") if name in settings}
    chosen, offer = PerUnitSettings(map, **settings), PER_UNIT_MAPS[map]
    return PerUnit(chosen.games(num_envs, offer.units), offer, step_loops=chosen.step_loops, **options)


def make_env(map: str, *, render_mode: str | None = None, **settings: Any) -> SingleEnv:
    return SingleEnv(make_vector_env(map, render_mode=render_mode, **settings))
