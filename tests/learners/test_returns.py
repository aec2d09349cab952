import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from gameagents.learners.losses import approximate_kl, clipped_surrogate_loss, value_loss
from gameagents.learners.returns import explained_variance, generalized_advantages, n_step_advantages
from gameagents.training import Cosine, Linear, Piecewise


def random_rollout(seed, length):
    generator = torch.Generator().manual_seed(seed)
    reward, final, value = torch.randn(3, length + 1, 2, generator=generator, dtype=torch.float64)
    continues = torch.rand(length, 2, generator=generator) < 0.75
    return reward[:-1], value[:-1], torch.where(continues, value[1:], final[:-1]), continues


def naive_n_step(rollout, discount, steps, time, game):
    reward, value, next_value, continues = (tensor[:, game].tolist() for tensor in rollout)
    total = 0
    for k in range(steps):
        total += discount**k * reward[time + k]
        if k == steps - 1 or time + k == len(reward) - 1 or not continues[time + k]:
            return total + discount ** (k + 1) * next_value[time + k] - value[time]


@given(st.integers(0, 1000), st.integers(1, 7), st.floats(0, 1), st.integers(1, 9))
def test_n_step_advantages_against_their_definition(seed, length, discount, steps):
    rollout = random_rollout(seed, length)
    expected = [
        naive_n_step(rollout, discount, steps, time, game) for time in range(length) for game in (0, 1)
    ]
    assert n_step_advantages(*rollout, discount, steps).flatten().tolist() == pytest.approx(expected)


@given(st.integers(0, 1000), st.integers(1, 7), st.floats(0, 1), st.floats(0, 1))
def test_gae_is_the_weighted_mean_of_n_step_advantages(seed, length, discount, weight):
    rollout = random_rollout(seed, length)
    shares = {n: (1 - weight * (n < length)) * weight ** (n - 1) for n in range(1, length + 1)}
    expected = [
        sum(share * naive_n_step(rollout, discount, n, time, game) for n, share in shares.items())
        for time in range(length)
        for game in (0, 1)
    ]
    assert generalized_advantages(*rollout, discount, weight).flatten().tolist() == pytest.approx(
        expected, abs=1e-6
    )


def test_shapes_that_would_broadcast_are_refused():
    reward, value, next_value, continues = random_rollout(0, 3)
    with pytest.raises(ValueError, match="one shape"):
        generalized_advantages(reward, value[:, :1], next_value, continues, 0.9, 0.9)


@pytest.mark.parametrize(
    "ratio, advantage, loss", [(1.5, 2, -2.4), (0.5, 2, -1), (1.5, -2, 3), (0.5, -2, 1.6)]
)
def test_the_surrogate_clips_only_gains(ratio, advantage, loss):
    assert clipped_surrogate_loss(
        torch.tensor([ratio]).log(), torch.tensor([advantage]), 0.2
    ) == pytest.approx(loss)


def test_value_loss_kl_and_explained_variance():
    value, target, old = torch.tensor([[3.0, -2.0], [4.0, 4.0], [0.0, 0.0]])
    assert value_loss(value, target, old).tolist() == [0.5, 18]
    assert value_loss(value, target, old, clip=1).tolist() == [4.5, 18]
    p, q = torch.tensor([[0.2, 0.8], [0.6, 0.4]])
    assert p @ approximate_kl((q / p).log()) == pytest.approx(0.2 * math.log(1 / 3) + 0.8 * math.log(2))
    assert explained_variance(value / 2, value) == 0.75 and explained_variance(value, target) == 0


def test_schedules():
    assert [Linear(4, 2)(progress) for progress in (0, 0.25, 1)] == [4, 3.5, 2]
    assert [Cosine(4, 2)(progress) for progress in (0, 1 / 3, 1)] == pytest.approx([4, 3.5, 2])
    assert [Piecewise(((0.2, 0), (0.6, 8)))(progress) for progress in (0, 0.3, 1)] == pytest.approx([0, 2, 8])
