"""Multi-agent PPO (Yu et al. 2022): one actor for all of a team's seats, and a critic of the global state."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import torch
from torch import nn

from gameagents.envs.seats import ACTING, STATE
from gameagents.errors import notes
from gameagents.learners.ppo import PPO
from gameagents.learners.rollout import Rollout, Samples
from gameagents.limits import Width
from gameagents.models import ValueHead, dense
from gameagents.models.network import NetworkOutput
from gameagents.policy.policy import Tensors
from gameagents.schedules import rate_at


@dataclass(kw_only=True)
class MAPPO(PPO):
    """The critic gives the value of every seat at once, so it costs little however large the team is.

    It belongs to the run, and not to the agent, which plays from its seat's observation alone. The agent's
    own value head learns the same returns, for videos and `eval --replays`.
    """

    critic_hidden: tuple[Width, ...] = (128, 128)
    compiled: bool = field(default=False, init=False)

    def extra_modules(self) -> Mapping[str, nn.Module]:
        observation = self.context.games().observation
        self._sees_states = STATE in observation
        if not self._sees_states:
            notes.info("The game gives this team no global state, so MAPPO is independent PPO.")
            return {}
        sizes = observation[STATE][0].size, *self.critic_hidden
        self._trunk = nn.Sequential(nn.Flatten(), dense(sizes[0], sizes[1:]))
        self._head = ValueHead(sizes[-1], observation[ACTING].shape[1])
        return {"state_critic": nn.Sequential(self._trunk, self._head)}

    def samples(self, rollout: Rollout) -> Samples:
        seats = rollout.seats
        if seats is None or seats.state is None or seats.next_state is None:
            return super().samples(rollout)
        self._states, count = seats.state.flatten(0, 1), self._head.out.out_features
        with torch.no_grad():
            value = self._head.to_returns(self._head(self._trunk(self._states))).view_as(rollout.value)
            # The next step's state has been valued already, unless the episode or the rollout has ended.
            is_new = ~rollout.continues[:, ::count]
            is_new[-1] = True
            later = value.roll(-1, 0).unflatten(1, (-1, count))
            later[is_new] = self._head.to_returns(self._head(self._trunk(seats.next_state[is_new])))
            later = (later * ~seats.terminated[..., None]).flatten(1) * (rollout.valid | seats.waiting)
        rollout = replace(rollout, value=value, next_value=later, seats=seats._replace(values_waits=True))
        returns = self.advantages(rollout) + value
        if self.normalize_returns:
            self._head.adapt(*self._all_reduce.joined(rollout.valid_only(returns)))
        self._targets = self._head.from_returns(returns).view(-1, count)
        return super().samples(rollout)

    def extra_columns(self, rollout: Rollout) -> Tensors:
        """Each game's step reaches the critic's loss with the first seat that decided at it."""
        if not self._sees_states:
            return {}
        valid = rollout.valid.view(self._targets.shape)
        places = torch.arange(len(valid), device=valid.device)[:, None]
        return {"state_place": torch.where(valid & (valid.cumsum(1) == 1), places, -1).view_as(rollout.valid)}

    def extra_losses(self, samples: Samples, output: NetworkOutput) -> Tensors:
        if not self._sees_states:
            return {}
        places = samples.columns["state_place"]
        places = places[places >= 0]
        errors = self._head(self._trunk(self._states[places])) - self._targets[places]
        loss = errors.square().sum() / (2 * max(errors.numel(), 1))
        return {"state_value_loss": rate_at(self.value_weight, self.progress) * loss}
