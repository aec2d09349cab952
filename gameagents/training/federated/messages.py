"""Turns weights into the bytes that a server and its clients send each other, and back."""

import zlib
from collections.abc import Collection

import numpy as np

from gameagents.envs.interface import Arrays


def quantize(values: np.ndarray, levels: int, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Round [bucket, value] without bias to multiples of each bucket's norm / levels (Alistarh et al. 2017).

    Gives the norms, [bucket, 1], and the signed multiples.
    """
    norms = np.linalg.norm(values.astype(np.float64), axis=1, keepdims=True).astype(np.float32)
    exact = np.minimum(levels * (np.abs(values) / np.where(norms > 0, norms, 1).astype(np.float64)), levels)
    rounded = np.floor(exact + random.random(values.shape))
    return norms, (np.sign(values) * rounded).astype(np.int8)


def dequantize(norms: np.ndarray, multiples: np.ndarray, levels: int) -> np.ndarray:
    return norms * multiples / np.float32(levels)


class Codec:
    """Both ends know the names and shapes, so a message holds only numbers."""

    def __init__(
        self, weights: Arrays, learnt: Collection[str], levels: int | None, bucket_size: int
    ) -> None:
        """Only the `learnt` weights are quantised. The others are statistics, such as a variance."""
        self._layout = {name: (array.shape, array.dtype) for name, array in weights.items()}
        self._levels = levels
        self._learnt = [name for name in weights if name in learnt]
        self._exact = [name for name in weights if name not in learnt]
        self._count = sum(weights[name].size for name in self._learnt)
        self._bucket_size = min(bucket_size, max(self._count, 1))
        self._buckets = -(-self._count // self._bucket_size)
        self.whole_bytes = sum(array.nbytes for array in weights.values())

    def whole(self, weights: Arrays) -> bytes:
        return b"".join(weights[name].tobytes() for name in self._layout)

    def from_whole(self, message: bytes) -> Arrays:
        return self._read(message, list(self._layout))[0]

    def change(self, before: Arrays, after: Arrays, random: np.random.Generator) -> bytes:
        """Unquantised, a difference is as long as the weights themselves, and they need no rounding."""
        if self._levels is None:
            return self.whole(after)
        difference = np.zeros(self._buckets * self._bucket_size, np.float32)
        difference[: self._count] = np.concatenate([(after[n] - before[n]).ravel() for n in self._learnt])
        norms, multiples = quantize(difference.reshape(self._buckets, -1), self._levels, random)
        # The multiples are mostly small and do not repeat, which suits a plain Huffman code.
        packer = zlib.compressobj(strategy=zlib.Z_HUFFMAN_ONLY)
        exact = b"".join(after[name].tobytes() for name in self._exact)
        return exact + norms.tobytes() + packer.compress(multiples.tobytes()) + packer.flush()

    def changed(self, before: Arrays, message: bytes) -> Arrays:
        if self._levels is None:
            return self.from_whole(message)
        after, offset = self._read(message, self._exact)
        norms = np.frombuffer(message, np.float32, self._buckets, offset)
        multiples = np.frombuffer(zlib.decompress(message[offset + norms.nbytes :]), np.int8)
        difference = dequantize(norms[:, None], multiples.reshape(self._buckets, -1), self._levels).ravel()
        for name in self._learnt:
            own, difference = np.split(difference, [before[name].size])
            after[name] = before[name] + own.reshape(before[name].shape)
        return after

    def _read(self, message: bytes, names: list[str]) -> tuple[Arrays, int]:
        arrays, offset = {}, 0
        for name in names:
            shape, dtype = self._layout[name]
            arrays[name] = np.frombuffer(message, dtype, int(np.prod(shape)), offset).reshape(shape)
            offset += arrays[name].nbytes
        return arrays, offset
