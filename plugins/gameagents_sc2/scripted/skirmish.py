"""Scripts for the five maps that are played with marines."""

from typing import Any

import numpy as np

from gameagents.errors import InputError
from gameagents_sc2.scenario import MAP_SIZE, Scenario
from gameagents_sc2.scripted.base import Plan, Script
from gameagents_sc2.units import BANELING, BEACON, MARINE, MINERAL_SHARD, ROACH, ZERGLING

_SELF, _ENEMY = 1, 4
_VISIBLE = 2


class BeaconRunner(Script):
    """Walks to the beacon's centre."""

    needs = ("select_army", "Move_screen")

    def play(self) -> Plan:
        if not self.can("Move_screen"):
            yield self.call("select_army")
        for beacon in self.units(BEACON):
            yield self.click("Move_screen", beacon)


class ShardCollector(Script):
    """Steers the marines in turn, each to the nearest shard that is on its own side of the two."""

    needs = ("select_point", "Move_screen")

    def play(self) -> Plan:
        marines, shards = self.units(MARINE), self.units(MINERAL_SHARD)
        chosen, others = marines[marines["is_selected"] == 1], marines[marines["is_selected"] == 0]
        if len(chosen) and len(shards):
            cost = self.distances(shards, self.position(chosen[0]))
            if len(others):
                cost += 4 * (self.distances(shards, self.position(others[0])) < cost)
            yield self.click("Move_screen", shards[cost.argmin()])
        marines = self.units(MARINE)
        for marine in marines[marines["is_selected"] == 0][:1]:
            yield self.click("select_point", marine)


class ZerglingHunter(Script):
    """Attacks the nearest enemy on the minimap, or else towards near ground that has long been unseen."""

    needs = ("select_army", "Attack_minimap")

    def __init__(self, map: str | Scenario, **settings: Any) -> None:
        super().__init__(map, **settings)
        if not {"player_relative", "visibility_map"} <= set(self.interface.layers["minimap"]):
            raise InputError(
                "sc2.minimap_layers: the scripted player needs player_relative and visibility_map"
            )
        width, height = self.interface.minimap
        rows, columns = np.indices((height, width)).reshape(2, -1)
        self._pixels = np.stack([columns, rows], axis=1)
        self._points = np.stack([(columns + 0.5) / width, 1 - (rows + 0.5) / height], axis=1) * MAP_SIZE
        low, high = np.transpose([self.scenario.area.x, self.scenario.area.y])
        self._playable = ((low <= self._points) & (self._points <= high)).all(axis=1)
        self._searched = ~self._playable

    def _layer(self, name: str) -> np.ndarray:
        return self.observation["minimap"][self.interface.layers["minimap"].index(name)].ravel()

    def play(self) -> Plan:
        if not self.can("Attack_minimap"):
            yield self.call("select_army")
        sides = self._layer("player_relative")
        if not (sides == _SELF).any():
            return
        self._searched |= self._layer("visibility_map") == _VISIBLE
        if self._searched.all():
            self._searched = ~self._playable
        wanted = sides == _ENEMY if (sides == _ENEMY).any() else ~self._searched
        distances = np.linalg.norm(self._points - self._points[sides == _SELF].mean(axis=0), axis=1)
        yield self.call("Attack_minimap", minimap=self._pixels[np.where(wanted, distances, np.inf).argmin()])


class RoachFighter(Script):
    """Focuses fire on the weakest roach, beginning at one end of their line."""

    needs = ("select_army", "Attack_screen")

    def play(self) -> Plan:
        if not self.can("Attack_screen"):
            yield self.call("select_army")
        roaches = self.units(ROACH)
        if len(roaches):
            yield self.click("Attack_screen", roaches[np.lexsort((roaches["y"], roaches["health"]))[0]])


class BanelingBaiter(Script):
    """Sends one marine ahead to draw the banelings' blasts, and then attacks with the rest."""

    needs = ("select_point", "select_army", "Attack_screen", "Move_screen")

    def play(self) -> Plan:
        marines, banelings = self.units(MARINE), self.units(BANELING)
        if len(banelings) and len(marines) > 1:
            swarm = self.position(banelings).mean(axis=0)
            distances = self.distances(marines, swarm)
            if not marines["order_length"].any() and distances.min() > 6:
                yield self.click("select_point", marines[distances.argmin()])
                yield self.call("Move_screen", screen=self.pixel(swarm))
            return
        if not marines["is_selected"].all():
            yield self.call("select_army")
        enemies = self.units(ZERGLING, BANELING)
        if len(enemies) and len(marines):
            nearest = self.distances(enemies, self.position(marines).mean(axis=0)).argmin()
            yield self.click("Attack_screen", enemies[nearest])
