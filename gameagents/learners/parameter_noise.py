"""Exploration by noise on the weights, as an alternative to random actions."""

import copy

import torch

from gameagents.agents.q_agent import QAgent
from gameagents.policy.policy import Tensors

_FIRST_SCALE = 0.01
_SCALE_LIMITS = (1e-6, 10.0)
_SCALE_FACTOR = 1.1


class ParameterNoise:
    """A copy of the network with Gaussian noise on its weights: Plappert et al. 2018."""

    def __init__(self, agent: QAgent) -> None:
        self._agent = agent
        self.network = copy.deepcopy(agent.network)
        self.scale = _FIRST_SCALE

    @torch.no_grad()
    def renew(self, inputs: Tensors, wanted_share: float) -> None:
        """Draw new noise, and move the scale towards changing this share of the actions on `inputs`."""
        self.network.load_state_dict(self._agent.network.state_dict())
        for weight in self.network.parameters():
            if weight.requires_grad:
                weight.add_(torch.randn_like(weight), alpha=self.scale)
        plain, noisy = (self._agent.choose(net(inputs).policy) for net in (self._agent.network, self.network))
        changes = torch.column_stack([plain[name] != noisy[name] for name in plain])
        too_many = changes.any(1).float().mean() > wanted_share
        self.scale *= 1 / _SCALE_FACTOR if too_many else _SCALE_FACTOR
        self.scale = min(max(self.scale, _SCALE_LIMITS[0]), _SCALE_LIMITS[1])
