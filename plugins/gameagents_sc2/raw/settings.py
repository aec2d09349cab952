"""What the settings of all games under raw control share."""

from dataclasses import KW_ONLY, dataclass, fields
from typing import Any, ClassVar, Literal

from gameagents import Launch
from gameagents.errors import InputError
from gameagents.limits import Count
from gameagents_sc2.raw.games import RawGames
from gameagents_sc2.replays.saving import warn_of_simulator
from gameagents_sc2.scenario import Scenario
from gameagents_sc2.settings import Difficulty, Race


@dataclass(frozen=True)
class RawSettings:
    map: str
    _: KW_ONLY
    backend: Literal["auto", "game", "sim"] = "auto"
    step_loops: Count = 8
    max_instances: Count = 4
    timeout_seconds: Count = 120
    version: str | None = None

    section: ClassVar[str]
    """The gin name."""
    maps_help: ClassVar[str]

    @property
    def scenario(self) -> Scenario:
        raise NotImplementedError

    @property
    def map_path(self) -> str:
        """Within the game's folder of maps."""
        raise NotImplementedError

    @property
    def players(self) -> tuple[Race] | tuple[Race, Race, Difficulty]:
        """The agent's race, and the computer's race and difficulty if the map needs one."""
        return ("terran",)

    def launch(self) -> Launch:
        values: dict[str, Any] = {
            field.name: getattr(self, field.name) for field in fields(self) if field.kw_only
        }
        if self._choose_backend() == "sim":
            return Launch(settings=values | {"backend": "sim"}, backend="sim")
        real: Any = {"batched": False, "isolated": True, "max_envs": self.max_instances}
        return Launch(settings=values | {"backend": "game"}, backend="game", **real)

    def games(self, size: int, capacity: int) -> RawGames:
        if self._choose_backend() == "game":
            from gameagents_sc2.raw.real import RealGames

            return RealGames(self, size, capacity)
        from gameagents_sc2.raw.simulated import SimulatedGames

        warn_of_simulator()
        return SimulatedGames(self.scenario, size, capacity)

    def _choose_backend(self) -> str:
        if self.backend == "sim":
            return "sim"
        from gameagents_sc2.game.installation import find_installation

        if self.backend == "auto" and not find_installation():
            return "sim"
        self.installed_map()
        return "game"

    def installed_map(self) -> tuple[Any, bytes]:
        """pysc2's run config for the real game, and the map's file."""
        from gameagents_sc2.game.installation import require_installation

        config = require_installation(self.map, self.version, self.section)
        try:
            return config, config.map_data(self.map_path)
        except ValueError:
            raise InputError(
                f"{self.section}.backend: StarCraft II lacks {config.data_dir}/Maps/{self.map_path}. "
                f"{self.maps_help}, or set {self.section}.backend = 'sim'."
            ) from None
