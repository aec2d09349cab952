"""Turns the raw values of features into numbers that a network can learn from."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from gameagents.specs import Entry, Feature, Image, Tokens, Vector


class FeatureEncoder(nn.Module):
    """Maps [..., feature] to floats [..., size]: scalars scaled, categories one-hot or embedded.

    Up to `max_one_hot` categories are one-hot, which the next linear layer turns into an embedding;
    more are looked up in a table of `embedding_size` columns. With `blank_zero`, category 0 becomes
    all zeros, which suits layers that are mostly empty.
    """

    scalar_columns: Tensor
    scalar_factors: Tensor
    is_logarithmic: Tensor
    hot_columns: Tensor
    hot_values: Tensor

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
        hot = [
            (index, value)
            for index, count in counts.items()
            if count <= max_one_hot
            for value in range(blank_zero and count > 1, count)
        ]
        self._embedded = [index for index, count in counts.items() if count > max_one_hot]
        self.tables = nn.ModuleList(
            nn.Embedding(counts[index], embedding_size, padding_idx=0 if blank_zero else None)
            for index in self._embedded
        )
        self._any_logarithmic = any(feature.logarithmic for feature in scalars.values())
        self.size = len(scalars) + len(hot) + embedding_size * len(self._embedded)
        factors = [1 / (math.log1p(f.scale) if f.logarithmic else f.scale) for f in scalars.values()]
        for name, values, dtype in [
            ("scalar_columns", list(scalars), torch.int64),
            ("scalar_factors", factors, torch.float32),
            ("is_logarithmic", [feature.logarithmic for feature in scalars.values()], torch.bool),
            ("hot_columns", [index for index, _ in hot], torch.int64),
            ("hot_values", [value for _, value in hot], torch.float32),
        ]:
            self.register_buffer(name, torch.tensor(values, dtype=dtype), persistent=False)

    def forward(self, values: Tensor) -> Tensor:
        flat = values.reshape(-1, values.shape[-1]).float()
        parts = []
        if len(self.scalar_columns):
            scalars = flat.index_select(1, self.scalar_columns)
            if self._any_logarithmic:
                scalars = torch.where(self.is_logarithmic, scalars.sign() * scalars.abs().log1p(), scalars)
            parts.append(scalars * self.scalar_factors)
        if len(self.hot_columns):
            parts.append((flat.index_select(1, self.hot_columns) == self.hot_values).float())
        for index, table in zip(self._embedded, self.tables, strict=True):
            # A later build of a game may have ids past the table. They share its last row.
            parts.append(table(flat[:, index].long().clamp(0, table.num_embeddings - 1)))  # type: ignore[operator]
        encoded = parts[0] if len(parts) == 1 else torch.cat(parts, 1)
        return encoded.reshape(*values.shape[:-1], self.size)


class EntryEncoder(nn.Module):
    """Encodes any entry, with its features last: layers and images give [batch, row, column, size]."""

    def __init__(self, entry: Entry, **options: int) -> None:
        super().__init__()
        self.entry = entry
        features = (
            (Feature("token", entry.vocabulary, categorical=True),)
            if isinstance(entry, Tokens)
            else getattr(entry, "features", ())
        )
        self.features = FeatureEncoder(features, **options) if features else None  # type: ignore[arg-type]
        self.size = entry.shape[-1] if self.features is None else self.features.size

    def forward(self, values: Tensor) -> Tensor:
        if isinstance(self.entry, Image):
            return values.float() / 255
        if self.features is None:
            return values.float()
        if isinstance(self.entry, Tokens):
            values = values.unsqueeze(-1)
        return self.features(values.permute(0, 2, 3, 1) if values.ndim == 4 else values)

    @property
    def flat_size(self) -> int:
        shape = self.entry.shape
        if isinstance(self.entry, Vector):
            return self.size
        if isinstance(self.entry, Tokens):
            return self.size * shape[0]
        return self.size * math.prod(
            shape[:-1] if isinstance(self.entry, Image) or len(shape) == 2 else shape[1:]
        )
