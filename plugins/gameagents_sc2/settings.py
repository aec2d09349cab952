"""The `sc2.*` settings."""

from collections.abc import Iterable, Sequence
from dataclasses import KW_ONLY, dataclass, fields
from typing import Annotated, Any, Literal

from gameagents import Launch
from gameagents.errors import InputError, unknown_name
from gameagents.limits import Count, Range
from gameagents_sc2.compat import actions
from gameagents_sc2.helpers import HELPERS
from gameagents_sc2.interface import LAYER_TABLES
from gameagents_sc2.lessons import LESSONS
from gameagents_sc2.maps import MINI_GAMES
from gameagents_sc2.scenario import Defaults, Scenario

_PIXELS = Range(1, 256)
Pixels = Annotated[int, _PIXELS]
Race = Literal["terran", "zerg", "protoss", "random"]
Difficulty = Literal[
    "very_easy",
    "easy",
    "medium",
    "medium_hard",
    "hard",
    "harder",
    "very_hard",
    "cheat_vision",
    "cheat_money",
    "cheat_insane",
]

# A base, 12 workers, 10 resources, and for zerg 3 larvae and an overlord.
_UNITS_AT_A_MELEE_START = 27
_FULL_GAME = Defaults(
    functions="all",
    screen_layers=("player_relative", "selected", "unit_type", "unit_hit_points_ratio", "visibility_map"),
    minimap_layers=("player_relative", "selected", "visibility_map", "camera", "height_map"),
    minimap=32,
    max_units=128,
)


@dataclass(frozen=True)
class Settings:
    """A map with its settings. None stands for the map's own default."""

    map: str | Scenario
    _: KW_ONLY
    backend: Literal["auto", "game", "sim"] = "auto"
    screen: Pixels | tuple[Pixels, Pixels] = 32
    minimap: Pixels | tuple[Pixels, Pixels] | None = None
    screen_layers: Literal["all"] | Sequence[str] | None = None
    minimap_layers: Literal["all"] | Sequence[str] | None = None
    functions: Literal["all"] | Sequence[str] | None = None
    max_units: Annotated[int, Range(1, 1024)] | None = None
    step_loops: Count = 8
    max_loops: Count | None = None
    threads: Annotated[int, Range(1, 1024)] = 1
    max_instances: Count = 4
    timeout_seconds: Count = 120
    race: Race = "terran"
    opponent_race: Race = "random"
    difficulty: Difficulty = "very_easy"
    opponent_build: Literal["random", "rush", "timing", "power", "macro", "air"] = "random"
    version: str | None = None

    @property
    def map_name(self) -> str:
        return self.map if isinstance(self.map, str) else self.map.name

    @property
    def scenario(self) -> Scenario | None:
        """None for a map that only the real game can play."""
        return (MINI_GAMES | LESSONS).get(self.map) if isinstance(self.map, str) else self.map

    def launch(self) -> Launch:
        """Check everything that can be checked without starting a game."""
        pinned = self.pinned()
        helpers = _helpers_among(pinned["functions"])
        if pinned["backend"] == "sim":
            return Launch(settings=pinned, backend="sim", helpers=helpers)
        from gameagents_sc2.game.installation import require_game

        require_game(self.map_name, self.version)
        return Launch(
            settings=pinned,
            backend="game",
            batched=False,
            isolated=True,
            helpers=helpers,
            max_envs=self.max_instances,
        )

    def pinned(self) -> dict[str, Any]:
        """Every setting as a JSON value, with the back end and the map's defaults filled in."""
        defaults = self.scenario.defaults if self.scenario else _FULL_GAME
        values = {field.name: getattr(self, field.name) for field in fields(self) if field.kw_only}
        values |= {name: default for name, default in vars(defaults).items() if values[name] is None}
        for name, table in LAYER_TABLES.items():
            values[name] = _check_resolution(name, values[name])
            layers = table._fields if values[f"{name}_layers"] == "all" else values[f"{name}_layers"]
            values[f"{name}_layers"] = _check_names(f"{name}_layers", f"{name} layer", layers, table._fields)
        if values["functions"] != "all":
            values["functions"] = _check_functions(values["functions"])
        for name in ("step_loops", "max_units", "threads", "max_instances", "timeout_seconds"):
            if not isinstance(values[name], int) or values[name] < 1:
                raise InputError(f"sc2.{name}: must be a whole number of at least 1, not {values[name]!r}")
        for name in _helpers_among(values["functions"]):
            if values["max_units"] < (needed := min(self._rows_needed(name), defaults.max_units)):
                raise InputError(
                    f"sc2.max_units: the helper {name!r} finds its unit in the unit list, which "
                    f"{values['max_units']} rows cut short on {self.map_name}; it needs at least {needed}"
                )
        return values | {"backend": self._choose_backend()}

    def _rows_needed(self, helper: str) -> int:
        """The real game may give any unit the last tag, so all those of the start must fit."""
        if self.scenario is None:
            return _UNITS_AT_A_MELEE_START
        setup, types = self.scenario.setup, HELPERS[helper].types
        must_be_built = bool(types) and not any(spawn.unit.id in types for spawn in setup)
        return sum(spawn.count for spawn in setup) + must_be_built

    def _choose_backend(self) -> str:
        if self.backend not in ("auto", "game", "sim"):
            raise InputError(
                "sc2.backend: " + unknown_name("back end", self.backend, ("auto", "game", "sim"))
            )
        if self.scenario is not None:
            from gameagents_sc2.sim.rules import pack_rules

            pack_rules(self.scenario)
            if self.backend != "auto":
                return self.backend
        from gameagents_sc2.game.installation import find_installation, map_names

        if self.scenario is not None:
            return "game" if find_installation() and self.map_name in map_names() else "sim"
        if self.map_name not in map_names():
            raise InputError(
                unknown_name("game", f"sc2/{self.map_name}", (f"sc2/{name}" for name in map_names()))
            )
        if self.backend == "sim":
            raise InputError(
                f"sc2.backend: the simulator has no {self.map_name}, which needs the real game. "
                f"It plays {', '.join(MINI_GAMES)}."
            )
        return "game"


def _check_resolution(name: str, value: Any) -> int | list[int]:
    sides = list(value) if isinstance(value, tuple | list) else [value, value]
    if len(sides) != 2 or not all(isinstance(side, int) and side in _PIXELS for side in sides):
        raise InputError(f"sc2.{name}: must be a size or (width, height), each {_PIXELS}, not {value!r}")
    return value if isinstance(value, int) else sides


def _check_names(setting: str, kind: str, names: Sequence[str], known: Iterable[str]) -> list[str]:
    if isinstance(names, str) or not names:
        raise InputError(f"sc2.{setting}: must be 'all' or a list of at least one name, not {names!r}")
    known = set(known)
    for name in names:
        if name not in known:
            raise InputError(f"sc2.{setting}: {unknown_name(kind, str(name), known)}")
        if names.count(name) > 1:
            raise InputError(f"sc2.{setting}: {name!r} is listed twice")
    return list(names)


def _helpers_among(functions: str | Sequence[str]) -> tuple[str, ...]:
    return () if functions == "all" else tuple(name for name in functions if name in HELPERS)


def _check_functions(names: Sequence[str]) -> list[str]:
    known = [*HELPERS, *(function.name for function in actions.FUNCTIONS)]
    names = _check_names("functions", "function", names, known)
    functions = [actions.FUNCTIONS[name] for name in names if name not in HELPERS]
    for function in functions:
        if function.general_id:
            general = min(
                actions.ABILITY_IDS[function.general_id], key=lambda other: other.args != function.args
            )
            raise InputError(f"sc2.functions: pysc2 never offers {function.name!r}; use {general.name!r}")
    if not any(function.avail_fn is actions.always for function in functions):
        raise InputError("sc2.functions: none of these is always available; add 'no_op'")
    return names
