"""Recorded episodes."""

from gameagents.storage.replay_file import Replay, Steps, find_replays

__all__ = ["Replay", "Steps", "find_replays"]
