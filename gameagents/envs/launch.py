"""Starts the games that a config describes."""

import os
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import Any

import gymnasium

from gameagents.components import Game, resolve
from gameagents.config.configurables import Configurables
from gameagents.config.resolution import Config
from gameagents.config.schema import parameters
from gameagents.envs.alternating import Alternating
from gameagents.envs.batch import Batch
from gameagents.envs.batched import BatchedEnv
from gameagents.envs.checks import Checked
from gameagents.envs.env_list import EnvList
from gameagents.envs.forward_model import cannot_search
from gameagents.envs.interface import Interface
from gameagents.envs.native import LockstepBatch, NativeBatch
from gameagents.envs.registration import make_env
from gameagents.envs.searchable import SearchableEnvs
from gameagents.envs.seating import Opponent, Seating, Vacancies
from gameagents.envs.seats import SeatedInterface
from gameagents.envs.spaces import attribute
from gameagents.envs.workers import WorkerBatch
from gameagents.envs.wrappers import ActionRepeat, StepLimit
from gameagents.errors import InputError, game_fault
from gameagents.processes.hosts import Hosts


def env_maker(config: Config, render_mode: str | None = None) -> Callable[[], gymnasium.Env]:
    """Makes plain environments, in any process. A game that takes no `render_mode` is made without it."""
    game, settings = config.game, dict(config.launch.settings)
    if render_mode is not None and "render_mode" in parameters(resolve(game.env or game.vector_env or "")):
        settings["render_mode"] = render_mode
    return partial(_make_configured, config.configurables, game, settings)


def _make_configured(configurables: Configurables, game: Game, settings: dict[str, Any]) -> gymnasium.Env:
    configurables.bind()
    return make_env(game, **settings)


def read_interface(config: Config) -> Interface:
    """That of one player."""
    return read_whole_interface(config).seat


def read_whole_interface(config: Config) -> Interface:
    with config.located(), EnvList(env_maker(config), 1) as probe:
        return probe.interface


def open_games(
    config: Config,
    count: int,
    opponent: Callable[[Vacancies], Opponent] | None = None,
    *,
    lockstep: bool = False,
    pictures: bool = False,
    hosts: Hosts | None = None,
    searchable: bool = False,
) -> Batch:
    """Start `count` games, or as many as the game allows. Without an `opponent`, the caller plays all sides.

    `lockstep` promises that every step will be of all the games, which any vector environment can do.
    `hosts` are where a training run has its workers. `searchable` games all run in this process.
    """
    count = min(count, config.launch.max_envs or count)
    env = config.env
    config.configurables.bind()
    cuts_episodes = env.max_episode_steps or env.stagger_steps
    lockstep = lockstep and env.action_repeat == 1 and not cuts_episodes and config.game.players == 1
    with config.located():
        batch = (
            _open_searchable(config, count)
            if searchable
            else _open_native(config, count, lockstep) or _open_plain(config, count, pictures, hosts)
        )
    batch = Checked(batch, config.game.name)
    with config.located(), ExitStack() as on_failure:
        on_failure.enter_context(batch)
        batch = _seated(batch, config, opponent, searchable)
        on_failure.pop_all()
    if env.action_repeat > 1:
        batch = ActionRepeat(batch, env.action_repeat)
    if env.max_episode_steps:
        batch = StepLimit(batch, env.max_episode_steps)
    return batch


def _seated(
    batch: Batch, config: Config, opponent: Callable[[Vacancies], Opponent] | None, searchable: bool
) -> Batch:
    env, name = config.env, config.game.name
    if config.game.players == 2 and not isinstance(batch.interface, SeatedInterface):
        if opponent is None and not searchable:
            return batch
        batch = Alternating(batch)
    has_seats = isinstance(batch.interface, SeatedInterface)
    if has_seats:
        batch = Seating(batch, opponent, env.team if opponent else "all", env.teams)
    elif env.team is not None or env.teams:
        raise InputError(f"env.{'teams' if env.teams else 'team'} is set, but {name} is a game for one")
    if (
        opponent
        and config.section("opponent").player != "random"
        and getattr(batch, "opponent", None) is None
    ):
        reason = f"the agent plays every seat of {name}" if has_seats else f"{name} is a game for one"
        raise InputError(f"opponent.player is set, but {reason}")
    if opponent and env.action_repeat > 1 and isinstance(batch.interface, SeatedInterface):
        raise InputError(
            "env.action_repeat must be 1 for a team, as its seats need not act at the same steps"
        )
    return batch


def _open_searchable(config: Config, count: int) -> Batch:
    if config.launch.isolated:
        raise cannot_search("it runs in processes of its own")
    if config.env.action_repeat > 1:
        raise InputError("env.action_repeat must be 1 for a search")
    options: dict[str, Any] = {"max_restarts": config.env.max_restarts, "signals": config.signals}
    return SearchableEnvs(env_maker(config), count, config.game.players, **options)


def _open_native(config: Config, count: int, lockstep: bool) -> Batch | None:
    game, launch = config.game, config.launch
    if game.vector_env is None or not launch.batched or config.env.workers:
        return None
    try:
        vector = resolve(game.vector_env)(*game.args, num_envs=count, **launch.settings)
        if isinstance(vector, BatchedEnv):
            return NativeBatch(vector, config.signals)
        if lockstep and attribute(vector, "seats") is None:
            return LockstepBatch(vector, config.signals)
    except (Exception, SystemExit) as error:  # noqa: BLE001 - raised again, with its place
        raise game_fault(f"game {game.name!r}", error) from None
    vector.close()
    return None


def _open_plain(config: Config, count: int, pictures: bool, hosts: Hosts | None) -> Batch:
    make = env_maker(config, "rgb_array" if pictures else None)
    # An agent that was trained on a cluster may name more workers than are of use here.
    wanted = config.env.workers if hosts else min(config.env.workers, os.cpu_count() or 1)
    workers = count if config.launch.isolated else wanted
    options: dict[str, Any] = {"max_restarts": config.env.max_restarts, "signals": config.signals}
    if not workers:
        return EnvList(make, count, **options)
    interface, hosts = read_whole_interface(config), hosts or Hosts(config.registry.plugin_files)
    options |= {"workers": workers, "timeout": config.env.timeout_seconds, "hosts": hosts}
    return WorkerBatch(make, count, interface, **options)
