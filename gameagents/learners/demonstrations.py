"""The recorded episodes that a learner is given."""

from collections.abc import Sequence
from typing import NamedTuple

from gameagents.agents import Agent
from gameagents.envs.interface import Arrays
from gameagents.errors import InputError
from gameagents.replays.adapting import AdaptedReplay
from gameagents.storage.replay_file import Ending, Replay, Steps, find_replays


class Demonstration(NamedTuple):
    """One episode, in the agent's terms."""

    steps: Steps
    final_observation: Arrays
    ending: Ending


class Demonstrations:
    """Opening checks that every file fits the agent, from its header. `setting` is for messages."""

    def __init__(self, replays: str | Sequence[str], agent: Agent, setting: str) -> None:
        if not replays:
            raise InputError(f"""{setting} is not set. Add --bind "{setting}='FOLDER'".""")
        self._agent = agent
        try:
            self._paths = find_replays(replays)
            self.steps = sum(AdaptedReplay(Replay(path), agent).replay.header.steps for path in self._paths)
        except InputError as error:
            raise InputError(f"{setting}: {error}") from None
        self.names = [path.name for path in self._paths]

    def __len__(self) -> int:
        return len(self._paths)

    def read(self, index: int) -> Demonstration:
        adapted = AdaptedReplay(Replay(self._paths[index]), self._agent)
        steps = Steps.joined(list(adapted))
        return Demonstration(steps, adapted.final_observation, adapted.replay.header.ending)

    def check_unchanged(self, names: list[str], steps: int | None = None) -> None:
        if names != self.names or steps not in (None, self.steps):
            raise InputError(
                "the replays have changed since this run began. Start a new one from it, with start.agent."
            )
