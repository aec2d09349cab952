"""Collects the experience of a team. The network is run only for the seats that act."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from gameagents.agents.policy_agent import PolicyAgent
from gameagents.envs.batch import blank_actions, put, take
from gameagents.envs.interface import Arrays
from gameagents.envs.seats import ACTING, REWARDS, STATE, acting_rows, by_seat
from gameagents.envs.stepper import Stepper, next_observation
from gameagents.learners.collector import Collector, Decision, Moment, Stacker
from gameagents.learners.rollout import SeatSteps
from gameagents.models import ValueHead
from gameagents.policy.policy import Tensors


class TeamCollector(Collector):
    """Without `with_states`, a decision is left out if its seat still waits when the rollout ends.

    Nothing says then what the rest of its wait is worth. A critic of the global state does.
    """

    def __init__(
        self, agent: PolicyAgent, games: Stepper, value_heads: Mapping[str, ValueHead], with_states: bool
    ) -> None:
        self._seats, self._with_states = games.observation[ACTING].shape[1], with_states
        super().__init__(agent, games, value_heads=value_heads)

    def _arrange(self, moments: Any, flags: Arrays) -> tuple[Stacker, SeatSteps]:
        acting, took_place = np.stack(moments.acting), flags["valid"]
        # Whether a seat's latest decision is cut off from its outcome, by a crash or the end of the rollout.
        is_open = ~self._games.observation[ACTING].ravel() & (not self._with_states)
        dropped = np.zeros_like(acting)
        for time in reversed(range(len(acting))):
            dropped[time] = ~took_place[time] | (flags["continues"][time] & is_open)
            is_open = dropped[time] & ~acting[time]
        flags |= {"valid": acting & ~dropped, "continues": flags["continues"] & ~dropped}
        arrays = {"places": np.flatnonzero(acting), "waiting": ~acting}
        arrays["terminated"] = np.stack([step.terminated for step in moments.step])
        if self._with_states:
            arrays["state"], arrays["next_state"] = map(np.stack, zip(*moments.states, strict=True))
        own, steps = self._agent.tensors(arrays), int(took_place.sum()) // self._seats

        def spread(parts: Sequence[Tensor]) -> Tensor:
            rows = torch.cat(list(parts))
            blank = rows.new_zeros(acting.size, *rows.shape[1:])
            return blank.index_copy_(0, own["places"], rows).unflatten(0, acting.shape)

        states = own.get("state"), own.get("next_state")
        return spread, SeatSteps(own["waiting"], steps, *states, own["terminated"])

    def _act(self, observation: Arrays, memory: Tensors) -> tuple[Decision, Tensors, Arrays]:
        acting = observation[ACTING].ravel()
        rows = torch.from_numpy(np.flatnonzero(acting)).to(self._agent.device)
        decision, after, chosen = super()._act(acting_rows(observation), take(memory, rows))
        memory = {key: part.index_copy(0, rows, after[key].to(part.dtype)) for key, part in memory.items()}
        actions = blank_actions(self._agent.interface.action, len(acting))
        put(actions, acting, chosen)
        return decision, memory, by_seat(actions, self._seats)

    def _play(self) -> Moment:
        games, before = self._games, self._games.observation
        moment = super()._play()
        states = (before[STATE], next_observation(moment.step, games, STATE)) if self._with_states else ()
        step = moment.step._replace(reward=next_observation(moment.step, games, REWARDS))
        return moment._replace(step=step, acting=before[ACTING].ravel(), states=states)
