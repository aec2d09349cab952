"""Turns a game for two into a game for one, by playing the other side.

Such a game is an ordinary environment in which each step is a move of the side to move. Observations
are from that side's point of view, and the reward is that of the side that has just moved; the other
gets its negative. Sides alternate, unless the observation has "to_move", 0 or 1.
"""

from typing import Protocol

import numpy as np

from gameagents.envs.batch import Batch, Outcome, Seeds, State, blank_observations, put, take
from gameagents.envs.interface import Arrays
from gameagents.envs.wrappers import BatchWrapper


class Opponent(Protocol):
    def act(self, games: np.ndarray, observation: Arrays) -> Arrays: ...
    def reset(self, games: np.ndarray) -> None: ...
    def get_state(self) -> State: ...
    def set_state(self, state: State) -> None: ...


class Versus(BatchWrapper):
    """The agent is side 0 after an even seed and side 1 after an odd one. Unseeded, it changes sides.

    If the opponent ends a game before the agent's first move, the episode has one step. The agent sees the
    opening position, its move is not played, and it gets the result.
    """

    def __init__(self, inner: Batch, opponent: Opponent) -> None:
        super().__init__(inner)
        self.opponent = opponent
        self._side = np.zeros(inner.size, np.int64)
        self._moves = np.zeros(inner.size, np.int64)
        self._owed = np.zeros(inner.size)
        self._is_decided = np.zeros(inner.size, bool)

    def reset(self, games: np.ndarray, seeds: Seeds = None) -> Arrays:
        self._side[games] = 1 - self._side[games] if seeds is None else np.array(seeds) % 2
        outcome = Outcome.empty(self.interface, len(games))
        observation = blank_observations(self.interface, len(games))
        rows = np.arange(len(games))
        while len(rows):  # again after a crash, of which `RestartBudget` allows only a few
            start = Outcome.empty(self.interface, len(rows))
            put(start.observation, slice(None), self.inner.reset(games[rows], seeds))
            put(observation, rows, start.observation)
            self._moves[games[rows]] = 0
            self.opponent.reset(games[rows])
            outcome.put(rows, self._answer(games[rows], start))
            rows, seeds = np.flatnonzero(outcome.void), None
        self._owed[games], self._is_decided[games] = outcome.reward, outcome.ended
        put(observation, ~outcome.ended, take(outcome.observation, ~outcome.ended))
        return observation

    def step(self, games: np.ndarray, actions: Arrays) -> Outcome:
        if (is_decided := self._is_decided[games]).any():
            outcome, rows = Outcome.empty(self.interface, len(games)), np.flatnonzero(~is_decided)
            outcome.terminated[:] = True
            if len(rows):
                outcome.put(rows, self._answer(games[rows], self._move(games[rows], take(actions, rows))))
        else:
            outcome = self._answer(games, self._move(games, actions))
        outcome.reward[:] += self._owed[games]
        self._owed[games] = 0
        # A final observation from the other side's point of view says nothing of the agent's value.
        outcome.terminated[outcome.truncated & self._is_opponents_turn(games, outcome.observation)] = True
        return outcome

    def get_state(self) -> State | None:
        inner = self.inner.get_state()
        own = {"side": self._side.copy(), "moves": self._moves.copy(), "owed": self._owed.copy()}
        own["decided"] = self._is_decided.copy()
        return inner and {"inner": inner, "opponent": self.opponent.get_state(), **own}

    def set_state(self, state: State) -> bool:
        self._side[:], self._moves[:], self._owed[:] = state["side"], state["moves"], state["owed"]
        self._is_decided[:] = state.get("decided", False)
        self.opponent.set_state(state["opponent"])
        return self.inner.set_state(state["inner"])

    def _move(self, games: np.ndarray, actions: Arrays) -> Outcome:
        self._moves[games] += 1
        return self.inner.step(games, actions)

    def _is_opponents_turn(self, games: np.ndarray, observation: Arrays) -> np.ndarray:
        to_move = observation["to_move"].ravel() if "to_move" in observation else self._moves[games] % 2
        return to_move != self._side[games]

    def _answer(self, games: np.ndarray, outcome: Outcome) -> Outcome:
        while (waits := ~outcome.ended & self._is_opponents_turn(games, outcome.observation)).any():
            rows = np.flatnonzero(waits)
            reply = self._move(games[rows], self.opponent.act(games[rows], take(outcome.observation, rows)))
            outcome.put(rows, reply._replace(reward=outcome.reward[rows] - reply.reward, signals={}))
        return outcome
