"""Makes the games of plugins known to `gymnasium.make` and `gymnasium.make_vec`."""

from functools import partial
from typing import Any

import gymnasium

from gameagents.components import Game, resolve
from gameagents.envs.batched import SingleEnv
from gameagents.registry import Registry


def register_with_gymnasium(registry: Registry) -> None:
    for game in registry.games.values():
        if game.gymnasium_id is not None and game.gymnasium_id not in gymnasium.registry:
            vector: Any = game.vector_env and partial(_make_vector, game)
            gymnasium.register(game.gymnasium_id, partial(make_env, game), vector_entry_point=vector)


def make_env(game: Game, /, **settings: Any) -> Any:
    if game.env is None:
        return SingleEnv(_make_vector(game, **settings))
    return resolve(game.env)(*game.args, **settings)


def _make_vector(game: Game, /, num_envs: int = 1, **settings: Any) -> Any:
    assert game.vector_env is not None
    return resolve(game.vector_env)(*game.args, num_envs=num_envs, **settings)
