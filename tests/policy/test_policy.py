import itertools
import math

import pytest
import torch
from torch import distributions as reference

from gameagents.policy.distributions import Bernoulli, Beta, Categorical, Gaussian
from gameagents.policy.policy import EmptyMask, Policy, usage_table
from gameagents.specs import ActionSpec, Function, Point
from gameagents.specs import Categorical as Choice

SPEC = ActionSpec(
    {
        "function": Choice(3, mask="functions"),
        "piece": Choice(2),
        "square": Point(1, 3, mask="squares", given="piece"),
    },
    function_head="function",
    functions=(Function("wait"), Function("pick", ("piece",)), Function("move", ("piece", "square"))),
)
SQUARES = [[True, False, True], [False, True, False]]


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def random_logits():
    return {name: torch.randn(head.size, requires_grad=True) for name, head in SPEC.heads.items()}


def policy(logits, rows, functions=(True, True, True), squares=SQUARES):
    outputs = {name: lambda _, row=row: row.expand(rows, -1) for name, row in logits.items()}
    masks = {
        "functions": torch.tensor(functions).expand(rows, -1),
        "squares": torch.tensor(squares).expand(rows, -1, -1),
    }
    return Policy(SPEC, outputs, masks, usage_table(SPEC))


def naive_probabilities(logits):
    """Every distinct action with its probability, from the definition."""

    def softmax(name, legal):
        weights = [
            math.exp(logit) * allowed for logit, allowed in zip(logits[name].tolist(), legal, strict=False)
        ]
        return [weight / sum(weights) for weight in weights]

    function, piece = softmax("function", [1] * 3), softmax("piece", [1] * 2)
    table = {(0, 0, 0): function[0]} | {(1, p, 0): function[1] * piece[p] for p in range(2)}
    for p, s in itertools.product(range(2), range(3)):
        if SQUARES[p][s]:
            table[2, p, s] = function[2] * piece[p] * softmax("square", SQUARES[p])[s]
    return table


def as_actions(table):
    return dict(zip(SPEC.heads, torch.tensor(list(table)).T, strict=True))


def test_log_prob_entropy_and_kl_equal_those_of_the_enumerated_actions():
    logits, other_logits = random_logits(), random_logits()
    table = naive_probabilities(logits)
    p, q = torch.tensor(list(table.values())), torch.tensor(list(naive_probabilities(other_logits).values()))
    own, other, actions = policy(logits, len(table)), policy(other_logits, len(table)), as_actions(table)
    torch.testing.assert_close(own.log_prob(actions), p.log())
    torch.testing.assert_close(p @ own.entropy(actions), -p @ p.log())
    torch.testing.assert_close(p @ own.kl(other, actions), p @ (p / q).log())


def test_samples_follow_the_enumerated_probabilities():
    logits = random_logits()
    drawn, counts = torch.stack(list(policy(logits, 50_000).choose().values()), 1).unique(
        dim=0, return_counts=True
    )
    shares = dict(zip(map(tuple, drawn.tolist()), (counts / 50_000).tolist(), strict=True))
    assert shares == pytest.approx(naive_probabilities(logits), abs=0.01)


def test_an_unused_head_changes_nothing_and_gets_no_gradient():
    logits, actions = random_logits(), as_actions([(1, 1, 2)])
    own, changed = policy(logits, 1), policy({**logits, "square": torch.randn(3)}, 1)
    assert own.log_prob(actions) == changed.log_prob(actions)
    assert own.entropy(actions) == changed.entropy(actions)
    assert own.kl(changed, actions) == 0
    (own.log_prob(actions) + own.entropy(actions)).backward()
    assert not logits["square"].grad.any() and logits["piece"].grad.all()


def test_greedy_play_never_takes_a_masked_favourite():
    logits = {"function": [100.0, 0.0, 1.0], "piece": [0.0, 1.0], "square": [100.0, -100.0, 100.0]}
    chosen = policy({k: torch.tensor(v) for k, v in logits.items()}, 1, (False, True, True)).choose(
        greedy=True
    )
    assert [int(choice) for choice in chosen.values()] == [2, 1, 1]


def test_an_empty_mask_is_an_error_only_on_a_head_in_use():
    nothing = [[False] * 3] * 2
    waiting = policy(random_logits(), 4, (True, False, False), nothing)
    assert waiting.log_prob(waiting.choose()).tolist() == [0] * 4
    with pytest.raises(EmptyMask, match="square"):
        policy(random_logits(), 4, (False, False, True), nothing).choose()


def test_one_legal_choice_among_4096():
    logits = (30 * torch.randn(64, 4096)).requires_grad_()
    legal = (
        torch.randint(4096, (64,)).index_fill(0, torch.tensor([0]), 0).index_fill(0, torch.tensor([1]), 4095)
    )
    mask = torch.nn.functional.one_hot(legal, 4096).bool()
    head = Categorical(logits, mask)
    assert (head.probs[~mask] == 0).all() and (head.sample() == legal).all() and (head.entropy() == 0).all()
    (head.entropy() + head.log_prob(legal)).sum().backward()
    assert logits.grad.isfinite().all()


def bernoulli():
    logits = torch.randn(2)
    return Bernoulli(logits.expand(20_000, 2)), reference.Bernoulli(logits=logits)


def gaussian():
    mean, log_std = torch.randn(2), torch.randn(2) / 3
    return Gaussian(mean.expand(20_000, 2), log_std), reference.Normal(mean, log_std.exp())


def beta():
    alpha, beta = 1 + 3 * torch.rand(2, 2)
    own = Beta(alpha.expand(20_000, 2), beta.expand(20_000, 2), torch.tensor(-1.0), torch.tensor(3.0))
    return own, reference.TransformedDistribution(
        reference.Beta(alpha, beta), reference.AffineTransform(-1, 4)
    )


@pytest.mark.parametrize("make", [bernoulli, gaussian, beta])
def test_other_heads_against_torchs_densities(make):
    (own, expected), (other, other_expected) = make(), make()
    samples = own.sample()
    log_prob = expected.log_prob(samples).sum(1)
    torch.testing.assert_close(own.log_prob(samples), log_prob, atol=1e-2, rtol=1e-3)
    torch.testing.assert_close(samples.mean(0), expected.sample((20_000,)).mean(0), atol=0.05, rtol=0)
    assert own.entropy()[0] == pytest.approx(-log_prob.mean().item(), abs=0.03)
    sampled_kl = (log_prob - other_expected.log_prob(samples).sum(1)).mean().item()
    assert own.kl(other)[0] == pytest.approx(sampled_kl, rel=0.05, abs=0.02)
