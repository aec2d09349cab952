"""A distribution over the pixels of a screen that favours a few of them, at the cost of those few."""

import math
from functools import cached_property

import torch
from torch import Tensor
from torch.nn import functional

from gameagents.policy import MASKED_LOGIT, Categorical


class Places(Categorical):
    """Each of `size` pixels has weight 1, and each of `places` has `size * exp(score)` more.

    So a place that scores 0 is as likely as the whole screen besides. All tensors are [batch, place].
    No two valid places may share a pixel.
    """

    def __init__(
        self, places: Tensor, scores: Tensor, valid: Tensor, size: int, ground_choices: int = 1
    ) -> None:
        self.mask = None
        self._size, self._ground_choices = size, ground_choices
        self._places = places
        self._scores = torch.where(valid, scores, MASKED_LOGIT)
        self._choice = Categorical(functional.pad(self._scores, (1, 0)))

    @cached_property
    def log_probs(self) -> Tensor:  # type: ignore[override]
        dense = self._scores.new_zeros(self._scores.shape[0], self._size)
        return dense.scatter_add(1, self._places, self._boosts) + self._log_ground[:, None]

    def sample(self) -> Tensor:
        ground = torch.randint(self._size, (len(self._places), 1)).to(self._places.device)
        return torch.cat([ground, self._places], 1).gather(1, self._choice.sample()[:, None]).squeeze(1)

    def log_prob(self, action: Tensor) -> Tensor:
        return torch.where(self._places == action[:, None], self._boosts, 0.0).sum(1) + self._log_ground

    def entropy(self) -> Tensor:
        """With the ground as `ground_choices` choices. A bonus for each pixel favours aimless clicks."""
        entropy = self._choice.entropy()
        if self._ground_choices == 1:
            return entropy
        return entropy.add(self._choice.probs[:, 0], alpha=math.log(self._ground_choices))

    @cached_property
    def _log_ground(self) -> Tensor:
        """The log-probability of a pixel that is not a place."""
        return self._choice.log_probs[:, 0] - math.log(self._size)

    @cached_property
    def _boosts(self) -> Tensor:
        """What each place adds to that."""
        return functional.softplus(self._scores + math.log(self._size))
