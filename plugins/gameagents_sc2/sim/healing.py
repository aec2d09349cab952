"""What units regain: hit points, shields and energy, by themselves or from a healer."""

from gameagents_sc2.sim.jit import compiled, inlined
from gameagents_sc2.sim.movement import approach
from gameagents_sc2.sim.state import LOOPS_PER_SECOND, NOBODY, WORKER, Game, Kind, Unit
from gameagents_sc2.sim.targeting import scans_now
from gameagents_sc2.sim.terrain import gap

# The catalogs give these for every unit that has a shield or energy.
_SHIELD_PER_LOOP, _SHIELD_DELAY = 2 / LOOPS_PER_SECOND, 10 * LOOPS_PER_SECOND
_ENERGY_PER_LOOP = 0.5625 / LOOPS_PER_SECOND
_ENERGY_TO_BEGIN = 5.0  # for a healer that has not been told to


@inlined
def regenerate(game: Game, unit: Unit, kind: Kind) -> None:
    if kind.regeneration > 0 and unit.health > 0:
        unit.health = min(unit.health + kind.regeneration, kind.health)
    if game.status.loop - unit.last_hit > _SHIELD_DELAY and unit.shield < kind.shield:
        unit.shield = min(unit.shield + _SHIELD_PER_LOOP, kind.shield)
    if kind.max_energy > 0:
        unit.energy = min(unit.energy + _ENERGY_PER_LOOP, kind.max_energy)


@compiled
def can_be_healed(game: Game, healer: Unit, unit: Unit) -> bool:
    kind = game.rules.kinds[unit.kind]
    is_friend = unit.owner == healer.owner and unit.slot != healer.slot and not unit.hidden
    return is_friend and unit.role <= WORKER and kind.biological and 0 < unit.health < kind.health


@compiled
def heal(game: Game, healer: Unit, patient: Unit) -> bool:
    """Do one loop's worth of it. Give True when the patient is whole, or the energy is spent."""
    kind = game.rules.kinds[healer.kind]
    if not can_be_healed(game, healer, patient):
        return True
    if gap(game, healer, patient) > kind.range:
        approach(game, healer, patient)
        return False
    amount = min(kind.heal_rate, game.rules.kinds[patient.kind].health - patient.health)
    if healer.energy < amount * kind.heal_cost:
        return True
    patient.health += amount
    healer.energy -= amount * kind.heal_cost
    return False


@compiled
def tend(game: Game, healer: Unit) -> bool:
    """Heal the friend in scan range who is worst off, as `foe`. Give whether there is one."""
    kind = game.rules.kinds[healer.kind]
    if healer.foe == NOBODY and healer.energy >= _ENERGY_TO_BEGIN and scans_now(game, healer):
        friends, least = game.census.forces[healer.owner], 1.0
        for index in range(friends.unit_count):
            unit = game.units[friends.units[index]]
            share = unit.health / game.rules.kinds[unit.kind].health
            if (
                share < least
                and can_be_healed(game, healer, unit)
                and gap(game, healer, unit) <= kind.scan_range
            ):
                healer.foe, least = unit.slot, share
    if healer.foe != NOBODY and heal(game, healer, game.units[healer.foe]):
        healer.foe = NOBODY
    return healer.foe != NOBODY
