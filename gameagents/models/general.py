"""Models for any game: each entry gets an encoder, and dense layers join them."""

from collections.abc import Callable, Mapping
from typing import Annotated

import numpy as np
import torch
from torch import Tensor, nn

from gameagents.errors import InputError
from gameagents.limits import Range, Width
from gameagents.models.encoding import EntryEncoder
from gameagents.models.features import Features
from gameagents.models.fully_conv import logarithmic, split_entries
from gameagents.models.layers import (
    Activation,
    channels_last,
    conv,
    dense,
    flatten_map,
    initialized,
    runs_compiled,
)
from gameagents.specs import ActionSpec, Entities, Entry, Image, Layers, ObservationSpec, Point, Tokens

Convolutions = tuple[tuple[Width, Annotated[int, Range(1, 32)], Annotated[int, Range(1, 32)]], ...]
"""Channels, kernel and stride of each layer."""

_NATURE = ((32, 8, 4), (64, 4, 2), (64, 3, 1))  # Mnih et al. 2015
_ATARI_NET = ((16, 8, 4), (32, 4, 2))  # Vinyals et al. 2017, section 4.3
_BOARD = ((32, 3, 1), (32, 3, 1))
_LARGE_BOARD = ((32, 4, 2), (32, 3, 2), (32, 3, 1))
_TINY_BOARD_CELLS = 25
_SMALL_BOARD_CELLS = 400
# A one-hot row of this length costs less than the slower learning of a narrow embedding.
_FLAT_ONE_HOT = 1024


class _Branch(nn.Module):
    """Encodes one entry to [batch, size], or to a map of that many numbers."""

    size: int
    keeps_layout = False
    manner = "flattened"


class _Flat(_Branch):
    def __init__(self, entry: Entry, hidden: tuple[int, ...] = (), activation: Activation = "tanh") -> None:
        super().__init__()
        max_one_hot = _FLAT_ONE_HOT if len(entry.shape) == 1 and not isinstance(entry, Tokens) else 64
        self.encoder = EntryEncoder(entry, max_one_hot=max_one_hot, embedding_size=16)
        self.dense = dense(self.encoder.flat_size, hidden, activation)
        self._is_deep = bool(hidden)
        self.size = hidden[-1] if hidden else self.encoder.flat_size

    def forward(self, values: Tensor) -> Tensor:
        flat = self.encoder(values).flatten(1)
        return self.dense(flat) if self._is_deep else flat


class _Convolved(_Branch):
    manner = "convolved"

    def __init__(self, entry: Layers | Image, layers: Convolutions) -> None:
        super().__init__()
        self.encoder = EntryEncoder(entry, blank_zero=True)
        self.layers = nn.Sequential()
        channels, sides = self.encoder.size, [entry.height, entry.width]
        for after, kernel, stride in layers:
            # Pictures are large enough to lose their rims, as in the papers. Boards are not.
            padding = 0 if isinstance(entry, Image) and min(sides) >= kernel else kernel // 2
            self.layers.extend([conv(channels, after, kernel, stride, padding), nn.ReLU()])
            channels, sides = after, [(side + 2 * padding - kernel) // stride + 1 for side in sides]
        self.size = channels * sides[0] * sides[1]
        self.keeps_layout = sides == [entry.height, entry.width]

    def forward(self, values: Tensor) -> Tensor:
        return self.layers(channels_last(self.encoder(values)))


class _Text(_Branch):
    """Embeds tokens with their places, convolves them, and pools over those that are not padding."""

    manner = "embedded as text"

    def __init__(self, entry: Tokens, size: int = 64) -> None:
        super().__init__()
        self.tokens = nn.Embedding(entry.vocabulary, size, padding_idx=0)
        self.places = nn.Parameter(torch.randn(entry.length, size) * 0.3)
        self.conv = initialized(nn.Conv1d(size, size, 3, padding=1), 1.0)
        self.size = 2 * size

    def forward(self, tokens: Tensor) -> Tensor:
        if not runs_compiled(tokens) or not len(tokens):
            return self._encoded(tokens)
        # A batch tends to repeat a few short instructions, so each is encoded once, without its padding.
        length = int(tokens.any(0).cumsum(0).argmax()) + 1
        rows = tokens[:, :length].contiguous().numpy()
        _, first, places = np.unique(rows.view(f"V{rows[0].nbytes}")[:, 0], True, True)
        return self._encoded(tokens[first, :length]).index_select(0, torch.from_numpy(places))

    def _encoded(self, tokens: Tensor) -> Tensor:
        present = (tokens > 0).unsqueeze(-1)
        embedded = (self.tokens(tokens.long()) + self.places[: tokens.shape[1]]) * present
        return _pooled(torch.relu(self.conv(embedded.transpose(1, 2))).transpose(1, 2), present)


class _Set(_Branch):
    manner = "pooled over its entities"

    def __init__(self, entry: Entities, size: int = 64) -> None:
        super().__init__()
        self.encoder = EntryEncoder(entry)
        self.dense = dense(self.encoder.size, [size, size])
        self.size = 2 * size

    def forward(self, entities: Tensor) -> tuple[Tensor, Tensor]:
        """The whole set, and each of its entities."""
        each = self.dense(self.encoder(entities).transpose(1, 2))
        return _pooled(each, entities[:, :, :1] != 0), each


def _pooled(items: Tensor, present: Tensor) -> Tensor:
    """The mean and the maximum of non-negative [batch, item, size]."""
    items = items * present
    return torch.cat([items.sum(1) / present.sum(1).clamp(min=1), items.amax(1)], 1)


class Mixture(nn.Module):
    def __init__(
        self,
        observation_spec: ObservationSpec,
        branch: Callable[[str, Entry], _Branch],
        hidden: tuple[int, ...],
        activation: Activation,
    ) -> None:
        super().__init__()
        if not observation_spec:
            raise InputError("run.model: the game's observation holds nothing but masks")
        self.entries = list(observation_spec)
        branches = [branch(name, entry) for name, entry in observation_spec.items()]
        self.branches = nn.ModuleList(branches)
        self.dense = dense(sum(branch.size for branch in branches), hidden, activation)
        are_fixed = all(isinstance(each, _Flat) and not list(each.parameters()) for each in branches)
        self.is_dense = bool(hidden) and are_fixed

    def describe(self) -> str:
        manners: dict[str, list[str]] = {}
        for name, branch in zip(self.entries, self.branches, strict=True):
            manners.setdefault(str(branch.manner), []).append(repr(name))
        parts = [f"{', '.join(names) if len(manners) > 1 else 'all'} {way}" for way, names in manners.items()]
        widths = [str(layer.out_features) for layer in self.dense if isinstance(layer, nn.Linear)]
        return ", ".join(parts + [f"then dense layers of {' and '.join(widths)}"] * bool(widths))

    def flatten(self, observation: Mapping[str, Tensor]) -> Tensor:
        """The input of the dense layers, where `is_dense` says that nothing is learnt before them."""
        parts = [branch(observation[name]) for name, branch in zip(self.entries, self.branches, strict=True)]
        return (parts[0] if len(parts) == 1 else torch.cat(parts, 1)).contiguous()

    def forward(self, observation: Mapping[str, Tensor]) -> Features:
        parts, maps = [], {}
        for name, branch in zip(self.entries, self.branches, strict=True):
            part = branch(observation[name])
            if isinstance(branch, _Set):
                part, maps[name] = part
            parts.append(flatten_map(part) if part.ndim == 4 else part)
            if branch.keeps_layout:
                maps[name] = part
        return Features(self.dense(parts[0] if len(parts) == 1 else torch.cat(parts, 1)), maps)


def _usual_layers(entry: Layers | Image) -> Convolutions:
    if isinstance(entry, Image):
        return _NATURE
    return _BOARD if entry.height * entry.width <= _SMALL_BOARD_CELLS else _LARGE_BOARD


def _other_branch(entry: Entry) -> _Branch:
    if isinstance(entry, Tokens):
        return _Text(entry)
    return _Set(entry) if isinstance(entry, Entities) else _Flat(entry)


def mlp(
    observation_spec: ObservationSpec,
    action_spec: ActionSpec,
    *,
    hidden: tuple[Width, ...] = (64, 64),
    activation: Activation = "tanh",
) -> nn.Module:
    """Dense layers over all the entries, flattened."""
    return Mixture(observation_spec, lambda _, entry: _Flat(entry), hidden, activation)


def cnn(
    observation_spec: ObservationSpec,
    action_spec: ActionSpec,
    *,
    layers: Convolutions | None = None,
    hidden: tuple[Width, ...] = (256,),
) -> nn.Module:
    """Convolutions over images and layers. By default they are chosen by the entry's size."""
    spatial, _ = split_entries(observation_spec, "cnn")

    def branch(name: str, entry: Entry) -> _Branch:
        if name not in spatial:
            return _other_branch(entry)
        return _Convolved(spatial[name], layers or _usual_layers(spatial[name]))

    return Mixture(observation_spec, branch, hidden, "relu")


def atari_net(
    observation_spec: ObservationSpec, action_spec: ActionSpec, *, hidden: Width = 256
) -> nn.Module:
    """The baseline of the StarCraft II paper, which chooses x and y independently."""
    spatial, vectors = split_entries(observation_spec, "atari_net")

    def branch(name: str, entry: Entry) -> _Branch:
        entry = logarithmic(entry)
        return _Convolved(entry, _ATARI_NET) if isinstance(entry, Layers | Image) else _Flat(entry, (64,))

    return Mixture({**spatial, **vectors}, branch, (hidden,), "relu")


def text(
    observation_spec: ObservationSpec,
    action_spec: ActionSpec,
    *,
    embedding_size: Width = 64,
    hidden: tuple[Width, ...] = (128,),
) -> nn.Module:
    """Token embeddings for text; other entries are flattened."""
    if not any(isinstance(entry, Tokens) for entry in observation_spec.values()):
        raise InputError("run.model: text needs a Text observation, which this game lacks. Try 'auto'.")

    def branch(name: str, entry: Entry) -> _Branch:
        return _Text(entry, embedding_size) if isinstance(entry, Tokens) else _Flat(entry)

    return Mixture(observation_spec, branch, hidden, "relu")


def auto(
    observation_spec: ObservationSpec,
    action_spec: ActionSpec,
    *,
    hidden: tuple[Width, ...] | None = None,
    activation: Activation | None = None,
    board_layers: Convolutions | None = None,
) -> nn.Module:
    """Chooses each entry's encoder from its spec. `board_layers` suit small boards that no head points at."""
    targets = {head.over for head in action_spec.heads.values() if isinstance(head, Point)}

    def branch(name: str, entry: Entry) -> _Branch:
        if not isinstance(entry, Layers | Image):
            return _other_branch(entry)
        if entry.height * entry.width <= _TINY_BOARD_CELLS and name not in targets:
            return _Flat(entry)
        layers = _usual_layers(entry)
        return _Convolved(
            entry, board_layers if board_layers and layers is _BOARD and name not in targets else layers
        )

    only_vectors = all(len(e.shape) == 1 and not isinstance(e, Tokens) for e in observation_spec.values())
    if hidden is None:
        hidden = (64, 64) if only_vectors else (256,)
    return Mixture(observation_spec, branch, hidden, activation or ("tanh" if only_vectors else "relu"))
