"""Batches of pictures in which each distinct pixel and each distinct patch is held, and embedded, once.

Empty ground, constant layers and things that stand still all repeat, so they cost next to nothing.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from torch import Tensor

from gameagents.models import packing_kernels as kernels
from gameagents.models.sparse_products import SparseMatrix
from gameagents.policy.coarse_to_fine import Tiling


@dataclass(frozen=True)
class PackedLayers:
    """A patch is what one cell of a `Tiling` shows. A colour is what one pixel holds, in all the layers.

    A rollout stores it in place of a tensor, so it has those methods of one that rollouts use.
    """

    grids: np.ndarray
    """[..., cell]: indices of patches."""
    patches: np.ndarray
    """[patch, place]: indices of colours."""
    palette: np.ndarray
    """[colour, layer], as float32."""

    @classmethod
    def of(cls, layers: Tensor, tiling: Tiling) -> Self:
        """`layers` is [batch, layer, row, column], and fills the cells of `tiling` exactly."""
        array = (layers.float() if layers.itemsize > 4 else layers).numpy()
        frames = np.ascontiguousarray(array).reshape(*array.shape[:2], -1).view(f"u{array.itemsize}")
        # What two of three frames show. Only speed depends on it.
        background = np.where(frames[0] == frames[-1], frames[0], frames[len(frames) // 2])
        pixels, values, ends = _changes(frames, background)
        colours, palette = _distinct(np.concatenate([background.T, values], dtype=np.uint32))
        tables = tiling.cell_of.numpy().view(np.uint64), tiling.place_of.numpy().view(np.uint64)
        size = frames.shape[2]
        ground, changed = colours[:size], colours[size:]
        grids, patches = kernels.paint_patches(ground, pixels, changed, ends, *tables, tiling.cells)
        ids, patches = _distinct(patches)
        palette = palette.astype(frames.dtype).view(array.dtype).astype(np.float32)
        return cls(kernels.looked_up(ids, grids), patches, palette)

    @property
    def nbytes(self) -> int:
        return self.grids.nbytes + self.patches.nbytes + self.palette.nbytes

    @classmethod
    def stack(cls, batches: Sequence[Self]) -> Self:
        colours, palette = _distinct(np.concatenate([batch.palette for batch in batches]).view(np.uint32))
        patches = _translated(colours, [(len(batch.palette), batch.patches) for batch in batches])
        ids, distinct = _distinct(np.concatenate(patches))
        grids = _translated(ids, [(len(batch.patches), batch.grids) for batch in batches])
        return cls(np.stack(grids), distinct, palette.view(np.float32))

    def flatten(self, start_dim: int, end_dim: int) -> Self:
        shape = self.grids.shape
        return replace(self, grids=self.grids.reshape(*shape[:start_dim], -1, *shape[end_dim + 1 :]))

    def __getitem__(self, rows: Tensor) -> Self:
        grids, kept = kernels.renumbered(self.grids, rows.contiguous().numpy(), len(self.patches))
        patches, kept = kernels.renumbered(self.patches, kept, len(self.palette))
        return type(self)(grids, patches, self.palette[kept])

    def moments(self, basis: Tensor) -> SparseMatrix:
        """[patch * moment, colour]: the sum of `basis` [place, moment] where the colour lies."""
        colours = len(self.palette)
        return SparseMatrix(colours, *kernels.moment_rows(self.patches, basis.numpy(), colours))

    def averaging(self) -> SparseMatrix:
        """[frame, patch]: the share of the frame's cells that show the patch."""
        return SparseMatrix.of_bags(self.grids, 1 / self.grids.shape[1], len(self.patches))

    def centring(self) -> SparseMatrix:
        """[frame * cell, patch + frame]: takes each cell's patch, less a row for its frame."""
        patches = len(self.patches)
        return SparseMatrix(patches + len(self.grids), *kernels.centring_rows(self.grids, patches))


def _changes(frames: np.ndarray, background: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """As `kernels.list_changes` lists them."""
    count, layers, size = frames.shape
    words, ends = np.zeros(-(-size * frames.itemsize // 8), np.uint64), np.empty(count, np.uint64)
    # Memory that is not written to costs nothing, so there is room for every pixel.
    pixels, values = np.empty(count * size, np.uint32), np.empty((count * size, layers), frames.dtype)
    kernels.list_changes(frames, background, words.view(frames.dtype), words, pixels, values, ends)
    return pixels[: ends[-1]], values[: ends[-1]], ends


def _distinct(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's index among the distinct rows, and those."""
    ids, firsts = kernels.distinct_rows(np.ascontiguousarray(rows))
    return ids, rows.take(firsts, 0)


def _translated(table: np.ndarray, parts: Sequence[tuple[int, np.ndarray]]) -> list[np.ndarray]:
    """Each part is a length, and ids into the next stretch of `table` that has this length."""
    stretches = np.split(table, np.cumsum([length for length, _ in parts[:-1]], dtype=np.int64))
    return [kernels.looked_up(stretch, ids) for stretch, (_, ids) in zip(stretches, parts, strict=True)]
