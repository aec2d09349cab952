import json

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.utils.env_checker import data_equivalence

import toy_games
from gameagents import InputError
from gameagents.envs.interface import Interface
from gameagents.specs import ActionSpec, Categorical, Image, Layers, Point, Tokens, Vector

SPACES = {
    "box": spaces.Box(-2, 3, (2, 3)),
    "unbounded": spaces.Box(-np.inf, np.inf, (2,)),
    "whole": spaces.Box(-1, 4, (3,), np.int16),
    "discrete": spaces.Discrete(4, start=-1),
    "multi": spaces.MultiDiscrete([[2, 3], [4, 5]], start=[[0, 1], [2, 3]]),
    "binary": spaces.MultiBinary([2, 3]),
    "text": spaces.Text(5, min_length=2, charset="abç "),
    "planes": spaces.Box(0, 1, (3, 4, 2), np.int8),
}
SPACES["nested"] = spaces.Dict(b=spaces.Tuple(list(SPACES.values())), a=spaces.Dict(x=SPACES["discrete"]))


class Shell(gymnasium.Env):
    def __init__(self, observation_space, action_space, info=None):
        self.observation_space, self.action_space, self.info = observation_space, action_space, info or {}

    def reset(self, *, seed=None, options=None):
        return self.observation_space.sample(), self.info


def plain(value):
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    return [plain(item) for item in value] if isinstance(value, tuple | list) else np.asarray(value).tolist()


@pytest.mark.parametrize("name", SPACES)
def test_observations_and_actions_survive_the_round_trip_also_through_json(name):
    space = SPACES[name]
    space.seed(0)
    samples = [space.sample() for _ in range(20)]
    original = Interface.of(Shell(space, space))
    interface = Interface.from_json(json.loads(json.dumps(original.to_json())))
    assert interface == original
    assert plain(interface.observations(original.encode(samples))) == plain(samples)
    actions = interface.actions(original.encode_actions(samples))
    assert plain(actions) == plain(samples) and all(action in space for action in actions)


@pytest.mark.parametrize(
    "space, kind, shape",
    [
        (spaces.Box(0, 255, (210, 160, 3), np.uint8), Image, (210, 160, 3)),
        (spaces.Box(0, 255, (84, 84), np.uint8), Image, (84, 84, 1)),
        (spaces.Box(0, 255, (4, 84, 84), np.uint8), Layers, (4, 84, 84)),
        (spaces.Box(0, 1, (6, 7, 2), np.int8), Layers, (2, 6, 7)),
        (spaces.Box(0, 17, (4, 4), np.int8), Layers, (1, 4, 4)),
        (spaces.Box(0, 255, (128,), np.uint8), Vector, (128,)),
        (spaces.Discrete(500), Vector, (1,)),
        (spaces.Text(9), Tokens, (9,)),
    ],
)
def test_entries_are_inferred(space, kind, shape):
    entry = Interface.of(Shell(space, spaces.Discrete(2))).observation["observation"]
    assert (type(entry), entry.shape) == (kind, shape)


def test_the_game_gets_x_then_y():
    heads = {"function": np.array([1]), "point": np.array([17]), "word": np.array([0])}
    assert Interface.of(toy_games.Errands(height=4, width=6)).actions(heads)[0]["point"].tolist() == [5, 2]


def test_real_actions_are_clipped_to_their_bounds():
    interface = Interface.of(Shell(spaces.Discrete(2), spaces.Box(-2, 3, (2,))))
    assert data_equivalence(interface.actions({"action": np.array([[-9.0, 9.0]])}), [np.float32([-2, 3])])


@pytest.mark.parametrize(
    "mask", [[1, 0, 0, 1, 1], (np.int8([1, 0]), np.int8([0, 1, 1])), {"b": [0, 1, 1], "a": [1, 0]}]
)
@pytest.mark.parametrize("place", ["info", "method"])
def test_masks_are_found_in_any_form_and_through_wrappers(mask, place):
    env = Shell(spaces.Discrete(2), spaces.Dict(a=spaces.Discrete(2), b=spaces.Discrete(3)))
    if place == "info":
        env.info = {"action_mask": mask}
    else:
        env.action_masks = lambda: mask
    env = gymnasium.Wrapper(env)
    interface = Interface.of(env)
    observation, info = env.reset()
    arrays = interface.encode([observation], [interface.outside_mask(env, info)])
    assert [arrays[key].tolist() for key in interface.action.masks.values()] == [[[1, 0]], [[0, 1, 1]]]


def test_a_mask_in_the_observation_is_not_shown_to_the_model():
    interface = Interface.of(toy_games.Recall())
    arrays = interface.encode([{"cue": 1, "action_mask": np.int8([0, 1, 1, 0])}])
    assert list(interface.observation) == ["cue"]
    assert arrays[interface.action.masks["action"]].tolist() == [[False, True, True, False]]


@pytest.mark.parametrize(
    "attribute, value, complaint",
    [
        ("action_spec", ActionSpec({"move": Categorical(2)}), "must have the heads"),
        ("action_spec", ActionSpec({"action": Point(2, 2)}), "does not fit"),
        ("action_spec", ActionSpec({"action": Categorical(2, mask="legal")}), "'legal'"),
        ("observation_spec", {"observation": Vector(3)}, "must have the shape"),
        ("observation_spec", {"board": Vector(1)}, "lacks"),
        ("observation_space", spaces.Sequence(spaces.Discrete(2)), "Sequence"),
    ],
)
def test_declarations_that_do_not_fit_are_refused(attribute, value, complaint):
    env = toy_games.Counter()
    setattr(env, attribute, value)
    with pytest.raises(InputError, match=complaint):
        Interface.of(env)
