"""Data-parallel learning. For a learner that is alone, it does nothing."""

import torch
from torch import Tensor, nn

from gameagents.learners.optimization import assign, flattened
from gameagents.policy.policy import Tensors
from gameagents.policy.preprocessing import standardizers_in
from gameagents.processes.process_group import ProcessGroup


class AllReduce:
    """Makes the batches of a run's learners count as one. `team` is the `Context`'s."""

    def __init__(self, team: ProcessGroup | None, modules: nn.Module) -> None:
        self._group, self._modules = team, modules
        self._standardizers = standardizers_in(modules)

    def begin(self) -> None:
        """Call it before an update, when all learners have the same weights."""
        if self._group is not None:
            self._modules.zero_grad(set_to_none=False)  # of an update that broke off
            self._common_moments = [standardizer.moments() for standardizer in self._standardizers]

    def total(self, count: int) -> int:
        return count if self._group is None else int(self._group.total(torch.tensor([count])))

    def joined(self, *columns: Tensor) -> tuple[Tensor, ...]:
        """Columns of equal length, each with the rows of all the learners."""
        return columns if self._group is None else self._group.joined(torch.stack(columns, 1)).unbind(1)

    def average(self, gradients: list[Tensor], means: Tensors, weight: Tensor) -> Tensors:
        """Average the gradients in place, and the means, by each learner's sum of its samples' `weight`."""
        if self._group is None:
            return means
        parts = [*gradients, torch.stack(list(means.values())), weight.new_ones(1)]
        sums = self._group.total(torch.cat(parts) * weight.sum())
        *all_reduced, pooled_means, _ = (sums / sums[-1].clamp(min=1)).split([len(part) for part in parts])
        for gradient, average in zip(gradients, all_reduced, strict=True):
            gradient.copy_(average)
        return dict(zip(means, pooled_means.unbind(), strict=True))

    @torch.no_grad()
    def agree(self) -> None:
        """After an update, merge the statistics of observations, and give all the first learner's weights.

        Processors of different kinds round differently, so the same steps could let the weights drift apart.
        """
        if self._group is None:
            return
        for standardizer, common in zip(self._standardizers, self._common_moments, strict=True):
            standardizer.set_moments(common + self._group.total(standardizer.moments() - common))
        weights = list(self._modules.parameters())
        own = flattened(weights)
        assign(weights, self._group.total(own if self._group.rank == 0 else torch.zeros_like(own)))
