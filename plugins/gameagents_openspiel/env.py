"""An OpenSpiel game as a game with seats. It plays the chance nodes itself."""

import importlib.util
import math
import textwrap
from typing import Any, Literal

import gymnasium
import numpy as np
from gymnasium import spaces

from gameagents import InputError
from gameagents.envs import Interface, Seats
from gameagents.errors import unknown_name

_SEED_PARAMETERS = ("rng_seed", "seed")


def _load(name: str) -> Any:
    if importlib.util.find_spec("pyspiel") is None:
        raise InputError(
            "OpenSpiel is not installed. In a clone of gameagents, run: pip install '.[openspiel]'"
        )
    import pyspiel

    if (short := name.partition("(")[0]) not in pyspiel.registered_names():
        raise InputError(f"run.game: {unknown_name('OpenSpiel game', short, pyspiel.registered_names())}")
    try:
        return pyspiel.load_game(name)
    except (pyspiel.SpielError, LookupError, ValueError) as error:
        raise InputError(f"run.game: OpenSpiel cannot load {name!r}: {error}") from None


def play_chance(state: Any, generator: np.random.Generator) -> None:
    while state.is_chance_node():
        outcomes, chances = zip(*state.chance_outcomes(), strict=True)
        bounds = np.cumsum(chances)
        state.apply_action(outcomes[bounds.searchsorted(generator.random() * bounds[-1], "right")])


class OpenSpiel(gymnasium.Env):
    """Under hidden information, 'auto' shows the information state, which recalls what a player has seen."""

    def __init__(
        self, name: str, *, tensor: Literal["auto", "observation", "information_state"] = "auto"
    ) -> None:
        self._game = game = _load(name)
        kind = game.get_type()
        if kind.dynamics.name == "MEAN_FIELD":
            raise InputError(
                f"run.game: {name} is a mean-field game, which has a distribution in place of players"
            )
        self._tensor = self._choose_tensor(name, kind, tensor)
        self.perfect_information = kind.information.name == "PERFECT_INFORMATION"
        self._seed_parameter = None
        if kind.chance_mode.name == "SAMPLED_STOCHASTIC":
            self._seed_parameter = next(
                (key for key in _SEED_PARAMETERS if key in kind.parameter_specification), None
            )
        try:
            shape = getattr(game, f"{self._tensor}_shape")()
        except RuntimeError as error:  # OpenSpiel's own errors are of this kind
            raise InputError(
                f"run.game: {name} gives no tensors, although it declares some: {error}"
            ) from None
        self._shape = tuple(shape) if len(shape) == 3 else (math.prod(shape),)
        players, self._choices = game.num_players(), game.num_distinct_actions()
        parts: dict[str, spaces.Space] = {
            "observation": spaces.Box(-np.inf, np.inf, self._shape),
            "action_mask": spaces.MultiBinary(self._choices),
            "seat": spaces.Discrete(players),  # as most tensors are not from the mover's point of view
        }
        self.seats = Seats(
            [f"player_{player}" for player in range(players)],
            spaces.Dict(parts),
            spaces.Discrete(self._choices),
            teams=[0] * players if kind.utility.name == "IDENTICAL" else (),
            simultaneous=kind.dynamics.name == "SIMULTANEOUS",
        )
        self.observation_space, self.action_space = self.seats.spaces()

    @staticmethod
    def _choose_tensor(name: str, kind: Any, tensor: str) -> str:
        preferred = ["observation", "information_state"]
        if kind.information.name == "IMPERFECT_INFORMATION":
            preferred.reverse()
        offered = [each for each in preferred if getattr(kind, f"provides_{each}_tensor")]
        if not offered:
            raise InputError(f"run.game: {name} gives no tensors, so a network has nothing to see")
        if tensor not in ("auto", *offered):
            raise InputError(f"openspiel.tensor: {name} gives only the {offered[0]!r}")
        return f"{offered[0] if tensor == 'auto' else tensor}_tensor"

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict]:
        super().reset(seed=seed)
        game = self._game
        if self._seed_parameter is not None:  # Such a game draws from a generator of its own.
            import pyspiel

            own_seed = {self._seed_parameter: int(self.np_random.integers(2**31 - 1))}
            game = pyspiel.load_game(game.get_type().short_name, game.get_parameters() | own_seed)
        self.state, self._returns = game.new_initial_state(), np.zeros(len(self.seats))
        play_chance(self.state, self.np_random)
        if (
            self.state.is_terminal()
        ):  # by the deal alone. The episode then has one step, which changes nothing.
            blank = {"observation": 0, "action_mask": 1, "seat": 0}
            return self.seats.observation({0: blank}), {}
        return self._observe(0.0), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        state = self.state
        if state.is_simultaneous_node():
            state.apply_actions(
                [int(choice) if seat in self._acting else 0 for seat, choice in enumerate(action)]
            )
        elif not state.is_terminal():
            state.apply_action(int(action[state.current_player()]))
        play_chance(self.state, self.np_random)
        before, self._returns = self._returns, np.array(state.returns())
        rewards = self._returns - before
        return self._observe(rewards), float(rewards.mean()), state.is_terminal(), False, {}

    def as_text(self) -> str | None:
        state, player = self.state, self.state.current_player()
        if player < 0 or not self._game.get_type().provides_observation_string:
            return None
        moves = (f"{move}={state.action_to_string(player, move)}" for move in state.legal_actions())
        return f"{state.observation_string(player).rstrip()}\n\n{textwrap.fill('  '.join(moves), 78)}"

    def forward_model(self, interface: Interface) -> Any:
        from gameagents_openspiel.forward_model import SpielModel  # which imports torch

        return SpielModel(self._game, self._tensor, interface, tuple(self.seats.teams))

    def _observe(self, rewards: Any) -> dict[str, Any]:
        state, seen = self.state, {}
        movers = range(len(self.seats)) if state.is_simultaneous_node() else [state.current_player()]
        for player in () if state.is_terminal() else movers:
            if legal := state.legal_actions(player):
                mask = np.zeros(self._choices, np.int8)
                mask[legal] = 1
                tensor = np.reshape(getattr(state, self._tensor)(player), self._shape)
                seen[player] = {"observation": tensor, "action_mask": mask, "seat": player}
        self._acting = set(seen)
        return self.seats.observation(seen, rewards)
