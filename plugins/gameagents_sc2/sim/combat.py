"""Choosing targets, attacking, and dying."""

import math

from gameagents_sc2.sim.abilities import HOLD, IDLE
from gameagents_sc2.sim.chance import uniform
from gameagents_sc2.sim.jit import compiled, inlined
from gameagents_sc2.sim.movement import approach
from gameagents_sc2.sim.roster import remove_unit, take_census
from gameagents_sc2.sim.state import (
    ARMY,
    ENEMY,
    LOOPS_PER_SECOND,
    MAX_MISSILES,
    NOBODY,
    SELF,
    STRUCTURE,
    WORKER,
    Game,
    Kind,
    Unit,
)
from gameagents_sc2.sim.terrain import clamp, gap, length

_LEAST_DAMAGE = 0.5
_RANGE_SLOP = 1.0
_HELP_RADIUS = 4.0
_HELP_LOOPS = 2 * LOOPS_PER_SECOND
# How often an idle unit looks round. No figure is published: this one is fitted to the real game's
# scores of pysc2's script and of random play on the combat maps.
_LOOK_LOOPS = 20
_LEASH = 21.0
_SHORTEST_DELAY, _LONGEST_DELAY = -0.0625 * LOOPS_PER_SECOND, 0.125 * LOOPS_PER_SECOND
_TURN_PER_LOOP = math.radians(1000) / LOOPS_PER_SECOND


@inlined
def choose_foe(game: Game, unit: Unit) -> int:
    """Keep a foe that is in range. Else take the nearest in scan range, or go on with the chase."""
    kind, census = game.rules.kinds[unit.kind], game.census
    foe = int(unit.foe)
    if foe != NOBODY:
        if unit.wind_up > 0 or gap(game, unit, game.units[foe]) <= kind.range:
            return foe
        strayed = unit.order == IDLE and length(unit.x - unit.origin_x, unit.y - unit.origin_y) > _LEASH
        if unit.order == HOLD or strayed or game.units[foe].hidden:
            foe = NOBODY
    elif unit.order == IDLE:
        if not unit.alert and (game.status.loop + unit.serial) % _LOOK_LOOPS:
            return NOBODY
        unit.alert = False
        foe, unit.provoker = int(unit.provoker), NOBODY
    if kind.damage == 0 or (unit.role == WORKER and unit.order == IDLE):
        return foe
    least = kind.range if unit.order == HOLD else kind.scan_range
    for index in range(census.enemy_count if unit.side == SELF else census.own_count):
        other = game.units[census.enemies[index] if unit.side == SELF else census.own[index]]
        # No part of a footprint is further from its centre than one and a half radii.
        reach = least + unit.radius + 1.5 * other.radius
        if (unit.x - other.x) ** 2 + (unit.y - other.y) ** 2 < reach * reach and not other.hidden:
            distance = gap(game, unit, other)
            if distance <= least:
                foe, least = other.slot, distance
    return foe


@compiled
def engage(game: Game, unit: Unit, foe: Unit) -> None:
    """Close in, turn, wind up and strike."""
    kind = game.rules.kinds[unit.kind]
    if gap(game, unit, foe) > kind.range + (_RANGE_SLOP if unit.wind_up > 0 else 0.0):
        unit.wind_up = 0.0
        if unit.order != HOLD:
            approach(game, unit, foe)
        return
    unit.planted = True
    if unit.wind_up <= 0:
        # The cooldown runs from hit to hit, so the wind-up overlaps its end.
        if unit.cooldown > kind.wind_up + 1:
            return
        distance = max(length(foe.x - unit.x, foe.y - unit.y), 1e-9)
        x, y = (foe.x - unit.x) / distance, (foe.y - unit.y) / distance
        turn = math.acos(clamp(x * unit.facing_x + y * unit.facing_y, -1.0, 1.0))
        unit.facing_x, unit.facing_y = x, y
        unit.wind_up = max(kind.wind_up + math.floor(turn / _TURN_PER_LOOP), unit.cooldown) + 1
    unit.wind_up -= 1
    if unit.wind_up <= 0:
        # What is left of this loop counts towards the next attack, so that periods are not rounded up.
        unit.cooldown = kind.period + unit.wind_up + uniform(game, _SHORTEST_DELAY, _LONGEST_DELAY)
        unit.wind_up = 0.0
        _strike(game, unit, foe)


@compiled
def _damage(game: Game, weapon: Kind, victim: Unit) -> float:
    kind = game.rules.kinds[victim.kind]
    return max(weapon.damage + weapon.bonus_against_light * kind.light - kind.armour, _LEAST_DAMAGE)


@compiled
def _strike(game: Game, unit: Unit, foe: Unit) -> None:
    """Every hit is a missile. An instant one lands at the end of this loop."""
    kind, status = game.rules.kinds[unit.kind], game.status
    if kind.blast_radius > 0:
        unit.health = 0.0
    elif status.missile_count == MAX_MISSILES:
        foe.health -= _damage(game, kind, foe)
    else:
        missile = status.missiles[status.missile_count]
        status.missile_count += 1
        missile.damage, missile.target, missile.shooter = _damage(game, kind, foe), foe.slot, unit.slot
        missile.loops = int(max(gap(game, unit, foe), 0.0) / kind.missile_speed) if kind.missile_speed else 0


@compiled
def land_missiles(game: Game) -> None:
    status = game.status
    flying = 0
    for index in range(status.missile_count):
        missile = status.missiles[index]
        if missile.target == NOBODY:
            continue
        if missile.loops > 0:
            missile.loops -= 1
            status.missiles[flying] = missile
            flying += 1
            continue
        victim = game.units[missile.target]
        victim.health -= missile.damage
        if missile.shooter != NOBODY and game.units[missile.shooter].side != victim.side:
            _raise_alarm(game, victim, missile.shooter)
    status.missile_count = flying


@compiled
def _raise_alarm(game: Game, victim: Unit, attacker: int) -> None:
    """The victim will turn on the attacker. So will the idle army around it, if it may call again."""
    calls = game.status.loop >= victim.next_call
    if calls:
        victim.next_call = game.status.loop + _HELP_LOOPS
    for index in range(game.census.actor_count):
        unit = game.units[game.census.actors[index]]
        if unit.side == victim.side and unit.order == IDLE and unit.foe == NOBODY:
            helps = calls and unit.role == ARMY and gap(game, unit, victim) <= _HELP_RADIUS
            if (helps or unit.slot == victim.slot) and game.rules.kinds[unit.kind].damage > 0:
                unit.provoker = attacker


@compiled
def bury_dead(game: Game) -> None:
    """Deaths fall at the end of a loop, so two units can kill each other."""
    slot, anyone = 0, False
    while slot < game.status.slots:
        unit = game.units[slot]
        slot += 1
        if not unit.alive or unit.health > 0:
            continue
        anyone = True
        kind = game.rules.kinds[unit.kind]
        game.status.score += kind.score_removed
        if unit.side == ENEMY and unit.role == STRUCTURE:
            game.status.killed_structures_value += kind.cost
        elif unit.side == ENEMY:
            game.status.killed_units_value += kind.cost
        remove_unit(game, unit)
        if kind.blast_radius > 0:
            _explode(game, unit)
            slot = 0
    if anyone:
        take_census(game)


@compiled
def _explode(game: Game, unit: Unit) -> None:
    kind = game.rules.kinds[unit.kind]
    for slot in range(game.status.slots):
        other = game.units[slot]
        hostile = other.alive and not other.hidden and other.side == (ENEMY if unit.side == SELF else SELF)
        if hostile and gap(game, unit, other) + unit.radius <= kind.blast_radius:
            other.health -= _damage(game, kind, other)
