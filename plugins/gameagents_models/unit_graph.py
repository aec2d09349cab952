"""A graph network over entities, which points at one of them or in a direction."""

from collections.abc import Mapping
from functools import partial
from itertools import combinations
from typing import Annotated

import numpy as np
import torch
from torch import Tensor, nn

from gameagents.errors import InputError, unknown_name
from gameagents.limits import Count, Positive, Range, Width
from gameagents.models import Features, VectorInputs, dense, initialized, runs_compiled
from gameagents.specs import ActionSpec, Entities, ObservationSpec, Point, Vector
from gameagents_models.graph import GEOMETRY, GROUPS, NO_COLUMN, RELATIONS, Graph, Layout, PaddedGraph
from gameagents_models.packed_graph import PackedGraph
from gameagents_models.places import Places
from gameagents_models.pointing import Query, heads_on, ring

_MESSAGE = 8


class UnitGraph(nn.Module):
    """docs/models.md explains the settings."""

    def __init__(
        self,
        observation_spec: ObservationSpec,
        action_spec: ActionSpec,
        *,
        width: Width = 32,
        hidden: tuple[Width, ...] = (64,),
        kinds: tuple[int, ...] = (),
        targets: tuple[int, ...] = (),
        columns: tuple[str, ...] | None = None,
        focus: str = "is_selected",
        directions: Annotated[int, Range(0, 64)] = 8,
        stride: Positive = 0.2,
        reach: Positive = 0.25,
        berth: Positive = 0.07,
        ground_choices: Count = 1,
    ) -> None:
        super().__init__()
        self._name, entry, self._grid = _pointed_set(observation_spec, action_spec)
        vectors = {name: item for name, item in observation_spec.items() if isinstance(item, Vector)}
        self.entries, self._ground_choices = [self._name, *vectors], ground_choices
        names, read = [feature.name for feature in entry.features], _scalar_columns(entry, columns)
        side, kinds = max(self._grid.width, self._grid.height), tuple(dict.fromkeys(kinds))
        self._layout = Layout(
            x=names.index(entry.position[0]),
            y=names.index(entry.position[1]),
            owner=names.index(entry.owner) if entry.owner else NO_COLUMN,
            own_value=float(entry.own_value),
            focus=names.index(focus) if focus in names else NO_COLUMN,
            kinds=np.array(kinds, np.float32),
            targets=np.array(targets, np.float32),
            columns=np.array(read, np.int64),
            scales=np.array([entry.features[index].scale for index in read], np.float32),
            logarithmic=np.array([entry.features[index].logarithmic for index in read], bool),
            probes=ring(directions, stride * side).numpy(),
            reach=float(reach * side),
            berth=float(berth * side),
            width=self._grid.width,
            height=self._grid.height,
        )
        self.vectors, self.margins = VectorInputs(vectors), _Margins(vectors)
        self.embed = initialized(nn.Linear(GROUPS + len(kinds) + 2 * len(read) + GEOMETRY, width), 1.0)
        self.speak = initialized(nn.Linear(width, _MESSAGE), 0.5)
        self.update = initialized(nn.Linear(width + RELATIONS * _MESSAGE, width))
        census = (GROUPS + len(kinds)) * (1 + 3 * len(read))
        size = GROUPS * width + census + self.vectors.size + self.margins.size
        self.dense = dense(size, hidden)
        self._pointers = heads_on(self._grid, action_spec)
        self.queries = nn.ModuleList(
            Query(action_spec, name, hidden[-1] if hidden else size, width) for name in self._pointers
        )

    def forward(self, observation: Mapping[str, Tensor]) -> Features:
        entities = observation[self._name]
        graph: Graph = (PackedGraph if runs_compiled(entities) else PaddedGraph)(entities, self._layout)
        first = self.embed(graph.inputs).relu_()
        keys = self.update(torch.cat([first, graph.pass_messages(self.speak(first))], -1)).relu_().float()
        parts = (
            graph.pool(keys),
            _squashed(graph.census),
            *self.vectors(observation),
            *self.margins(observation),
        )
        pointers = {
            name: partial(self._point, query, graph, keys)
            for name, query in zip(self._pointers, self.queries, strict=True)
        }
        return Features(self.dense(torch.cat(parts, 1)), pointers=pointers)

    def _point(
        self, query: nn.Module, graph: Graph, keys: Tensor, vector: Tensor, function: Tensor | None
    ) -> Places:
        wanted, favour = query(vector, function)
        scores = graph.match(keys, wanted) + favour
        return Places(graph.pixels, scores, graph.valid, self._grid.size, self._ground_choices)


class _Margins(nn.Module):
    """The differences between a vector's amounts of one scale.

    A small margin between large amounts, such as the supply that is left, is else hard to see.
    """

    signs: Tensor

    def __init__(self, vectors: Mapping[str, Vector]) -> None:
        super().__init__()
        self._names = [name for name, vector in vectors.items() if vector.features]
        features = [feature for name in self._names for feature in vectors[name].features]
        amounts = {
            index: feature.scale
            for index, feature in enumerate(features)
            if not (feature.categorical or feature.logarithmic or feature.scale == 1)
        }
        pairs = [pair for pair in combinations(amounts, 2) if amounts[pair[0]] == amounts[pair[1]]]
        self.size, signs = len(pairs), torch.zeros(len(features), len(pairs))
        for margin, (left, right) in enumerate(pairs):
            signs[left, margin], signs[right, margin] = 1, -1
        self.register_buffer("signs", signs, persistent=False)

    def forward(self, observation: Mapping[str, Tensor]) -> list[Tensor]:
        if not self.size:
            return []
        return [_squashed(torch.cat([observation[name].float() for name in self._names], 1) @ self.signs)]


def _squashed(amounts: Tensor) -> Tensor:
    return amounts.sign() * amounts.abs().log1p() / 2


def _pointed_set(observation_spec: ObservationSpec, action_spec: ActionSpec) -> tuple[str, Entities, Point]:
    for name, entry in observation_spec.items():
        if isinstance(entry, Entities) and entry.position:
            grid = action_spec.heads.get(entry.point_head or "")
            if isinstance(grid, Point):
                return name, entry, grid
    raise InputError(
        "run.model: unit_graph needs a set of entities with positions, and an action that points at them"
    )


def _scalar_columns(entry: Entities, wanted: tuple[str, ...] | None) -> list[int]:
    scalars = {
        feature.name: index
        for index, feature in enumerate(entry.features)
        if not feature.categorical and feature.name not in entry.position
    }
    for name in wanted or ():
        if name not in scalars:
            raise InputError(f"unit_graph.columns: {unknown_name('scalar column', name, scalars)}")
    return [scalars[name] for name in (scalars if wanted is None else wanted)]
