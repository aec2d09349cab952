"""A batch of environments whose states a search may take."""

import contextlib
from collections.abc import Callable
from typing import Any

import gymnasium
import numpy as np

from gameagents.envs.batch import Outcome, Seeds, State, blank_observations, put, take
from gameagents.envs.copying import SIMULTANEOUS, CopyingModel, positions_of
from gameagents.envs.env_list import EnvList
from gameagents.envs.forward_model import ForwardModel, Positions, cannot_search
from gameagents.envs.interface import Arrays
from gameagents.envs.seats import SeatedInterface
from gameagents.envs.spaces import attribute
from gameagents.errors import game_fault


class SearchableEnvs(EnvList):
    def __init__(self, make: Callable[[], gymnasium.Env], size: int, players: int, **options: Any) -> None:
        with contextlib.ExitStack() as on_failure:
            self._spare = on_failure.enter_context(EnvList(make, 1))
            try:
                self._model = self._model_of(self._spare._slots[0].env, players)
            except Exception as error:  # noqa: BLE001 - raised again, with its place
                raise game_fault("a copy of the game", error) from None
            super().__init__(make, size, self._spare.interface, **options)
            on_failure.pop_all()
        self._latest = blank_observations(self.interface, size)

    def reset(self, games: np.ndarray, seeds: Seeds = None) -> Arrays:
        put(self._latest, games, observation := super().reset(games, seeds))
        return observation

    def step(self, games: np.ndarray, actions: Arrays) -> Outcome:
        outcome = super().step(games, actions)
        put(self._latest, games, outcome.observation)
        return outcome

    def get_state(self) -> State | None:
        state = super().get_state()
        return state and {**state, "latest": take(self._latest, np.arange(self.size))}

    def set_state(self, state: State) -> bool:
        self._latest = dict(state.get("latest", self._latest))
        return "latest" in state and super().set_state(state)

    def forward_model(self) -> ForwardModel:
        return self._model

    def positions(self, games: np.ndarray) -> Positions:
        states = [self._model.state_of(self._slots[game].env) for game in games.tolist()]
        return positions_of(states, take(self._latest, games), np.zeros(len(games)), len(self._model.teams))

    def close(self) -> None:
        with self._spare:
            super().close()

    def _model_of(self, env: Any, players: int) -> ForwardModel:
        interface = self._spare.interface
        if (
            isinstance(interface, SeatedInterface)
            and interface.seats.simultaneous
            and len(interface.seats) > 1
        ):
            raise cannot_search(SIMULTANEOUS)
        if attribute(env, "perfect_information") is False:
            raise cannot_search("it may hold hidden information, which a search would see")
        if hasattr(env, "forward_model"):
            own: ForwardModel = env.forward_model(interface.seat)
            return own
        model = CopyingModel(env, interface, players)
        model.check()
        return model
