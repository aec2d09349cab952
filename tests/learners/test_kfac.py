import itertools

import pytest
import torch
from torch import nn
from torch.nn import functional

from gameagents.learners.base import NotFinite
from gameagents.learners.kfac import KFAC
from gameagents.learners.natural_gradient import flat_gradient
from gameagents.learners.optimization import flattened

DAMPING = 0.05


@pytest.fixture(autouse=True)
def seeded():
    with torch.random.fork_rng():
        torch.manual_seed(0)
        yield


def explicit_fisher(log_likelihoods, weights):
    slopes = torch.stack([flat_gradient(each, weights, retain_graph=True) for each in log_likelihoods])
    return slopes.T @ slopes / len(slopes)


def estimate(network, log_likelihoods, weight=None, max_factor_size=100):
    kfac = KFAC(network, log_likelihoods, max_factor_size)
    with kfac.recording(0.9):
        values = log_likelihoods()
        kfac.observe(values, torch.ones_like(values) if weight is None else weight)
    kfac.refresh()
    return kfac


def estimated_fisher(kfac, weights):
    """The matrix that `solve` inverts, without its damping."""
    sizes, columns = [weight.numel() for weight in weights], []
    for unit in torch.eye(sum(sizes)):
        for weight, part in zip(weights, unit.split(sizes), strict=True):
            weight.grad = part.view(weight.shape)
        solution = kfac.solve(DAMPING)
        columns.append(flattened([solution[weight] for weight in weights]))
    return torch.stack(columns).double().inverse().float() - DAMPING * torch.eye(sum(sizes))


def assert_close(first, second):
    torch.testing.assert_close(first, second, atol=2e-3, rtol=2e-3)


def unit_draws(size):
    """Vectors with the mean and covariance of N(0, I), exactly."""
    return torch.cat([torch.eye(size), -torch.eye(size)]) * size**0.5


def test_each_block_of_a_linear_network_is_that_of_the_explicit_fisher_matrix():
    # K-FAC is exact where the gradients at a layer's outputs do not depend on its inputs.
    network = nn.Sequential(nn.Linear(3, 4), nn.Linear(4, 2))
    inputs, noise = torch.randn(5, 3).repeat_interleave(4, 0), unit_draws(2).repeat(5, 1)

    def log_likelihoods():
        mean = network(inputs)
        return -0.5 * (mean - (mean.detach() + noise)).square().sum(1)

    blocks = [explicit_fisher(log_likelihoods(), list(layer.parameters())) for layer in network]
    kfac = estimate(network, log_likelihoods)
    assert_close(estimated_fisher(kfac, list(network.parameters())), torch.block_diag(*blocks))


@pytest.mark.filterwarnings("ignore:Using padding='same'")
@pytest.mark.parametrize(
    "build, shape",
    [
        (lambda: nn.Linear(3, 2), (4, 3)),
        (lambda: nn.Conv2d(2, 2, (2, 3), (1, 2), (0, 1)).to(memory_format=torch.channels_last), (2, 3, 4)),
        (lambda: nn.Conv2d(1, 2, 2, padding="same", bias=False), (1, 2, 3)),
        (lambda: nn.Conv1d(2, 2, 2, dilation=2, padding=1, padding_mode="reflect"), (2, 4)),
    ],
)
def test_a_layer_that_is_applied_at_many_places_has_the_explicit_fisher_matrix(build, shape):
    layer, inputs = build(), torch.randn(2, *shape)
    noise = unit_draws(layer(inputs)[0].numel())
    inputs, noise = inputs.repeat_interleave(len(noise), 0), noise.repeat(2, 1)

    def log_likelihoods():
        return (layer(inputs).mul_(2).flatten(1) * noise).sum(1)  # in place, as our ReLUs are

    weights = list(layer.parameters())
    kfac = estimate(layer, log_likelihoods)
    assert_close(estimated_fisher(kfac, weights), explicit_fisher(log_likelihoods(), weights))


def test_a_masked_softmax_has_the_explicit_fisher_matrix_whatever_void_steps_and_padding_hold():
    layer, mask = nn.Linear(2, 4), torch.tensor([True, False, True, True])
    units, actions = torch.randn(5, 2, 2), torch.tensor([0, 2, 2, 3, 0])
    units[:4, 0] = torch.randn(2)

    def log_likelihoods():
        return torch.where(mask, layer(units)[:, 0], -1e9).log_softmax(1)[range(5), actions]

    weights = list(layer.parameters())
    kfac = estimate(layer, log_likelihoods, torch.tensor([1.0, 1, 1, 1, 0]))
    assert_close(estimated_fisher(kfac, weights), explicit_fisher(log_likelihoods()[:4], weights))


class Oddities(nn.Module):
    def __init__(self):
        super().__init__()
        self.table, self.uncalled, self.called = nn.Embedding(2, 2), nn.Linear(2, 1), nn.Linear(2, 1)
        self.log_std = nn.Parameter(torch.tensor(0.3))

    def forward(self, ids):
        rows = self.table(ids)
        direct = functional.linear(rows, self.uncalled.weight, self.uncalled.bias) + self.called.bias
        return (direct + self.called(rows)).squeeze(1) * self.log_std.exp()


def test_weights_that_act_outside_a_layer_get_the_diagonal_of_the_explicit_fisher_matrix():
    network, ids = Oddities(), torch.tensor([0, 1, 1])
    kfac = KFAC(network, lambda: network(ids), 100)
    with kfac.recording(0):
        for signs in itertools.product([-1.0, 1.0], repeat=3):
            kfac.observe(network(ids) * torch.tensor(signs), torch.ones(3))
    kfac.refresh()
    weights = list(network.parameters())
    explicit = explicit_fisher(network(ids), weights)
    in_block = torch.cat([torch.full((w.numel(),), w is network.called.weight) for w in weights])
    kept = torch.eye(len(explicit), dtype=torch.bool) | torch.outer(in_block, in_block)
    assert_close(estimated_fisher(kfac, weights), explicit * kept)


def test_a_factor_that_is_too_large_is_bounded_from_above():
    layer, inputs = nn.Linear(6, 1), torch.rand(20, 6)
    weights = list(layer.parameters())
    bound = estimated_fisher(estimate(layer, lambda: layer(inputs)[:, 0], max_factor_size=3), weights)
    explicit = explicit_fisher(layer(inputs)[:, 0], weights)
    assert_close(bound, explicit.sum(1).diag())
    assert torch.linalg.eigvalsh(bound - explicit).min() > -1e-3


def test_statistics_fade_and_a_random_choice_stands_in_for_very_many_places():
    layer = nn.Linear(1, 1, bias=False)
    kfac = estimate(layer, lambda: layer(torch.full((10_000, 1), 2.0))[:, 0])
    with kfac.recording(0.5):
        kfac.observe(layer(torch.full((5_000, 1), 4.0))[:, 0], torch.ones(5_000))
    kfac.refresh()
    assert estimated_fisher(kfac, [layer.weight]).item() == pytest.approx((4 + 16) / 2, rel=1e-3)


def test_statistics_that_overflow_stop_the_run():
    layer = nn.Linear(2, 1)
    with pytest.raises(NotFinite, match="K-FAC"):
        estimate(layer, lambda: layer(torch.full((1, 2), 1e30))[:, 0])
