"""The distribution of one head. Every result has one value, or one action, a row."""

import math
from abc import ABC, abstractmethod
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property
from typing import Self

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

# Far enough below any logit for exp() to give exactly 0, yet finite, so that 0 * log(0) is 0.
MASKED_LOGIT = -1e9


def gradient_like(source: Tensor) -> AbstractContextManager:
    """For a result that is worked out late and kept: it gets a gradient if `source` has one."""
    return torch.enable_grad() if source.requires_grad else nullcontext()


class Distribution(ABC):
    """The choices of one head, for a batch of observations."""

    @abstractmethod
    def sample(self) -> Tensor: ...

    @abstractmethod
    def mode(self) -> Tensor: ...

    @abstractmethod
    def log_prob(self, action: Tensor) -> Tensor: ...

    @abstractmethod
    def entropy(self) -> Tensor: ...

    @abstractmethod
    def kl(self, other: Self) -> Tensor:
        """KL(self || other)."""

    def entropy_along(self, action: Tensor) -> Tensor:
        """An estimate from one draw, for a distribution whose whole entropy would cost more."""
        return self.entropy()

    def kl_along(self, other: Self, action: Tensor) -> Tensor:
        """Likewise."""
        return self.kl(other)


class Categorical(Distribution):
    """One choice of several. Those that `mask` forbids have no probability."""

    def __init__(self, logits: Tensor, mask: Tensor | None = None) -> None:
        self.mask = mask
        self.log_probs = (logits if mask is None else torch.where(mask, logits, MASKED_LOGIT)).log_softmax(-1)

    @property
    def probs(self) -> Tensor:
        # Equal to exp(), which torch hands to MKL, where AMD processors get slow code.
        return self.log_probs.softmax(-1)

    def sample(self) -> Tensor:
        # One draw a row, where torch.multinomial takes one a choice: 4096 for a screen. The draw lies
        # in (0, total], so it cannot land on a choice of probability 0. Only the CPU adds up in order.
        cumulative = self.probs.cpu().cumsum(-1)
        draw = (1 - torch.rand(len(cumulative), 1)) * cumulative[:, -1:]
        choice = torch.searchsorted(cumulative, draw).squeeze(-1)
        return choice.clamp_(max=cumulative.shape[-1] - 1).to(self.log_probs.device)

    def mode(self) -> Tensor:
        return self.log_probs.argmax(-1)

    def log_prob(self, action: Tensor) -> Tensor:
        return self.log_probs.gather(-1, action.unsqueeze(-1)).squeeze(-1)

    def entropy(self) -> Tensor:
        return -(self.probs * self.log_probs).sum(-1)

    def kl(self, other: Self) -> Tensor:
        return (self.probs * (self.log_probs - other.log_probs)).sum(-1)


def allowed_anywhere(mask: Tensor) -> Tensor:
    """The columns that some row of the mask allows, and column 0, so that there is always one."""
    allowed = mask.view(torch.uint8).amax(0)
    allowed[0] = 1
    return allowed.nonzero().squeeze(1)


class Shortlist(Categorical):
    """Equals a masked `Categorical`, from the logits of just those `columns` that some row allows."""

    def __init__(self, logits: Tensor, mask: Tensor, columns: Tensor) -> None:
        self._size, self._columns = mask.shape[1], columns
        self.mask = mask.index_select(1, columns)
        self._short = Categorical(logits, self.mask)

    @cached_property
    def log_probs(self) -> Tensor:  # type: ignore[override]
        short = self._short.log_probs
        with gradient_like(short):
            return short.new_full((len(short), self._size), MASKED_LOGIT).index_copy(1, self._columns, short)

    def sample(self) -> Tensor:
        return self._columns.index_select(0, self._short.sample())

    def mode(self) -> Tensor:
        return self._columns.index_select(0, self._short.mode())

    def log_prob(self, action: Tensor) -> Tensor:
        place = torch.searchsorted(self._columns, action.contiguous(), right=True) - 1
        is_listed = self._columns.index_select(0, place) == action
        return torch.where(is_listed, self._short.log_prob(place), MASKED_LOGIT)

    def entropy(self) -> Tensor:
        return self._short.entropy()

    def kl(self, other: Self) -> Tensor:
        """Both must have one mask."""
        return self._short.kl(other._short)


class Bernoulli(Distribution):
    def __init__(self, logits: Tensor) -> None:
        self.logits = logits

    def sample(self) -> Tensor:
        return torch.bernoulli(self.logits.sigmoid().nan_to_num())

    def mode(self) -> Tensor:
        return (self.logits > 0).float()

    def log_prob(self, action: Tensor) -> Tensor:
        return (action * self.logits - functional.softplus(self.logits)).sum(-1)

    def entropy(self) -> Tensor:
        return -self.log_prob(self.logits.sigmoid())

    def kl(self, other: Self) -> Tensor:
        probs = self.logits.sigmoid()
        return self.log_prob(probs) - other.log_prob(probs)


class Gaussian(Distribution):
    """Samples may pass the bounds. The game gets them clipped; learning sees them as drawn."""

    def __init__(self, mean: Tensor, log_std: Tensor) -> None:
        self.mean = mean
        self.log_std = log_std.expand_as(mean)

    def sample(self) -> Tensor:
        return self.mean + self.log_std.exp() * torch.randn_like(self.mean)

    def mode(self) -> Tensor:
        return self.mean

    def log_prob(self, action: Tensor) -> Tensor:
        distance = (action - self.mean) / self.log_std.exp()
        return (-0.5 * distance.square() - self.log_std - 0.5 * math.log(2 * math.pi)).sum(-1)

    def entropy(self) -> Tensor:
        return (self.log_std + 0.5 * math.log(2 * math.pi * math.e)).sum(-1)

    def kl(self, other: Self) -> Tensor:
        log_ratio = self.log_std - other.log_std
        distance = (self.mean - other.mean) / other.log_std.exp()
        return (0.5 * ((2 * log_ratio).exp() + distance.square() - 1) - log_ratio).sum(-1)


class SquashedGaussian(Distribution):
    """`centre + reach * tanh(x)` for a Gaussian x, so that samples stay within the bounds."""

    _EDGE = 1 - 1e-6  # tanh never reaches 1, but for rounding
    _NODES, _WEIGHTS = np.polynomial.hermite_e.hermegauss(24)

    def __init__(self, mean: Tensor, log_std: Tensor, centre: Tensor, reach: Tensor) -> None:
        self._inner, self._centre, self._reach = Gaussian(mean, log_std), centre, reach

    def rsample(self) -> tuple[Tensor, Tensor]:
        """A differentiable draw in units from -1 to 1, and its log-density in those units."""
        noise, log_std = torch.randn_like(self._inner.mean), self._inner.log_std
        inner = self._inner.mean.addcmul(log_std.exp(), noise)
        # log(1 - tanh(x) ** 2) is log(4) + 2 x - 2 softplus(2 x).
        constant = noise.square().mul_(-0.5).sub_(0.5 * math.log(32 * math.pi))
        terms = (constant - log_std).sub(inner, alpha=2).add(functional.softplus(inner, beta=2), alpha=4)
        return inner.tanh(), terms.sum(-1)

    def from_units(self, units: Tensor) -> Tensor:
        return self._centre.addcmul(self._reach, units)

    def sample(self) -> Tensor:
        return self.from_units(self._inner.sample().tanh())

    def mode(self) -> Tensor:
        return self.from_units(self._inner.mean.tanh())

    def log_prob(self, action: Tensor) -> Tensor:
        inner = ((action - self._centre) / self._reach).clamp(-self._EDGE, self._EDGE).atanh()
        return self._inner.log_prob(inner) - (_log_tanh_slope(inner) + self._reach.log()).sum(-1)

    def entropy(self) -> Tensor:
        """It has no closed form, so this is Gauss-Hermite quadrature."""
        mean, std = self._inner.mean[..., None], self._inner.log_std.exp()[..., None]
        slopes = _log_tanh_slope(mean + std * mean.new_tensor(self._NODES))
        expected = slopes @ mean.new_tensor(self._WEIGHTS / self._WEIGHTS.sum())
        return self._inner.entropy() + (expected + self._reach.log()).sum(-1)

    def kl(self, other: Self) -> Tensor:
        return self._inner.kl(other._inner)


def _log_tanh_slope(x: Tensor) -> Tensor:
    """log(1 - tanh(x) ** 2), in a form that stays finite."""
    return math.log(4) - 2 * torch.logaddexp(x, -x)


class Beta(Distribution):
    """A Beta distribution stretched over [low, high]."""

    _EDGE = 1e-6  # the density is 0 at the bounds themselves

    def __init__(self, alpha: Tensor, beta: Tensor, low: Tensor, high: Tensor) -> None:
        self._alpha, self._beta = alpha, beta
        self._low, self._span = low, (high - low).clamp(min=self._EDGE)

    @cached_property
    def _unit(self) -> torch.distributions.Beta:
        return torch.distributions.Beta(self._alpha, self._beta, validate_args=False)

    def sample(self) -> Tensor:
        return self._low + self._span * self._unit.sample()

    def mode(self) -> Tensor:
        # The mean, which unlike the mode is steady when the distribution is nearly flat.
        return self._low + self._span * self._alpha / (self._alpha + self._beta)

    def log_prob(self, action: Tensor) -> Tensor:
        unit = ((action - self._low) / self._span).clamp(self._EDGE, 1 - self._EDGE)
        return (self._unit.log_prob(unit) - self._span.log()).sum(-1)

    def entropy(self) -> Tensor:
        return (self._unit.entropy() + self._span.log()).sum(-1)

    def kl(self, other: Self) -> Tensor:
        return torch.distributions.kl_divergence(self._unit, other._unit).sum(-1)
