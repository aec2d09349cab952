import gymnasium
import numpy as np
import pytest

import gameagents
import toy_games
from gameagents.agents import onnx as exporting
from gameagents.policy.preprocessing import Clip, Grayscale, Resize, StackFrames, Standardize

onnxruntime = pytest.importorskip("onnxruntime")
# Tests that export share one process, as the exporter takes seconds to import.
pytestmark = pytest.mark.xdist_group("onnx")


class Pixels(toy_games.Counter):
    observation_space = gymnasium.spaces.Box(0, 255, (40, 50, 3), np.uint8)

    def observe(self):
        return self.np_random.integers(256, size=(40, 50, 3), dtype=np.uint8)


class Plugin:
    @gameagents.hookimpl
    def gameagents_games(self):
        return [gameagents.Game("pixels", Pixels)]


@pytest.mark.parametrize(
    "game, settings",
    [
        (
            "sc2/DefeatRoaches",
            {"sc2.screen": (18, 14), "sc2.screen_layers": ["unit_type", "player_relative"]},
        ),
        ("sc2/CollectMineralShards", {"run.model": "units", "units.attention_layers": 1}),
        ("errands", {"run.model": "sparse_fully_conv", "sparse_fully_conv.grid": 3, "errands.width": 5}),
        ("2048", {}),
        (
            "gym/Pendulum-v1",
            {"preprocess.vectors": [Standardize(), Clip(), StackFrames()], "network.core": "lstm"},
        ),
        ("pixels", {"preprocess.images": [Grayscale(), Resize(height=36, width=36), StackFrames()]}),
    ],
)
def test_the_file_plays_the_game_as_the_agent_does(train, game, settings):
    agent = train(
        game, settings | {"ppo.learning_rate": 0.003}, plugins=[Plugin(), toy_games], steps=128
    ).agent
    assert gameagents.export(agent, "agent.onnx") < 1e-3
    session, env = onnxruntime.InferenceSession("agent.onnx"), agent.make_env()
    memory = {
        put.name: np.zeros([1, *put.shape[1:]], np.float32)
        for put in session.get_inputs()
        if put.name.startswith("memory/")
    }
    observation, _ = env.reset(seed=0)
    for _ in range(5):
        named = observation if isinstance(observation, dict) else {"observation": observation}
        inputs = {
            put.name: np.array([named[put.name]]) for put in session.get_inputs() if put.name not in memory
        }
        outputs = dict(
            zip((put.name for put in session.get_outputs()), session.run(None, inputs | memory), strict=True)
        )
        memory = {name: outputs[f"next_{name}"] for name in memory}
        action = agent.act(observation, greedy=True)
        for head, choice in (action if isinstance(action, dict) else {"action": action}).items():
            np.testing.assert_allclose(outputs[f"action/{head}"][0], choice, atol=1e-4)
        observation, *_ = env.step(action)


def test_a_file_that_differs_from_torch_is_not_written(train, cli, toys, monkeypatch, workdir):
    train("counter", out="run", steps=256)
    encoded = exporting._Graph._encoded
    monkeypatch.setattr(
        exporting._Graph, "_encoded", lambda *given: {k: v + 1 for k, v in encoded(*given).items()}
    )
    result = cli("export", "run", "--out", "agent.onnx", *toys)
    assert result.status == 1 and "differs from torch" in result.err and not (workdir / "agent.onnx").exists()


def test_a_baseline_cannot_be_exported(cli):
    result = cli("export", "random", "--game", "2048", "--out", "agent.onnx")
    assert result.status == 2 and "not one neural network" in result.err
