"""One episode in the terminal, played by a person or an agent, and recorded."""

import contextlib
import time
from functools import partial
from pathlib import Path

import numpy as np

from gameagents.agents import Agent, Player
from gameagents.agents.episodes import Turn, play_episodes
from gameagents.components import Keyboard, resolve
from gameagents.config.resolution import Config
from gameagents.envs.batch import Batch, joined, take
from gameagents.envs.interface import Arrays
from gameagents.envs.launch import read_interface
from gameagents.envs.seats import ACTING, merged
from gameagents.errors import InputError, printable
from gameagents.evaluation import terminal
from gameagents.evaluation.matches import episode_seeds, open_match
from gameagents.evaluation.typed_moves import can_be_typed, observation_text, typed_action


class _Stop(Exception):
    pass


def _keyboard(config: Config) -> Keyboard | None:
    target = config.game.keyboard
    return None if target is None else resolve(target)(*config.game.args, **config.launch.settings)


class HumanAgent(Agent):
    def __init__(self, config: Config) -> None:
        super().__init__(read_interface(config), config)
        self.name, self.keyboard, self.score = "human", _keyboard(config), 0.0
        if self.keyboard is None and not can_be_typed(self.interface):
            playable = ", ".join(name for name, game in config.registry.games.items() if game.keyboard)
            raise InputError(
                f"{config.game.name} has no keys for a person, and cannot be played by typing moves. "
                f"These games have keys: {playable}."
            )

    def player(self, games: int, greedy: bool = False) -> Player:
        return _Typist(self) if self.keyboard is None else _Person(self, self.keyboard)


class _Typist(Player):
    def __init__(self, agent: HumanAgent) -> None:
        self._agent, self._keys = agent, terminal.Keys()

    def take_seats(self, batch: Batch, seats: int) -> None:
        self._batch = batch

    def act(self, games: np.ndarray, observation: Arrays) -> Arrays:
        seats = (take(observation, [row]) for row in range(len(games)))
        interface = self._agent.interface
        return joined([typed_action(interface, seen, partial(self._ask, seen)) for seen in seats])

    def _ask(self, observation: Arrays, question: str) -> str:
        board, typed = (
            printable(self._batch.as_text(0) or observation_text(self._agent.interface, observation)),
            "",
        )
        while True:
            terminal.show(f"Score {self._agent.score:,.7g}\n\n{board}\n{question}\nq quits. > {typed}")
            key = str(self._keys.next(None))
            if key == terminal.QUIT:
                raise _Stop
            if key in ("\n", "\r") and typed:
                return typed
            if key in ("\x7f", "\b"):
                typed = typed[:-1]
            elif key == "space" or (len(key) == 1 and key.isprintable()):
                typed += " " if key == "space" else key


class _Person(Player):
    def __init__(self, agent: HumanAgent, keyboard: Keyboard) -> None:
        self._agent, self._keyboard, self._keys = agent, keyboard, terminal.Keys()
        self._next_step: float | None = None

    def act(self, games: np.ndarray, observation: Arrays) -> Arrays:
        interface, keyboard = self._agent.interface, self._keyboard
        board = keyboard.show(interface.observations(observation)[0])
        terminal.show(f"Score {self._agent.score:,.7g}\n\n{board}\n{keyboard.instructions} q quits.\n")
        while True:
            if self._next_step is not None:  # A game in real time waits only for its first key.
                time.sleep(max(0.0, self._next_step - time.monotonic()))
                self._keys.drop_backlog()
            key = self._keys.next(None if self._next_step is None else 0)
            if key == terminal.QUIT:
                raise _Stop
            if key in keyboard.keys or self._next_step is not None:
                actions = interface.encode_actions([keyboard.keys.get(str(key), keyboard.idle_action)])
                if keyboard.seconds_per_step is not None:
                    self._next_step = time.monotonic() + keyboard.seconds_per_step
                if interface.is_legal(observation, actions)[0]:
                    return actions


def play_live(
    agent: Agent,
    config: Config,
    folder: Path,
    greedy: bool,
    fps: float | None,
    max_steps: int | None,
    search: int = 0,
) -> Path | None:
    """Give the replay's path. With `fps`, an agent's play is shown. Quitting keeps what was played."""
    seeds, is_human = episode_seeds(config.run.seed, 1), isinstance(agent, HumanAgent)
    keyboard = _keyboard(config) if fps and not is_human else None
    rewards: list[float] = []

    def watch(turn: Turn) -> None:
        recorder(turn)
        rewards.append(float(turn.outcome.reward[0]))
        if isinstance(agent, HumanAgent):
            agent.score = sum(rewards)
        elif keyboard is not None and fps:
            seen = turn.outcome.observation
            board = keyboard.show(agent.interface.observations(merged(seen) if ACTING in seen else seen)[0])
            roles = "".join(f", {name} {role[0]}" for name, role in match.player.roles().items())
            terminal.show(f"Score {sum(rewards):,.7g}{roles}\n\n{board}\nCtrl-C stops.\n")
            time.sleep(1 / fps)
        if len(rewards) == max_steps:
            raise _Stop

    with (
        open_match(agent, config, 1, greedy, noting=True, search=search) as match,
        match.recorder(folder, seeds, f"human-{agent.game}" if is_human else None) as recorder,
        terminal.full_screen() if is_human or keyboard else contextlib.nullcontext(),
    ):
        try:
            with contextlib.suppress(_Stop):
                list(play_episodes(match.batch, match.player, seeds, watch))
        finally:
            recorder.stop([0])
    return next(iter(recorder.written), None)
