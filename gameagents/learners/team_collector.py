"""Collects the experience of a team. The network is run only for the seats that act."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from gameagents.agents.policy_agent import CORE, PolicyAgent
from gameagents.envs.batch import blank_actions, put, take
from gameagents.envs.interface import Arrays
from gameagents.envs.seats import ACTING, REWARDS, STATE, acting_rows, by_seat
from gameagents.envs.signals import COST, add_signals
from gameagents.envs.stepper import Step, Stepper
from gameagents.learners.rollout import Collector, Decision, Rollout, SeatSteps
from gameagents.models import ValueHead
from gameagents.policy.policy import Tensors


class _Moment(NamedTuple):
    starts: np.ndarray
    acting: np.ndarray
    decision: Decision
    step: Step
    """With a reward for each seat."""
    final_value: Tensor
    timed_out: np.ndarray
    signals: Arrays
    states: tuple[np.ndarray, ...]


class TeamCollector(Collector):
    """Without `with_states`, a decision is left out if its seat still waits when the rollout ends.

    Nothing says then what the rest of its wait is worth. A critic of the global state does.
    """

    def __init__(
        self, agent: PolicyAgent, games: Stepper, value_heads: Mapping[str, ValueHead], with_states: bool
    ) -> None:
        super().__init__(agent, games, value_heads=value_heads)
        self._seats, self._with_states = games.observation[ACTING].shape[1], with_states
        self._memory = agent.blank_memory(len(games.games) * self._seats)
        self._no_value = self._no_value.repeat(self._seats, 1)

    def collect(self, length: int) -> Rollout:
        agent, games, seats = self._agent, self._games, self._seats
        first_state = self._memory[CORE].clone() if CORE in self._memory else None
        with torch.inference_mode():
            moments = [self._play_team() for _ in range(length)]
            last_value = self._acting_values(games.observation, games.games, self._fresh_memory())
        reward, terminated, truncated, void = map(
            np.stack, list(zip(*(m.step for m in moments), strict=True))[:4]
        )
        acting = np.stack([*(moment.acting for moment in moments), games.observation[ACTING].ravel()])
        continues, is_void = (~(terminated | truncated | void)).repeat(seats, 1), void.repeat(seats, 1)
        # Whether a seat's latest decision is cut off from its outcome, by a crash or the end of the rollout.
        is_open = np.zeros(len(acting[0]), bool) if self._with_states else ~acting[-1]
        dropped = np.zeros_like(continues)
        for time in reversed(range(length)):
            dropped[time] = is_void[time] | (continues[time] & is_open)
            is_open = dropped[time] & ~acting[time]
        valid = acting[:-1] & ~dropped
        per_game = {"truncated": [m.timed_out for m in moments], "starts": [m.starts for m in moments]}
        columns = {name: np.stack(values).repeat(seats, 1) for name, values in per_game.items()}
        columns |= {"reward": reward.reshape(length, -1), "continues": continues & ~dropped, "valid": valid}
        tensors = agent.tensors(columns | {"valid_places": np.flatnonzero(valid)})
        own = agent.tensors(
            {"places": np.flatnonzero(acting[:-1]), "waiting": ~acting[:-1], "over": terminated}
        )

        def spread(parts: Sequence[Tensor]) -> Tensor:
            rows = torch.cat(list(parts))
            blank = rows.new_zeros(valid.size, *rows.shape[1:])
            return blank.index_copy_(0, own["places"], rows).unflatten(0, valid.shape)

        inputs, actions, log_probs, values, _ = zip(*(moment.decision for moment in moments), strict=True)
        value, final = spread(values), torch.stack([moment.final_value for moment in moments])
        later = torch.where(tensors["continues"][..., None], torch.cat([value[1:], last_value[None]]), final)
        main, *extra = torch.stack([value, later], 3).unbind(2)
        signals = {COST: np.zeros(void.shape)}
        for time, moment in enumerate(moments):
            add_signals(signals, void.shape, time, moment.signals)
        states = [
            agent.tensors({"": np.stack(each)})[""] for each in zip(*(m.states for m in moments), strict=True)
        ]
        state, next_state = states or (None, None)
        return Rollout(
            inputs={key: spread([each[key] for each in inputs]) for key in inputs[0]},
            actions={key: spread([each[key] for each in actions]) for key in actions[0]},
            log_prob=spread(log_probs),
            value=main[..., 0].contiguous(),
            next_value=main[..., 1].contiguous(),
            first_state=first_state,
            signals=agent.tensors({name: values.repeat(seats, 1) for name, values in signals.items()}),
            extra_values=dict(zip(self._value_heads, extra, strict=True)),
            seats=SeatSteps(own["waiting"], int((~void).sum()), state, next_state, own["over"]),
            **tensors,
        )

    def _play_team(self) -> _Moment:
        agent, games = self._agent, self._games
        observation, starts, memory = games.observation, games.starts, self._fresh_memory()
        acting = observation[ACTING].ravel()
        rows = torch.from_numpy(np.flatnonzero(acting)).to(agent.device)
        decision = self._decide(agent.tensors(acting_rows(observation)), take(memory, rows))
        after = agent.after(decision.memory, decision.actions)
        self._memory = {
            key: part.index_copy(0, rows, after[key].to(part.dtype)) for key, part in memory.items()
        }
        actions = blank_actions(agent.interface.action, len(acting))
        put(actions, acting, self._playable(decision.actions, decision.log_prob))
        step = games.step(by_seat(actions, self._seats))

        def following(key: str) -> np.ndarray:
            values = games.observation[key].copy()
            values[step.ended] = step.final_observation[key]
            return values

        final_value = self._no_value
        if step.truncated.any():
            final = take(step.final_observation, step.truncated[step.ended])
            final_value = self._acting_values(final, np.flatnonzero(step.truncated), self._memory)
        states = (observation[STATE], following(STATE)) if self._with_states else ()
        step = step._replace(reward=following(REWARDS))
        return _Moment(starts, acting, decision, step, final_value, games.timed_out, games.signals, states)

    def _acting_values(self, observation: Arrays, games: np.ndarray, memory: Tensors) -> Tensor:
        """For all the seats of all the games. It is 0 but for the seats that act in these `games`."""
        rows = (games[:, None] * self._seats + np.arange(self._seats))[observation[ACTING]]
        output = self._agent.forward_step(self._agent.tensors(acting_rows(observation)), take(memory, rows))
        values = self._no_value.clone()
        values[rows] = self._values(output)
        return values

    def _fresh_memory(self) -> Tensors:
        return self._agent.wiped(self._memory, self._games.starts.repeat(self._seats))
