"""Choosing targets, attacking, and dying."""

import math

from gameagents_sc2.sim.abilities import ATTACK, HOLD, IDLE, PATROL
from gameagents_sc2.sim.jit import compiled, inlined
from gameagents_sc2.sim.movement import approach
from gameagents_sc2.sim.players import opponent_of, owner_of
from gameagents_sc2.sim.rng import uniform
from gameagents_sc2.sim.state import (
    ARMY,
    LOOPS_PER_SECOND,
    MAX_MISSILES,
    NO_OWNER,
    NOBODY,
    STRUCTURE,
    WORKER,
    Game,
    Unit,
)
from gameagents_sc2.sim.terrain import clamp, gap, length
from gameagents_sc2.sim.unit_pool import remove_unit, take_census

_LEAST_DAMAGE = 0.5
_RANGE_SLOP = 1.0
_HELP_RADIUS = 4.0
_HELP_LOOPS = 2 * LOOPS_PER_SECOND
# How often a unit looks for a foe, each on a phase of its own. The times of deaths in real replays and
# the places at which attackers stop both fit this.
_SCAN_LOOPS = 8
_LEASH = 21.0
_SHORTEST_DELAY, _LONGEST_DELAY = -0.0625 * LOOPS_PER_SECOND, 0.125 * LOOPS_PER_SECOND
_TURN_PER_LOOP = math.radians(1000) / LOOPS_PER_SECOND


@inlined
def choose_foe(game: Game, unit: Unit) -> int:
    """Keep a foe that is in range. Else a scan takes the nearest in scan range, or the chase goes on."""
    kind = game.rules.kinds[unit.kind]
    stays = unit.order == HOLD or unit.role == STRUCTURE
    foe = int(unit.foe)
    scans = (game.status.loop + unit.scan_phase) % _SCAN_LOOPS == 0
    if foe != NOBODY:
        if unit.wind_up > 0 or gap(game, unit, game.units[foe]) <= kind.range:
            return foe
        strayed = unit.order == IDLE and length(unit.x - unit.origin_x, unit.y - unit.origin_y) > _LEASH
        if stays or strayed or game.units[foe].hidden:
            foe = NOBODY
        elif not scans:
            return foe
    elif not stays:
        if not (scans or unit.alert):
            return NOBODY
        unit.alert = False
        foe, unit.provoker = int(unit.provoker), NOBODY
    if kind.damage == 0 or kind.passive or (unit.role == WORKER and unit.order == IDLE):
        return foe
    least = kind.range if stays else kind.scan_range
    enemies = game.census.forces[opponent_of(unit.owner)]
    for index in range(enemies.unit_count):
        other = game.units[enemies.units[index]]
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
        if unit.role == STRUCTURE:
            unit.order, unit.target = IDLE, NOBODY
        elif unit.order != HOLD:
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
def deal_damage(game: Game, kind_index: int, owner: int, shooter: int, victim: Unit) -> None:
    """Hit a unit with the weapon of a kind. `shooter` is NOBODY if it has died."""
    rules = game.rules
    weapon, kind = rules.kinds[kind_index], rules.kinds[victim.kind]
    damage = max(weapon.damage + weapon.bonus_against_light * kind.light - kind.armour, _LEAST_DAMAGE)
    # Damage beyond a unit's last hit point scores nothing.
    lost = clamp(victim.health, 0.0, damage)
    victim.health -= damage
    owner_of(game, victim).score += lost * rules.score_damage_taken
    if owner != victim.owner:
        game.status.players[owner].score += lost * rules.score_damage_dealt
        if shooter != NOBODY:
            _raise_alarm(game, victim, shooter)


@compiled
def _strike(game: Game, unit: Unit, foe: Unit) -> None:
    """Every hit is a missile. An instant one lands at the end of this loop."""
    kind, status = game.rules.kinds[unit.kind], game.status
    if kind.blast_radius > 0:
        unit.health = 0.0
    elif status.missile_count == MAX_MISSILES:
        deal_damage(game, unit.kind, unit.owner, unit.slot, foe)
    else:
        missile = status.missiles[status.missile_count]
        status.missile_count += 1
        missile.kind, missile.owner, missile.shooter, missile.target = (
            unit.kind,
            unit.owner,
            unit.slot,
            foe.slot,
        )
        # It leaves on the next loop, and flies from the shooter's centre to the foe's edge.
        distance = max(gap(game, unit, foe), 0.0) + unit.radius
        missile.loops = 1 + math.ceil(distance / kind.missile_speed) if kind.missile_speed else 0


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
        deal_damage(game, missile.kind, missile.owner, missile.shooter, game.units[missile.target])
    status.missile_count = flying


@compiled
def _raise_alarm(game: Game, victim: Unit, attacker: int) -> None:
    """A victim without a foe turns on the attacker. If it may call again, so does the army near it."""
    calls = game.status.loop >= victim.next_call
    if calls:
        victim.next_call = game.status.loop + _HELP_LOOPS
    friends = game.census.forces[victim.owner]
    for index in range(friends.unit_count):
        unit = game.units[friends.units[index]]
        if unit.order in (IDLE, ATTACK, PATROL) and unit.foe == NOBODY and unit.role <= WORKER:
            kind = game.rules.kinds[unit.kind]
            helps = calls and unit.role == ARMY and gap(game, unit, victim) <= _HELP_RADIUS
            if (helps or unit.slot == victim.slot) and kind.damage > 0 and not kind.passive:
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
        _score_death(game, unit)
        remove_unit(game, unit)
        if game.rules.kinds[unit.kind].blast_radius > 0 and unit.owner != NO_OWNER:
            _explode(game, unit)
            slot = 0
    if anyone:
        take_census(game)


@compiled
def _score_death(game: Game, unit: Unit) -> None:
    """A death counts as the opponent's kill whatever caused it, as on the mini-games' maps."""
    kind = game.rules.kinds[unit.kind]
    if unit.owner == NO_OWNER:
        game.status.players[unit.taker].score += kind.score_killed
        return
    owner_of(game, unit).score += kind.score_lost
    opponent = game.status.players[opponent_of(unit.owner)]
    opponent.score += kind.score_killed
    if unit.role == STRUCTURE:
        opponent.killed_structures_value += kind.cost
    else:
        opponent.killed_units_value += kind.cost


@compiled
def _explode(game: Game, unit: Unit) -> None:
    kind, enemies = game.rules.kinds[unit.kind], game.census.forces[opponent_of(unit.owner)]
    for index in range(enemies.unit_count):
        other = game.units[enemies.units[index]]
        if other.alive and not other.hidden and gap(game, unit, other) + unit.radius <= kind.blast_radius:
            deal_damage(game, unit.kind, unit.owner, NOBODY, other)
