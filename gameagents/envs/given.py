"""Makes a game of an environment that a program gives as an object, or as a function that makes one."""

import copy
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import gymnasium

from gameagents.components import Game
from gameagents.errors import InputError
from gameagents.hookspecs import hookimpl
from gameagents.registry import Registry

FAMILY = "python/"
GameSource = str | gymnasium.Env | Callable[..., gymnasium.Env]


@dataclass(frozen=True)
class _Plugin:
    """As a plugin, the game reaches worker processes like any other."""

    game: Game

    @hookimpl
    def gameagents_games(self) -> list[Game]:
        return [self.game]


def game_id(source: GameSource | None, registry: Registry) -> str | None:
    """Anything but an id is added to the registry, under the name of its environment."""
    if source is None or isinstance(source, str):
        return source
    make = _copier(source) if isinstance(source, gymnasium.Env) else source
    env = make() if callable(make) else make
    if not isinstance(env, gymnasium.Env):
        raise InputError(
            f"a game is an id, a gymnasium.Env or a function that makes one, not {type(env).__name__}"
        )
    name = FAMILY + (type(env.unwrapped).__name__ if env.spec is None else env.spec.id)
    env.close()
    # The function's other parameters are its caller's business, and so are not made settings.
    renders = "render_mode" in inspect.signature(make).parameters
    registry.add(_Plugin(Game(name, partial(_rendering, make) if renders else partial(_plain, make))))
    return name


def _plain(make: Callable[[], gymnasium.Env]) -> gymnasium.Env:
    return make()


def _rendering(make: Callable[..., gymnasium.Env], render_mode: str | None = None) -> gymnasium.Env:
    return make() if render_mode is None else make(render_mode=render_mode)


def _copier(env: gymnasium.Env) -> Callable[[], gymnasium.Env]:
    """Training never touches the original, and later changes to it do not reach the agent's game."""
    try:
        original = copy.deepcopy(env)
    except (TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"{env} cannot be copied ({error}). Give a function that makes one.") from None
    return lambda: copy.deepcopy(original)
