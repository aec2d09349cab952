from pathlib import Path

import numpy as np
import pytest
import torch

import gameagents
import manual
import toy_games
from gameagents.policy.preprocessing import StackFrames
from gameagents.replays import Replay, Steps, find_replays
from gameagents.replays.adapting import AdaptedReplay

SHORT = {"sc2.max_loops": 160}


def baseline(name, game, settings=None):
    return gameagents.load(name, game=game, settings=settings, plugins=[toy_games])


@pytest.mark.parametrize(
    "game, settings",
    [
        ("sc2/MoveToBeacon", SHORT),
        ("2048", {}),
        ("errands", {"network.core": "lstm"}),
        ("gym/Pendulum-v1", {"preprocess.vectors": [StackFrames()], "env.max_episode_steps": 20}),
    ],
)
def test_a_greedy_agent_agrees_with_its_own_replays(train, cli, toys, game, settings):
    train(game, settings, out="run")
    lengths = cli("eval", "run", "--greedy", "--episodes", 5, "--record", "games", "--json", *toys).json[
        "lengths"
    ]
    first, *others = find_replays(["games"])
    result = cli("eval", "run", "--replays", first, *others, "--greedy", "--json", *toys).json
    assert (result["replays"], result["steps"], result["skipped_steps"]) == (5, sum(lengths), 0)
    assert (result["agreement"], result["disagreements"]) == (1, [])
    assert result["paired"]["episodes"] == 5 and result["paired"]["mean_difference"] == pytest.approx(
        0, abs=1e-3
    )


def test_the_figures_equal_a_naive_count(train, cli, toys):
    agent = train("errands", {"ppo.discount": 0.5}, out="run", steps=640, num_envs=20).agent
    gameagents.evaluate(baseline("scripted", "errands"), 20, record="games")
    agreements, likelihoods, distances, errors = [], [], [], []
    for path in find_replays(["games"]):
        steps = Steps.joined(list(Replay(path)))
        for time in range(3):
            recorded = {head: int(choices[time]) for head, choices in steps.actions.items()}
            with torch.no_grad():
                output = agent.forward_step(agent.tensors(steps.rows([time]).observation), {})
                played = agent.tensors(steps.rows([time]).actions)
                chances = {head: output.policy.head(head, played).probs[0].numpy() for head in recorded}
            used = ["function", "point" if recorded["function"] == 1 else "word"]
            agreements.append(all(chances[head].argmax() == recorded[head] for head in used))
            likelihoods.append(sum(np.log(chances[head][recorded[head]]) for head in used))
            errors.append(output.value.item() - [1.75, 1.5, 1][time])
            if "point" in used:
                distances.append(
                    np.hypot(*np.subtract(divmod(recorded["point"], 6), divmod(chances["point"].argmax(), 6)))
                )
    result = gameagents.evaluate_replays(agent, "games")
    found = result.agreement, result.log_likelihood, result.per_head["point"]["distance"], result.value_error
    assert found == pytest.approx(
        [*map(np.mean, (agreements, likelihoods, distances)), np.mean(np.square(errors)) ** 0.5], rel=1e-4
    )
    assert 0 < result.agreement < 1 and result.per_head["point"]["steps"] == len(distances)
    worst = sorted(
        likelihood for likelihood, agrees in zip(likelihoods, agreements, strict=True) if not agrees
    )
    assert [moment["log_likelihood"] for moment in result.disagreements] == pytest.approx(
        worst[:10], rel=1e-4
    )
    assert result.paired.recorded_return == 3 and result.paired.ci95[1] < 0
    assert "Greatest disagreements" in cli("eval", "run", "--replays", "games", *toys).out


def test_an_agent_is_judged_without_its_game_and_what_is_undefined_is_null(train, cli, toys):
    gameagents.evaluate(train("errands", out="run").agent, 2, record="games")
    result = cli("eval", "run", "--replays", "games", "--json").json
    assert result["steps"] == 6 and result["paired"] is None and "--plugin" in next(iter(result["unpaired"]))
    result = cli("eval", "scripted", "--game", "errands", "--replays", "games", "--json", *toys).json
    assert (result["log_likelihood"], result["value_error"], result["paired"]["agent_return"]) == (
        None,
        None,
        3,
    )


def test_a_colleagues_agent_sees_the_replay_with_its_own_layers_and_resolution(workdir):
    theirs = SHORT | {
        "sc2.screen": (24, 24),
        "sc2.screen_layers": ["unit_type"],
        "sc2.functions": ["Move_screen", "no_op"],
    }
    gameagents.evaluate(
        baseline("scripted", "sc2/MoveToBeacon", SHORT | {"sc2.screen": 72}), 1, record="games"
    )
    replay, colleague = Replay(find_replays(["games"])[0]), baseline("random", "sc2/MoveToBeacon", theirs)
    recorded, adapted = Steps.joined(list(replay)), Steps.joined(list(AdaptedReplay(replay, colleague)))
    assert (
        adapted.observation["screen"][0] == colleague.make_env().reset(seed=replay.header.seed)[0]["screen"]
    ).all()
    assert (adapted.observation["screen"][0] != adapted.observation["screen"][5]).any()
    assert adapted.skipped.tolist() == [True] + [False] * 19
    for mine, original in zip(
        colleague.interface.actions(adapted.actions)[1:],
        replay.interface.actions(recorded.actions)[1:],
        strict=True,
    ):
        assert mine["function"] == 0 and (mine["screen"] == original["screen"] // 3).all()
    result = gameagents.evaluate_replays(colleague, "games")
    assert (result.steps, result.skipped_steps, result.paired.episodes) == (20, 1, 1)


@pytest.mark.parametrize(
    "game, settings, complaint",
    [
        ("2048", {"game2048.size": 3}, "(1, 4, 4)"),
        ("marauders", {}, "it is of 2048, and the agent plays marauders"),
    ],
)
def test_what_does_not_fit_is_shown(workdir, game, settings, complaint):
    gameagents.evaluate(baseline("random", "2048"), 1, record="games")
    with pytest.raises(gameagents.InputError) as error:
        gameagents.evaluate_replays(baseline("random", game, settings), "games")
    assert complaint in str(error.value) and "2048-00000.replay" in str(error.value)


CLONING = {"bc.replays": "games", "bc.learning_rate": 0.02, "bc.batch_size": 32, "bc.shuffle_steps": 100}


def test_cloning_learns_stops_by_itself_and_another_learner_goes_on(train):
    gameagents.evaluate(baseline("scripted", "errands"), 100, record="games")
    small = {"fully_conv.channels": 8, "fully_conv.blocks": 0, "fully_conv.hidden": 16}
    clone = train("errands", CLONING | small, learner="bc", model="fully_conv", steps=10**6)
    assert clone.stop_reason == "learner" and gameagents.evaluate(clone.agent).mean_return > 2.9
    assert gameagents.evaluate_replays(clone.agent, "games").agreement == 1
    assert train("errands", small | {"start.agent": clone}, model="fully_conv", steps=256).mean_return > 2.8


def test_a_recurrent_clone_remembers_and_resumes_exactly(train):
    gameagents.evaluate(baseline("scripted", "recall"), 30, record="games")
    settings = CLONING | {
        "network.core": "gru",
        "network.core_size": 16,
        "bc.sequence_steps": 10,
        "bc.shuffle_steps": 60,
        "bc.patience": 99,
        "bc.value_weight": 0,
    }
    clone = train("recall", settings, learner="bc", steps=3000)
    assert gameagents.evaluate(clone.agent, greedy=True).mean_return == 1
    unbroken = train("recall", settings, learner="bc", steps=400)
    broken = train("recall", settings, learner="bc", steps=400, callbacks=[lambda status: status.steps > 130])
    assert broken.steps < unbroken.steps
    resumed = gameagents.resume(broken, plugins=[toy_games], progress=False)
    np.testing.assert_equal(resumed.agent.weights(), unbroken.agent.weights())


@pytest.mark.parametrize(
    "replays, complaint", [((), "not set"), ("absent", "does not exist"), (".", "holds no .replay")]
)
def test_cloning_without_replays_is_refused(train, replays, complaint):
    with pytest.raises(gameagents.InputError, match=complaint):
        train("errands", {"bc.replays": replays}, learner="bc")


def test_the_docs_lead_from_recording_to_report(cli):
    shorter = {"eval": ["--bind", "sc2.max_loops=80"], "run": ["--bind", "sc2.max_loops=80", "--steps", 500]}
    for command in manual.commands("walkthrough.md"):
        result = cli(*command, *shorter.get(command[0], []))
        assert result.status == 0, (command, result.err)
    assert Path("report.html").stat().st_size > 10_000 and Path("clone.gif").exists()


def test_a_helper_action_is_judged_as_the_call_that_it_became(workdir):
    settings = {"sc2.functions": ["select_next_unit", "no_op"], "sc2.max_loops": 160}
    game, others = "sc2/CollectMineralShards", {"sc2.functions": "all", "sc2.screen": 64}
    gameagents.evaluate(gameagents.load("random", game=game, settings=settings), 1, record="games")
    replay = Replay(next(workdir.glob("games/*")))
    agent = gameagents.load("random", game=game, settings=settings | others)
    [recorded], [adapted] = replay, AdaptedReplay(replay, agent)
    helped = recorded.actions["function"] == 0
    assert helped.any() and not adapted.skipped.any()
    assert adapted.actions["function"].tolist() == (2 * helped).tolist()  # select_point
    pixels = (2 * recorded.calls["screen"][helped] + 1) @ (1, 64)
    assert adapted.actions["screen"][helped].tolist() == pixels.tolist()
