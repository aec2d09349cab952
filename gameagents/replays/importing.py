"""Turns the replays of a game's own format into `.replay` files, through the plugin that knows it."""

from collections.abc import Generator, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from gameagents.components import ReplayFormat, resolve
from gameagents.config.bindings import from_mapping
from gameagents.config.resolution import Config
from gameagents.envs.batch import blank_actions
from gameagents.envs.launch import read_interface
from gameagents.registry import Registry
from gameagents.replays.recording import header_for, new_paths
from gameagents.storage.replay_file import Replay, ReplayWriter, Steps


def describe_replay(path: Path, registry: Registry) -> dict[str, Any]:
    """The fields of `gameagents replay info`."""
    if (foreign := registry.replay_format(path)) is not None:
        return dict(resolve(foreign.describe)(path))
    replay = Replay(path)
    skipped = sum(int(steps.skipped.sum()) for steps in replay)
    replay.final_observation()
    fields = {key: value for key, value in vars(replay.header).items() if key not in ("game", "score")}
    signals = {name: float(values.sum()) for name, values in replay.signals().items()}
    scores = {"game": replay.header.game, "episodes": 1, "returns": [replay.header.score]}
    return {**scores, **fields, "signals": signals, "skipped_steps": skipped}


def import_replay(path: Path, foreign: ReplayFormat, config: Config, folder: Path) -> Iterator[Path]:
    """Write a file for each episode, observed with the game settings of `config`, and give its path."""
    config = config.changed(from_mapping(foreign.settings, f"importing {path}"))
    interface = read_interface(config)
    header = header_for(config, {"name": path.name}, seed=None)
    blank = blank_actions(interface.action, 1)
    paths, writer, written = None, None, 0
    moments = resolve(foreign.play)(path, *config.game.args, **config.launch.settings)
    try:
        for moment in moments:
            observation = interface.encode([moment.observation])
            if moment.ending is None:
                paths = paths or new_paths(folder, path.stem)
                writer = writer or ReplayWriter(paths(written), header, interface)
                actions = blank if moment.action is None else interface.encode_actions([moment.action])
                reward, skipped = np.array([moment.reward]), np.array([moment.action is None])
                writer.add(Steps(observation, actions, reward, skipped, {}))
            elif writer is not None:
                writer.finish(observation, moment.ending)
                finished, writer, written = writer.path, None, written + 1
                yield finished
    finally:
        if isinstance(moments, Generator):  # which may have a game running
            moments.close()
        if writer is not None:
            writer.abandon()
