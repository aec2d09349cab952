"""What a model may give a rollout to store in place of one of its inputs."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Self

from torch import Tensor


class Packed(ABC):
    """A compact batch of one observation entry. It has those methods of a tensor that rollouts need."""

    @property
    @abstractmethod
    def nbytes(self) -> int: ...

    @classmethod
    @abstractmethod
    def stack(cls, batches: Sequence[Self]) -> Self: ...

    @abstractmethod
    def flatten(self, start_dim: int, end_dim: int) -> Self: ...

    @abstractmethod
    def __getitem__(self, rows: Tensor) -> Self: ...
