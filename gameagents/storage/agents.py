"""Opens saved agents and baselines. A stored file can name only what plugins have registered."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import torch

from gameagents.agents import Agent
from gameagents.components import resolve
from gameagents.config.bindings import Binding, from_mapping
from gameagents.config.job import Settings, configure, named, read_settings
from gameagents.config.resolution import Config
from gameagents.envs.interface import Arrays, Interface
from gameagents.envs.launch import read_interface
from gameagents.errors import InputError
from gameagents.policy.baselines import RandomAgent, ScriptedAgent
from gameagents.registry import PluginSource, Registry
from gameagents.storage.checkpoints import malformed_as_input_error, read_checkpoint
from gameagents.storage.run_folder import find_checkpoint

BASELINES = {"random": RandomAgent, "scripted": ScriptedAgent}


def load(
    source: str | os.PathLike[str],
    *,
    game: str | None = None,
    settings: Settings | None = None,
    plugins: Iterable[PluginSource] = (),
) -> Agent:
    """Open a run folder's latest checkpoint, one checkpoint, or "random" or "scripted" for a `game`."""
    return open_agent(source, Registry(plugins), game, settings)


def open_agent(
    source: str | os.PathLike[str],
    registry: Registry,
    game: str | None = None,
    settings: Settings | None = None,
) -> Agent:
    agent: Agent
    if isinstance(source, str) and source in BASELINES:
        if game is None:
            raise InputError(f"{source!r} needs a game: give --game ID")
        config = configure(registry, settings=settings, game=game)
        agent = BASELINES[source](read_interface(config), config)
    else:
        path = find_checkpoint(Path(source))
        checkpoint = read_checkpoint(path)
        config = stored_config(
            checkpoint.config, path, registry, [*read_settings(settings, registry), *named(game=game)]
        )
        with malformed_as_input_error(path):
            interface = Interface.from_json(checkpoint.interface)
        with torch.random.fork_rng([]):
            agent = resolve(config.learner.agent)(interface, config)
        load_weights(agent, checkpoint.weights, path)
    agent.name = os.fspath(source)
    return agent


def stored_config(values: dict, path: Path, registry: Registry, overrides: Sequence[Binding] = ()) -> Config:
    try:
        config = Config([*from_mapping(values, str(path)), *overrides], registry)
    except InputError as error:
        if f"{path}: run." in str(error) and "unknown" in str(error):
            raise InputError(
                f"{error} If it comes from a plugin, install that or give --plugin FILE.py."
            ) from None
        raise
    game = config.game
    chosen_by_user = any((binding.section, binding.parameter) == ("run", "game") for binding in overrides)
    if not chosen_by_user and game.needs_consent and resolve(game.needs_consent)(*game.args):
        raise InputError(
            f"{path} names the game {game.name!r}, which would import code or connect to an address. "
            "If you trust it, give that id yourself with --game."
        )
    return config


def load_weights(agent: Agent, weights: Arrays, path: Path, prefix: str = "") -> None:
    """Replace those of the agent's weights whose names start with `prefix`."""
    own = agent.weights()
    for name in sorted(name for name in own | weights if name.startswith(prefix)):
        shapes = [group[name].shape if name in group else "missing" for group in (weights, own)]
        if shapes[0] != shapes[1]:
            raise InputError(
                f"{path} does not fit this model: {name} is {shapes[0]} there and {shapes[1]} here"
            )
        if not np.isfinite(weights[name]).all():
            raise InputError(f"{path} is damaged: {name} is not finite")
    agent.load_weights({name: weights[name] if name.startswith(prefix) else own[name] for name in own})


def check_fit(agent: Agent, interface: Interface, game: str) -> None:
    if differences := agent.interface.differences(interface, ("the agent", "the game")):
        raise InputError("\n  ".join([f"{agent.name} cannot play {game} with these settings:", *differences]))
