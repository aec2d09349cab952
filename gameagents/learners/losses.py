"""Losses. Each takes and gives one value a sample."""

import torch
from torch import Tensor
from torch.nn import functional


def _check(*tensors: Tensor) -> None:
    shapes = {tuple(tensor.shape) for tensor in tensors}
    if len(shapes) != 1 or tensors[0].ndim != 1:
        raise ValueError(f"expected one shape [sample], got {sorted(shapes)}")


def likelihood_ratio(log_ratio: Tensor) -> Tensor:
    # A rare action can become e^90 times likelier, which float32 cannot hold.
    return log_ratio.clamp(max=20).exp()


def policy_gradient_loss(log_prob: Tensor, advantage: Tensor) -> Tensor:
    """-log_prob * advantage."""
    _check(log_prob, advantage)
    return -log_prob * advantage


def clipped_surrogate_loss(log_ratio: Tensor, advantage: Tensor, clip: float) -> Tensor:
    """-min(r * A, clip(r, 1 - clip, 1 + clip) * A) (Schulman et al. 2017)."""
    _check(log_ratio, advantage)
    ratio = likelihood_ratio(log_ratio)
    capped = torch.where(advantage > 0, ratio.clamp(max=1 + clip), ratio.clamp(min=1 - clip))
    return capped * -advantage


def value_loss(value: Tensor, target: Tensor, old_value: Tensor, clip: float | None = None) -> Tensor:
    """Half the squared error. With `clip`, moving further than that from `old_value` gains nothing."""
    _check(value, target, old_value)
    squared = functional.mse_loss(value, target, reduction="none")
    if clip is not None:
        clipped = old_value + (value - old_value).clamp(-clip, clip)
        squared = torch.maximum(squared, (clipped - target).square())
    return squared * 0.5


def approximate_kl(log_ratio: Tensor) -> Tensor:
    """r - 1 - log r: never negative, and KL(old || new) on average over actions of the old policy."""
    return log_ratio.clamp(max=20).expm1() - log_ratio
