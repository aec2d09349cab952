"""Shows a game for several as one team plays it, with an opponent in the other seats."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Literal, NamedTuple, Protocol

import numpy as np
from gymnasium import spaces

from gameagents.envs.alternating import Alternating
from gameagents.envs.batch import Batch, Outcome, Seeds, State, blank_actions, blank_observations, put, take
from gameagents.envs.interface import Arrays, Interface
from gameagents.envs.seats import ACTING, REWARDS, STATE, SeatedInterface, Seats, by_seat, merged
from gameagents.envs.signals import DRAW, WIN
from gameagents.envs.wrappers import BatchWrapper
from gameagents.errors import InputError, RunError, blamed_on


class Opponent(Protocol):
    def act(self, games: np.ndarray, observation: Arrays) -> Arrays: ...
    def reset(self, games: np.ndarray) -> None: ...
    def get_state(self) -> State: ...
    def set_state(self, state: State) -> None: ...


class Vacancies(NamedTuple):
    """The seats that an opponent is to fill. To it, each is a game for one, numbered game by game."""

    interface: Interface
    games: int
    seats: int
    """In each game, at most."""
    batch: Batch


class Seating(BatchWrapper):
    """A step lasts until a seat of the team acts again. Its reward is the mean of the team's seats.

    If every team has one seat, the result is a game for one. Otherwise it has as many seats as the largest.
    Unless `team` is given, the seed's remainder chooses it, and unseeded episodes take the teams in turn.

    If the others end a game before the team's first move, the episode has one step. The team sees the
    opening position, its move is not played, and it gets the result.
    """

    _saved = ("turn", "owed", "is_decided", "returns", "results", "joins_in")

    def __init__(
        self,
        inner: Batch,
        seat_opponent: Callable[[Vacancies], Opponent] | None,
        team: int | Literal["all"] | None = None,
        teams: Sequence[int] = (),
    ) -> None:
        super().__init__(inner)
        assert isinstance(inner.interface, SeatedInterface)
        self._game, seats = inner.interface, inner.interface.seats
        with blamed_on("env.teams"):
            seats = replace(seats, teams=(0,) * len(seats) if team == "all" else teams or seats.teams)
        members = [np.flatnonzero(np.equal(seats.teams, number)) for number in range(max(seats.teams) + 1)]
        if isinstance(team, int) and team >= len(members):
            listed = (
                f"{n} ({', '.join(seats.names[seat] for seat in own.tolist())})"
                for n, own in enumerate(members)
            )
            raise InputError(f"env.team: there is no team {team}. The teams are {', '.join(listed)}.")
        self._choices = np.arange(len(members)) if team is None else np.array([0 if team == "all" else team])
        sizes = [len(members[number]) for number in self._choices]
        # By team: which seats are its own, and in which order it is shown them.
        self._is_own = np.arange(len(members))[:, None] == np.array(seats.teams)
        self._shown = np.argsort(~self._is_own, 1, kind="stable")[:, : max(sizes)]
        self._is_filled = np.take_along_axis(self._is_own, self._shown, 1)
        self._means = (self._is_own / self._is_own.sum(1, keepdims=True)).T
        self._vacancy_numbers, self._vacancies = (~self._is_own).cumsum(1) - 1, len(seats) - min(sizes)
        self.interface = (
            self._game.seat if max(sizes) == 1 else SeatedInterface(self._game.seat, self._own(seats))
        )
        self.opponent = None
        if self._vacancies and seat_opponent is not None:
            self.opponent = seat_opponent(Vacancies(self._game.seat, inner.size, self._vacancies, inner))
        self._turn = np.zeros(inner.size, np.int64)
        self._owed = np.zeros((inner.size, len(seats)))
        self._is_decided = np.zeros(inner.size, bool)
        self._returns = np.zeros((inner.size, len(members)))
        self._results = np.zeros((inner.size, 2))
        # Where other seats act at the same step as the team's: which do, and what they see.
        self._joins_in = np.zeros((inner.size, len(seats)), bool)
        self._latest: Arrays = {}

    def reset(self, games: np.ndarray, seeds: Seeds = None) -> Arrays:
        if self.opponent is None:
            return self._view(games, self.inner.reset(games, seeds))
        self._turn[games] = (self._turn[games] + 1 if seeds is None else np.array(seeds)) % len(self._choices)
        outcome, opening = Outcome.empty(self._game, len(games)), blank_observations(self._game, len(games))
        rows = np.arange(len(games))
        while len(rows):  # again after a crash, of which `RestartBudget` allows only a few
            start = Outcome.empty(self._game, len(rows))
            put(start.observation, slice(None), self.inner.reset(games[rows], seeds))
            put(opening, rows, start.observation)
            self.opponent.reset((games[rows, None] * self._vacancies + np.arange(self._vacancies)).ravel())
            outcome.put(rows, self._play_on(games[rows], start))
            rows, seeds = np.flatnonzero(outcome.void), None
        observation, is_decided = outcome.observation, outcome.ended
        self._owed[games], self._is_decided[games] = observation[REWARDS], is_decided
        self._returns[games] = self._results[games] = 0
        if is_decided.any():
            for key in self._game.mask_shapes:
                opening[key] |= ~opening[key].any(-1, keepdims=True)
            opening[ACTING] = self._is_own[self._teams(games)]
            put(observation, is_decided, take(opening, is_decided))
        observation[REWARDS][:] = 0
        return self._view(games, observation)

    def step(self, games: np.ndarray, actions: Arrays) -> Outcome:
        if not isinstance(self.interface, SeatedInterface):
            actions = {name: choices[:, None] for name, choices in actions.items()}
        if self.opponent is None:
            outcome = self._play_on(games, self.inner.step(games, actions))
        elif (is_decided := self._is_decided[games]).any():
            outcome, rows = Outcome.empty(self._game, len(games)), np.flatnonzero(~is_decided)
            outcome.terminated[:] = True
            if len(rows):
                outcome.put(rows, self._move(games[rows], take(actions, rows)))
        else:
            outcome = self._move(games, actions)
        rewards = outcome.observation[REWARDS] = outcome.observation[REWARDS] + self._owed[games]
        self._owed[games] = 0
        own, by_team = (np.arange(len(games)), self._teams(games)), rewards @ self._means
        if outcome.truncated.any():  # What a seat sees while it waits says nothing of its value.
            outcome.terminated[outcome.truncated & ~self._is_to_act(games, outcome.observation)] = True
        signals = outcome.signals
        if self.opponent is not None and WIN not in signals:
            signals = signals | self._result_signals(games, by_team, own)
        return outcome._replace(
            observation=self._view(games, outcome.observation), reward=by_team[own], signals=signals
        )

    def get_state(self) -> State | None:
        state, latest = super().get_state(), take(self._latest, np.arange(self.size))
        return state and {**state, "opponent": self.opponent and self.opponent.get_state(), "latest": latest}

    def set_state(self, state: State) -> bool:
        if "side" in state:  # Released games for two were saved in one piece, with the agent to move.
            owed = state["owed"][:, None] * (2 * self._is_own[state["side"]] - 1)
            own = {"turn": state["side"], "owed": owed, "is_decided": state.get("decided", False)}
            state = {**state, **own, "inner": state}
        self._latest = dict(state.get("latest", {}))
        if self.opponent is not None:
            self.opponent.set_state(state["opponent"])
        return super().set_state(dict.fromkeys(self._saved, 0) | state)

    def _own(self, seats: Seats) -> Seats:
        """The seats as the team has them. Where it changes, the state ends with its number, one-hot."""
        count, state = self._shown.shape[1], seats.state_space
        if state is not None and len(self._choices) > 1:
            state = spaces.Box(-np.inf, np.inf, (int(np.prod(state.shape)) + len(self._choices),))
        return replace(seats, names=tuple(map(str, range(count))), teams=(0,) * count, state_space=state)

    def _teams(self, games: np.ndarray) -> np.ndarray:
        return self._choices[self._turn[games]]

    def _is_to_act(self, games: np.ndarray, observation: Arrays) -> np.ndarray:
        return (observation[ACTING] & self._is_own[self._teams(games)]).any(1)

    def _move(self, games: np.ndarray, actions: Arrays) -> Outcome:
        teams, joins_in = self._teams(games), self._joins_in[games]
        joint = self._opposing_actions(games, take(self._latest, games) if joins_in.any() else {}, joins_in)
        rows, slots = np.nonzero(self._is_filled[teams])
        put(joint, (rows, self._shown[teams[rows], slots]), take(actions, (rows, slots)))
        return self._play_on(games, self.inner.step(games, joint))

    def _play_on(self, games: np.ndarray, outcome: Outcome) -> Outcome:
        """Until the team is to act, or the episode is over."""
        observation = outcome.observation
        while len(rows := np.flatnonzero(~(outcome.ended | self._is_to_act(games, observation)))):
            seen = take(observation, rows)
            if not seen[ACTING].any(1).all():
                raise RunError("no seat of the game is acting, although the episode goes on")
            reply = self.inner.step(games[rows], self._opposing_actions(games[rows], seen, seen[ACTING]))
            reply.observation[REWARDS] = reply.observation[REWARDS] + seen[REWARDS]
            # In a game for two, signals are those of the side that has moved.
            outcome.put(rows, reply._replace(signals={}) if isinstance(self.inner, Alternating) else reply)
        if self.opponent is not None:
            self._joins_in[games] = joins_in = observation[ACTING] & ~self._is_own[self._teams(games)]
            if joins_in[~outcome.ended].any():
                self._latest = self._latest or blank_observations(self._game, self.size)
                put(self._latest, games, observation)
        return outcome

    def _opposing_actions(self, games: np.ndarray, observation: Arrays, acting: np.ndarray) -> Arrays:
        """[game, seat], with the opponent's choices for the `acting` seats, and zeros for the others."""
        joint = blank_actions(self._game.action, acting.size)
        rows, seats = np.nonzero(acting)
        if len(rows) and self.opponent is not None:
            numbers = games[rows] * self._vacancies + self._vacancy_numbers[self._teams(games[rows]), seats]
            put(joint, acting.ravel(), self.opponent.act(numbers, take(merged(observation), acting.ravel())))
        return by_seat(joint, acting.shape[1])

    def _view(self, games: np.ndarray, observation: Arrays) -> Arrays:
        is_team = isinstance(self.interface, SeatedInterface)
        if is_team and self.opponent is None:
            return observation
        teams, rows = self._teams(games), np.arange(len(games))
        if not is_team:
            return {key: observation[key][rows, self._shown[teams, 0]] for key in self.interface.layout}
        own = {
            key: array[rows[:, None], self._shown[teams]]
            for key, array in observation.items()
            if key != STATE
        }
        own[ACTING] &= self._is_filled[teams]
        own[REWARDS] *= self._is_filled[teams]
        if STATE in observation:
            own[STATE] = observation[STATE]
            if len(self._choices) > 1:
                number = np.eye(len(self._choices), dtype=np.float32)[teams]
                own[STATE] = np.concatenate([own[STATE].reshape(len(games), -1), number], 1)
        return own

    def _result_signals(
        self, games: np.ndarray, rewards: np.ndarray, own: tuple[np.ndarray, np.ndarray]
    ) -> Arrays:
        """They follow the lead at every step, so that their sums are right wherever the episode is cut."""
        self._returns[games] = returns = self._returns[games] + rewards
        score, returns[own] = returns[own], -np.inf
        lead = score - returns.max(1)
        results = np.stack([lead > 0, lead == 0], 1)
        changes, self._results[games] = results - self._results[games], results
        return {WIN: changes[:, 0], DRAW: changes[:, 1]}
