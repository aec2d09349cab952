"""Builds the environment of the chosen back end."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import gymnasium
from gymnasium.vector import AutoresetMode, SyncVectorEnv, VectorEnv

from gameagents.envs import SingleEnv
from gameagents_sc2.compat import actions
from gameagents_sc2.interface import Interface
from gameagents_sc2.replays.saving import warn_of_simulator
from gameagents_sc2.scenario import Scenario
from gameagents_sc2.settings import Settings


def make_env(map: str | Scenario, *, render_mode: str | None = None, **settings: Any) -> gymnasium.Env:
    chosen = Settings(map, **settings)
    pinned = chosen.pinned()
    if pinned["backend"] == "sim":
        return SingleEnv(make_vector_env(map, num_envs=1, render_mode=render_mode, **pinned))
    from gameagents_sc2.game.env import RealGame

    return RealGame(chosen, Interface(pinned), render_mode)


def make_vector_env(
    map: str | Scenario,
    *,
    num_envs: int = 1,
    autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
    render_mode: str | None = None,
    **settings: Any,
) -> VectorEnv:
    chosen = Settings(map, **settings)
    pinned = chosen.pinned()
    if pinned["backend"] == "game" or chosen.scenario is None:
        make = partial(make_env, map, render_mode=render_mode, **pinned)
        return SyncVectorEnv([make] * num_envs, autoreset_mode=autoreset_mode)
    from gameagents_sc2.sim.env import Simulator

    warn_of_simulator()
    return Simulator(
        chosen.scenario,
        Interface(pinned),
        num_envs,
        threads=chosen.threads,
        autoreset_mode=autoreset_mode,
        render_mode=render_mode,
    )


def make_resolver(map: str | Scenario, **settings: Any) -> Callable[[Any, Any], Mapping[str, Any]]:
    return Interface(Settings(map, **settings).pinned()).resolve


def call_names() -> list[str]:
    return [function.name for function in actions.FUNCTIONS]
