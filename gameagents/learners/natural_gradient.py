"""Natural gradients without the Fisher matrix itself. Vectors hold all the weights, one after another."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from gameagents.learners.optimization import flattened

Product = Callable[[Tensor], Tensor]
"""Multiplies a vector by a matrix."""

_SOLVED = 1e-10  # the squared residual, as a share of the first


def flat_gradient(scalar: Tensor, weights: Sequence[Tensor], **options: Any) -> Tensor:
    return flattened(torch.autograd.grad(scalar, weights, materialize_grads=True, **options))


def fisher_product(kl: Tensor, weights: Sequence[Tensor]) -> Product:
    """`kl` is the divergence from a fixed copy of the same policy, whose Hessian is the Fisher matrix."""
    slope = flat_gradient(kl, weights, create_graph=True)
    return lambda vector: flat_gradient(slope @ vector, weights, retain_graph=True)


def conjugate_gradients(product: Product, target: Tensor, iterations: int) -> Tensor:
    """Approach the x with product(x) = target, for a symmetric matrix with no negative eigenvalue.

    After any number of iterations, x @ product(x) = x @ target.
    """
    solution, residual, direction = torch.zeros_like(target), target, target
    error = first_error = residual @ residual
    for _ in range(iterations):
        image = product(direction)
        curvature = direction @ image
        if not curvature > 0:
            break
        solution = solution + error / curvature * direction
        residual = residual - error / curvature * image
        error, previous = residual @ residual, error
        if error <= _SOLVED * first_error:
            break
        direction = residual + error / previous * direction
    return solution
