"""Games for several players: what such a game declares, and the core's view of its arrays.

It is an ordinary environment with the attribute `seats`. An observation holds "seats", the observations of
all the seats; "acting", which of them choose now; "rewards", what each got for the latest step; and perhaps a
global "state". An action holds one for each seat, of which only those of the acting seats count.
"""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from types import SimpleNamespace
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.vector.utils import batch_space

from gameagents.envs.interface import Arrays, Interface
from gameagents.envs.spaces import Leaf, assemble, attribute, leaves, space_from_json, space_to_json
from gameagents.errors import BadOutput, InputError

MAX_SEATS = 1024
# Among the core's arrays, beside a seat's entries and masks.
ACTING, REWARDS, STATE = "seats:acting", "seats:rewards", "seats:state"


@dataclass(frozen=True)
class Seats:
    """The places of a game's players. The spaces are those of one seat, and the same for all."""

    names: Sequence[str]
    observation_space: spaces.Space
    action_space: spaces.Space
    _: KW_ONLY
    teams: Sequence[int] = ()
    """The number of each seat's team, counted from 0. By default each seat plays for itself."""
    state_space: spaces.Box | None = None
    """Of the global state, which only a critic may see."""
    simultaneous: bool = False
    """All the seats that are in the game act at every step."""

    def __post_init__(self) -> None:
        count = len(self.names)
        if not 1 <= count <= MAX_SEATS:
            raise InputError(f"a game may have 1 to {MAX_SEATS:,} seats, not {count:,}")
        teams = tuple(self.teams) or tuple(range(count))
        if len(teams) != count or set(teams) != set(range(len(set(teams)))):
            raise InputError(f"the {count} seats need a team each, numbered from 0 without gaps, not {teams}")
        object.__setattr__(self, "teams", teams)
        object.__setattr__(self, "names", tuple(self.names))

    def __len__(self) -> int:
        return len(self.names)

    def spaces(self) -> tuple[spaces.Dict, spaces.Space]:
        """The environment's own `observation_space` and `action_space`."""
        parts = {
            "seats": batch_space(self.observation_space, len(self)),
            "acting": spaces.MultiBinary(len(self)),
            "rewards": spaces.Box(-np.inf, np.inf, (len(self),), np.float64),
        }
        state = {} if self.state_space is None else {"state": self.state_space}
        return spaces.Dict(parts | state), batch_space(self.action_space, len(self))

    def observation(self, acting: Mapping[int, Any], rewards: Any = 0.0, state: Any = None) -> dict[str, Any]:
        """A whole observation, from those of the seats that are to act, by their numbers."""
        columns = [blank.copy() for blank in self._blanks]
        for seat, observation in acting.items():
            for column, leaf in zip(columns, self._leaves, strict=True):
                column[seat] = leaf.pick(observation)
        whole = {
            "seats": assemble(self.observation_space, iter(columns).__next__),
            "acting": np.array([seat in acting for seat in range(len(self))], np.int8),
            "rewards": np.full(len(self), rewards, float),
        }
        return (
            whole if self.state_space is None else whole | {"state": np.array(state, self.state_space.dtype)}
        )

    def observation_of(self, seat: int, whole: Mapping[str, Any]) -> Any:
        """One seat's part of a whole observation."""
        return _mapped(self.observation_space, lambda own: own[0][seat], [whole["seats"]])

    def action(self, actions: Mapping[int, Any]) -> Any:
        """A whole action, from those of some seats, by their numbers."""
        other = next(iter(actions.values()))
        return _mapped(self.action_space, np.stack, [actions.get(seat, other) for seat in range(len(self))])

    def action_of(self, seat: int, whole: Any) -> Any:
        """One seat's part of a whole action."""
        return _mapped(self.action_space, lambda own: own[0][seat], [whole])

    @cached_property
    def _leaves(self) -> list[Leaf]:
        return list(leaves(self.observation_space, "observation"))

    @cached_property
    def _blanks(self) -> list[np.ndarray]:
        """For each part of the observations, the values of its space that are nearest to 0."""
        parts = (leaf.space for leaf in self._leaves)
        return [np.full((len(self), *part.shape), _nearest_to_zero(part), part.dtype) for part in parts]


def _nearest_to_zero(space: Any) -> Any:
    return np.clip(0, space.low, space.high) if isinstance(space, spaces.Box) else getattr(space, "start", 0)


def merged(arrays: Arrays) -> Arrays:
    """[game, seat, ...] as [game * seat, ...], without the arrays that are not a seat's own."""
    own = {key: array for key, array in arrays.items() if key not in (ACTING, REWARDS, STATE)}
    return {key: array.reshape(-1, *array.shape[2:]) for key, array in own.items()}


def acting_rows(observation: Arrays) -> Arrays:
    """One row for each seat that is to choose. In a game for one, that is the observation as it is."""
    if ACTING not in observation:
        return observation
    return {key: array[observation[ACTING].ravel()] for key, array in merged(observation).items()}


def by_seat(arrays: Arrays, seats: int) -> Arrays:
    """The inverse of `merged`."""
    return {key: array.reshape(-1, seats, *array.shape[1:]) for key, array in arrays.items()}


def _mapped(space: spaces.Space, change: Any, values: Any) -> Any:
    """Nested as `space`, with `change` applied to the list of each leaf of the `values`."""
    each = (change([leaf.pick(value) for value in values]) for leaf in leaves(space, ""))
    return assemble(space, each.__next__)


class SeatedInterface(Interface):
    """That of a game for several, or of a team in it. Arrays are [game, seat, ...].

    Its spaces and specs are those of one `seat`, whose interface is what an agent is built for.
    """

    def __init__(self, seat: Interface, seats: Seats) -> None:
        spaces = seat.observation_space, seat.action_space
        super().__init__(*spaces, seat.observation, seat.action, seat.mask_source)
        self._seat, self.seats = seat, seats

    @property
    def seat(self) -> Interface:
        return self._seat

    @cached_property
    def layout(self) -> dict[str, tuple[tuple[int, ...], np.dtype]]:
        count, state = len(self.seats), self.seats.state_space
        layout = {key: ((count, *shape), dtype) for key, (shape, dtype) in self.seat.layout.items()}
        layout |= {ACTING: ((count,), np.dtype(bool)), REWARDS: ((count,), np.dtype(float))}
        return layout if state is None else layout | {STATE: (state.shape, np.dtype(np.float32))}

    def encode(self, observations: Sequence[Any], masks: Sequence[Any] = ()) -> Arrays:
        try:
            return self.encode_batch(_mapped(self._joint_space, np.stack, observations), len(observations))
        except (ValueError, KeyError, IndexError, TypeError) as error:
            raise BadOutput(f"an observation does not fit its space: {error!r}") from error

    def encode_batch(self, batch: Any, count: int, mask: Any = None) -> Arrays:
        seats = len(self.seats)
        rows = _mapped(
            self.observation_space,
            lambda own: own[0].reshape(count * seats, *own[0].shape[2:]),
            [batch["seats"]],
        )
        arrays = by_seat(self.seat.encode_batch(rows, count * seats), seats)
        for key in (ACTING, REWARDS, STATE):
            if key in self.layout:
                shape, dtype = self.layout[key]
                arrays[key] = np.asarray(batch[key.partition(":")[2]], dtype).reshape(count, *shape)
        return arrays

    def actions(self, heads: Arrays) -> list[Any]:
        batch, games = self.action_batch(heads), range(len(next(iter(heads.values()))))
        return [_mapped(self.action_space, lambda own, game=game: own[0][game], [batch]) for game in games]

    def action_batch(self, heads: Arrays) -> Any:
        rows = self.seat.action_batch(merged(heads))
        return _mapped(
            self.action_space, lambda own: own[0].reshape(-1, len(self.seats), *own[0].shape[1:]), [rows]
        )

    def encode_actions(self, actions: Sequence[Any]) -> Arrays:
        parts = leaves(self.action_space, "action")
        return self.from_own_terms(
            {leaf.name: np.stack([leaf.pick(each) for each in actions]) for leaf in parts}
        )

    def own_terms(self, heads: Arrays) -> Arrays:
        return by_seat(self.seat.own_terms(merged(heads)), len(self.seats))

    def from_own_terms(self, arrays: Arrays) -> Arrays:
        return by_seat(self.seat.from_own_terms(merged(arrays)), len(self.seats))

    def is_legal(self, observation: Arrays, actions: Arrays) -> np.ndarray:
        legal = self.seat.is_legal(merged(observation), merged(actions)).reshape(-1, len(self.seats))
        return (legal | ~observation[ACTING]).all(1)

    def to_json(self) -> dict[str, Any]:
        seats, state = self.seats, self.seats.state_space
        fields = {"names": seats.names, "teams": seats.teams, "simultaneous": seats.simultaneous}
        return {**super().to_json(), "seats": {**fields, "state_space": state and space_to_json(state)}}

    def _outline(self) -> dict[str, Any]:
        return {**super()._outline(), "seats": len(self.seats)}

    @cached_property
    def _joint_space(self) -> spaces.Dict:
        return self.seats.spaces()[0]


def interface_of(env: Any) -> Interface:
    """Of a plain or vector environment, for one player or several."""
    seats = attribute(env, "seats")
    if not isinstance(seats, Seats):
        return Interface.of(env)
    parts = [*leaves(seats.observation_space, "observation"), *leaves(seats.action_space, "action")]
    if texts := [leaf.name for leaf in parts if isinstance(leaf.space, spaces.Text)]:
        raise InputError(f"{texts[0]!r} is text, which a game with seats cannot have")
    one = SimpleNamespace(
        observation_space=seats.observation_space,
        action_space=seats.action_space,
        reset=lambda seed: (seats.observation_space.sample(), {}),
        **{name: attribute(env, name) for name in ("observation_spec", "action_spec")},
    )
    return SeatedInterface(Interface.of(one), seats)


def interface_from_json(fields: Mapping[str, Any]) -> Interface:
    seat = Interface.from_json(fields)
    if (stored := fields.get("seats")) is None:
        return seat
    state: dict[str, Any] = {"state_space": stored["state_space"] and space_from_json(stored["state_space"])}
    both: dict[str, Any] = {"observation_space": seat.observation_space, "action_space": seat.action_space}
    return SeatedInterface(seat, Seats(**both, **stored | state))
