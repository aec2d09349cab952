"""The recorded episodes that a learner is given."""

from collections.abc import Sequence
from typing import NamedTuple

from gameagents.agents import Agent
from gameagents.envs.interface import Arrays
from gameagents.errors import InputError, blamed_on
from gameagents.replays.adapting import AdaptedReplay
from gameagents.storage.replay_file import Ending, Replay, Steps, find_replays


class Demonstration(NamedTuple):
    """One episode, or one seat's part of it, in the agent's terms."""

    steps: Steps
    final_observation: Arrays
    ending: Ending


class Demonstrations:
    """Opening checks that every file fits the agent, from its header. `setting` is for messages."""

    def __init__(self, replays: str | Sequence[str], agent: Agent, setting: str) -> None:
        if not replays:
            raise InputError(f"""{setting} is not set. Add --bind "{setting}='FOLDER'".""")
        self._agent = agent
        with blamed_on(setting):
            paths = find_replays(replays)
            tracks = ((path, AdaptedReplay(Replay(path), agent).tracks()) for path in paths)
            lengths = {
                (path, n): own.replay.header.steps for path, each in tracks for n, own in enumerate(each)
            }
        self._tracks, self.steps = list(lengths), sum(lengths.values())
        self.names = [path.name for path in paths]

    def __len__(self) -> int:
        return len(self._tracks)

    def read(self, index: int) -> Demonstration:
        path, number = self._tracks[index]
        adapted = AdaptedReplay(Replay(path), self._agent).tracks()[number]
        steps = Steps.joined(list(adapted))
        return Demonstration(steps, adapted.final_observation, adapted.replay.header.ending)

    def check_unchanged(self, names: list[str], steps: int | None = None) -> None:
        if names != self.names or steps not in (None, self.steps):
            raise InputError(
                "the replays have changed since this run began. Start a new one from it, with start.agent."
            )
