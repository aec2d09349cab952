"""The compiled entry points for batches. `games` holds indices into `world`, one for each row."""

import numpy as np

from gameagents_sc2.sim.calls import perform
from gameagents_sc2.sim.commands import cast, offered
from gameagents_sc2.sim.jit import compiled, kernel
from gameagents_sc2.sim.layers import draw_layers
from gameagents_sc2.sim.listing import describe_player, list_units
from gameagents_sc2.sim.loop import begin_episode, is_over, run_loop
from gameagents_sc2.sim.roster import take_census
from gameagents_sc2.sim.state import Game, Record

Array = np.ndarray


@kernel
def reset(world: Array, games: Array) -> None:
    for index in games:
        begin_episode(world[index])


@kernel
def recount(world: Array) -> None:
    for index in range(len(world)):
        take_census(world[index])


@kernel
def act(world: Array, games: Array, view: Record, functions: Array, calls: Array, results: Array) -> None:
    for row in range(len(games)):
        results[row] = perform(world[games[row]], view, functions[calls[row].function], calls[row])


@kernel
def command(game: Game, ability: int, target: int, x: float, y: float, queued: bool) -> int:
    return cast(game, ability, target, x, y, queued)


@kernel
def advance(world: Array, games: Array, loops: int, rewards: Array) -> None:
    for row in range(len(games)):
        game = world[games[row]]
        before = game.status.score
        for _ in range(loops):
            if is_over(game):
                break
            run_loop(game)
        rewards[row] = game.status.score - before


@kernel
def describe(
    world: Array,
    games: Array,
    view: Record,
    functions: Array,
    order_ids: Array,
    players: Array,
    units: Array,
    masks: Array,
) -> None:
    for row in range(len(games)):
        game = world[games[row]]
        describe_player(game, players[row])
        list_units(game, view.screen, order_ids, units[row])
        bits = offered(game)
        for index in range(len(functions)):
            masks[row, index] = (bits >> functions[index].condition) & 1


@compiled
def _draw(world: Array, games: Array, view: Record, frame: Record, codes: Array, out: Array) -> None:
    for row in range(len(games)):
        draw_layers(world[games[row]], view, frame, codes, out[row])


# One kernel for each element type: processes that add signatures to one cache index can corrupt it.
@kernel
def _draw_uint8(world: Array, games: Array, view: Record, frame: Record, codes: Array, out: Array) -> None:
    _draw(world, games, view, frame, codes, out)


@kernel
def _draw_int16(world: Array, games: Array, view: Record, frame: Record, codes: Array, out: Array) -> None:
    _draw(world, games, view, frame, codes, out)


def draw(world: Array, games: Array, view: Record, name: str, codes: Array, out: Array) -> None:
    """Draw the 'screen' or the 'minimap' on zeros, [game, layer, row, column]."""
    (_draw_uint8 if out.dtype == np.uint8 else _draw_int16)(world, games, view, view[name], codes, out)
