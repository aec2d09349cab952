"""Steps of preprocessing that say what an entry's values really are, where its space does not."""

from dataclasses import dataclass, replace
from typing import Annotated

import torch
from torch import Tensor

from gameagents.devices import constant
from gameagents.errors import InputError
from gameagents.limits import Range
from gameagents.policy.preprocessing import Step, Transform
from gameagents.specs import Entry, Feature, Layers, Vector


@dataclass(frozen=True, kw_only=True)
class Rescale(Step):
    """Gives (value - centre) / scale, with one of each for every number of a vector, or for every layer."""

    centre: tuple[float, ...]
    scale: tuple[Annotated[float, Range(0, open_low=True)], ...]

    def build(self, entry: Entry) -> Transform:
        if not isinstance(entry, Vector | Layers) or any(feature.categorical for feature in entry.features):
            raise InputError("@rescale() needs a vector or layers of scalars")
        if not len(self.centre) == len(self.scale) == entry.shape[0]:
            raise InputError(f"rescale.centre and rescale.scale need {entry.shape[0]} numbers each")
        return _Rescaler(entry, self)


@dataclass(frozen=True, kw_only=True)
class Categories(Step):
    """Reads layers or numbers as codes from 0 to below `count`. Other values count as the nearest code."""

    count: Annotated[int, Range(2, 256)]

    def build(self, entry: Entry) -> Transform:
        if not isinstance(entry, Layers | Vector):
            raise InputError("@categories() needs layers or a vector")
        return _Categorizer(entry, self.count)


class _Rescaler(Transform):
    def __init__(self, entry: Vector | Layers, settings: Rescale) -> None:
        super().__init__()
        self.entry = replace(entry, features=tuple(Feature(feature.name) for feature in entry.features))
        shape = -1, *[1] * (len(entry.shape) - 1)
        self.centre, self.scale = (constant(torch.tensor(v).view(shape)) for v in vars(settings).values())

    def forward(self, values: Tensor) -> Tensor:
        return ((values - self.centre) / self.scale).float()


class _Categorizer(Transform):
    def __init__(self, entry: Layers | Vector, count: int) -> None:
        super().__init__()
        names = [feature.name for feature in entry.features] or map(str, range(entry.shape[0]))
        features = (Feature(name, count, categorical=True) for name in names)
        self.entry, self._highest = replace(entry, features=tuple(features)), count - 1

    def forward(self, layers: Tensor) -> Tensor:
        return layers.clamp(0, self._highest)
