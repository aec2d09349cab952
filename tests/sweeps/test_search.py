"""The space, and what Optuna draws and prunes, without training."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import toy_games
from gameagents.config.bindings import Binding, GinReader, Macro, Reference, lines_of
from gameagents.config.job import layer
from gameagents.config.scoping import stage_configs
from gameagents.errors import InputError
from gameagents.registry import Registry
from gameagents.sweeps.plan import Plan
from gameagents.sweeps.search import next_point, should_prune
from gameagents.sweeps.trials import Trial, ranked

REGISTRY = Registry([toy_games])
BASE = """run.game = 'counter'
run.steps = 8
RATE = 0.5
ppo.discount = %RATE
ppo.entropy_weight = @fading/linear()
fading/linear.start = 0.1
"""


@pytest.fixture
def plan(workdir):
    def make(space, more=""):
        Path("my.gin").write_text(f"{BASE}sweep.space = {space}\n{more}")
        return Plan(layer(REGISTRY, "my.gin"), REGISTRY)

    return make


def drawn(plan, count, score=lambda point: 0.0):
    trials = []
    for number in range(count):
        point = next_point(plan, trials)
        failed = score(point) is None
        trials.append(
            Trial(number, point, [[] if failed else [score(point)]], "failed" if failed else "complete")
        )
    return [trial.point for trial in trials]


def test_macros_scopes_aliases_and_references_are_searched(plan):
    space = """{'RATE': [0.25], 'fading/linear.start': [0.75], 'learner.epochs': %FEW,
        'ppo.clip': [@slow/cosine()], 'slow/cosine.start': {'low': %LOW, 'high': 0.3, 'step': 0.1}}"""
    made = plan(space, "FEW = [3]\nLOW = 0.1\nslow/cosine.start = 1\nN = 7\nsweep.seeds = %N")
    settings = [made.config(point).settings("ppo") for point in drawn(made, made.trials)]
    assert sorted(ppo["clip"](0) for ppo in settings) == [0.1, 0.2, 0.3]
    assert {(ppo["discount"], ppo["entropy_weight"](0), ppo["epochs"]) for ppo in settings} == {
        (0.25, 0.75, 3)
    }
    assert made.seeds == range(7)


def test_the_settings_of_a_stage_are_checked_and_searched(plan):
    stages = "curriculum.stages = [@easy/stage(), @hard/stage()]\neasy/run.steps = 4"
    made = plan("{'easy/counter.length': [2, 3]}", stages)
    easy, hard = stage_configs(made.config({"easy/counter.length": 1}))
    assert (easy.settings("counter")["length"], hard.settings("counter")["length"]) == (3, 5)
    with pytest.raises(InputError, match=r"my\.gin:7.*must be a whole number"):
        plan("{'easy/counter.length': [2, 'long']}", stages)


def test_a_range_gives_whole_numbers_only_where_the_setting_needs_them(plan):
    made = plan(
        "{'ppo.gae_lambda': {'low': 0, 'high': 1}, 'run.steps': {'low': 1e1, 'high': 1e3, 'log': True}}"
    )
    values = [made.values(point) for point in drawn(made, 3)]
    assert all(0 < value["ppo.gae_lambda"] < 1 and type(value["run.steps"]) is int for value in values)


def test_a_finite_space_is_tried_once_through(plan):
    made = plan("{'run.learner': ['ppo', 'a2c', 'ppo'], 'a2c.rollout_steps': {'low': 1, 'high': 4}}")
    points = {tuple(made.values(point).values()) for point in drawn(made, made.trials)}
    assert made.trials == 8 and points == {(name, steps) for name in ("ppo", "a2c") for steps in range(1, 5)}


def test_tpe_nears_the_best_and_leaves_where_trials_fail(plan):
    def score(point):
        return None if point["RATE"] > 0.5 else -abs(point["RATE"] - 0.2)

    def misses(sampler):
        made = plan("{'RATE': {'low': 0, 'high': 1}}", f"sweep.sampler = {sampler!r}")
        return np.median([abs(point["RATE"] - 0.2) for point in drawn(made, 30, score)[15:]])

    assert misses("tpe") < misses("random")


@pytest.mark.parametrize("quantile", [0.25, 0.5])
def test_pruning_agrees_with_the_rule_in_the_docs(plan, quantile):
    made = plan("{'RATE': [0, 1]}", f"sweep.prune_quantile = {quantile}\nsweep.startup_trials = 3")
    generator, verdicts = np.random.default_rng(0), set()
    for _ in range(25):
        others = generator.normal(size=(generator.integers(1, 7), 2, 3))  # trial, seed, mark
        own = generator.normal(size=(2, generator.integers(1, 3)))
        trials = [Trial(0, {"RATE": 0}, scores.tolist(), "complete") for scores in others]
        bar = np.quantile(others.mean(1)[:, own.shape[1] - 1], quantile)
        expected = len(others) >= 3 and own.mean(0).max() < bar
        assert should_prune(made, Trial(9, {"RATE": 1}, own.tolist()), trials) == expected
        assert not should_prune(made, Trial(0, {}, own.tolist()), trials)
        verdicts.add(expected)
    assert verdicts == {True, False}


def test_of_equal_trials_the_quicker_learner_wins():
    scores = [[[1, 5]], [[4, 5]], [[9, 4]], [[99]]]
    trials = [Trial(n, {}, own, "complete" if n < 3 else "pruned") for n, own in enumerate(scores)]
    assert [trial.number for trial in ranked(trials)] == [1, 0, 2]


@pytest.mark.parametrize(
    "space, complaint",
    [
        ("{'ppo.epocs': [1, 2]}", "Did you mean 'ppo.epochs'"),
        ("{'pop.epochs': [1, 2]}", "Did you mean 'ppo'"),
        ("{'RATTE': [0, 1]}", "Did you mean 'RATE'"),
        ("{'discount': [0, 1]}", "Did you mean 'ppo.discount'"),
        ("{'ppo.epochs': [1, 2, 'four']}", "must be a whole number, not 'four'"),
        ("{'ppo.epochs': {'low': 1, 'high': 2, 'step': 0.5}}", "must be a whole number, not 1.5"),
        ("{'ppo.discount': {'low': 0.5, 'high': 2}}", "at most 1, not 2"),
        ("{'RATE': [0.5, 2]}", "at most 1, not 2"),
        ("{'fading/linear.start': [1, -1]}", "at least 0 and at most 1e+38, not -1"),
        ("{'fadin/linear.start': [1, 2]}", "nothing refers to @fadin/linear"),
        ("{'run.learner': ['ppo', 'a2d']}", "Did you mean 'a2c'"),
        ("{'ppo.clip': {'low': 0.3, 'high': 0.1}}", "must be below 'high'"),
        ("{'ppo.clip': {'low': 0, 'high': 1, 'log': True}}", "above 0"),
        ("{'ppo.clip': {'low': 0, 'high': 1, 'step': 0.3}}", "do not lead from 0 to 1"),
        ("{'ppo.clip': {'low': 0.1, 'hi': 0.3}}", "Did you mean 'high'"),
        ("{'ppo.clip': {'low': '1e-4', 'high': 0.3}}", "'low': must be a number"),
        ("{'ppo.clip': {'low': 0.1}}", "needs 'high'"),
        ("{'ppo.clip': (0.1, 0.3)}", "a list of choices"),
        ("{'ppo.clip': []}", "1 to 200 choices"),
        ("{3: [1]}", "a name in quotes"),
        ("{'dqn.n_steps': [1, 2]}", "all its values give the same run"),
        ("{'run.seed': [0, 1]}", "sweep.seeds"),
        ("{'run.game': ['counter', 'recall']}", "different games"),
        ("{'cluster.address': [None, 'local']}", "cannot be searched"),
        ("[1, 2]", "must be a dict"),
    ],
)
def test_a_mistake_in_the_space_is_reported_with_its_place(plan, space, complaint):
    with pytest.raises(InputError, match=r"^my\.gin:7: sweep\.space") as error:
        plan(space)
    assert complaint in str(error.value)


@pytest.mark.parametrize(
    "line, complaint",
    [
        ("sweep.trails = 3", "my.gin:8: unknown parameter 'sweep.trails'. Did you mean 'sweep.trials'"),
        ("sweep.seeds = [1, 2]", "my.gin:8: sweep.seeds: must be a whole number"),
        ("sweep.prune_at = [0.5, 0.25]", "my.gin:8: sweep.prune_at: must be rising"),
        ("sweep.prune_at = [50]", "below 1"),
        ("sweep.space = {}", "nothing to search"),
        ("run.steps = None", "needs a budget"),
    ],
)
def test_a_mistake_in_the_settings_is_reported(plan, line, complaint):
    with pytest.raises(InputError) as error:
        plan("{'RATE': [0, 1]}", line)
    assert complaint in str(error.value)


def test_stored_bindings_read_back_the_same():
    texts = ["", 'it\'s "so"\n# \\', "%A", "\u00e9\u00a0"]
    parts = [Macro("A"), Macro("a/B"), Reference("", "linear"), Reference("a/b", "linear")]
    value = [None, True, -3, -1e-7, 1e22, *texts, {"key": parts, "": {}}, [[]]]
    bindings = [Binding("ppo", "clip", value, "", "a/b"), Binding("B", "", parts[0], "", "a")]
    read = [binding for line in lines_of(bindings) for binding in GinReader({}).read_bind(line)]
    assert [replace(binding, origin="") for binding in read] == bindings
