"""Environments. `BatchedEnv` is for writing a fast game, and the rest for wrapping or serving any game."""

from gameagents.envs.batched import BatchedEnv, SingleEnv
from gameagents.envs.checks import ObservationCheck, as_picture
from gameagents.envs.inference import infer_heads
from gameagents.envs.interface import Interface
from gameagents.envs.loading import LoadedGame
from gameagents.envs.replayable import ReplayableEnv
from gameagents.envs.seats import Seats
from gameagents.envs.spaces import attribute, leaves, space_from_json, space_to_json

__all__ = [
    "BatchedEnv",
    "Interface",
    "LoadedGame",
    "ObservationCheck",
    "ReplayableEnv",
    "Seats",
    "SingleEnv",
    "as_picture",
    "attribute",
    "infer_heads",
    "leaves",
    "space_from_json",
    "space_to_json",
]
