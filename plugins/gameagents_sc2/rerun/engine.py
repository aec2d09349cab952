"""Plays trials in the simulator. Nothing else in this package touches the engine."""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from gameagents_sc2.rerun.places import draw_places
from gameagents_sc2.rerun.trials import GRACE_LOOPS, Trial, is_fight
from gameagents_sc2.scenario import Scenario
from gameagents_sc2.sim import kernels
from gameagents_sc2.sim.abilities import ABILITIES
from gameagents_sc2.sim.jit import compiled, kernel
from gameagents_sc2.sim.rules import unit_types
from gameagents_sc2.sim.state import NO_OWNER, NOBODY, OPPONENT, PLAYER, Game, Record
from gameagents_sc2.sim.unit_pool import create_unit, remove_unit, take_census
from gameagents_sc2.sim.world import make_world

Array = np.ndarray

NEVER = -1
_MOST_UNITS = 10  # Marines in an order, or enemies in a wave.
_GAMES = np.zeros(1, np.int64)
_ABILITY_CODES = {ability.name: code for code, ability in enumerate(ABILITIES)}
# `expires`: when it is taken away, without a score. `slot`: NOBODY unless it is in the game.
_ACTOR = np.dtype([(name, "i8") for name in ("kind", "owner", "born", "expires", "slot")])
_COMMAND = np.dtype(
    [
        *((name, "i8") for name in ("loop", "ability", "queued")),
        *((name, "f8") for name in ("x", "y")),
        *((name, "i8", (_MOST_UNITS,)) for name in ("marines", "targets")),
    ]
)


class Simulator:
    """The map's rules without its spawns, because the trial says who appears, where and when."""

    def __init__(self, scenario: Scenario, seed: int) -> None:
        self._scenario, self._generator = scenario, np.random.default_rng(seed)
        self._kinds = {kind.name: index for index, kind in enumerate(unit_types(scenario))}
        example = make_world(scenario, 1)
        kernels.reset(example, _GAMES)
        self._formation = np.stack([example["units"][0]["x"], example["units"][0]["y"]], -1)
        bare = replace(scenario, setup=[replace(spawn, count=0) for spawn in scenario.setup], waves=())
        self._world = make_world(bare, 1)
        self._world["status"]["random"] = self._generator.integers(2**32)

    def draw_places(self, trial: Trial, draws: int) -> Array:
        return draw_places(trial.actors, self._formation, draws, self._generator)

    def play(self, trial: Trial, draws: int) -> tuple[Array, Array]:
        """Give the score of each draw, and the loop of each death as [draw, actor], or NEVER."""
        places = self.draw_places(trial, draws)
        scores, deaths = np.zeros(draws), np.full(places.shape[:2], NEVER)
        actors, commands = self._pack_actors(trial), _pack_commands(trial)
        slots = np.zeros(_MOST_UNITS, np.int16)
        _play(self._world, _GAMES, actors, commands, is_fight(self._scenario), places, slots, scores, deaths)
        return scores, deaths

    def _pack_actors(self, trial: Trial) -> Array:
        births = sorted({actor.born for actor in trial.actors})
        next_wave = dict(pairwise(births))
        packed = np.zeros(len(trial.actors), _ACTOR)
        for index, actor in enumerate(trial.actors):
            is_pickup = actor.spawn.unit.role == "pickup"
            owner = NO_OWNER if is_pickup else OPPONENT if actor.spawn.enemy else PLAYER
            expires = next_wave[actor.born] + GRACE_LOOPS if is_pickup and actor.born in next_wave else NEVER
            packed[index] = self._kinds[actor.spawn.unit.name], owner, actor.born, expires, NOBODY
        return packed


def _pack_commands(trial: Trial) -> Array:
    def padded(units: tuple[int, ...]) -> tuple[int, ...]:
        return units + (NOBODY,) * (_MOST_UNITS - len(units))

    rows = [
        (loop, _ABILITY_CODES[ability], queued, *point, padded(marines), padded(targets))
        for loop, ability, marines, targets, point, queued in trial.commands
    ]
    return np.array(rows, _COMMAND)


@kernel
def _play(
    world: Array,
    games: Array,
    actors: Array,
    commands: Array,
    fight: bool,
    places: Array,
    slots: Array,
    scores: Array,
    deaths: Array,
) -> None:
    """It calls the engine's kernels to share their compiled code.

    Constants pass through `np.int64`, because numba would compile a kernel again for each literal.
    """
    game = world[0]
    for draw in range(len(places)):
        kernels.reset(world, games)
        born = row = 0
        # The real scores leave out the loop in which the timer runs out.
        for loop in range(game.rules.loops - 1):
            born = _create(game, actors, places[draw], born, loop)
            while row < len(commands) and commands[row].loop <= loop:
                _give(game, actors, born, commands[row], slots)
                row += 1
            kernels.advance(world, games, int(np.int64(1)))
            enemies = _note_deaths(game, actors[:born], deaths[draw])
            if game.status.decided or (fight and enemies == 0):
                break
        scores[draw] = game.status.players[PLAYER].score


@compiled
def _create(game: Game, actors: Array, places: Array, first: int, loop: int) -> int:
    """Make the actors that are born now, and give the index of the next."""
    index = first
    while index < len(actors) and actors[index].born <= loop:
        actor = actors[index]
        actor.slot = create_unit(game, actor.kind, actor.owner, places[index, 0], places[index, 1])
        unit = game.units[actor.slot]
        unit.origin_x, unit.origin_y, unit.restless = unit.x, unit.y, True
        index += 1
    if index > first:
        take_census(game)
    return index


@compiled
def _give(game: Game, actors: Array, born: int, command: Record, slots: Array) -> None:
    target = int(np.int64(NOBODY))
    for index in command.targets:
        if target == NOBODY and 0 <= index < born:
            target = actors[index].slot
    count = 0
    for index in command.marines:
        if index != NOBODY and actors[index].slot != NOBODY:
            slots[count] = actors[index].slot
            count += 1
    kernels.command(game, slots[:count], command.ability, target, command.x, command.y, command.queued != 0)


@compiled
def _note_deaths(game: Game, actors: Array, deaths: Array) -> int:
    """Give the number of enemies that are left."""
    enemies = 0
    for index in range(len(actors)):
        actor = actors[index]
        if actor.slot == NOBODY:
            continue
        if not game.units[actor.slot].alive:
            actor.slot, deaths[index] = NOBODY, game.status.loop
        elif actor.expires == game.status.loop:
            remove_unit(game, game.units[actor.slot])
            take_census(game)
            actor.slot = NOBODY
        else:
            enemies += actor.owner == OPPONENT
    return enemies
