"""K-FAC: a running estimate of the Fisher matrix, with a block for each layer that is cheap to invert.

A layer's block is the Kronecker product of the second moments of its inputs and of the gradients at its
outputs (Martens and Grosse 2015). Where a layer is applied at many places of a sample, such as pixels or
units, the places count as independent (Grosse and Martens 2016). All other weights get the diagonal.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from gameagents.learners.base import NotFinite

Layer = nn.Linear | nn.Conv1d | nn.Conv2d
_MAX_PLACES = 8192  # of one pass through a layer; a random choice stands in for more
_TINY = 1e-12


class _Factor:
    """A sum of outer products, and its eigenvectors as of the last `refresh`.

    One that is too large to hold is replaced by a diagonal that bounds it from above (Gershgorin). The
    plain diagonal would allow steps that are far too long, as inputs after a ReLU are all correlated.
    """

    def __init__(self, size: int, max_size: int, device: torch.device) -> None:
        self._is_full = size <= max_size
        self.total = torch.zeros((size, size) if self._is_full else size, device=device)
        self.values = torch.zeros(size, device=device)
        self.basis = torch.eye(size if self._is_full else 0, device=device)

    def add(self, rows: Tensor, weight: float) -> None:
        if self._is_full:
            self.total.addmm_(rows.T, rows, alpha=weight)
        else:
            sizes = rows.abs()
            self.total.addmv_(sizes.T, sizes.sum(1), alpha=weight)

    def refresh(self, count: Tensor) -> None:
        values = mean = self.total / count.clamp(min=_TINY)
        if not mean.isfinite().all():
            raise NotFinite("K-FAC's statistics are not finite")
        if self._is_full:
            # In float32, LAPACK may not converge where inputs that are always 0 repeat an eigenvalue.
            values, basis = torch.linalg.eigh(mean.double())
            self.basis.copy_(basis)
        self.values.copy_(values.clamp(min=0))

    def into_basis(self, rows: Tensor) -> Tensor:
        return rows @ self.basis if self._is_full else rows

    def out_of_basis(self, rows: Tensor) -> Tensor:
        return rows @ self.basis.T if self._is_full else rows


class _Block:
    """A layer's weights as one matrix [output, input]. The bias is the weight of an input that is 1."""

    def __init__(self, layer: Layer, with_bias: bool, max_size: int) -> None:
        self._layer, self._with_bias = layer, with_bias
        self.weights: list[Any] = [layer.weight, layer.bias] if with_bias else [layer.weight]
        weight = layer.weight
        self.inputs = _Factor(weight.shape[1:].numel() + with_bias, max_size, weight.device)
        self.outputs = _Factor(len(weight), max_size, weight.device)
        self.places = torch.zeros((), device=weight.device)

    def add(self, inputs: Tensor, slopes: Tensor) -> None:
        if isinstance(self._layer, nn.Linear):
            inputs, slopes = torch.atleast_2d(inputs, slopes)
        else:
            inputs, slopes = _windows(self._layer, inputs), slopes.movedim(1, -1)
        # Padding, void steps and unused heads have no gradient, and their inputs must not count either.
        places = slopes.any(-1).nonzero()
        count = len(places)
        if count == 0:
            return
        if count > _MAX_PLACES:
            places = places[torch.randint(count, (_MAX_PLACES,), device=places.device)]
        rows = inputs[places.unbind(1)].flatten(1).float()
        self.inputs.add(functional.pad(rows, (0, int(self._with_bias)), value=1.0), count / len(places))
        self.outputs.add(slopes[places.unbind(1)].float(), count / len(places))
        self.places += count

    def solve(self, damping: float) -> list[Tensor]:
        parts = [weight.grad.reshape(len(weight), -1) for weight in self.weights]
        rotated = self.outputs.into_basis(self.inputs.into_basis(torch.cat(parts, 1)).T)
        rotated = rotated / (torch.outer(self.inputs.values, self.outputs.values) + damping)
        solved = self.inputs.out_of_basis(self.outputs.out_of_basis(rotated).T)
        parts = list(solved.split([part.shape[1] for part in parts], 1))
        return [part.reshape(weight.shape) for part, weight in zip(parts, self.weights, strict=True)]


def _windows(layer: nn.Conv1d | nn.Conv2d, maps: Tensor) -> Tensor:
    """What the kernel covers at each place, as a view [batch, *place, channel, *kernel]."""
    spans = [dilation * (side - 1) for side, dilation in zip(layer.kernel_size, layer.dilation, strict=True)]
    if isinstance(layer.padding, str):
        totals = spans if layer.padding == "same" else [0] * len(spans)
    else:
        totals = [2 * rim for rim in layer.padding]
    rims = [rim for total in reversed(totals) for rim in (total // 2, total - total // 2)]
    maps = functional.pad(maps, rims, "constant" if layer.padding_mode == "zeros" else layer.padding_mode)
    for axis, (span, stride, dilation) in enumerate(zip(spans, layer.stride, layer.dilation, strict=True), 2):
        maps = maps.unfold(axis, span + 1, stride)[..., ::dilation]
    return maps.movedim(1, 1 + len(spans))


@contextmanager
def _intercepting(layers: Iterable[Layer], change: Callable[[Any, Tensor, Tensor], Tensor]) -> Iterator[None]:
    """`change` takes a layer, its input and its output, and gives the output to use instead."""

    def hook(layer: nn.Module, arguments: Any, keywords: Any, output: Tensor) -> Tensor:
        return change(layer, (*arguments, *keywords.values())[0], output)

    with ExitStack() as hooks:
        for layer in layers:
            hooks.enter_context(layer.register_forward_hook(hook, with_kwargs=True))
        yield


def _find_blocks(network: nn.Module, trial: Callable[[], Tensor], max_size: int) -> dict[nn.Module, _Block]:
    """A block sees only calls of its layer, so it may hold only weights that act in no other way.

    With the graph cut at the layers, those are the weights that no gradient reaches.
    """
    layers = [m for m in network.modules() if isinstance(m, Layer) and getattr(m, "groups", 1) == 1]
    called, ends = set(), []

    def cut(layer: Layer, inputs: Tensor, output: Tensor) -> Tensor:
        called.add(layer)
        ends.append(inputs.sum())
        return output.detach()

    with _intercepting(layers, cut):
        total = trial().sum()
    total = sum(ends, total)
    weights = [weight for weight in network.parameters() if weight.requires_grad]
    enclosed: set[Tensor | None] = set(weights)
    if total.requires_grad:
        slopes = torch.autograd.grad(total, weights, allow_unused=True)
        enclosed = {weight for weight, slope in zip(weights, slopes, strict=True) if slope is None}
    chosen = [layer for layer in layers if layer in called and layer.weight in enclosed]
    return {layer: _Block(layer, layer.bias in enclosed, max_size) for layer in chosen}


class KFAC:
    def __init__(self, network: nn.Module, trial: Callable[[], Tensor], max_factor_size: int) -> None:
        """`trial` runs the network on any input, and gives a tensor that depends on all its outputs."""
        self._blocks = _find_blocks(network, trial, max_factor_size)
        covered = {weight for block in self._blocks.values() for weight in block.weights}
        others = [weight for weight in network.parameters() if weight.requires_grad and weight not in covered]
        self._diagonals: dict[Any, Tensor] = {weight: torch.zeros_like(weight) for weight in others}
        self._samples = torch.zeros((), device=next(network.parameters()).device)
        self._calls: list[tuple[_Block, Tensor, Tensor]] = []
        factors = [factor for block in self._blocks.values() for factor in (block.inputs, block.outputs)]
        self._sums = [self._samples, *self._diagonals.values(), *(factor.total for factor in factors)]
        self._sums += [block.places for block in self._blocks.values()]
        self.state = [*self._sums, *(part for factor in factors for part in (factor.values, factor.basis))]
        """All that changes. It changes in place."""

    @contextmanager
    def recording(self, decay: float) -> Iterator[None]:
        """Fade the statistics by `decay`. Within this, follow each pass of the network by `observe`."""

        def probed(layer: Layer, inputs: Tensor, output: Tensor) -> Tensor:
            # A hook on the output itself would be lost where it is a view that a ReLU changes in place.
            probe = output.new_zeros(()).expand_as(output).requires_grad_()
            self._calls.append((self._blocks[layer], inputs.detach(), probe))
            return output + probe

        for total in self._sums:
            total.mul_(decay)
        with _intercepting(self._blocks, probed):  # type: ignore[arg-type]
            yield

    def observe(self, log_likelihood: Tensor, weight: Tensor) -> None:
        """Both are [sample]. The outcomes must be draws from the network. A weight is 1, or 0 to skip."""
        calls, self._calls = self._calls, []
        sources = [*(probe for _, _, probe in calls), *self._diagonals]
        slopes = torch.autograd.grad(log_likelihood, sources, weight, retain_graph=True, allow_unused=True)
        for (block, inputs, probe), slope in zip(calls, slopes, strict=False):
            probe.requires_grad_(False)
            if slope is not None:
                block.add(inputs, slope)
        # The samples' gradients have mean 0 and no correlation, so the square of their sum is on average
        # the sum of their squares.
        for diagonal, slope in zip(self._diagonals.values(), slopes[len(calls) :], strict=True):
            if slope is not None:
                diagonal.addcmul_(slope, slope)
        self._samples += weight.sum()

    def refresh(self) -> None:
        """Factorise the layers' statistics anew, which is the costly part."""
        for block in self._blocks.values():
            block.inputs.refresh(block.places)
            block.outputs.refresh(self._samples)

    def solve(self, damping: float) -> dict[Tensor, Tensor]:
        """By weight, its part of (F + damping * I)^-1 g, where g is in the weights' `grad`."""
        solution: dict[Tensor, Tensor] = {
            weight: weight.grad / (diagonal / self._samples.clamp(min=_TINY) + damping)
            for weight, diagonal in self._diagonals.items()
        }
        for block in self._blocks.values():
            solution.update(zip(block.weights, block.solve(damping), strict=True))
        return solution
