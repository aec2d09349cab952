"""What a trunk hands to the heads."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from torch import Tensor

from gameagents.policy.distributions import Distribution


@dataclass(frozen=True)
class Features:
    """What a model makes of a batch of observations. The heads and the critic are computed from it."""

    vector: Tensor
    """[batch, size]. It feeds the critic and every head that has no map."""
    maps: Mapping[str, Tensor] = field(default_factory=dict)
    """By observation entry, [batch, channel, row, column], at its resolution or a whole fraction of it.

    A point head over that entry is computed from its map. For `Entities` it is [batch, entity, channel],
    and serves the heads that choose among them.
    """
    logits: Mapping[str, Tensor] = field(default_factory=dict)
    """By head, [batch, choices]. They are added to the head's own logits."""
    pointers: Mapping[str, Callable[[Tensor, Tensor | None], Distribution]] = field(default_factory=dict)
    """By head: gives its whole distribution, from a vector of `vector`'s size and any chosen function."""
    heads: Mapping[str, Callable[[Tensor, Tensor | None], Tensor | Distribution]] = field(
        default_factory=dict
    )
    """By head: gives its logits or distribution for some rows of the batch.

    It takes one vector of `vector`'s size for each of them, and their indices, or None for all.
    """
