"""From a trunk's features to the parameters of each head, and to the value."""

import math
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from gameagents.config.sections import NetworkSettings
from gameagents.devices import constant
from gameagents.errors import InputError
from gameagents.models.features import Features
from gameagents.models.layers import initialized
from gameagents.policy.actions import ChoiceNumbers
from gameagents.policy.distributions import Bernoulli, Beta, Distribution, Gaussian, SquashedGaussian
from gameagents.specs import ActionSpec, Boolean, Categorical, Head, Point, Real

_POLICY_GAIN = 0.01  # so that a new policy is nearly uniform
_LONG_LIST = 128


def build_head(
    name: str, spec: ActionSpec, sample: Features, settings: NetworkSettings, widened: bool = False
) -> nn.Module:
    """The module takes features, and the choice of the head that this one is given, if any.

    `widened` says that the vector holds more than the trunk gave, such as a memory, which the maps lack.
    """
    head, size = spec.heads[name], sample.vector.shape[1]
    given = getattr(head, "given", None)
    # A place in a set means nothing. The entity that was chosen reaches later heads through their vector.
    choices = None if given is None or spec.pointers.get(given) in sample.maps else spec.heads[given].size
    if (over := spec.pointers.get(name)) in sample.maps:
        return _EntityHead(str(over), sample, choices, isinstance(head, Boolean))
    if isinstance(head, Boolean):
        return _BooleanHead(size, head)
    if isinstance(head, Real):
        bounded = all(abs(bound) < 1e6 for bound in (*head.low, *head.high))
        if settings.bounded_actions == "beta" and bounded:
            return _BetaHead(size, head)
        if settings.bounded_actions == "squashed" and bounded:
            return _SquashedHead(size, head, settings.initial_std)
        return _GaussianHead(size, head, settings.initial_std)
    if not isinstance(head, Point):
        return _ChoiceHead(size, head.size, choices)
    if head.over is None or head.over not in sample.maps or sample.maps[head.over].ndim != 4:
        return _RowColumnHead(size, head, choices)
    return _MapHead(sample.maps[head.over].shape[1:], head, size if widened else None, choices)


def layer_on_vector(head: nn.Module) -> nn.Linear | None:
    """The layer that leads straight from the vector to the head's outputs, if it has one."""
    if isinstance(
        head, _ChoiceHead | _BooleanHead | _GaussianHead | _BetaHead | _SquashedHead
    ) and not hasattr(head, "mix"):
        return head.out
    return None


@torch.no_grad()
def rescale_head(head: Any, factor: Tensor, shift: Tensor | float) -> None:
    """Make the outputs of a head from `build_head` `factor` times what they were, plus `shift`."""
    for weight in (*head.out.parameters(), *([head.shared] if isinstance(head, _MapHead) else [])):
        weight *= factor
    head.out.bias += shift / 2 if isinstance(head, _RowColumnHead) else shift


def can_shortlist(head: nn.Module) -> bool:
    """Whether `shortlisted_logits` works on it, and is worth its cost."""
    return type(head) is _ChoiceHead and not hasattr(head, "mix") and head.out.out_features >= _LONG_LIST


def shortlisted_logits(head: Any, vector: Tensor, columns: Tensor) -> Tensor:
    weight, bias = (part.index_select(0, columns) for part in (head.out.weight, head.out.bias))
    return functional.linear(vector, weight, bias)


class ChoiceEmbeddings(nn.Module):
    """For an autoregressive policy: its first context, and what each choice adds to that."""

    def __init__(self, spec: ActionSpec, sample: Features) -> None:
        super().__init__()
        names, size = list(spec.heads), sample.vector.shape[1]
        # A head must be seen if some function uses it together with a later one.
        signatures = [{spec.function_head, *each.arguments} for each in spec.functions] or [set(names)]
        seen = {name for used in signatures for name in [each for each in names if each in used][:-1]}
        self.names = [name for name in names if name in seen]
        self._sets = {name: over for name, over in spec.pointers.items() if over in sample.maps}
        self.mix = initialized(nn.Linear(size, size), 0.5) if seen else None
        self.layers = nn.ModuleList(
            initialized(nn.Linear(sample.maps[self._sets[name]].shape[2], size, bias=False), 1.0)
            if name in self._sets
            else _choice_embedding(spec.heads[name], size)
            for name in self.names
        )

    def forward(self, name: str, choices: Tensor, maps: Mapping[str, Tensor]) -> Tensor:
        """Chosen entities are known by their features, and not by their places."""
        if name in self._sets:
            entities = maps[self._sets[name]].float()
            if choices.ndim == 1:
                choices = choices[:, None] == torch.arange(entities.shape[1], device=choices.device)
            choices = (entities * choices[:, :, None]).sum(1)
        return self.layers[self.names.index(name)](choices)


def _choice_embedding(head: Head, size: int) -> nn.Module:
    if isinstance(head, Categorical):
        return nn.Embedding.from_pretrained(torch.randn(head.size, size), freeze=False)
    numbers = ChoiceNumbers(head)
    return nn.Sequential(numbers, initialized(nn.Linear(numbers.size, size, bias=False), 0.5))


class _ChoiceHead(nn.Module):
    def __init__(self, size: int, outputs: int, earlier_choices: int | None) -> None:
        super().__init__()
        if earlier_choices is not None:
            self.mix = initialized(nn.Linear(size, size), 1.0)
            self.earlier = nn.Embedding(earlier_choices, size)
        self.out = initialized(nn.Linear(size, outputs), _POLICY_GAIN)

    def forward(self, features: Features, earlier: Tensor | None) -> Tensor:
        if earlier is None or not hasattr(self, "mix"):
            return self.out(features.vector)
        return self.out(torch.relu(self.mix(features.vector) + self.earlier(earlier)))


class _EntityHead(nn.Module):
    """Scores every entity of a set with the same layers, so their order does not matter."""

    def __init__(self, over: str, sample: Features, earlier_choices: int | None, are_switches: bool) -> None:
        super().__init__()
        self._over, self._are_switches, channels = over, are_switches, sample.maps[over].shape[2]
        self.mix = initialized(nn.Linear(channels, channels))
        self.context = initialized(nn.Linear(sample.vector.shape[1], 2 * channels), 0.5)
        self.earlier = nn.Embedding(earlier_choices, 2 * channels) if earlier_choices else None
        self.out = initialized(nn.Linear(channels, 1), _POLICY_GAIN)

    def forward(self, features: Features, earlier: Tensor | None) -> Tensor | Distribution:
        context = self.context(features.vector)
        if self.earlier is not None:
            context = context + self.earlier(earlier)
        # The gain lets the context ask for entities that match something, which a shift alone learns slowly.
        gain, shift = context[:, None].chunk(2, 2)
        logits = self.out(torch.relu(self.mix(features.maps[self._over].float()) * (1 + gain) + shift))[
            ..., 0
        ]
        return Bernoulli(logits) if self._are_switches else logits


class _RowColumnHead(_ChoiceHead):
    """Without a map, x and y are chosen independently, as in the paper's Atari-net."""

    def __init__(self, size: int, head: Point, earlier_choices: int | None) -> None:
        super().__init__(size, head.height + head.width, earlier_choices)
        self._sides = [head.height, head.width]

    def forward(self, features: Features, earlier: Tensor | None) -> Tensor:
        rows, columns = super().forward(features, earlier).split(self._sides, 1)
        return (rows[:, :, None] + columns[:, None, :]).flatten(1)


class _MapHead(nn.Module):
    """Each cell of the map gives the logits of the pixels that it covers."""

    def __init__(
        self, map_shape: Any, head: Point, memory_size: int | None, earlier_choices: int | None
    ) -> None:
        super().__init__()
        channels, rows, columns = map_shape
        if rows > head.height or columns > head.width:
            raise InputError(f"run.model: the map for {head.over!r} is finer than the head that points at it")
        self._head = head
        self._cell = math.ceil(head.height / rows), math.ceil(head.width / columns)
        self.memory = initialized(nn.Linear(memory_size, channels), 1.0) if memory_size else None
        self.earlier = nn.Embedding(earlier_choices, channels) if earlier_choices else None
        if memory_size or earlier_choices:
            # A shift that is the same everywhere changes no probability, unless it passes a bend.
            self.mix = initialized(nn.Linear(channels, channels))
            self.place = nn.Parameter(torch.randn(rows, columns, channels) * 0.3)
        self.out = initialized(nn.Linear(channels, math.prod(self._cell)), _POLICY_GAIN)
        # Added to the weights of each pixel, so that what is learnt of one holds for its whole cell.
        self.shared = nn.Parameter(torch.zeros(channels))

    def forward(self, features: Features, earlier: Tensor | None) -> Tensor:
        cells = features.maps[str(self._head.over)].permute(0, 2, 3, 1).float()
        sources = (self.memory, features.vector), (self.earlier, earlier)
        if shifts := [layer(source) for layer, source in sources if layer is not None]:
            cells = torch.relu(self.mix(cells) + self.place + sum(shifts[1:], shifts[0])[:, None, None])
        _, rows, columns, _ = cells.shape
        pixels = functional.linear(cells, self.out.weight + self.shared, self.out.bias)
        pixels = pixels.unflatten(3, self._cell).transpose(2, 3)
        pixels = pixels.reshape(-1, rows * self._cell[0], columns * self._cell[1])
        return pixels[:, : self._head.height, : self._head.width].flatten(1)


class _BooleanHead(nn.Module):
    def __init__(self, size: int, head: Boolean) -> None:
        super().__init__()
        self.out = initialized(nn.Linear(size, head.size), _POLICY_GAIN)

    def forward(self, features: Features, earlier: None) -> Distribution:
        return Bernoulli(self.out(features.vector))


class _GaussianHead(nn.Module):
    """Works in units of half the range, so that its settings suit any bounds."""

    def __init__(self, size: int, head: Real, initial_std: float) -> None:
        super().__init__()
        low, high = torch.tensor(head.low), torch.tensor(head.high)
        bounded = (low > -1e6) & (high < 1e6) & (low < high)
        centre = torch.where(bounded, (low + high) / 2, torch.zeros(head.size).clamp(low, high))
        self.centre = constant(centre)
        self.reach = constant(torch.where(bounded, (high - low) / 2, 1.0))
        self.out = initialized(nn.Linear(size, head.size), _POLICY_GAIN)
        self.log_std = nn.Parameter(torch.full((head.size,), math.log(initial_std)))

    def forward(self, features: Features, earlier: None) -> Distribution:
        mean = self.centre + self.reach * self.out(features.vector)
        return Gaussian(mean, self.log_std + self.reach.log())


class _SquashedHead(nn.Module):
    """Its deviation depends on the observation, as in soft actor-critic."""

    _LOG_STD_BOUNDS = -8.0, 2.0

    def __init__(self, size: int, head: Real, initial_std: float) -> None:
        super().__init__()
        low, high = torch.tensor(head.low), torch.tensor(head.high)
        self.centre, self.reach = constant((low + high) / 2), constant(((high - low) / 2).clamp(min=1e-6))
        self.out = initialized(nn.Linear(size, 2 * head.size), _POLICY_GAIN)
        self.out.bias.data[head.size :] = math.log(initial_std)

    def forward(self, features: Features, earlier: None) -> Distribution:
        mean, log_std = self.out(features.vector).chunk(2, 1)
        return SquashedGaussian(mean, log_std.clamp(*self._LOG_STD_BOUNDS), self.centre, self.reach)


class _BetaHead(nn.Module):
    def __init__(self, size: int, head: Real) -> None:
        super().__init__()
        self.bounds = constant(torch.tensor([head.low, head.high]))
        self.out = initialized(nn.Linear(size, 2 * head.size), _POLICY_GAIN)

    def forward(self, features: Features, earlier: None) -> Distribution:
        # Above 1, so that the density has one peak and stays finite (Chou et al. 2017).
        alpha, beta = (1 + functional.softplus(self.out(features.vector))).chunk(2, 1)
        return Beta(alpha, beta, self.bounds[0], self.bounds[1])


class ValueHead(nn.Module):
    """Predicts returns in units of their running mean and deviation.

    When those move, the layer is rescaled so that its predictions do not: PopArt, van Hasselt et al. 2016.
    """

    _RATE = 0.05  # of the running statistics, an update
    _MIN_STD = 0.01

    def __init__(self, size: int, outputs: int = 1) -> None:
        """Several `outputs` share their units."""
        super().__init__()
        self.out = initialized(nn.Linear(size, outputs), 0.1)
        self.mean = nn.Buffer(torch.tensor(0.0))
        self.std = nn.Buffer(torch.tensor(1.0))
        self.updates = nn.Buffer(torch.tensor(0.0))

    def forward(self, vector: Tensor) -> Tensor:
        return self.out(vector).squeeze(1)

    def to_returns(self, value: Tensor) -> Tensor:
        return torch.addcmul(self.mean, value, self.std)

    def from_returns(self, returns: Tensor) -> Tensor:
        return (returns - self.mean) / self.std

    @torch.no_grad()
    def adapt(self, returns: Tensor) -> None:
        self.updates.add_(1)
        share = (1 / self.updates).clamp(min=self._RATE)
        variance, batch_mean = torch.var_mean(returns, correction=0)
        shift = batch_mean - self.mean
        mean = self.mean + share * shift
        variance = self.std.square().lerp(variance + (1 - share) * shift.square(), share)
        std = variance.sqrt().clamp(min=self._MIN_STD)
        self.set_units(mean, std)

    @torch.no_grad()
    def set_units(self, mean: Tensor, std: Tensor) -> None:
        self.out.weight *= self.std / std
        self.out.bias.copy_((self.to_returns(self.out.bias) - mean) / std)
        self.mean.copy_(mean)
        self.std.copy_(std)
