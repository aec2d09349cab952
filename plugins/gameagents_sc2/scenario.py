"""The terms in which a map is described. Distances are in world units, and y points up."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, Literal

from gameagents_sc2.units import UnitType

MAP_SIZE = 64
LOOPS_PER_SECOND = 16
CAMERA_WIDTH = 24.0

Position = tuple[float, float]


@dataclass(frozen=True)
class Box:
    """A rectangle, given as the ranges of x and y."""

    x: tuple[float, float]
    y: tuple[float, float]


@dataclass(frozen=True)
class Ring:
    """The points whose distance from `centre` lies in the range `radius`."""

    centre: Position
    radius: tuple[float, float]


@dataclass(frozen=True)
class Points:
    """Fixed places, taken in turn."""

    positions: Sequence[Position]


@dataclass(frozen=True)
class Either:
    """One of two regions. One coin is tossed for all the spawns of a setup or wave."""

    heads: Box | Ring | Points
    tails: Box | Ring | Points


@dataclass(frozen=True)
class Spawn:
    """Units that appear. One whose place is taken moves to the nearest free spot."""

    unit: UnitType
    count: int
    where: Box | Ring | Points | Either | None
    """None joins the spawn before this one, at its last point."""
    _: KW_ONLY
    enemy: bool = False
    """Resources and pickups are always neutral. Anything else is the player's unless this is set."""
    formation: Literal["scatter", "column", "clump"] = "scatter"
    """'scatter' draws a point for each unit. The others draw one for all."""
    outside: Ring | None = None
    away_from: Mapping[UnitType, float] = field(default_factory=dict)
    """The least distance from units of these types. After 1,000 draws the last is taken."""
    regroup: bool = False
    """Also bring the surviving units of this type here, with their health and without orders."""
    gather: Position | None = None
    """Workers start to mine, and a command centre rallies to, the resource nearest to this point."""


@dataclass(frozen=True)
class Wave:
    """Spawns that happen whenever no unit of the `cleared` types is left."""

    cleared: Sequence[UnitType]
    spawns: Sequence[Spawn]
    _: KW_ONLY
    select_army: bool = False


@dataclass(frozen=True, kw_only=True)
class Defaults:
    """What a map's `sc2.*` settings are when the user gives none."""

    functions: Sequence[str] | Literal["all"] = (
        "no_op",
        "select_point",
        "select_army",
        "Attack_screen",
        "Move_screen",
    )
    screen_layers: Sequence[str] = ("player_relative", "selected", "unit_hit_points_ratio", "unit_density")
    minimap_layers: Sequence[str] = ("player_relative", "selected")
    minimap: int = 8
    max_units: int = 64


@dataclass(frozen=True)
class Scenario:
    """A flat map of 64 x 64 with its rules. The reward is the change in its score."""

    name: str
    _: KW_ONLY
    setup: Sequence[Spawn]
    waves: Sequence[Wave] = ()
    description: str = ""
    seconds: float = 120
    area: Box = Box((22, 44), (20, 36))
    """Where units can go."""
    camera: Position = (33, 25)
    movable_camera: bool = False
    fog: bool = False
    minerals: int = 0
    selection: Literal["nothing", "army", "army_after_one_loop"] = "nothing"
    ends_without_army: bool = False
    score_removed: Mapping[UnitType, int] = field(default_factory=dict)
    """Points for each unit of a type that dies or is picked up, whoever owns it."""
    score_trained: Mapping[UnitType, int] = field(default_factory=dict)
    score_built: Mapping[UnitType, int] = field(default_factory=dict)
    """Points for each structure of a type that a worker finishes."""
    score_gathered: int = 0
    """Points for each mineral and each unit of gas that is brought home."""
    abilities: Mapping[UnitType, Sequence[str]] = field(default_factory=dict)
    """Replaces the abilities of these types."""
    defaults: Defaults = Defaults()
    scripted: str | Callable[..., Any] | None = None
    """A baseline: `scripted(scenario, **settings)` gives an object with `act(observation)`."""
    reference_scores: Mapping[str, float] = field(default_factory=dict)

    @property
    def loops(self) -> int:
        return round(self.seconds * LOOPS_PER_SECOND)
