"""Lets a search work on OpenSpiel's own states, whose copies and playouts run in C++."""

from itertools import chain
from typing import Any

import numpy as np
import pyspiel
from open_spiel.python.observation import INFO_STATE_OBS_TYPE, make_observation

from gameagents import InputError
from gameagents.envs import Interface
from gameagents.search import ForwardModel, Positions, Successors
from gameagents_openspiel.env import play_chance


class SpielModel(ForwardModel):
    def __init__(self, game: Any, tensor: str, interface: Interface, teams: tuple[int, ...]) -> None:
        super().__init__(interface, teams)
        if game.get_type().chance_mode.name == "SAMPLED_STOCHASTIC":
            raise InputError("this game cannot be searched, as a copy of it would know its future luck")
        self._observer = make_observation(
            game, None if tensor == "observation_tensor" else INFO_STATE_OBS_TYPE
        )
        self._choices = game.num_distinct_actions()

    def state_of(self, env: Any) -> Any:
        return env.state

    def play(self, states: list[Any], movers: np.ndarray, actions: dict[str, np.ndarray]) -> Successors:
        observer, count = self._observer, len(states)
        rewards, continues = np.zeros((count, len(self.teams))), np.ones(count, bool)
        tensors = np.empty((count, observer.tensor.size), np.float32)
        later: list[Any] = []
        players, legal = [], []
        for row, (state, action) in enumerate(zip(states, actions["action"].tolist(), strict=True)):
            # An episode that the deal alone has decided still has one step.
            child = state if state.is_terminal() else state.child(action)
            if (player := child.current_player()) < 0:
                play_chance(child, self.generator)
                player = child.current_player()
            if (after := child.returns()) != (before := state.returns()):
                rewards[row] = np.subtract(after, before)
            if player < 0:
                continues[row] = False
                continue
            observer.set_from(child, player)
            tensors[len(later)] = observer.tensor
            later.append(child)
            players.append(player)
            legal.append(child.legal_actions())
        if not later:
            return Successors(rewards, continues, Positions([], movers[:0], {}))
        masks, seats = np.zeros((len(later), self._choices), bool), np.array(players)
        masks[np.arange(len(later)).repeat(list(map(len, legal))), [*chain.from_iterable(legal)]] = True
        shape = self.interface.observation_space["observation"].shape  # type: ignore[index]
        seen = {"observation": tensors[: len(later)].reshape(-1, *shape), "action_mask": masks, "seat": seats}
        return Successors(
            rewards, continues, Positions(later, seats, self.interface.encode_batch(seen, len(later)))
        )

    def play_out(self, positions: Positions) -> np.ndarray:
        seed = int(self.generator.integers(2**30))
        bots = [pyspiel.make_uniform_random_bot(seat, seed + seat) for seat in range(len(self.teams))]
        seeds = self.generator.integers(2**30, size=len(positions.states)).tolist()  # for the chance nodes
        pairs = zip(positions.states, seeds, strict=True)
        finals = np.array([pyspiel.evaluate_bots(state.clone(), bots, own) for state, own in pairs])
        return finals - [state.returns() for state in positions.states]
