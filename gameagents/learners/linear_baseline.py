"""A baseline that is linear in simple features of the observation and the time (Duan et al. 2016)."""

from collections.abc import Sequence

import torch
from torch import Tensor

_RIDGE = 1e-3  # on features of deviation 1


def linear_baseline(vectors: Sequence[Tensor], time: Tensor, returns: Tensor, half: Tensor) -> Tensor:
    """Predict `returns` from the vectors, their squares, and the time up to its cube. All are [sample, ...].

    `half` parts the samples, and each part is predicted by a fit to the other. A fit to a sample's own
    episode would depend on its action, and so bias the gradient.
    """
    values = [vector.reshape(len(time), -1).double() for vector in vectors]
    powers = time.double()[:, None] ** torch.arange(1, 4, device=time.device)
    features = torch.cat([*values, *(value.square() for value in values), powers], 1)
    baseline = torch.zeros_like(returns)
    for known in (half, ~half):
        if known.any():
            baseline[~known] = _predicted(features[known], returns[known].double(), features[~known]).float()
    return baseline


def _predicted(features: Tensor, returns: Tensor, queries: Tensor) -> Tensor:
    deviation, mean = torch.std_mean(features, 0, correction=0)
    scale = torch.where(deviation > 1e-8, 1 / deviation, 0.0)
    features, queries = (features - mean) * scale, (queries - mean) * scale
    moments = features.T @ features / len(features)
    moments.diagonal().add_(_RIDGE)
    weights = torch.linalg.solve(moments, features.T @ returns / len(features))
    # A cubic runs wild in episodes that are longer than those it was fitted to.
    return (queries @ weights + returns.mean()).clamp(returns.min(), returns.max())
