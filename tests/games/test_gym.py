import sys
import warnings
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.utils.env_checker import check_env

import gameagents
import gameagents.testing
from gameagents.registry import Registry
from gameagents.specs import Image

OUR_GAMES = {game.gymnasium_id: name for name, game in Registry().games.items() if game.gymnasium_id}
EVERYTHING = spaces.Dict(
    box=spaces.Box(-1, 2, (2,)),
    pair=spaces.Tuple([spaces.Discrete(3, start=5), spaces.MultiBinary(2)]),
    many=spaces.MultiDiscrete([2, 3]),
    text=spaces.Text(4, charset="abc"),
)


class Echo(gymnasium.Env):
    observation_space = action_space = EVERYTHING

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return {
            "box": np.zeros(2, np.float32),
            "pair": (5, np.int8([0, 1])),
            "many": np.array([0, 0]),
            "text": "a",
        }, {}

    def step(self, action):
        assert action in self.action_space
        return action, float(action["text"].count("b")), False, False, {}


class Narrow(gymnasium.Env):
    """Only one action is ever legal."""

    observation_space, action_space = spaces.Discrete(1), spaces.Discrete(9)

    def __init__(self, place):
        self.place = place
        if place == "method":
            self.action_masks = lambda: np.arange(9) == self.legal

    def deal(self):
        self.legal = self.np_random.integers(9)
        return {"action_mask": np.eye(9, dtype=np.int8)[self.legal]} if self.place == "info" else {}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return 0, self.deal()

    def step(self, action):
        assert action == self.legal
        return 0, 1.0, False, False, self.deal()


@pytest.fixture(autouse=True)
def registered():
    gymnasium.register("Echo-v0", Echo, max_episode_steps=3)
    gymnasium.register("Narrow-v0", Narrow, max_episode_steps=3)
    yield
    del gymnasium.registry["Echo-v0"], gymnasium.registry["Narrow-v0"]


@pytest.mark.parametrize("env_id", OUR_GAMES)
def test_our_games_pass_gymnasiums_checker_and_ours(env_id):
    with gymnasium.make(env_id, render_mode="rgb_array") as env, warnings.catch_warnings(action="error"):
        check_env(env.unwrapped)
        env.reset(seed=0)
        assert env.render().std() > 0
    gameagents.testing.check_game(OUR_GAMES[env_id], max_steps=30)


@pytest.mark.parametrize("env_id", ["gameagents/2048-v0", "gameagents/Marauders-v0"])
@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
def test_make_vec_equals_gymnasiums_own_batching(env_id, mode):
    options = {} if mode == "NextStep" else {"autoreset_mode": mode}
    envs = (
        gymnasium.make_vec(env_id, 3, **options),
        gymnasium.make_vec(env_id, 3, "sync", vector_kwargs=options),
    )
    actions, results = np.random.default_rng(0).integers(4, size=(250, 3)), []
    for env in envs:
        env.reset(seed=4)
        steps = [env.step(action) for action in actions]
        finals = [final for *_, info in steps for final in info.get("final_obs", ()) if final is not None]
        results.append([[step[:4] for step in steps], finals])
    assert any(step[2].any() for step in results[0][0])
    np.testing.assert_equal(*results)


@pytest.mark.parametrize("bounded", ["gaussian", "beta"])
def test_every_kind_of_space_trains_plays_and_is_recorded(train, cli, bounded):
    settings = {"network.bounded_actions": bounded, "ppo.learning_rate": 0.03}
    agent = gameagents.load(
        train("gym/Echo-v0", settings, gin="configs/gym/quick.gin", steps=1500, num_envs=16, out="run")
    )
    assert agent.act(Echo().reset()[0]) in EVERYTHING
    assert gameagents.evaluate(agent, 5, greedy=True, record="games").mean_return == 12
    assert cli("replay", "verify", "games").status == 0
    assert gameagents.evaluate_replays(agent, "games").agreement == 1


@pytest.mark.parametrize("place", ["info", "method"])
def test_masks_outside_the_observation_are_obeyed(train, place):
    agent = train("gym/Narrow-v0", {"gym.kwargs": {"place": place}}).agent
    assert gameagents.evaluate(agent, 5).mean_return == 3
    assert agent.act(0, {"action_mask": np.arange(9) == 7}) == 7
    with pytest.raises(gameagents.InputError, match="action_mask"):
        agent.act(0)


@pytest.mark.parametrize("game", ["gym/CartPole-v1", "gym/FrozenLake-v1"])
def test_games_resume_exactly_even_if_they_cannot_save_themselves(train, game):
    unbroken = train(game, steps=160)
    broken = train(game, steps=160, callbacks=[lambda status: status.steps > 80])
    np.testing.assert_equal(
        gameagents.resume(broken, progress=False).agent.weights(), unbroken.agent.weights()
    )


def test_atari_trains_from_pixels(train):
    pytest.importorskip("ale_py")
    settings = {"ppo.rollout_steps": 8, "ppo.epochs": 1, "env.max_episode_steps": 6}
    agent = gameagents.load(train(None, settings, gin="configs/gym/atari.gin", steps=16))
    assert agent.preprocessor.spec == {"observation": Image(84, 84, 4)}
    assert gameagents.evaluate(agent, 1).lengths == [6]


@pytest.mark.parametrize(
    "arguments, complaint",
    [
        (["gym/Cartpole-v1"], "Did you mean 'gym/CartPole-v1'"),
        (["gym/Taxi-v1"], "deprecated"),
        (["gym/absent_module:Game-v0"], "absent_module"),
        (["gym/CartPole-v1", "--bind", "gym.kwargs={'poles': 2}"], "poles"),
    ],
)
def test_wrong_ids_and_arguments(cli, arguments, complaint):
    result = cli("run", "--game", *arguments)
    assert result.status == 2 and complaint in result.err and not Path("runs").exists()


def test_a_stored_id_that_imports_a_module_has_to_be_given_again(cli, workdir, monkeypatch):
    Path("trap.py").write_text("")
    monkeypatch.syspath_prepend(workdir)
    game = "gym/trap:CartPole-v1"
    assert cli("run", "--game", game, "--steps", 1, "--out", "run").status == 0
    assert cli("run", "--game", "gym/CartPole-v1", "--steps", 1, "--out", "innocent").status == 0
    assert cli("eval", "run", "--game", game, "--episodes", 1, "--record", "games").status == 0
    del sys.modules["trap"]
    for command in (
        ["eval", "run"],
        ["run", "--resume", "run"],
        ["replay", "verify", "games"],
        ["report", "run", "--out", "a.html"],
    ):
        result = cli(*command)
        assert result.status == 2 and "--game" in result.err
    assert cli("eval", "innocent", "--replays", "games", "--json").json["paired"] is None
    assert (
        cli("replay", "render", next(Path("games").iterdir()), "--out", "a.gif", "--max-steps", 1).status == 0
    )
    assert "trap" not in sys.modules


@pytest.mark.parametrize("way", ["batched", "plain"])
def test_attributes_change_the_game(session, way):
    def push(settings):
        limit = {} if way == "batched" else {"env.max_episode_steps": 100}
        games = session("gym/CartPole-v1", settings | limit, num_envs=1).trainer.games()
        before = games.observation["observation"][0, 1]
        games.step({"action": np.ones(1, np.int64)})
        return games.observation["observation"][0, 1] - before

    assert push({"gym.attributes": {"force_mag": 20}}) == pytest.approx(2 * push({}), rel=0.01)


def test_an_attribute_that_the_game_lacks_is_refused(cli):
    result = cli("eval", "random", "--game", "gym/CartPole-v1", "--bind", "gym.attributes={'gravty': 3}")
    assert result.status == 2 and "Did you mean 'gravity'" in result.err


class Sentences(gymnasium.Space):
    """As MiniGrid's MissionSpace."""

    def __init__(self):
        super().__init__(dtype=str)


class Orders(gymnasium.Env):
    observation_space, action_space = spaces.Dict(mission=Sentences()), spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.side = int(self.np_random.integers(2))
        return {"mission": ["go left", "Go to the right, please."][self.side]}, {}

    def step(self, action):
        return {"mission": ""}, float(action == self.side), True, False, {}


def test_a_games_own_space_of_strings_is_read_as_text(workdir):
    run = gameagents.train(Orders, steps=600, num_envs=4, progress=False)
    agent = gameagents.load(run.path, game=Orders)
    assert gameagents.evaluate(agent, 20, greedy=True, record="games").mean_return == 1
    texts = [{"mission": text} for text in ("go left", "", "Go to the right, please.", "go left")]
    tokens = agent.tensors(agent.interface.encode(texts))["mission"]
    [branch] = agent.network.actor.trunk.branches
    np.testing.assert_allclose(branch(tokens).detach(), branch._encoded(tokens).detach(), atol=1e-5)


def test_a_package_that_registers_through_an_entry_point_is_found(cli, workdir, monkeypatch):
    Path("shelf.py").write_text(
        "import gymnasium\n"
        "def register(): gymnasium.register('Shelf/Pole-v0', 'gymnasium.envs.classic_control:CartPoleEnv')"
    )
    Path("shelf-1.dist-info").mkdir()
    Path("shelf-1.dist-info/METADATA").write_text("Name: shelf\nVersion: 1\n")
    Path("shelf-1.dist-info/entry_points.txt").write_text("[gymnasium.envs]\nShelf = shelf:register\n")
    monkeypatch.syspath_prepend(workdir)
    try:
        assert cli("eval", "random", "--game", "gym/Shelf/Pole-v0", "--json").json["mean_return"] > 8
    finally:
        gymnasium.registry.pop("Shelf/Pole-v0", None)
