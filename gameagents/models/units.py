"""A model over a set of entities, which points at them."""

import math
from collections.abc import Mapping
from typing import Annotated

import torch
from torch import Tensor, nn

from gameagents.errors import InputError
from gameagents.limits import Range, Width
from gameagents.models.encoding import FeatureEncoder
from gameagents.models.features import Features
from gameagents.models.fully_conv import Blocks, Channels, FullyConv, Reach, Stride, VectorInputs
from gameagents.models.layers import dense, initialized, runs_compiled
from gameagents.specs import ActionSpec, Entities, ObservationSpec, Point, Vector

_NOWHERE = -1e4
_GEOMETRY = 9


class Geometry(nn.Module):
    """Where each unit is, seen from the own units in focus and from the other own units."""

    def __init__(self, entry: Entities, side: int, focus: str) -> None:
        super().__init__()
        names = [feature.name for feature in entry.features]
        self.x, self.y = map(names.index, entry.position)
        self._owner = names.index(entry.owner) if entry.owner else None
        self._own_value = entry.own_value
        self._focus = names.index(focus) if focus in names else None
        self._scale = 4 / side

    def forward(self, columns: Tensor) -> Tensor:
        """[batch, column, unit] gives [batch, _GEOMETRY, unit]."""
        own = columns[:, 0] != 0 if self._owner is None else columns[:, self._owner] == self._own_value
        focused = own if self._focus is None else own & (columns[:, self._focus] != 0)
        groups = torch.stack([focused, own & ~focused], 1).float()
        places = torch.stack([columns[:, self.x], columns[:, self.y]], 1) * self._scale
        sizes = groups.sum(2, keepdim=True)
        centres = (groups[:, :, None] * places[:, None]).sum(3) / sizes.clamp(min=1)
        exists = sizes.clamp(max=1)
        offsets = (places[:, None] - centres[..., None]) * exists[..., None]
        distances = offsets.square().sum(2).sqrt()
        nearness = (-2 * distances).exp() * 2 * exists
        return torch.cat([offsets.flatten(1, 2), distances, nearness, own[:, None].float()], 1)


class UnitModel(nn.Module):
    """Each unit gets a score, which raises the logit of the pixel under it. Other pixels stay possible.

    `focus` names the column that marks the units which will carry out the action, if there is one.
    """

    def __init__(
        self,
        observation_spec: ObservationSpec,
        action_spec: ActionSpec,
        *,
        width: Width = 32,
        hidden: Width = 64,
        attention_layers: Annotated[int, Range(0, 16)] = 0,
        focus: str = "is_selected",
    ) -> None:
        super().__init__()
        sets = {name: e for name, e in observation_spec.items() if isinstance(e, Entities) and e.position}
        if not sets:
            raise InputError("run.model: units needs a set of entities with positions, which this game lacks")
        self._name, entry = next(iter(sets.items()))
        vectors = {name: item for name, item in observation_spec.items() if isinstance(item, Vector)}
        self.entries = [self._name, *vectors]
        grid = action_spec.heads.get(entry.point_head or "")
        self._grid = grid if isinstance(grid, Point) else None
        points = {name: (h.over, h.size) for name, h in action_spec.heads.items() if isinstance(h, Point)}
        self._pointers = [name for name in points if points[name] == points.get(entry.point_head or "")]
        side = max(feature.scale for feature in entry.features if feature.name in entry.position)
        side = max(self._grid.width, self._grid.height) if self._grid else int(side)
        self.geometry = Geometry(entry, side, focus)
        self.encoder = FeatureEncoder(entry.features, blank_zero=True)
        self.vectors = VectorInputs(vectors)
        self.embed = dense(self.encoder.size + _GEOMETRY, [width, width])
        self.attention = nn.ModuleList(_Attention(width) for _ in range(attention_layers))
        self.dense = dense(2 * width + self.vectors.size, [hidden])
        if self._grid is not None:
            self.key = initialized(nn.Linear(width, width), 1.0)
            self.query = initialized(nn.Linear(hidden, width), 0.5)
            self.score = initialized(nn.Linear(width, len(self._pointers)), 0.1)
            # At first, a lone unit is as likely as all the open ground together.
            nn.init.constant_(self.score.bias, math.log(self._grid.size))

    def forward(self, observation: Mapping[str, Tensor]) -> Features:
        units = observation[self._name]
        if runs_compiled(units):  # Rows that are padding in every game cost time.
            units = units[:, : max(units[:, :, 0].any(0).nonzero().flatten().tolist(), default=0) + 1]
        columns = units.transpose(1, 2).contiguous().float()
        present = (columns[:, 0] != 0).unsqueeze(2)
        inputs = torch.cat([self.encoder(columns), self.geometry(columns)], 1).transpose(1, 2)
        embedded = self.embed(inputs.contiguous())
        for layer in self.attention:
            embedded = layer(embedded, present)
        kept = embedded * present
        pooled = [kept.sum(1) / present.sum(1).clamp(min=1), kept.max(1).values]
        vector = self.dense(torch.cat([*pooled, *self.vectors(observation)], 1))
        if self._grid is None:
            return Features(vector)

        scores = self.score((self.key(embedded) + self.query(vector)[:, None]).relu_()).float()
        x, y, grid = columns[:, self.geometry.x], columns[:, self.geometry.y], self._grid
        row, column = y.floor().clamp(0, grid.height - 1), x.floor().clamp(0, grid.width - 1)
        pixels = (row * grid.width + column).long()
        # Units on one pixel share it, or a crowd would be certain to be chosen.
        crowds = scores.new_zeros(pixels.shape[0], grid.size).scatter_add_(1, pixels, present[..., 0].float())
        scores = scores * (present / crowds.gather(1, pixels).clamp(min=1).unsqueeze(2))
        logits = {
            name: torch.zeros_like(crowds).scatter_add_(1, pixels, scores[..., index])
            for index, name in enumerate(self._pointers)
        }
        return Features(vector, logits=logits)


class _Attention(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.project = initialized(nn.Linear(width, 3 * width), 0.7)

    def forward(self, units: Tensor, present: Tensor) -> Tensor:
        query, key, value = self.project(units).chunk(3, 2)
        scores = query @ key.transpose(1, 2) / math.sqrt(key.shape[2])
        weights = torch.where(present.transpose(1, 2), scores, _NOWHERE)
        return torch.relu(units + weights.softmax(2) @ value)


class UnitsBesideFullyConv(nn.Module):
    """Both models at once: their vectors are joined, and their logits add up."""

    def __init__(
        self,
        observation_spec: ObservationSpec,
        action_spec: ActionSpec,
        *,
        width: Width = 32,
        hidden: Width = 64,
        attention_layers: Annotated[int, Range(0, 16)] = 0,
        focus: str = "is_selected",
        stride: Stride = 4,
        channels: Channels = 16,
        blocks: Blocks = 2,
        detail: Reach | None = 2,
    ) -> None:
        super().__init__()
        specs = observation_spec, action_spec
        self.units = UnitModel(
            *specs, width=width, hidden=hidden, attention_layers=attention_layers, focus=focus
        )
        self.layers = FullyConv(
            *specs, stride=stride, channels=channels, blocks=blocks, hidden=hidden, detail=detail
        )
        self.entries = list(dict.fromkeys([*self.units.entries, *self.layers.entries]))

    def forward(self, observation: Mapping[str, Tensor]) -> Features:
        units, layers = self.units(observation), self.layers(observation)
        logits = {**units.logits, **layers.logits}
        logits |= {
            name: own + layers.logits[name] for name, own in units.logits.items() if name in layers.logits
        }
        return Features(torch.cat([units.vector, layers.vector], 1), layers.maps, logits)
