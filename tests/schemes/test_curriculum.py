import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import gameagents
import toy_games
from gameagents import InputError
from gameagents.agents.conditions import read_condition
from gameagents.config.job import configure
from gameagents.config.scoping import client_configs, method_of, stage_configs
from gameagents.registry import Registry
from gameagents.specs import Entities, Feature, Vector
from gameagents.storage.checkpoints import read_checkpoint
from gameagents.storage.run_folder import RunFolder
from gameagents.training import Stage

TINY = """model.hidden = [8]
learner.rollout_steps = 4
ppo.epochs = 1
ppo.minibatches = 1
run.score_window = 2
"""
THREE = (
    TINY
    + """
curriculum.stages = [@short/stage(), @rich/stage(), @stage()]
learner.learning_rate = @linear()
linear.start = 0.01
short/counter.length = 2
short/run.steps = 24
short/linear.start = 0.03
rich/run.game = 'uneven'
rich/run.target_return = 20
uneven.reward = 10
"""
)
SEPARATE = """
curriculum.models = 'separate'
short/stage.acts_when = 'step < 1'
rich/stage.acts_when = 'observation[0] == 3'
rich/network.core = 'gru'
"""


@pytest.fixture
def course(train):
    def run(text, **arguments):
        Path("course.gin").write_text(text)
        return train("counter", gin="course.gin", **{"steps": 120, **arguments})

    return run


def test_stages_end_by_budget_or_score_and_each_has_its_own_game_schedule_and_scores(course):
    seen = []
    run = course(THREE + "run.target_return = 6", callbacks=[seen.append])
    by_stage = [[status for status in seen if status.metrics["stage"] == number] for number in (1, 2, 3)]
    assert [status.metrics["learning_rate"] for status in by_stage[0]] == pytest.approx([0.03, 0.02, 0.01])
    assert {status.mean_return for status in by_stage[0]} == {2}
    assert [(status.mean_return or 0) >= 20 for status in by_stage[1]][-1] and by_stage[1][-1].steps < 60
    assert {status.mean_return for status in by_stage[2]} == {None, 5}
    left = len(by_stage[2])
    rates = [0.01 * (1 - index / left) for index in range(left)]
    assert [status.metrics["learning_rate"] for status in by_stage[2]] == pytest.approx(rates)
    assert (run.steps, run.stop_reason) == (120, "steps")
    folder = RunFolder(run.path)
    assert read_checkpoint(folder.best_checkpoint).about["mean_return"] == 5
    assert read_checkpoint(folder.stage_checkpoint(1)).about["steps"] == 24
    assert {line["stage"] for line in folder.read_metrics()} == {1, 2, 3}


@pytest.mark.parametrize(
    ("more", "updates"), [("", 15), ("rich/ppo.optimizer = 'adamw'", None), (SEPARATE, None)]
)
def test_only_a_shared_model_takes_its_optimiser_along(course, more, updates):
    seen = []
    run = course(THREE + more, callbacks=[seen.append])
    state = read_checkpoint(RunFolder(run.path).checkpoints()[-1], with_state=True).state
    in_last_stage = sum(status.metrics["stage"] == 3 for status in seen)
    assert state["learner"]["optimizer"]["step"] == (updates or in_last_stage)


@pytest.mark.parametrize(
    "more", ["", SEPARATE, "run.learner = 'federated'\nfederated.local_updates = 1\nfederated.clients = 2"]
)
def test_a_run_resumes_exactly_within_a_stage_and_between_two(course, more):
    whole = course(THREE + more).agent.weights()
    path = course(THREE + more, callbacks=[lambda status: True]).path
    for stop in (24, 32, 120):
        stopping = [lambda status, stop=stop: status.steps >= stop]
        run = gameagents.resume(path, plugins=[toy_games], progress=False, callbacks=stopping)
    resumed = run.agent.weights()
    assert all(np.array_equal(whole[name], resumed[name]) for name in whole)


def test_the_last_stage_can_end_the_run_which_can_then_be_extended(train, cli, toys):
    stages = [Stage(settings={"run.steps": 16}), Stage(name="last", settings={"run.steps": 8})]
    run = train("counter", {"curriculum.stages": stages, "ppo.rollout_steps": 4}, steps=None, out="run")
    assert (run.steps, run.stop_reason) == (24, "curriculum")
    assert "24 steps" in cli("run", "--resume", "run", *toys).out
    assert "40 steps" in cli("run", "--resume", "run", "--steps", 40, *toys).out


def test_each_stage_trains_its_own_model_and_the_rule_picks_the_one_that_acts(course, cli, toys):
    run = course(THREE + SEPARATE, out="run")
    folder, final = RunFolder("run"), run.agent.weights()
    after_first = read_checkpoint(folder.stage_checkpoint(1)).weights
    changed = {name.partition(".")[0] for name in final if not np.array_equal(final[name], after_first[name])}
    assert changed == {"stage2", "stage3"}

    result = cli("eval", "run", "--episodes", 2, "--record", "replays", "--json", *toys).json
    assert result["roles"] == {"stage": {"1": 0.2, "2": 0.2, "3": 0.6}}
    assert "a curriculum of 3 stages with a model each" in result["method"]
    assert cli("eval", "run", "--replays", "replays", "--json", *toys).json["steps"] == 10

    for member, favourite in zip(run.agent.members, (1, 1, 0), strict=True):
        weights = member.weights()
        bias = next(name for name in weights if name.startswith("network.heads") and name.endswith("bias"))
        member.load_weights(weights | {bias: 50 * np.eye(2, dtype=np.float32)[favourite]})
    for _ in range(2):
        run.agent.reset()
        assert [run.agent.act(np.array([step], np.float32)) for step in range(5)] == [1, 0, 0, 1, 0]


def test_a_stage_can_begin_from_the_model_before_it(course):
    inheriting = "curriculum.models = 'separate'\nrich/stage.inherits = True\nrich/ppo.learning_rate = 0.0\n"
    weights = course(THREE + inheriting).agent.weights()
    name = next(name for name in weights if name.startswith("stage1.network.actor"))
    first, second, third = (weights[name.replace("stage1", f"stage{number}")] for number in (1, 2, 3))
    assert np.array_equal(first, second) and not np.array_equal(first, third)


def test_a_run_that_stops_early_says_so_and_the_report_lists_the_stages(cli, toys):
    Path("course.gin").write_text(THREE + "short/stage.name = '<b>'")
    options = ["--game", "counter", "--gin", "course.gin", "--bind", "run.num_envs=2", *toys]
    result = cli("run", *options, "--steps", 32, "--out", "run")
    assert "before the curriculum's last stage, in stage 2 of 3, on uneven" in result.err
    assert "Now in stage 2 of 3, on uneven" in result.err and "no training return" in result.out
    assert cli("report", "run", "--episodes", 2, "--out", "page.html", *toys).status == 0
    page = Path("page.html").read_text()
    assert "1. &lt;b&gt;<td>counter" in page and "not reached" in page and page.count('class="change') == 2
    assert (
        configure(Registry([toy_games]), "run/config.gin").values
        == json.loads(Path("run/run.json").read_text())["config"]
    )


def test_a_stored_stage_cannot_import_code_unasked(cli):
    game = "gym/gymnasium.envs:CartPole-v1"
    Path("course.gin").write_text(f"{TINY}curriculum.stages = [@a/stage()]\na/run.game = '{game}'")
    options = ["--gin", "course.gin", "--bind", "run.num_envs=2", "--game", "gym/CartPole-v1"]
    assert cli("run", *options, "--steps", 8, "--out", "run").status == 0
    refused = cli("run", "--resume", "run", "--steps", 16)
    assert refused.status == 2 and game in refused.err
    assert cli("run", "--resume", "run", "--steps", 16, "--game", game).status == 0


@pytest.mark.parametrize(
    ("lines", "complaint"),
    [
        ("short/run.steps = None", "stage 'short' would never end"),
        ("short/run.seed = 3", "course.gin:16: run.seed belongs to the whole run"),
        ("short/auto.hidden = [4]", "cannot differ between stages that share a model"),
        ("short/counter.lenght = 3", "course.gin:16: .*Did you mean 'counter.length'"),
        ("rich/run.game = 'errands'", "stage 'rich' must observe and act as the run's game does"),
        ("rich/run.learner = 'dqn'", "train different kinds of agent"),
        ("rich/ppo.n_steps = 2", "course.gin:16: ppo.n_steps needs"),
        ("rich/stage.acts_when = 'step > 1'", "needs curriculum.models = 'separate'"),
        ("rich/curriculum.stages = []", "a stage cannot set curriculum.stages"),
        ("other/ppo.epochs = 2", "nothing refers to @other/stage"),
        ("ppo.clip = @stage()", "belongs in a list of stages"),
        (SEPARATE + "stage.acts_when = 'step > 1'", "the last stage, '3', acts when no other does"),
        (SEPARATE + "rich/stage.inherits = True", "needs a stage before it with the same model"),
        (SEPARATE + "rich/stage.acts_when = 'observation[1] > 1'", "stage 'rich': .* past its last index"),
    ],
)
def test_what_cannot_work_is_refused_before_a_folder_is_made(course, lines, complaint):
    with pytest.raises(InputError, match=complaint):
        course(THREE + lines, out="run")
    assert not Path("run").exists()


def test_nested_scopes_and_aliases_reach_only_their_stage(workdir):
    Path("course.gin").write_text(
        "run.game = 'counter'\ncurriculum.stages = [@a/b/stage(), @a/stage(), @stage()]\n"
        "a/b/learner.epochs = 7\na/ppo.epochs = 5\na/ppo.minibatches = 3\nppo.epochs = 2\n"
    )
    config = configure(Registry([toy_games]), "course.gin")
    values = [own.values["ppo"] for own in [*stage_configs(config), config]]
    assert [(own["epochs"], own["minibatches"]) for own in values] == [(7, 3), (5, 3), (2, 4), (2, 4)]


def test_a_stage_can_have_clients_of_its_own(workdir):
    Path("course.gin").write_text(
        "run.game = 'counter'\ncurriculum.stages = [@a/stage(), @stage()]\na/run.steps = 9\n"
        "a/run.learner = 'federated'\na/federated.clients = [@b/client(), @client()]\nb/counter.length = 2\n"
    )
    config = configure(Registry([toy_games]), "course.gin")
    assert [own.values["counter"]["length"] for own in client_configs(stage_configs(config)[0])] == [2, 5]
    assert method_of(config) == "federated, then ppo with auto (a curriculum of 2 stages)"


def test_a_stored_run_with_stages_skills_and_clients_opens_and_resumes(cli):
    shutil.copytree(Path(__file__).parents[1] / "storage" / "samples" / "schemes-1", "run")
    result = cli("eval", "run", "--episodes", 2, "--json").json
    assert result["weights_sha256"] == Path("run/weights.sha256").read_text().strip()
    resumed = cli("run", "--resume", "run", "--steps", 24)
    assert "24 steps" in resumed.out and "Warning" not in resumed.err


SPEC = {
    "player": Vector(2, (Feature("minerals"), Feature("food"))),
    "units": Entities(4, (Feature("kind"), Feature("health"))),
}


@pytest.mark.parametrize(
    ("text", "reference"),
    [
        ("player.minerals - player[1] < -1", lambda p, u, step: p[0] - p[1] < -1),
        ("1 < step <= 3 or not player.food % 2", lambda p, u, step: 1 < step <= 3 or not p[1] % 2),
        ("player.food / player.minerals > 1", lambda p, u, step: p[1] > p[0]),
        (
            "count(units.kind != 2) * 2 == step",
            lambda p, u, step: sum(k not in (0, 2) for k, _ in u) * 2 == step,
        ),
        (
            "count(units.kind == 1 and\n units.health > player.food)",
            lambda p, u, step: any(k == 1 and health > p[1] for k, health in u),
        ),
        ("True", lambda *_: True),
    ],
)
def test_a_condition_means_what_it_would_in_python(text, reference):
    random = np.random.default_rng(0)
    seen = {name: random.integers(4, size=(60, *entry.shape), dtype=np.uint8) for name, entry in SPEC.items()}
    steps = random.integers(6, size=60)
    expected = map(reference, seen["player"].tolist(), seen["units"].tolist(), steps.tolist())
    assert read_condition(text, SPEC)(seen, steps).tolist() == list(expected)


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("player.mineral > 1", "Did you mean 'minerals'"),
        ("playr.food", "Did you mean 'player'"),
        ("units.kind == 1", "within count"),
        ("count(step)", "names no set"),
        ("step = 3", "cannot read"),
        ("", "cannot read"),
        ("9 ** 9 ** 9", "cannot use"),
        ("open('file')", "cannot use"),
        ("step or " * 100 + "1", "at most 400"),
    ],
)
def test_a_condition_that_makes_no_sense_is_refused(text, complaint):
    with pytest.raises(InputError, match=complaint):
        read_condition(text, SPEC)


def test_a_stage_on_another_map_is_refused_if_it_would_lack_its_functions(cli):
    Path("maps.gin").write_text(
        "run.game = 'sc2/MoveToBeacon'\nrun.steps = 8\nrun.num_envs = 1\nsc2.backend = 'sim'\n"
        "curriculum.stages = [@fight/stage()]\nfight/run.game = 'sc2/DefeatRoaches'\n"
    )
    refused = cli("run", "--gin", "maps.gin")
    assert refused.status == 2 and "without" in refused.err and "Attack_screen" in refused.err
    assert cli("run", "--gin", "maps.gin", "--bind", "sc2.functions=['no_op', 'Attack_screen']").status == 0
