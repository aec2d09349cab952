"""Turns the raw values of features into numbers that a network can learn from."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from gameagents.devices import constant
from gameagents.specs import Entities, Entry, Feature, Image, Layers, Tokens


class FeatureEncoder(nn.Module):
    """Maps [batch, feature, ...] to floats [batch, size, ...]: scalars scaled, categories embedded.

    Up to `max_one_hot` categories are one-hot, which the next linear layer turns into an embedding;
    more are looked up in a table of `embedding_size` columns. With `blank_zero`, category 0 becomes
    all zeros, which suits layers that are mostly empty.
    """

    def __init__(
        self,
        features: Sequence[Feature],
        *,
        max_one_hot: int = 20,
        embedding_size: int = 4,
        blank_zero: bool = False,
    ) -> None:
        super().__init__()
        scalars = {index: feature for index, feature in enumerate(features) if not feature.categorical}
        counts = {index: int(feature.scale) for index, feature in enumerate(features) if feature.categorical}
        few = {index: count for index, count in counts.items() if count <= max_one_hot}
        hot = [(i, value) for i, count in few.items() for value in range(blank_zero and count > 1, count)]
        self._embedded = [index for index, count in counts.items() if count > max_one_hot]
        padding = 0 if blank_zero else None
        self.tables = nn.ModuleList(nn.Embedding(counts[i], embedding_size, padding) for i in self._embedded)
        self._any_logarithmic = any(feature.logarithmic for feature in scalars.values())
        self._is_plain = not counts and not self._any_logarithmic
        self.size = len(scalars) + len(hot) + embedding_size * len(self._embedded)
        factors = [1 / (math.log1p(f.scale) if f.logarithmic else f.scale) for f in scalars.values()]
        self.scalar_columns = constant(list(scalars), torch.int64)
        self.scalar_factors = constant(factors, torch.float32)
        self.is_logarithmic = constant([feature.logarithmic for feature in scalars.values()], torch.bool)
        self.hot_columns = constant([index for index, _ in hot], torch.int64)
        self.hot_values = constant([value for _, value in hot], torch.float32)

    def forward(self, values: Tensor) -> Tensor:
        if self._is_plain and values.ndim == 2:
            return values * self.scalar_factors
        per_feature = (-1, *[1] * (values.ndim - 2))
        parts = []
        if len(self.scalar_columns):
            scalars = values.index_select(1, self.scalar_columns).float()
            if self._any_logarithmic:
                logarithms = scalars.sign() * scalars.abs().log1p()
                scalars = torch.where(self.is_logarithmic.view(per_feature), logarithms, scalars)
            parts.append(scalars * self.scalar_factors.view(per_feature))
        if len(self.hot_columns):
            # torch picks single numbers quickly only if they are floats, but whole planes in any type.
            categories = (values.float() if values.ndim == 2 else values).index_select(1, self.hot_columns)
            parts.append(categories.float().eq_(self.hot_values.view(per_feature)))
        for index, table in zip(self._embedded, self.tables, strict=True):
            # A later build of a game may have ids past the table. They share its last row.
            ids = values[:, index].long().clamp(0, len(table.weight) - 1)  # type: ignore[arg-type]
            parts.append(table(ids).movedim(-1, 1))
        return parts[0] if len(parts) == 1 else torch.cat(parts, 1)


class EntryEncoder(nn.Module):
    """Encodes any entry to [batch, size, ...]: the rest are rows and columns, entities, or tokens."""

    def __init__(self, entry: Entry, **options: Any) -> None:
        super().__init__()
        self._entry = entry
        features = getattr(entry, "features", ())
        if isinstance(entry, Tokens):
            features = (Feature("token", entry.vocabulary, categorical=True),)
        self.features = FeatureEncoder(features, **options) if features else None
        self.size: int = entry.shape[-1] if self.features is None else self.features.size
        places = 1
        if isinstance(entry, Layers | Image):
            places = entry.height * entry.width
        elif isinstance(entry, Entities | Tokens):
            places = entry.shape[0]
        self.flat_size = self.size * places

    def forward(self, values: Tensor) -> Tensor:
        if isinstance(self._entry, Image):
            return values.permute(0, 3, 1, 2).float() / 255
        if isinstance(self._entry, Tokens):
            values = values.unsqueeze(1)
        elif isinstance(self._entry, Entities):
            values = values.transpose(1, 2)
        return values.float() if self.features is None else self.features(values)
