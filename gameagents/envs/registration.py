"""Makes the games of plugins known to `gymnasium.make` and `gymnasium.make_vec`."""

from typing import Any

import gymnasium

from gameagents.components import Game, resolve
from gameagents.envs.batched import SingleEnv
from gameagents.registry import Registry


def register_with_gymnasium(registry: Registry) -> None:
    for game in registry.games.values():
        if game.gymnasium_id is not None and game.gymnasium_id not in gymnasium.registry:
            _register(game, game.gymnasium_id)


def _register(game: Game, gymnasium_id: str) -> None:
    def make_vector(num_envs: int = 1, **settings: Any) -> Any:
        assert game.vector_env is not None
        return resolve(game.vector_env)(*game.args, num_envs=num_envs, **settings)

    def make(**settings: Any) -> Any:
        if game.env is None:
            return SingleEnv(make_vector(1, **settings))
        return resolve(game.env)(*game.args, **settings)

    vector_entry_point: Any = make_vector if game.vector_env else None
    gymnasium.register(gymnasium_id, make, vector_entry_point=vector_entry_point)
