"""Scripts for the two maps that are played with workers."""

from collections.abc import Sequence
from itertools import count
from typing import Any

import numpy as np

from gameagents_sc2.scenario import LOOPS_PER_SECOND, Position, Scenario
from gameagents_sc2.scripted.base import Plan, Script
from gameagents_sc2.units import (
    BARRACKS,
    COMMAND_CENTER,
    MARINE,
    MINERAL_FIELD,
    REFINERY,
    SCV,
    SUPPLY_DEPOT,
    VESPENE_GEYSER,
    UnitType,
)

_MINERALS, _SUPPLY_USED, _SUPPLY_CAP = 1, 3, 4
_MAX_SUPPLY = 200
_ALL_IDLE_WORKERS = 2
_ALL_OF_TYPE = 2
# pysc2's raw function ids for an SCV that gathers and one that returns its cargo.
_MINING_ORDERS = (359, 362)
_WALK_SECONDS = 10
_TRAINING_FUNCTIONS = {SCV: "Train_SCV_quick", MARINE: "Train_Marine_quick"}


class _Foreman(Script):
    """The moves that both economic scripts are made of."""

    def __init__(self, map: str | Scenario, **settings: Any) -> None:
        super().__init__(map, **settings)
        self._loop = 0
        self._turns = count()
        self._ordered_at: dict[tuple[UnitType, Position], int] = {}

    def act(self, observation: Any) -> Any:
        self._loop += self.interface.step_loops
        return super().act(observation)

    @property
    def seconds_left(self) -> float:
        return (self.scenario.loops - self._loop) / LOOPS_PER_SECOND

    def affords(self, kind: UnitType) -> bool:
        return self.observation["player"][_MINERALS] >= kind.cost

    def spare_supply(self) -> int:
        """Depots that are on their way count."""
        player = self.observation["player"]
        coming = (self.units(SUPPLY_DEPOT)["build_progress"] < 100).sum() + len(self._unfounded(SUPPLY_DEPOT))
        cap = player[_SUPPLY_CAP] + SUPPLY_DEPOT.supply_given * coming
        return _MAX_SUPPLY if cap >= _MAX_SUPPLY else cap - player[_SUPPLY_USED]

    def finished(self, kind: UnitType) -> np.ndarray:
        structures = self.units(kind)
        return structures[structures["build_progress"] == 100]

    def planned(self, kind: UnitType) -> int:
        return len(self.units(kind)) + len(self._unfounded(kind))

    def _stands(self, kind: UnitType, site: Position) -> bool:
        return bool((self.distances(self.units(kind), site) < 1.25).any())

    def _unfounded(self, kind: UnitType) -> list[Position]:
        return [
            site
            for (ordered, site), loop in self._ordered_at.items()
            if ordered is kind and self._loop - loop < _WALK_SECONDS * LOOPS_PER_SECOND
            if not self._stands(kind, site)
        ]

    def select_miner(self, near: Any) -> Plan:
        workers = self.units(SCV)
        miners = workers[np.isin(workers["order_id_0"], _MINING_ORDERS)]
        if len(miners):
            yield self.click("select_point", miners[self.distances(miners, near).argmin()])

    def employ_idle(self, fields: np.ndarray) -> Plan:
        if len(fields) and self.can("select_idle_worker"):
            yield self.call("select_idle_worker", select_worker=_ALL_IDLE_WORKERS)
            yield self.click("Harvest_Gather_screen", fields[next(self._turns) % len(fields)])

    def build(self, kind: UnitType, sites: Sequence[Position]) -> Plan:
        """Take the first free site, trying those that have failed last."""
        free = [site for site in sites if not self._stands(kind, site) and site not in self._unfounded(kind)]
        if free and self.affords(kind):
            site = min(free, key=lambda site: self._ordered_at.get((kind, site), 0))
            yield from self.select_miner(site)
            if self.can(function := f"Build_{kind.name}_screen"):
                self._ordered_at[kind, site] = self._loop
                yield self.call(function, screen=self.pixel(site))

    def train(self, kind: UnitType, producer: UnitType) -> Plan:
        """Keep every producer busy. The game gives each order to the shortest queue."""
        producers = self.finished(producer)
        wanted = int(np.maximum(1 - producers["order_length"], 0).sum())
        if wanted and self.affords(kind):
            yield self.click("select_point", producers[0], select_point_act=_ALL_OF_TYPE)
            for _ in range(wanted):
                if self.can(_TRAINING_FUNCTIONS[kind]):
                    yield self.call(_TRAINING_FUNCTIONS[kind])


_BASE_NEEDS = (
    *("select_point", "select_idle_worker"),
    *("Harvest_Gather_screen", "Train_SCV_quick", "Build_SupplyDepot_screen"),
)


class Harvester(_Foreman):
    """Trains workers without pause, takes the second base, and then the geysers."""

    needs = (*_BASE_NEEDS, "Build_Refinery_screen", "Build_CommandCenter_screen")
    _SECOND_BASE = (35.5, 27.5)
    _DEPOTS = ((31, 35), (35, 35), (31, 21), (35, 21), (33, 32))

    def play(self) -> Plan:
        homes, fields = self.finished(COMMAND_CENTER), self.units(MINERAL_FIELD)
        if not len(homes):
            return
        quietest = homes[(homes["assigned_harvesters"] - homes["ideal_harvesters"]).argmin()]
        yield from self.employ_idle(fields[self.distances(fields, self.position(quietest)) < 9])
        if self.seconds_left > 60:
            yield from self.train(SCV, COMMAND_CENTER)
            if self.spare_supply() < 2 * len(homes):
                yield from self.build(SUPPLY_DEPOT, self._DEPOTS)
        if self.planned(COMMAND_CENTER) < 2:
            yield from self.build(COMMAND_CENTER, [self._SECOND_BASE])
        elif self.seconds_left > 90 and len(self.units(SCV)) > 16 * len(homes) + 2 * self.planned(REFINERY):
            geysers = self.units(VESPENE_GEYSER)
            near = self.position(geysers[np.argsort(self.distances(geysers, self.position(homes[0])))])
            yield from self.build(REFINERY, [(x, y) for x, y in near])
        refineries = self.finished(REFINERY)
        for refinery in refineries[refineries["assigned_harvesters"] < refineries["ideal_harvesters"]][:1]:
            busiest = homes[homes["assigned_harvesters"].argmax()]
            yield from self.select_miner(self.position(busiest))
            yield self.click("Harvest_Gather_screen", refinery)


class MarineBuilder(_Foreman):
    """Grows to twenty workers and seven barracks, with depots just ahead of need."""

    needs = (*_BASE_NEEDS, "Build_Barracks_screen", "Train_Marine_quick")
    _WORKERS = 20
    _BARRACKS = (
        (35.5, 27.5),
        (35.5, 31.5),
        (35.5, 23.5),
        (39.5, 27.5),
        (39.5, 31.5),
        (39.5, 23.5),
        (30.5, 22.5),
    )
    _DEPOTS = (
        *((x, 36) for x in range(28, 45, 2)),
        *((x, 20) for x in range(28, 45, 2)),
        *((44, y) for y in range(22, 35, 2)),
        *((28, 33), (30, 33), (32, 33)),
    )

    def play(self) -> Plan:
        yield from self.employ_idle(self.units(MINERAL_FIELD))
        if self.spare_supply() < 3 + 2 * len(self.finished(BARRACKS)):
            yield from self.build(SUPPLY_DEPOT, self._DEPOTS)
        if len(self.units(SCV)) < self._WORKERS:
            yield from self.train(SCV, COMMAND_CENTER)
        yield from self.train(MARINE, BARRACKS)
        if len(self.finished(SUPPLY_DEPOT)) and self.seconds_left > 200:
            yield from self.build(BARRACKS, self._BARRACKS)
