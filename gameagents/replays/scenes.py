"""Gathers, step by step, what a picture of a replay shows."""

import contextlib
import logging
from collections.abc import Callable, Generator, Iterator
from typing import NamedTuple

import numpy as np

from gameagents.agents import Agent
from gameagents.agents.players import player_for
from gameagents.envs.interface import Arrays, Interface
from gameagents.envs.seats import ACTING, STATE, SeatedInterface
from gameagents.errors import InputError, RunError
from gameagents.registry import Registry
from gameagents.replays.adapting import AdaptedReplay
from gameagents.replays.following import Follower
from gameagents.replays.recording import opinion_of
from gameagents.replays.replaying import ONE_GAME, recorded_config, rerun
from gameagents.replays.tracks import of_seat
from gameagents.storage.replay_file import Replay, Steps

_log = logging.getLogger(__name__)


class Scene(NamedTuple):
    number: int
    score: float
    """Before this step."""
    observation: Arrays
    """With one row."""
    step: Steps | None
    """With one row. None for the final observation."""
    interface: Interface
    picture: Callable[[], np.ndarray | None]
    """The game's own, if it can be had. Call it before asking for the next scene."""


def scenes(
    replay: Replay, registry: Registry, agent: Agent | None = None, game: str | None = None
) -> Iterator[Scene]:
    """With an `agent`, steps are in its terms and carry its opinions and roles."""
    interface = replay.interface.seat if agent is None else agent.interface
    score = 0.0
    with contextlib.closing(_pictures(replay, registry, game)) as pictures:
        steps = _team_steps if isinstance(replay.interface, SeatedInterface) else _steps
        for number, (observation, step) in enumerate(steps(replay, agent)):
            yield Scene(number, score, observation, step, interface, next(pictures, lambda: None))
            score += 0.0 if step is None else float(step.reward[0])


def _steps(replay: Replay, agent: Agent | None) -> Iterator[tuple[Arrays, Steps | None]]:
    if agent is None:
        pieces: Iterator[Steps] = iter(replay)
    else:
        adapted, follower = AdaptedReplay(replay, agent), Follower(agent)
        pieces = (
            part._replace(opinion=opinion_of(assessment, agent.interface), roles=roles)
            for steps in adapted
            for part, _, assessment, roles in follower.verdicts(steps)
        )
    for steps in pieces:
        for row in range(len(steps.reward)):
            step = steps.rows([row])
            yield step.observation, step
    yield replay.final_observation() if agent is None else adapted.final_observation, None


def _team_steps(replay: Replay, agent: Agent | None) -> Iterator[tuple[Arrays, Steps | None]]:
    """Each is shown from the first seat that acts at it."""
    player, seat = None, 0
    if agent is not None:
        AdaptedReplay(replay, agent)  # which refuses an agent that does not fit
        player = player_for(agent, replay.interface, 1, greedy=True)
    for steps in replay:
        for step in (steps.rows([row]) for row in range(len(steps.reward))):
            if player is not None:
                player.act(ONE_GAME, step.observation)
                step = step._replace(opinion=opinion_of(player.assess(step.actions), replay.interface))
            seat = int(step.observation[ACTING][0].argmax())
            own = of_seat(step, seat, replay)._replace(roles={"seat": np.array([seat])})
            yield own.observation, own
    yield {key: array[:, seat] for key, array in replay.final_observation().items() if key != STATE}, None


def _pictures(
    replay: Replay, registry: Registry, game: str | None
) -> Generator[Callable[[], np.ndarray | None], None, None]:
    failures: list[Exception] = []

    def give_up(reason: Exception) -> None:
        failures.append(reason)
        first, *_, last = [*str(reason).splitlines()] * 2
        cause = first if first == last else f"{first} {last}"  # without the traceback between them
        _log.warning(f"Drawing the recorded observations, as the game cannot draw this replay: {cause}")

    def draw() -> np.ndarray | None:
        try:
            return again.batch.draw(0)
        except RunError as reason:
            give_up(reason)
            return None

    try:
        with rerun(replay, recorded_config(replay, registry, game), pictures=True) as again:
            for _ in again.steps():
                if failures:
                    return
                yield draw
    except (InputError, RunError) as reason:
        give_up(reason)
