import gymnasium
import numpy as np
import pytest
import torch

import gameagents
import toy_games
from gameagents.config.sections import NetworkSettings
from gameagents.models.fully_conv import FullyConv
from gameagents.models.network import Network
from gameagents.policy.actions import ActionEncoder
from gameagents.policy.coarse_to_fine import CoarseToFine, Tiling
from gameagents.policy.distributions import Categorical, Shortlist, allowed_anywhere
from gameagents.specs import ActionSpec, Boolean, Feature, Function, Layers, Point, Real
from gameagents.specs import Categorical as Choice

OBSERVATION = {"board": Layers((Feature("piece"),), 2, 2)}
SPEC = ActionSpec(
    {"function": Choice(3), "piece": Choice(2), "square": Point(2, 2, over="board")},
    function_head="function",
    functions=(Function("wait"), Function("drop", ("square",)), Function("move", ("piece", "square"))),
)
EVERY_ACTION = [(0, 0, 0), *((f, p, s) for f, p in [(1, 0), (2, 0), (2, 1)] for s in range(4))]


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def network():
    blank, settings = {"board": torch.zeros(1, 1, 2, 2)}, NetworkSettings(autoregressive=True)
    built = Network(
        lambda: FullyConv(OBSERVATION, SPEC, stride=1, channels=4, hidden=8), blank, SPEC, settings
    )
    for weight in built.parameters():
        torch.nn.init.normal_(weight, std=0.3)
    return built


def policy(built, rows):
    return built({"board": torch.eye(2).expand(rows, 1, 2, 2)}).policy


def as_actions(rows):
    return dict(zip(SPEC.heads, torch.tensor(rows).T.contiguous(), strict=True))


def test_draws_entropy_and_kl_are_those_of_the_enumerated_actions():
    built, actions = network(), as_actions(EVERY_ACTION)
    own, other = policy(built, 13), policy(network(), 13)
    p, q = own.log_prob(actions).exp(), other.log_prob(actions).exp()
    drawn = torch.stack(list(policy(built, 20_000).choose().values()), 1)
    shares = torch.stack([(drawn == torch.tensor(action)).all(1).float().mean() for action in EVERY_ACTION])
    assert p.sum().item() == pytest.approx(1) and shares.sum().item() == pytest.approx(1)
    torch.testing.assert_close(shares, p, atol=0.01, rtol=0)
    torch.testing.assert_close(p @ own.entropy(actions), -p @ p.log())
    torch.testing.assert_close(p @ own.kl(other, actions), p @ (p / q).log())


def test_a_head_sees_the_earlier_choices_in_use_and_is_computed_only_where_it_is_used():
    built, sizes = network(), []
    for head in built.heads:
        head.register_forward_hook(lambda module, given, output: sizes.append(len(output)))
    actions = as_actions([(1, 0, 3), (1, 1, 3), (2, 0, 3), (2, 1, 3), (0, 0, 0)])
    square = policy(built, 5).head_log_probs(actions)["square"].tolist()
    assert square[0] == pytest.approx(square[1]) and square[4] == 0
    assert len({round(value, 4) for value in square[1:4]}) == 3
    assert sizes == [5, 2, 4]


def test_a_shortlist_equals_the_masked_whole():
    logits, mask = torch.randn(6, 40), (torch.rand(6, 40) < 0.7) & (torch.arange(40) % 7 == 3)
    columns, whole = allowed_anywhere(mask), Categorical(logits, mask)
    short = Shortlist(logits[:, columns], mask, columns)
    torch.testing.assert_close(
        (short.probs, short.entropy(), short.mode()), (whole.probs, whole.entropy(), whole.mode())
    )
    for action in torch.arange(40)[:, None].expand(-1, 6):
        torch.testing.assert_close(short.log_prob(action).exp(), whole.log_prob(action).exp())
    assert len(columns) < 8 and mask[range(6), short.sample()].all()


def test_cell_then_pixel_is_one_distribution_over_the_pixels():
    tiling = Tiling(3, 5, 2)

    def distribution(rows, cells, places):
        def place_logits(cell):
            return places.expand(rows, -1, -1) if cell is None else places[cell]

        return CoarseToFine(cells.expand(rows, -1), place_logits, tiling)

    logits, pixels = (torch.randn(4), torch.randn(4, 6)), torch.arange(15)
    own, other = distribution(15, *logits), distribution(15, torch.randn(4), torch.randn(4, 6))
    p, q = own.log_prob(pixels).exp(), other.log_prob(pixels).exp()
    # The last cell holds just the pixels (3, 2) and (4, 2).
    torch.testing.assert_close(p[13:], logits[0].softmax(0)[3] * logits[1][3, :2].softmax(0))
    torch.testing.assert_close(own.probs[0], p)
    torch.testing.assert_close(p @ own.entropy_along(pixels), -p @ p.log())
    torch.testing.assert_close(p @ own.kl_along(other, pixels), p @ (p / q).log())
    shares = distribution(20_000, *logits).sample().bincount(minlength=15) / 20_000
    torch.testing.assert_close(shares, p, atol=0.01, rtol=0)


def test_an_encoded_action_shows_only_the_heads_in_use():
    heads = {"function": Choice(2), "at": Point(2, 4), "force": Real((-1,), (4,)), "keys": Boolean(1)}
    functions = Function("wait"), Function("push", ("at", "force", "keys"))
    encoder = ActionEncoder(ActionSpec(heads, function_head="function", functions=functions))
    actions = {"function": [0, 1], "at": [4, 4], "force": [[2.0], [-9.0]], "keys": [[1.0], [1.0]]}
    encoded = encoder({name: torch.tensor(values) for name, values in actions.items()})
    assert encoded.tolist() == [[1, 0, 0, 0, 0, 0], [2, -0.75, 0.5, 1, -0.25, 1]]


def test_the_arguments_have_an_entropy_weight_of_their_own(session):
    def gradients(**weights):
        settings = {"ppo": weights | {"value_weight": 0}, "network.critic": "separate"}
        learner = session("errands", settings, model="mlp", num_envs=2).trainer.learner
        samples = learner.samples(learner._collector.collect(8))
        samples.columns["advantage"].zero_()
        learner.backward(samples)
        return [bool(head.out.weight.grad.any()) for head in learner.network.heads]

    assert gradients(entropy_weight=1, argument_entropy_weight=0) == [True, False, False]
    assert gradients(entropy_weight=0, argument_entropy_weight=1) == [False, True, True]
    assert gradients(entropy_weight=1) == [True, True, True]


class Rounds(gymnasium.Env):
    """Shows nothing, and pays for playing 0, 1, 2, 0, 1, 2."""

    observation_space, action_space = gymnasium.spaces.Discrete(1), gymnasium.spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.wanted = self.time = 0
        return 0, {}

    def step(self, action):
        reward, self.wanted, self.time = float(action == self.wanted), (action + 1) % 3, self.time + 1
        return 0, reward, self.time == 6, False, {}


class RoundsScript:
    last = -1

    def act(self, observation):
        self.last = (self.last + 1) % 3
        return self.last


class Plugin:
    @gameagents.hookimpl
    def gameagents_games(self):
        return [gameagents.Game("rounds", Rounds, scripted=RoundsScript)]


@pytest.mark.parametrize("learner, steps", [("ppo", 1920), ("dqn", 800), ("bc", 300)])
def test_with_its_last_action_an_agent_keeps_a_rhythm(train, learner, steps):
    plugins = [toy_games, Plugin()]
    gameagents.evaluate(gameagents.load("scripted", game="rounds", plugins=plugins), 8, record="demos")
    settings = {
        "network.last_action": True,
        "learner.learning_rate": 0.02,
        "ppo.learning_rate": 0.005,
        "learner.discount": 0.1,
    }
    settings |= {"ppo.rollout_steps": 6, "dqn.random_steps": 300, "dqn.n_steps": 1}
    settings |= {"bc.replays": "demos", "bc.batch_size": 8}
    agent = train("rounds", settings, learner=learner, steps=steps, num_envs=16, plugins=plugins).agent
    assert gameagents.evaluate(agent, 2, greedy=True).returns == [6, 6]

    # In judging a replay, the recorded action is the last one, whatever the agent would have played.
    player, game = agent.player(1, greedy=True), np.zeros(1, np.int64)
    observation = agent.interface.encode([0], [None])
    assert player.act(game, observation)["action"] == 0
    player.assess({"action": np.array([1])})
    assert player.act(game, observation)["action"] == 2


def test_both_settings_work_with_a_model_that_points_by_itself(train):
    settings = {"sc2.backend": "sim", "network.autoregressive": True, "network.last_action": True}
    before, after = (
        train(
            "sc2/DefeatRoaches", settings | {"learner.learning_rate": rate}, model="unit_graph"
        ).agent.weights()
        for rate in (0, 0.01)
    )
    assert (before["network.choices.layers.0.weight"] != after["network.choices.layers.0.weight"]).any()


@pytest.mark.parametrize("model", ["auto", "sparse_fully_conv"])
def test_a_choice_made_without_gradients_still_has_one_afterwards(session, model):
    opened = session("errands", model=model, num_envs=16)
    agent, observation = opened.agent, opened.trainer.games().observation
    actions, gradients = None, []
    for _ in range(2):  # The second policy has chosen nothing.
        agent.network.zero_grad(set_to_none=False)
        policy = agent.forward_step(agent.tensors(observation), agent.blank_memory(16)).policy
        with torch.no_grad():
            actions = actions or policy.choose()
        policy.log_prob(actions).sum().backward()
        gradients.append([weight.grad.clone() for weight in agent.network.parameters()])
    assert any(gradient.any() for gradient in gradients[0])
    torch.testing.assert_close(*gradients)
