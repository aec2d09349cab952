"""Counts how often a thing repeats in a picture, so that a point head can favour what is rare."""

import numpy as np
import torch
from torch import Tensor

from gameagents.models import packing_kernels as kernels

_PRIME = 2**31 - 1  # so that no product leaves int64
_FRACTIONS = 2**16


def log_counts(ids: Tensor | np.ndarray) -> Tensor:
    """For each id, the logarithm of how often it occurs along the last axis."""
    if isinstance(ids, np.ndarray):
        return torch.from_numpy(kernels.row_counts(ids.reshape(-1, ids.shape[-1]))).view(ids.shape).log_()
    return (ids[..., None] == ids[..., None, :]).sum(-1).float().log()


def fingerprints(values: Tensor) -> Tensor:
    """A hash of the last axis: equal for equal rows, and all but certainly different for others."""
    whole = (values.double() * _FRACTIONS).long() if values.is_floating_point() else values.long()
    factors = torch.from_numpy(np.random.default_rng(0).integers(1, _PRIME, values.shape[-1]))
    linear = (whole % _PRIME * factors.to(values.device) % _PRIME).sum(-1) % _PRIME
    return linear * linear % _PRIME * linear % _PRIME  # or a hash of hashes would confuse its two axes
