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
class Order:
    """What a unit is told when it appears. 'attack' is an attack-move, and 'hold' takes no point."""

    ability: Literal["move", "attack", "patrol", "hold"]
    point: Position | None = None


@dataclass(frozen=True)
class Spawn:
    """Units that appear. One whose place is taken moves to a free spot on a grid around it."""

    unit: UnitType
    count: int
    where: Box | Ring | Points | Either | None
    """None joins the spawn before this one, at its last point."""
    _: KW_ONLY
    enemy: bool = False
    """Resources and pickups are always neutral. Anything else is player 1's, or with this player 2's."""
    formation: Literal["scatter", "column", "clump"] = "scatter"
    """'scatter' draws a point for each unit. The others draw one for all."""
    outside: Ring | None = None
    away_from: Mapping[UnitType, float] = field(default_factory=dict)
    """The least distance from units of these types. After 1,000 draws the last is taken."""
    regroup: bool = False
    """Also bring the surviving units of this type here, with their health and without orders."""
    gather: Position | None = None
    """Workers start to mine, and a command centre rallies to, the resource nearest to this point."""
    orders: Sequence[Order] = ()
    """Each unit carries these out, one after another."""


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
    """A map with its rules. The reward is the change in its score."""

    name: str
    _: KW_ONLY
    setup: Sequence[Spawn]
    waves: Sequence[Wave] = ()
    players: Literal[1, 2] = 1
    """With 2, a second agent can command the enemy, under the same rules and with a score of its own."""
    description: str = ""
    seconds: float = 120
    area: Box = Box((22, 44), (20, 36))
    """Where the centres of units and structures can be."""
    ground: Sequence[Sequence[Position]] = ()
    """If the map has cliffs: the corners of polygons. Units walk only on cells whose centres lie in one."""
    side: int = MAP_SIZE
    """The size of the whole map that the protocol reports."""
    revealed: Box | None = None
    """The ground that the visibility layers can show as seen. None for the area."""
    camera: Position = (33, 25)
    movable_camera: bool = False
    fog: bool = False
    minerals: int = 0
    selection: Literal["nothing", "army", "army_after_one_loop"] = "nothing"
    ends_without_army: bool = False
    """A player who has no army unit left is defeated."""
    ends_without_enemy: bool = False
    """A player wins when no unit or structure of the enemy is left, and no wave brings more."""
    respawns: bool = False
    """As SMAC's maps do, it runs a loop before it is first seen, and begins anew once no unit is left."""
    score_killed: Mapping[UnitType, float] = field(default_factory=dict)
    """Points for each enemy of a type that dies, of any cause, and each pickup that the player takes."""
    score_lost: Mapping[UnitType, float] = field(default_factory=dict)
    """Points, usually negative, for each of the player's own units of a type that dies."""
    score_removed: Mapping[UnitType, float] = field(default_factory=dict)
    """Both of those in one. If both sides have a type, a gain is for kills and a penalty for losses."""
    score_trained: Mapping[UnitType, float] = field(default_factory=dict)
    score_built: Mapping[UnitType, float] = field(default_factory=dict)
    """Points for each structure of a type that a worker finishes."""
    score_gathered: float = 0
    """Points for each mineral and each unit of gas that is brought home."""
    score_damage_dealt: float = 0
    """Points for each hit point that the player's weapons take from the enemy."""
    score_damage_taken: float = 0
    """Points, usually negative, for each hit point that the player's units lose to a weapon."""
    score_victory: float = 0
    score_defeat: float = 0
    abilities: Mapping[UnitType, Sequence[str]] = field(default_factory=dict)
    """Replaces the abilities of these types."""
    defaults: Defaults = Defaults()
    scripted: str | Callable[..., Any] | None = None
    """A baseline: `scripted(scenario, **settings)` gives an object with `act(observation)`."""
    reference_scores: Mapping[str, float] = field(default_factory=dict)

    @property
    def loops(self) -> int:
        return round(self.seconds * LOOPS_PER_SECOND)
