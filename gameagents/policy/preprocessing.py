"""Preprocessing of observations. It is part of the agent, so it is saved and exported with it."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Annotated

import torch
from torch import Tensor, nn
from torch.nn import functional

from gameagents.devices import constant
from gameagents.errors import InputError, unknown_name
from gameagents.limits import NonNegative, Range
from gameagents.specs import Entry, Feature, Image, Layers, ObservationSpec, Vector

__all__ = ["Clip", "Grayscale", "Resize", "StackFrames", "Standardize", "Trail"]

_LUMA = (0.299, 0.587, 0.114)  # ITU-R BT.601
Side = Annotated[int, Range(1, 2048)]


class Transform(nn.Module):
    """Turns a batch of one entry into one of `entry`."""

    entry: Entry


class Step(ABC):
    """The settings of a transform."""

    @abstractmethod
    def build(self, entry: Entry) -> Transform:
        """Raise `InputError` if it cannot work on `entry`."""


def _is_plain_vector(entry: Entry) -> bool:
    return isinstance(entry, Vector) and not any(feature.categorical for feature in entry.features)


@dataclass(frozen=True, kw_only=True)
class Standardize(Step):
    """Subtracts the running mean, and divides by the running deviation. Only training updates them.

    The divisor is at least `min_std` times the value's bound, which counts as 1 if it has none.
    """

    min_std: NonNegative = 0.0

    def build(self, entry: Entry) -> Transform:
        if not _is_plain_vector(entry):
            raise InputError("@standardize() needs a vector of scalars")
        scales = [feature.scale for feature in getattr(entry, "features", ())] or [1.0] * entry.shape[0]
        return Standardizer(self.min_std * torch.tensor(scales))


@dataclass(frozen=True, kw_only=True)
class Clip(Step):
    """Keeps each number of a vector between `low` and `high`."""

    low: float = -10.0
    high: float = 10.0

    def build(self, entry: Entry) -> Transform:
        if not _is_plain_vector(entry) or self.low >= self.high:
            raise InputError("@clip() needs a vector of scalars, and clip.low below clip.high")
        return _Clipper(entry, self.low, self.high)


@dataclass(frozen=True, kw_only=True)
class Grayscale(Step):
    """Turns a colour image into one grey channel."""

    def build(self, entry: Entry) -> Transform:
        if not isinstance(entry, Image) or entry.channels not in (1, 3, 4):
            raise InputError("@grayscale() needs a grey, RGB or RGBA image")
        return _Grayscaler(entry)


@dataclass(frozen=True, kw_only=True)
class Resize(Step):
    """Scales an image to `height` x `width`."""

    height: Side = 84
    width: Side = 84

    def build(self, entry: Entry) -> Transform:
        if not isinstance(entry, Image):
            raise InputError("@resize() needs an image")
        return _Resizer(entry, self.height, self.width)


@dataclass(frozen=True, kw_only=True)
class StackFrames(Step):
    """Shows the latest frames, oldest first. Before the start of an episode they are 0."""

    frames: Annotated[int, Range(2, 64)] = 4

    def build(self, entry: Entry) -> Transform:
        if not isinstance(entry, Image | Layers | Vector):
            raise InputError("@stack_frames() needs an image, layers or a vector")
        return FrameStacker(entry, self.frames)


@dataclass(frozen=True, kw_only=True)
class Trail(Step):
    """Adds a layer that is `steps` where `layer` holds `value`, and else falls by 1 a step, to 0."""

    layer: str | None = None
    value: int = 1
    steps: Annotated[int, Range(2, 127)] = 8  # the most that any layer's type can hold

    def build(self, entry: Entry) -> Transform:
        if not isinstance(entry, Layers):
            raise InputError("@trail() needs layers")
        names = [feature.name for feature in entry.features]
        if self.layer is not None and self.layer not in names:
            raise InputError(f"trail.layer: {unknown_name('layer', self.layer, names)}")
        index = names.index(self.layer or names[0])
        if (layer := entry.features[index]).categorical and not 0 <= self.value < layer.scale:
            raise InputError(f"trail.value: layer {layer.name!r} never holds {self.value}")
        return _Trailer(entry, index, self.value, self.steps)


@dataclass(frozen=True, kw_only=True)
class PreprocessSettings:
    vectors: tuple[Step, ...] = ()
    images: tuple[Step, ...] = ()
    entries: Mapping[str, tuple[Step, ...]] = field(default_factory=dict)
    calibrate: bool = True


class Standardizer(Transform):
    def __init__(self, min_std: Tensor) -> None:
        super().__init__()
        size = len(min_std)
        self.entry = Vector(size)
        self.min_std = constant(min_std.double().clamp(min=1e-4))
        self.mean = nn.Buffer(torch.zeros(size, dtype=torch.float64))
        self.variance = nn.Buffer(torch.ones(size, dtype=torch.float64))
        self.count = nn.Buffer(torch.tensor(1e-8, dtype=torch.float64))

    def update(self, values: Tensor) -> None:
        """Welford's running mean and variance, for a batch."""
        before = values - self.mean
        count = self.count.add_(len(values))
        mean = self.mean.addcdiv_(before.sum(0), count)
        excess = (before * (values - mean)).sum(0).sub_(self.variance, alpha=len(values))
        self.variance.addcdiv_(excess, count).clamp_(min=0)

    def moments(self) -> Tensor:
        """The count, sum and sum of squares of what it has seen, [3, size]. Those of several add up."""
        mean = self.mean
        return self.count * torch.stack([torch.ones_like(mean), mean, self.variance + mean.square()])

    def set_moments(self, moments: Tensor) -> None:
        count, total, squares = moments
        self.count.copy_(count[0])
        self.mean.copy_(total / count)
        self.variance.copy_((squares / count - self.mean.square()).clamp(min=0))

    def forward(self, values: Tensor) -> Tensor:
        return ((values - self.mean) / torch.maximum(self.variance.sqrt(), self.min_std)).float()


def standardizers_in(modules: nn.Module) -> list[Standardizer]:
    return [module for module in modules.modules() if isinstance(module, Standardizer)]


class _Clipper(Transform):
    def __init__(self, entry: Entry, low: float, high: float) -> None:
        super().__init__()
        self.entry, self._low, self._high = entry, low, high

    def forward(self, values: Tensor) -> Tensor:
        return values.float().clamp(self._low, self._high)


class _Grayscaler(Transform):
    def __init__(self, entry: Image) -> None:
        super().__init__()
        self.entry = replace(entry, channels=1)
        weights = [1.0] if entry.channels == 1 else [*_LUMA, 0.0][: entry.channels]
        self.weights = constant(torch.tensor(weights)[:, None])

    def forward(self, images: Tensor) -> Tensor:
        return (images.float() @ self.weights).round().to(torch.uint8)


class _Resizer(Transform):
    """Averages over the area of each new pixel, as two matrix products, which ONNX can express."""

    def __init__(self, entry: Image, height: int, width: int) -> None:
        super().__init__()
        self.entry = replace(entry, height=height, width=width)
        self.rows = constant(_overlaps(height, entry.height))
        self.columns = constant(_overlaps(width, entry.width))

    def forward(self, images: Tensor) -> Tensor:
        planes = self.rows @ functional.linear(images.permute(0, 3, 1, 2).float(), self.columns)
        return planes.round().to(torch.uint8).permute(0, 2, 3, 1)


def _overlaps(new: int, old: int) -> Tensor:
    """[new, old]: the share of each new pixel that each old one covers."""
    new_edges, old_edges = torch.arange(new + 1)[:, None] * old, torch.arange(old + 1) * new
    common = torch.minimum(new_edges[1:], old_edges[1:]) - torch.maximum(new_edges[:-1], old_edges[:-1])
    return common.clamp(min=0) / old


class Remembering(Transform):
    """Its `forward` also takes its own last output, which is 0 at the start of an episode."""

    history: int
    """The number of earlier inputs that an output depends on."""


class _Trailer(Remembering):
    def __init__(self, entry: Layers, layer: int, value: int, steps: int) -> None:
        super().__init__()
        name = f"{entry.features[layer].name}_{value}_trail"
        self.entry = replace(entry, features=(*entry.features, Feature(name, steps)))
        self._layer, self._value, self._steps = layer, value, steps
        self.history = steps - 1

    def forward(self, layers: Tensor, before: Tensor) -> Tensor:
        faded = before[:, -1:].to(layers.dtype).clamp(min=1) - 1
        fresh = layers[:, self._layer, None].clone().eq_(self._value)  # many times faster than a mask
        return torch.cat([layers, faded.maximum(fresh * self._steps)], 1)


class FrameStacker(Remembering):
    def __init__(self, entry: Image | Layers | Vector, frames: int) -> None:
        super().__init__()
        self._axis = 3 if isinstance(entry, Image) else 1
        self.history = frames - 1
        self._frame_size = entry.shape[self._axis - 1]
        if isinstance(entry, Image):
            self.entry = replace(entry, channels=entry.channels * frames)
        elif isinstance(entry, Layers):
            self.entry = replace(entry, features=entry.features * frames)
        else:
            self.entry = Vector(entry.size * frames, entry.features * frames)

    def forward(self, frame: Tensor, stack: Tensor) -> Tensor:
        kept = stack.narrow(self._axis, self._frame_size, stack.shape[self._axis] - self._frame_size)
        return torch.cat([kept.to(frame.dtype), frame], self._axis)


class Preprocessor(nn.Module):
    """All the transforms of all the entries. `spec` describes what comes out."""

    def __init__(self, observation_spec: ObservationSpec, settings: PreprocessSettings) -> None:
        super().__init__()
        for name in settings.entries:
            if name not in observation_spec:
                raise InputError(f"preprocess.entries: {unknown_name('entry', name, observation_spec)}")
        self.spec = dict(observation_spec)
        self.transforms = nn.ModuleList()
        self._entry_names: list[str] = []
        self._shrinks: list[bool] = []
        for name, entry in observation_spec.items():
            if name in settings.entries:
                setting, steps = "entries", settings.entries[name]
            elif isinstance(entry, Image):
                setting, steps = "images", settings.images
            else:
                setting, steps = "vectors", settings.vectors if _is_plain_vector(entry) else ()
            shrinks = True
            for step in steps:
                shrinks = shrinks and isinstance(step, Grayscale | Resize)
                try:
                    transform = step.build(self.spec[name])
                except InputError as error:
                    raise InputError(f"preprocess.{setting}: for {name!r}, {error}") from None
                self.spec[name] = transform.entry
                self.transforms.append(transform)
                self._entry_names.append(name)
                self._shrinks.append(shrinks)

    def memory_shapes(self) -> dict[str, tuple[int, ...]]:
        kept = {index: each for index, each in enumerate(self.transforms) if isinstance(each, Remembering)}
        return {f"frames{index}": transform.entry.shape for index, transform in kept.items()}

    @property
    def history(self) -> int:
        """The most steps back that an entry reaches."""
        reaches = dict.fromkeys(self.spec, 0)
        for name, transform in zip(self._entry_names, self.transforms, strict=True):
            reaches[name] += transform.history if isinstance(transform, Remembering) else 0
        return max(reaches.values(), default=0)

    def shrink(self, observation: dict[str, Tensor]) -> dict[str, Tensor]:
        """Take only the first steps of each image, which make it grey or small and depend on nothing else."""
        observation = dict(observation)
        for name, transform, shrinks in zip(self._entry_names, self.transforms, self._shrinks, strict=True):
            if shrinks and name in observation:
                observation[name] = transform(observation[name])
        return observation

    def forward(
        self,
        observation: dict[str, Tensor],
        memory: dict[str, Tensor],
        learn: bool = False,
        shrunk: bool = False,
    ) -> tuple[dict[str, Tensor], dict[str, Tensor]]:
        """`shrunk` says that the observation has been through `shrink`."""
        observation, memory = dict(observation), dict(memory)
        for index, (name, transform) in enumerate(zip(self._entry_names, self.transforms, strict=True)):
            if name not in observation:  # an exported graph takes only what the network reads
                continue
            if shrunk and self._shrinks[index]:
                continue
            if learn and isinstance(transform, Standardizer):
                transform.update(observation[name])
            if isinstance(transform, Remembering):
                key = f"frames{index}"
                observation[name] = memory[key] = transform(observation[name], memory[key])
            else:
                observation[name] = transform(observation[name])
        return observation, memory
