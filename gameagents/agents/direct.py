"""Asks an agent about observations as a Gymnasium environment gives them."""

import copy
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from gymnasium import spaces
from gymnasium.vector.utils import batch_space, iterate

from gameagents.agents.players import Assessment, Player, player_for
from gameagents.envs.batch import put, take
from gameagents.envs.checks import ObservationCheck
from gameagents.envs.interface import Arrays, Interface
from gameagents.envs.seats import ACTING, SeatedInterface, Seats
from gameagents.errors import InputError, RunError

if TYPE_CHECKING:
    from gameagents.agents.base import Agent

Infos = Mapping[str, Any] | Sequence[Mapping[str, Any]] | None


class DirectPlay:
    """It keeps one episode going for each row, for as long as the calls have the same number of rows."""

    def __init__(self, agent: "Agent") -> None:
        self._agent = agent
        self._key: tuple[bool, int, int] | None = None
        self._held: Arrays = {}

    def act(self, observations: Any, infos: Infos, greedy: bool) -> Any:
        """A list gives a list, and a vector environment's observations give its actions."""
        interface, arrays, games = self._read(observations, infos)
        if self._key != (key := (greedy, games, arrays.get(ACTING, np.zeros(0)).size)):
            self._key, self._player = key, player_for(self._agent, interface, games, greedy)
            self._steps_left = np.zeros(games, np.int64)
        if self._steps_left.any():
            self._steps_left *= interface.is_legal(arrays, self._held)
        rows = np.flatnonzero(self._steps_left == 0)
        if len(rows) == games:
            self._held = self._player.act(rows, arrays)
        elif len(rows):
            put(self._held, rows, self._player.act(rows, take(arrays, rows)))
        self._steps_left[rows] = 1 if ACTING in arrays else self._agent.config.env.action_repeat
        self._steps_left -= 1
        actions = take(self._held, np.arange(games))
        return (interface.actions if isinstance(observations, list) else interface.action_batch)(actions)

    def reset(self, rows: Any) -> None:
        if rows is None or self._key is None:
            self._key = None
        elif len(games := np.arange(len(self._steps_left))[rows].ravel()):
            self._player.reset(games)
            self._steps_left[games] = 0

    def assess(self, observations: Any, infos: Infos) -> tuple[Assessment, Any]:
        """It leaves the episodes as they are. Also gives the index of the rows that were asked for."""
        is_single = self._is_single(observations)
        if is_single:
            observations, infos = [observations], [infos or {}]  # type: ignore[list-item]
        interface, arrays, games = self._read(observations, infos)
        player: Player = player_for(self._agent, interface, games, greedy=True)
        if self._key is not None and self._key[1:] == (games, arrays.get(ACTING, np.zeros(0)).size):
            player.set_state(copy.deepcopy(self._player.get_state()))
        with torch.random.fork_rng([]):
            assessment = player.assess(player.act(np.arange(games), arrays))
        if assessment is None:
            raise InputError(f"{self._agent.name} has neither a policy nor a critic to ask")
        return assessment, 0 if is_single else slice(None)

    def _is_single(self, observation: Any) -> bool:
        """A batch has one axis more than the space."""
        leaf = self._agent.interface.observation_leaves[0]
        if self._is_whole(observation):
            return np.ndim(observation["acting"]) == 1
        if isinstance(observation, list) and leaf.path:
            return False
        try:
            return np.ndim(leaf.pick(observation)) <= len(leaf.space.shape or ())
        except (LookupError, TypeError, ValueError):
            return True  # and reading it says what is wrong

    def _is_whole(self, observation: Any) -> bool:
        """Whether it is that of all the seats of a game for several."""
        is_entry = any(leaf.path[:1] == ("acting",) for leaf in self._agent.interface.observation_leaves)
        return isinstance(observation, Mapping) and {"seats", "acting"} <= observation.keys() and not is_entry

    def _read(self, observations: Any, infos: Infos) -> tuple[Interface, Arrays, int]:
        interface, game = self._agent.interface, self._agent.game
        space: spaces.Space = interface.observation_space
        if isinstance(observations, list) and not observations:
            raise InputError("there are no observations to act on")
        if self._is_whole(first := observations[0] if isinstance(observations, list) else observations):
            names = [str(seat) for seat in range(np.shape(first["acting"])[-1])]
            seats = Seats(names, space, interface.action_space)
            interface, space = SeatedInterface(interface, seats), seats.spaces()[0]
        try:
            if not isinstance(observations, list):
                observations = list(iterate(batch_space(space), observations))
            arrays = interface.encode(observations, self._masks(interface, infos, len(observations)))
            self._check(arrays)
        except InputError:
            raise
        except (RunError, LookupError, TypeError, ValueError) as error:
            raise InputError(
                f"game {game!r}: {error}. agent.make_env() gives the game with this agent's settings."
            ) from None
        return interface, arrays, len(observations)

    def _masks(self, interface: Interface, infos: Infos, games: int) -> list[Any]:
        if not interface.mask_is_outside:
            return [None] * games
        if isinstance(infos, Mapping) and (joined := interface.mask_in(infos, (games,))) is not None:
            return list(joined)
        masks = [interface.mask_in(info) for info in infos] if isinstance(infos, Sequence) else []
        if len(masks) != games or any(mask is None for mask in masks):
            raise InputError(
                f"game {self._agent.game!r} gives its mask in {interface.mask_source}, "
                "so call act(observation, {'action_mask': mask})"
            )
        return masks

    @cached_property
    def _check(self) -> ObservationCheck:
        return ObservationCheck(self._agent.interface)
