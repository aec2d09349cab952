import numpy as np
import pytest
import torch

import gameagents
import toy_games
from gameagents.policy.preprocessing import (
    Clip,
    Grayscale,
    Preprocessor,
    PreprocessSettings,
    Resize,
    StackFrames,
    Standardize,
    Trail,
)
from gameagents.specs import Feature, Image, Layers, Vector


def test_standardizing_equals_the_statistics_of_all_batches_and_stacks_with_clipping():
    generator = np.random.default_rng(0)
    batches = [generator.normal(100, 3, (size, 2)).astype(np.float32) for size in (1, 7, 30)]
    steps = Preprocessor({"x": Vector(2)}, PreprocessSettings(vectors=(Standardize(), Clip(low=-1, high=1))))
    for batch in batches:
        output, _ = steps({"x": torch.tensor(batch)}, {}, learn=True)
    seen = np.concatenate(batches).astype(float)
    np.testing.assert_allclose(
        output["x"], np.clip((batches[-1] - seen.mean(0)) / seen.std(0), -1, 1), atol=1e-4
    )


def test_images_are_greyed_shrunk_and_stacked():
    settings = PreprocessSettings(images=(Grayscale(), Resize(height=4, width=2), StackFrames(frames=3)))
    steps = Preprocessor({"x": Image(6, 5, 3)}, settings)
    frames = np.random.default_rng(0).integers(256, size=(2, 6, 5, 3), dtype=np.uint8)
    memory = {key: torch.zeros(1, *shape) for key, shape in steps.memory_shapes().items()}
    for frame in frames:
        output, memory = steps({"x": torch.tensor(frame[None])}, memory)
    grey = frames @ np.array([0.299, 0.587, 0.114])
    shrunk = grey.repeat(4, 1).repeat(2, 2).reshape(2, 4, 6, 2, 5).mean((2, 4))
    assert steps.spec["x"] == Image(4, 2, 3) and output["x"].dtype == torch.uint8
    np.testing.assert_allclose(output["x"][0], np.stack([0 * shrunk[0], *shrunk], -1), atol=1)


def test_the_normaliser_is_saved_and_evaluation_leaves_it_alone(train):
    run = train("counter", {"counter.offset": 100, "preprocess.vectors": [Standardize()]}, steps=640)
    agent = gameagents.load(run, plugins=[toy_games])
    gameagents.evaluate(agent, 3)
    assert agent.weights()["preprocessor.transforms.0.mean"] == pytest.approx([102])
    assert agent.weights()["preprocessor.transforms.0.count"] == pytest.approx(640)


def test_a_step_that_does_not_suit_its_entry_is_refused(train):
    with pytest.raises(gameagents.InputError, match="needs an image"):
        train("counter", {"preprocess.entries": {"observation": [Resize()]}})


def test_a_trail_fades_from_where_the_value_last_stood():
    board = Layers((Feature("height", 9), Feature("side", 3, categorical=True)), 1, 3)
    steps = Preprocessor(
        {"x": board}, PreprocessSettings(entries={"x": (Trail(layer="side", value=2, steps=3),)})
    )
    memory, trails = {key: torch.zeros(1, *shape) for key, shape in steps.memory_shapes().items()}, []
    for sides in ([2, 1, 0], [0, 2, 1], [0, 0, 0], [1, 0, 0], [0, 2, 0]):
        output, memory = steps({"x": torch.tensor([[[[2, 2, 2]], [sides]]], dtype=torch.uint8)}, memory)
        assert output["x"][0, :2, 0].tolist() == [[2, 2, 2], sides]
        trails.append(output["x"][0, 2, 0].tolist())
    assert trails == [[3, 0, 0], [2, 3, 0], [1, 2, 0], [0, 1, 0], [0, 3, 0]]
    with pytest.raises(gameagents.InputError, match="'side' never holds 3"):
        Trail(layer="side", value=3).build(board)
