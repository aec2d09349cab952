from pathlib import Path

import pytest

import toy_games
from gameagents import InputError
from gameagents.config.job import configure
from gameagents.registry import Registry
from gameagents.training import Cosine, Linear, Piecewise

BASE = "run.game = 'counter'\n"


def resolved(text, *settings, **flags):
    Path("my.gin").write_bytes(text if isinstance(text, bytes) else text.encode())
    return configure(Registry([toy_games]), "my.gin", settings, **flags)


pytestmark = pytest.mark.usefixtures("workdir")


def test_flags_override_bindings_which_override_files_in_order():
    Path("first.gin").write_text(BASE + "run.seed = 1\nrun.num_envs = 1\nppo.epochs = 1\nppo.clip = 0.1")
    Path("second.gin").write_text("run.seed = 2\nrun.num_envs = 2\nppo.epochs = 2")
    config = configure(
        Registry([toy_games]), ["first.gin", "second.gin"], ["run.seed=3", "run.num_envs=3"], seed=4
    )
    ppo = config.settings("ppo")
    assert (ppo["clip"], ppo["epochs"], config.run.num_envs, config.run.seed) == (0.1, 2, 3, 4)


def test_a_budget_flag_replaces_the_budget_of_the_files():
    run = resolved(BASE + "run.steps = 10", minutes=5).run
    assert (run.steps, run.minutes) == (None, 5)


@pytest.mark.parametrize(
    "text",
    [
        BASE + "run.steps = 1e6",
        BASE + "run.steps=1_000_000   # a million",
        BASE + "  run.steps = 1000000.0\n\n\n",
        '\ufeffrun.game = "counter"\r\nrun.steps = 1000000\r\n',
        "run.game = 'counter'\rrun.steps = 1000000\r",
        "# café\nrun:\n\tgame = 'counter'\n\tsteps = 1000000",
        BASE + "run.steps = %STEPS\nSTEPS = 5\nSTEPS = 1e6",
    ],
)
def test_files_as_people_write_them(text):
    run = resolved(text).run
    assert (run.game, run.steps, type(run.steps)) == ("counter", 1_000_000, int)


def test_an_include_is_found_beside_its_file_before_the_working_folder():
    Path("deep").mkdir()
    Path("deep/main.gin").write_text("include 'base.gin'")
    Path("deep/base.gin").write_text(BASE + "run.seed = 7")
    Path("base.gin").write_text(BASE + "run.seed = 8")
    assert configure(Registry([toy_games]), "deep/main.gin").run.seed == 7


def test_a_local_config_hides_the_shipped_one_and_may_include_it():
    Path("configs").mkdir()
    Path("configs/sc2.gin").write_text("include 'configs/sc2.gin'\nrun.seed = 9")
    run = configure(Registry(), "configs/sc2.gin").run
    assert (run.game, run.seed) == ("sc2/MoveToBeacon", 9)
    assert configure(Registry(), "configs/sc2/MoveToBeacon.gin").run.seed == 0


def test_references_take_the_bindings_of_their_scopes():
    settings = resolved(
        BASE
        + """
ppo.learning_rate = @linear()
ppo.clip = @slow/linear()
ppo.entropy_weight = @cosine
ppo.value_weight = @piecewise()
linear.start = 0.5
linear.end = 0.1
slow/linear.end = 0.4
cosine.start = 1
piecewise.points = [(0, 1), (0.5, 2)]
"""
    ).settings("ppo")
    assert settings["learning_rate"] == Linear(0.5, 0.1)
    assert settings["clip"] == Linear(0.5, 0.4)
    assert settings["entropy_weight"] == Cosine(1, 0)
    assert settings["value_weight"] == Piecewise(((0, 1), (0.5, 2)))


def test_python_objects_and_gin_give_the_same_config():
    from_python = configure(Registry([toy_games]), settings={"ppo.clip": Linear(0.3)}, game="counter")
    assert from_python.values == resolved(BASE + "ppo.clip = @linear()\nlinear.start = 0.3").values


def test_learner_stands_for_the_chosen_one():
    text = BASE + "learner.discount = 0.5\nlearner.epochs = 9\nrun.learner = 'a2c'"
    assert resolved(text).settings("a2c")["discount"] == 0.5
    assert resolved(text, "a2c.discount = 0.7").settings("a2c")["discount"] == 0.7
    assert resolved(text, learner="ppo").settings("ppo")["epochs"] == 9


def test_configs_do_not_leak():
    assert resolved(BASE + "counter.length = 9").settings("counter")["length"] == 9
    assert resolved(BASE).settings("counter")["length"] == 5


@pytest.mark.parametrize("name", [name for name in Registry().configs() if "learners/" not in name])
def test_every_shipped_config_resolves_and_its_resolved_form_gives_the_same(name):
    config = configure(Registry(), name)
    assert config.launch.settings is not None
    assert resolved(config.to_gin()).values == config.values


@pytest.mark.parametrize(
    "line, complaint",
    [
        ("ppo.epocs = 3", "Did you mean 'ppo.epochs'"),
        ("a2c.discont = 3", "Did you mean 'a2c.discount'"),
        ("learner.discont = 0.9", "Did you mean 'discount'"),
        ("PPO.epochs = 3", "Did you mean 'ppo'"),
        ("run.game = 'MoveToBeacon'", "Did you mean 'sc2/MoveToBeacon'"),
        ("run.model = 'fullyconv'", "Did you mean 'fully_conv'"),
        ("run.device = 'cdua'", "Did you mean 'cuda'"),
        ("include 'configs/cs2.gin'", "Did you mean 'configs/sc2.gin'"),
        ("include 'my.gin'", "includes itself"),
        ("include configs/sc2.gin", "needs quotes"),
        ("run.game = sc2/MoveToBeacon", "run.game = 'sc2/MoveToBeacon'"),
        ("run.learner = \u2018ppo\u2019", "U+2018"),
        ("sc2.functions = [no_op]", "needs quotes"),
        ("ppo.normalize_returns = true", "write ppo.normalize_returns = True"),
        ("run.steps = 1,000,000", "1_000_000"),
        ("run.steps = 100k", "1e6"),
        ("run.steps = 'many'", "must be a whole number or None"),
        ("run.steps = 2.5", "must be a whole number"),
        ("run.steps = True", "must be a whole number"),
        ("run.steps = 0", "at least 1"),
        ("run.minutes = 1e999", "too large"),
        ("ppo.discount = 1.5", "at most 1"),
        ("ppo.learning_rate = -1", "at least 0"),
        ("ppo.learning_rate = @liner()", "Did you mean 'linear'"),
        ("ppo.learning_rate = @linear()", "needs linear.start"),
        ("ppo.learning_rate = @clip()", "@linear()"),
        ("mlp.hidden = [64, 'a']", "each item must be a whole number"),
        ("mlp.hidden = [64,", "never closed"),
        ("ppo.clip = %CLIP", "unknown macro"),
        ("steps = 5", "Did you mean 'run.steps'"),
        ("train/ppo.epochs = 1", "has no effect"),
        ("A = %A\nppo.clip = %A", "in a circle"),
        ("import os", "cannot import"),
    ],
)
def test_mistakes_are_named_with_file_and_line_before_anything_is_written(cli, toys, line, complaint):
    Path("my.gin").write_text(f"{BASE}{line}\n")
    result = cli("run", "--gin", "my.gin", *toys)
    assert result.status == 2
    assert result.err.startswith(f"Error: my.gin:{line.count(chr(10)) + 2}: ") and complaint in result.err
    assert result.err.count("\n") == 1 and not Path("runs").exists()


@pytest.mark.parametrize(
    "content, complaint",
    [(BASE.encode("utf-16"), "UTF-8"), (b"#" * 2_000_000, "at most"), (b"", "run.game is not set")],
    ids=["utf-16", "huge", "empty"],
)
def test_files_that_are_not_configs(content, complaint):
    with pytest.raises(InputError, match=complaint):
        resolved(content)


def test_macros_that_multiply_are_refused():
    doubling = "".join(f"M{level} = [%M{level + 1}, %M{level + 1}]\n" for level in range(40))
    with pytest.raises(InputError, match="nest too deeply"):
        resolved(f"{BASE}{doubling}M40 = 1\nmlp.hidden = %M0")


def test_a_complaint_of_the_game_gets_file_and_line(cli):
    Path("my.gin").write_text("include 'configs/sc2.gin'\nsc2.functions = ['no_op', 'Move_scren']")
    result = cli("run", "--gin", "my.gin")
    assert result.status == 2 and "my.gin:2: sc2.functions" in result.err and "'Move_screen'" in result.err
