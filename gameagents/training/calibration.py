"""Settles what a run leaves to its game: the scales of loosely bounded data, and the chain of heads."""

import contextlib
import logging
from typing import Any

import numpy as np
import torch
from gymnasium import spaces

from gameagents.agents.baselines import RandomAgent
from gameagents.agents.players import player_for
from gameagents.config.resolution import Config
from gameagents.config.schema import PART_KEY
from gameagents.config.scoping import scoped_configs
from gameagents.envs.inference import MAX_BOARD_CATEGORIES, MAX_MEANINGFUL_BOUND, infer_entry
from gameagents.envs.interface import Arrays, Interface
from gameagents.envs.launch import open_games
from gameagents.envs.seats import acting_rows
from gameagents.envs.stepper import Stepper
from gameagents.errors import RunError, blamed_on
from gameagents.seeds import derive_seed
from gameagents.specs import Layers, Vector
from gameagents.storage.agents import find_agent
from gameagents.storage.checkpoints import read_checkpoint

_LARGE_BOUND = 100
_SLACK = 10  # A bound stands unless it is so many times what the data needs.
_HEADROOM = 2  # for the values that only a good player meets
_STEPS = 512
_MAX_CHAINED_HEADS = 16  # as each is computed after the one before it
_PARTS = ("rescale", "categories")
_log = logging.getLogger(__name__)


def settle_settings(config: Config, interface: Interface) -> None:
    """Pin all that a new run leaves to its game."""
    calibrate(config, interface)
    _choose_autoregression(config, interface)


def calibrate(config: Config, interface: Interface) -> None:
    """Store what is found as the first steps of `preprocess.entries`, so that the agent keeps it."""
    settings = config.values["preprocess"]
    doubtful = _with_doubtful_bounds(interface, settings["vectors"])
    doubted = [name for name in doubtful if name not in settings["entries"]]
    if not doubted or not settings["calibrate"]:
        return
    if (start := _starting_config(config)) is not None:  # whose weights were trained on their own scaling
        saved = start.get("preprocess", {})
        firsts = {name: steps[0] for name, steps in saved.get("entries", {}).items() if steps}
        found = {name: step for name, step in firsts.items() if name in doubted and step[PART_KEY] in _PARTS}
    else:
        seen = _random_observations(config, interface)
        each = {n: _step_for(interface.observation[n], seen[n], _unbounded(interface, n)) for n in doubted}
        found = {name: step for name, step in each.items() if step}
    for name, step in found.items():
        _log.warning(
            f"Observation {name!r} is far from the size that its bounds suggest, so it is read with "
            f"@{step[PART_KEY]}(). To go by the bounds, set preprocess.calibrate = False."
        )
        usual = settings["vectors"] if isinstance(interface.observation[name], Vector) else []
        config.pin("preprocess", entries=settings["entries"] | {name: [step, *usual]})


def _choose_autoregression(config: Config, interface: Interface) -> None:
    """With `auto`, masked actions of several heads let later heads see the earlier choices.

    The choice is stored with the run, so that saved agents keep the networks that they were trained with.
    """
    spec, (first, *later) = interface.action, interface.action.heads
    is_open = config.model.name == "auto" and config.section("network").autoregressive is None
    # A head that is `given` the first sees it already, unless that is a place in a set.
    is_told = len(later) == 1 and getattr(spec.heads[later[0]], "given", None) and first not in spec.pointers
    if is_open and spec.masks and 0 < len(later) < _MAX_CHAINED_HEADS and not is_told:
        saved = _starting_config(config)
        config.pin("network", autoregressive=saved is None or saved.get("network", {}).get("autoregressive"))


def _starting_config(config: Config) -> dict[str, Any] | None:
    """That of the saved agent whose weights the run starts from."""
    starts = [path for own in [config, *scoped_configs(config)] if (path := own.section("start").agent)]
    with blamed_on("start.agent"):
        return read_checkpoint(find_agent(starts[0], config.registry)).config if starts else None


def _with_doubtful_bounds(interface: Interface, vector_steps: list[dict[str, Any]]) -> list[str]:
    """Entries whose scales come from a Box alone. A declared spec is taken at its word."""
    standardized = any(step[PART_KEY] == "standardize" for step in vector_steps)
    return [
        leaf.name
        for leaf in interface.observation_leaves
        if isinstance(leaf.space, spaces.Box)
        and isinstance(entry := interface.observation.get(leaf.name), Vector | Layers)
        and entry == infer_entry(leaf)
        and not any(feature.categorical for feature in entry.features)
        and (
            any(feature.scale >= _LARGE_BOUND for feature in entry.features)
            or (_unbounded(interface, leaf.name).any() and not (standardized and isinstance(entry, Vector)))
        )
    ]


def _unbounded(interface: Interface, name: str) -> np.ndarray:
    """For each feature of a Box, whether it has no bound to speak of."""
    [leaf] = [leaf for leaf in interface.observation_leaves if leaf.name == name]
    reach = np.maximum(np.abs(leaf.space.low.astype(float)), np.abs(leaf.space.high.astype(float)))
    reach = np.moveaxis(reach, -1, 0) if interface.has_layers_last(leaf) else reach
    return reach.reshape(interface.observation[name].shape[0], -1).max(1) >= MAX_MEANINGFUL_BOUND


def _random_observations(config: Config, interface: Interface) -> Arrays:
    seed, seen = derive_seed(config.run.seed, "calibration"), []
    with contextlib.ExitStack() as resources:
        resources.enter_context(torch.random.fork_rng([]))
        torch.default_generator.manual_seed(seed)
        games = Stepper(resources.enter_context(open_games(config, 1)), seed)
        player = player_for(RandomAgent(interface, config), games.batch.interface, 1)
        try:
            for _ in range(_STEPS):
                seen.append(acting_rows(games.observation))
                games.step(player.act(games.games, games.observation))
        except RunError as error:  # which training will meet in its turn, and then save what it has
            _log.warning(f"Random play for preprocess.calibrate ended early: {str(error).splitlines()[-1]}")
    return {name: np.concatenate([each[name] for each in seen]) for name in interface.observation}


def _step_for(entry: Any, values: np.ndarray, is_unbounded: np.ndarray) -> dict[str, Any] | None:
    """`values` are [step, feature, ...]. A feature that never changed keeps its bound, if it has one."""
    declared = np.array([feature.scale for feature in entry.features] or np.ones(len(is_unbounded)))
    by_feature = np.moveaxis(values, 1, 0).reshape(len(declared), -1).astype(float)
    low, high = by_feature.min(1), by_feature.max(1)
    is_loose = (declared >= _LARGE_BOUND) & (low < high) & (_SLACK * (high - low) < declared)
    is_faint = (low < high) & (_LARGE_BOUND * (high - low) < 1)
    is_loose |= is_unbounded & (is_faint | (np.maximum(-low, high) > _SLACK))
    if not is_loose.any():
        return None
    are_codes = values.dtype.kind in "iu" and low.min() >= 0 and _HEADROOM * high.max() < MAX_BOARD_CATEGORIES
    if isinstance(entry, Layers) and are_codes:
        return {PART_KEY: "categories", "count": int(_HEADROOM * high.max()) + 1}
    centre = np.where(is_loose & (low < high) & ((low > 0) | (high < 0)), (low + high) / 2, 0)
    scale = np.where(is_loose, _HEADROOM * np.maximum(high - centre, centre - low), declared)
    return {PART_KEY: "rescale", "centre": centre.tolist(), "scale": scale.tolist()}
