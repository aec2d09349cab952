"""Advantage estimators.

Every tensor is [time, game]. At time t the agent sees a state of `value[t]`, acts, and gets
`reward[t]`. `next_value[t]` is the value of the state that followed: 0 after game over, and that of
the final observation after a time limit. `continues[t]` is false where time t + 1 is in another episode.
"""

import torch
from torch import Tensor


def _errors(reward: Tensor, value: Tensor, next_value: Tensor, continues: Tensor, discount: float) -> Tensor:
    shapes = {tuple(tensor.shape) for tensor in (reward, value, next_value, continues)}
    if len(shapes) != 1 or reward.ndim != 2:
        raise ValueError(f"expected one shape [time, game], got {sorted(shapes)}")
    return reward + discount * next_value - value


def generalized_advantages(
    reward: Tensor, value: Tensor, next_value: Tensor, continues: Tensor, discount: float, gae_lambda: float
) -> Tensor:
    """A[t] = error[t] + discount * lambda * A[t + 1] (Schulman et al. 2016)."""
    advantages = _errors(reward, value, next_value, continues, discount)
    carried = discount * gae_lambda * continues.to(reward.dtype)
    rows = advantages.unbind()
    for row, share, later in reversed(list(zip(rows, carried.unbind(), rows[1:], strict=False))):
        row.addcmul_(share, later)
    return advantages


def n_step_advantages(
    reward: Tensor, value: Tensor, next_value: Tensor, continues: Tensor, discount: float, steps: int
) -> Tensor:
    """A[t] = sum over k < n of discount^k * reward[t + k], + discount^n * value[t + n] - value[t].

    n is `steps`, or less where the episode or the rollout ends sooner (Mnih et al. 2016).
    """
    errors = advantages = _errors(reward, value, next_value, continues, discount)
    for _ in range(min(steps, len(reward)) - 1):
        later = torch.cat([advantages[1:], torch.zeros_like(errors[:1])])
        advantages = errors + discount * (continues * later)
    return advantages


def values_through_waits(
    reward: Tensor, value: Tensor, next_value: Tensor, continues: Tensor, waiting: Tensor, discount: float
) -> tuple[Tensor, Tensor]:
    """`value` and `next_value`, such that a seat's transition runs from one decision to its next.

    A step at which it is `waiting` is worth the discounted rewards until then, and so has no error.
    """
    value, next_value = value.clone(), next_value.clone()
    for time in reversed(range(len(reward))):
        if time + 1 < len(reward):
            next_value[time] = torch.where(continues[time], value[time + 1], next_value[time])
        value[time] = torch.where(waiting[time], reward[time] + discount * next_value[time], value[time])
    return value, next_value


def explained_variance(value: Tensor, returns: Tensor) -> Tensor:
    """1 for a perfect critic, 0 for a constant one, and 0 where the returns do not vary."""
    variance = returns.var(correction=0)
    return torch.where(variance > 1e-12, 1 - (returns - value).var(correction=0) / variance, 0.0)
