"""Opens saved agents and baselines. A stored file can name only what plugins have registered."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import torch

from gameagents.agents.base import Agent, Prefix
from gameagents.agents.baselines import RandomAgent, ScriptedAgent
from gameagents.agents.building import build_agent
from gameagents.components import Game
from gameagents.config.bindings import Binding, from_mapping
from gameagents.config.job import Settings, configure, named, read_settings
from gameagents.config.resolution import Config
from gameagents.config.sections import SECTIONS
from gameagents.envs.given import FAMILY, GameSource, game_id
from gameagents.envs.interface import Arrays, Interface
from gameagents.envs.launch import read_interface
from gameagents.errors import InputError, blamed_on, unknown_name
from gameagents.models.weight_limit import at_most_weights
from gameagents.registry import PluginSource, Registry
from gameagents.search.agents import MCTS_PREFIX, MctsAgent, SearchingAgent
from gameagents.storage.checkpoints import malformed_as_input_error, read_checkpoint
from gameagents.storage.run_folder import find_checkpoint

_BASELINES = {"random": RandomAgent, "scripted": ScriptedAgent}
_ABSENT = "absent_game"
_PLUGIN_HINT = "If it comes from a plugin, install that or give --plugin FILE.py."


def is_baseline(name: object) -> bool:
    """Whether it names an agent that needs no training."""
    return isinstance(name, str) and (name in _BASELINES or name.startswith(MCTS_PREFIX))


def _baseline(name: str, interface: Interface, config: Config) -> Agent:
    return _BASELINES[name](interface, config) if name in _BASELINES else MctsAgent(name, interface, config)


def load(
    source: str | os.PathLike[str],
    *,
    game: GameSource | None = None,
    settings: Settings | None = None,
    plugins: Iterable[PluginSource] = (),
) -> Agent:
    """Open a run folder's latest checkpoint, one checkpoint, "zoo/NAME", "random", "scripted" or "mcts:N".

    The last three need a `game`, which is an id, an environment or a function that makes one.
    """
    registry = Registry(plugins)
    return open_agent(source, registry, game_id(game, registry), settings)


def open_agent(
    source: str | os.PathLike[str],
    registry: Registry,
    game: str | None = None,
    settings: Settings | None = None,
) -> Agent:
    agent: Agent
    if is_baseline(source):
        if game is None:
            raise InputError(f"{source!r} needs a game: give --game ID")
        config = configure(registry, settings=settings, game=game)
        agent = _baseline(str(source), read_interface(config), config)
    else:
        path = find_agent(source, registry)
        checkpoint = read_checkpoint(path)
        overrides = [*read_settings(settings, registry), *named(game=game)]
        config = stored_config(checkpoint.config, path, registry, overrides)
        with malformed_as_input_error(path):
            interface = Interface.from_json(checkpoint.interface)
        stored = sum(array.size for array in checkpoint.weights.values())
        misfit = f"{path} does not fit this model, which needs far more than its {stored:,} weights"
        # With room to spare, so that `load_weights` can name the layer at fault in any smaller misfit.
        with torch.random.fork_rng([]), at_most_weights(2 * stored + 10**7, misfit):
            agent = build_agent(interface, config)
        load_weights(agent, checkpoint.weights, path)
    agent.name = os.fspath(source)
    return agent


def find_agent(source: str | os.PathLike[str], registry: Registry) -> Path:
    """The checkpoint that `source` stands for. A path that exists wins over the zoo."""
    path = Path(source)
    if Path("zoo") not in path.parents or path.exists():
        return find_checkpoint(path)
    zoo = registry.zoo()
    if path.as_posix() not in zoo:
        raise InputError(unknown_name("agent", path.as_posix(), zoo))
    return zoo[path.as_posix()]


def stored_config(values: dict, path: Path, registry: Registry, overrides: Sequence[Binding] = ()) -> Config:
    """Resolve the config of a file. Its game need not be installed until something starts it."""
    with malformed_as_input_error(path):
        values = _without_absent_game(values, path, registry)
    try:
        # A stored file may not choose an address to connect to.
        stored = [binding for binding in from_mapping(values, str(path)) if binding.section != "cluster"]
        config = Config([*stored, *overrides], registry)
    except InputError as error:
        if str(error).startswith((f"{path}: run.model", f"{path}: run.learner")):
            raise InputError(f"{error} {_PLUGIN_HINT}") from None
        raise
    if not any((binding.section, binding.parameter) == ("run", "game") for binding in overrides):
        config.refuse_without_consent(path)
    return config


def _without_absent_game(values: dict, path: Path, registry: Registry) -> dict:
    """Register a stand-in for a game that no plugin supplies, and drop its settings."""
    run = values["run"]
    try:
        if registry.game(run["game"]).gin_name != _ABSENT:
            return values
    except InputError as error:
        complaint = f"{path}: {error} {_PLUGIN_HINT}"
        if run["game"].startswith(FAMILY):
            complaint = f"{path} was trained on an environment that a program gave. Give it again, as game=."

        def refuse() -> None:
            raise InputError(complaint)

        registry.games[run["game"]] = Game(run["game"], refuse, prepare=refuse, gin_name=_ABSENT)
    kept = {*SECTIONS, run.get("model"), *registry.learners} - {"gin"}
    return {name: section for name, section in values.items() if name in kept}


def load_weights(agent: Agent, weights: Arrays, path: Path, prefix: Prefix = "") -> None:
    """Replace those of the agent's weights whose names start with `prefix`."""
    own = agent.weights()
    for name in sorted(name for name in own | weights if name.startswith(prefix)):
        shapes = [group[name].shape if name in group else "missing" for group in (weights, own)]
        if shapes[0] != shapes[1]:
            misfit = f"{name} is {shapes[0]} there and {shapes[1]} here"
            raise InputError(f"{path} does not fit this model: {misfit}")
        if not np.isfinite(weights[name]).all():
            raise InputError(f"{path} is damaged: {name} is not finite")
    agent.load_weights({name: weights[name] if name.startswith(prefix) else own[name] for name in own})


def check_fit(agent: Agent, interface: Interface, game: str) -> None:
    if differences := agent.interface.differences(interface.seat, ("the agent", "the game")):
        raise InputError("\n  ".join([f"{agent.name} cannot play {game} with these settings:", *differences]))


def fixed_opponent(name: str, config: Config, interface: Interface) -> Agent:
    """A baseline, or a saved agent."""
    with config.located(), blamed_on("opponent.player"):
        if is_baseline(name):
            return _baseline(name, interface, config)
        agent = open_agent(name, config.registry, config.game.name)
        check_fit(agent, interface, config.game.name)
        simulations = config.section("opponent").search
        return SearchingAgent(agent, simulations) if simulations else agent
