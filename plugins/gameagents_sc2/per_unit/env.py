"""A mini-game with one seat for each marine."""

from typing import Any

import numpy as np
from gymnasium import spaces

from gameagents.envs import Seats
from gameagents.errors import InputError
from gameagents.specs import ActionSpec, Categorical, Vector
from gameagents_sc2.per_unit import features
from gameagents_sc2.per_unit.maps import Offer
from gameagents_sc2.raw.games import RawEnv, RawGames
from gameagents_sc2.raw.tables import ORDER_ROW
from gameagents_sc2.sim.state import NOBODY

_BOUND = 32  # which no feature reaches on these maps


class PerUnit(RawEnv):
    """The reward is the change in the map's own score."""

    def __init__(self, games: RawGames, offer: Offer, *, step_loops: int, **options: Any) -> None:
        self._choices, self._step_loops = features.FIRST_TARGET + offer.targets, step_loops
        self._size = features.observation_size(offer.targets, offer.allies)
        parts: dict[str, spaces.Space] = {
            "observation": spaces.Box(-_BOUND, _BOUND, (self._size,)),
            "action_mask": spaces.MultiBinary(self._choices),
        }
        seats = Seats(
            [f"marine_{index}" for index in range(offer.seats)],
            spaces.Dict(parts),
            spaces.Discrete(self._choices),
            teams=[0] * offer.seats,
            state_space=spaces.Box(0, np.inf, (features.STATE_SIZE,)),
            simultaneous=True,
        )
        super().__init__(games, seats, **options)
        moves = (f"move_{360 * index / features.DIRECTIONS:g}" for index in range(features.DIRECTIONS))
        labels = ("go_on", *moves, *(f"target_{rank}" for rank in range(offer.targets)))
        self.action_spec = ActionSpec(
            {"action": Categorical(self._choices, mask="action_mask", labels=labels)}
        )
        self.observation_spec = {"observation": Vector(self._size)}
        area = games.scenario.area
        self._layout = np.array((offer.targets, offer.allies, *area.x, *area.y), features.LAYOUT)[()]
        self._seats = self._saved["seats"] = np.zeros((self.num_envs, offer.seats), features.SEAT)
        self._damage = np.zeros(self.num_envs)
        self._scratch = np.zeros((3, offer.units), np.int32), np.zeros((3, offer.units))

    def reset_games(self, games: np.ndarray) -> None:
        super().reset_games(games)
        self._seats["row"][games] = NOBODY
        self._take_seats(games)

    def step_games(self, games: np.ndarray, actions: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        actions = self._check_actions(actions, games)
        orders, scores = np.empty(actions.shape, ORDER_ROW), self.games.scores(games)
        features.give_orders(games, self.games.units, self._seats, actions, orders)
        serials, healths = (self.games.units[name][games] for name in ("serial", "health"))
        self.games.step(games, orders, self._step_loops)
        features.sum_damage(games, self.games.units, serials, healths, self._damage)
        self._take_seats(games)
        self._rewards[games] = rewards = self.games.scores(games) - scores
        self._steps[games] += 1
        terminated = (self._seats["row"][games] == NOBODY).all(1)
        return rewards, terminated, ~terminated & (self._times(games) >= 1)

    def step_info(self, games: np.ndarray) -> dict[str, np.ndarray]:
        return {"damage": self._damage[games]}

    def observe(self, games: np.ndarray) -> dict[str, Any]:
        shape, times = (len(games), len(self.seats)), self._times(games)
        seen, state = (
            np.zeros((*shape, self._size), np.float32),
            np.zeros((len(games), features.STATE_SIZE), np.float32),
        )
        masks, acting = np.zeros((*shape, self._choices), np.int8), np.zeros(shape, np.int8)
        known = self._layout, games, self.games.units
        features.observe(*known, self._seats, times, *self._scratch, seen, masks, acting)
        features.write_state(*known, times, state)
        return self._seated(games, seen, masks, acting) | {"state": state}

    def _times(self, games: np.ndarray) -> np.ndarray:
        return self._steps[games] * self._step_loops / self.games.scenario.loops

    def _take_seats(self, games: np.ndarray) -> None:
        features.take_seats(self._layout, games, self.games.units, self._seats, *self._scratch)

    def _check_state(self) -> None:
        if not ((self._seats["row"] >= NOBODY) & (self._seats["row"] < self.games.units.shape[1])).all():
            raise InputError("the saved state is damaged, or belongs to another map")
        self._take_seats(np.arange(self.num_envs))
