import io
import json
import re
import tracemalloc
import zipfile
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

import gameagents
import toy_games
from gameagents.registry import Registry
from gameagents.replays import Replay, Steps, find_replays
from gameagents.storage import replay_file

SAMPLES = Path(__file__).parents[2] / "replays"


def record(game, episodes=1, agent="random", folder="games", **settings):
    settings = {f"{game}.{key}": value for key, value in settings.items()}
    result = gameagents.evaluate(
        gameagents.load(agent, game=game, settings=settings, plugins=[toy_games]), episodes, record=folder
    )
    return find_replays([folder])[-episodes:], result


def rewrite(path, member, change):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    if member == "header.json":
        members[member] = json.dumps(change(json.loads(members[member]))).encode()
    else:
        arrays = safetensors.numpy.load(members[member])
        change(arrays)
        members[member] = safetensors.numpy.save(arrays)
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)


def test_a_replay_holds_the_episode_in_the_games_own_terms_and_opens_without_the_game(cli):
    [path], _ = record("errands", agent="scripted", width=9)
    env, script = toy_games.Errands(width=9), toy_games.ErrandsScript()
    with zipfile.ZipFile(path) as archive:
        header = json.loads(archive.read("header.json"))
        arrays = safetensors.numpy.load(archive.read("steps/00000.safetensors"))
    observation, _ = env.reset(seed=header["seed"])
    for time in range(3):
        action = script.act(observation)
        assert (arrays["observation/screen"][time] == observation["screen"]).all()
        assert (arrays["observation/legal"][time] == observation["legal"]).all()
        assert (arrays["action/point"][time] == action["point"]).all()
        observation, *_ = env.step(action)
    info = cli("replay", "info", path, "--json").json
    assert (info["game"], info["episodes"], info["returns"], info["ending"]) == (
        "errands",
        1,
        [3],
        "terminated",
    )
    assert info["player"]["name"] == "scripted" and info["config"]["errands"]["width"] == 9
    assert "--plugin" in cli("replay", "verify", path).err


def test_recording_changes_no_score_and_overwrites_nothing(workdir):
    paths, result = record("uneven", 70)
    assert result == gameagents.evaluate(gameagents.load("random", game="uneven", plugins=[toy_games]), 70)
    assert [Replay(path).header.score for path in paths] == result.returns
    record("uneven", 2)
    assert len(list(Path("games").iterdir())) == 72


def test_an_episode_that_fails_leaves_no_file(workdir):
    paths, _ = record("faulty", 2, fault="crash", once=workdir / "crashed")
    assert [Replay(path).header.steps for path in paths] == [5, 5]
    with pytest.raises(gameagents.RunError):
        record("faulty", fault="raise")
    assert sorted(Path("games").iterdir()) == paths


def test_training_records_at_an_interval_without_changing_the_weights(train):
    run = train("errands", {"record.every_steps": 128, "record.episodes": 2}, steps=256)
    names = [Replay(path).header.player["name"] for path in find_replays([run.path / "replays"])]
    assert names == ["step-000000000128"] * 2 + ["step-000000000256"] * 2
    np.testing.assert_equal(run.agent.weights(), train("errands", steps=256).agent.weights())


def zeros_bomb(good):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("header.json", bytes(replay_file.MAX_MEMBER_BYTES + 1))
    return content.getvalue()


@pytest.mark.parametrize(
    "damage, complaint",
    [
        (lambda good: b"", "is empty"),
        (lambda good: good[:-1], "cut off"),
        (lambda good: good[:10], "cut off"),
        (lambda good: b"\x80\x04pickle", "not a replay"),
        (lambda good: good[:90] + bytes(20) + good[110:], "corrupt"),
        (zeros_bomb, "too large"),
        (lambda good: good[:-12] + b"\xff\xff" + good[-10:], "too large"),
    ],
)
def test_damaged_files_are_refused_by_name(cli, toys, damage, complaint):
    [path], _ = record("counter")
    path.write_bytes(damage(path.read_bytes()))
    for command in (
        ["replay", "info", path],
        ["replay", "verify", path],
        ["eval", "random", "--game", "counter", "--replays", "games"],
    ):
        result = cli(*command, *toys)
        assert result.status == 2 and path.name in result.err and complaint in result.err


def test_an_oversized_file_is_refused_unread(workdir):
    with Path("big.replay").open("wb") as file:
        file.truncate(replay_file.MAX_FILE_BYTES + 1)
    with pytest.raises(gameagents.InputError, match="too large"):
        Replay("big.replay")


@pytest.mark.parametrize(
    "member, change, complaint",
    [
        ("header.json", lambda header: header | {"format": replay_file.FORMAT + 1}, "Upgrade gameagents"),
        ("header.json", lambda header: header | {"steps": 6}, "5 of its 6 steps"),
        ("header.json", lambda header: header | {"steps": 10**9}, "too large"),
        ("header.json", lambda header: header | {"seed": "x"}, "seed"),
        ("header.json", lambda header: [], "corrupt"),
        ("steps/00000.safetensors", lambda arrays: arrays["action/action"].fill(2), "outside its space"),
        ("steps/00000.safetensors", lambda arrays: arrays.update(reward=np.ones(4)), "differ in length"),
        ("steps/00000.safetensors", lambda arrays: arrays.update({"role/skill": np.ones(5)}), "whole number"),
    ],
)
def test_contents_that_cannot_be_are_refused(cli, member, change, complaint):
    [path], _ = record("counter")
    rewrite(path, member, change)
    result = cli("replay", "info", path)
    assert result.status == 2 and complaint in result.err


def test_any_changed_byte_is_refused_or_harmless(workdir):
    [path], _ = record("counter")
    good, refused = path.read_bytes(), 0
    expected = Replay(path).header, Steps.joined(list(Replay(path))), Replay(path).final_observation()
    for place in range(0, len(good), 3):
        path.write_bytes(good[:place] + bytes([good[place] ^ 0x41]) + good[place + 1 :])
        try:
            found = Replay(path).header, Steps.joined(list(Replay(path))), Replay(path).final_observation()
        except gameagents.InputError:
            refused += 1
        else:
            assert repr(found) == repr(expected)
    assert refused > len(good) / 6


@pytest.mark.parametrize(
    "member, change, complaint",
    [
        (
            "steps/00001.safetensors",
            lambda arrays: arrays["reward"][4:].fill(2),
            "step 260 differs: the reward is 1, not 2",
        ),
        (
            "steps/00000.safetensors",
            lambda arrays: arrays["observation/observation"][7:].fill(0),
            "step 7 differs in what is observed",
        ),
        (
            "header.json",
            lambda header: header | {"ending": "truncated"},
            "step 299 differs: the episode is terminated",
        ),
        (
            "header.json",
            lambda header: header | {"game_version": "0"},
            "has changed since it was recorded, from 0 to 1",
        ),
    ],
)
def test_verify_names_the_first_difference(cli, toys, member, change, complaint):
    paths, _ = record("counter", 2, length=300)
    assert cli("replay", "verify", "games", *toys).status == 0
    rewrite(paths[1], member, change)
    result = cli("replay", "verify", "games", *toys)
    assert result.status == 1 and complaint in result.out and "1 of 2" in result.out


def test_control_characters_in_a_file_do_not_reach_the_terminal(cli):
    [path], _ = record("counter")
    rewrite(path, "header.json", lambda header: header | {"game": "\x1b]0;x\x07"})
    assert "\\x1b]0;x\\x07" in cli("replay", "info", path).out


def test_ten_times_the_replays_take_no_more_memory(train):
    agent, peaks = (
        train(
            "errands", {"errands.width": 200, "errands.height": 200}, model="fully_conv", steps=1, num_envs=1
        ).agent,
        [],
    )
    paths, _ = record("errands", 30, width=200, height=200)
    for count in (3, 30):
        tracemalloc.start()
        gameagents.evaluate_replays(agent, paths[:count], paired=False)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < peaks[0] + 3 * 3 * 200 * 200


def test_there_is_a_sample_of_each_bundled_game_and_it_verifies(cli):
    games = {Replay(path).header.game for path in find_replays([SAMPLES])}
    own = {name for name in Registry().games if not re.match(r".*\*|smac/|sc2/per_unit/", name)}
    assert games == own | {"gym/CartPole-v1", "smac/MMM", "sc2/per_unit/CollectMineralShards"}
    assert cli("replay", "verify", SAMPLES).status == 0


def test_a_replay_of_older_rules_opens_whole_and_says_why_it_cannot_be_played_again(cli):
    path = Path(__file__).parents[1] / "storage/samples/sc2-rules-1.replay"
    described = cli("replay", "info", path, "--json").json
    assert (described["game_version"], described["steps"]) == ("1", 240)
    verified = cli("replay", "verify", path)
    assert verified.status == 1 and "recorded under other rules" in verified.out
    assert "corrupt" not in verified.out + verified.err and "differs" not in verified.out
    assert cli("replay", "render", path, "--out", "old.gif", "--max-steps", 2).status == 0


def test_the_sample_of_each_format_opens():
    for version in range(1, replay_file.FORMAT + 1):
        replay = Replay(Path(__file__).parents[1] / "storage/samples" / f"format-{version}.replay")
        steps = Steps.joined(list(replay))
        assert replay.format == version and len(steps.reward) == replay.header.steps
        assert steps.reward.sum() == replay.header.score > 0 and ("value" in steps.opinion or version > 1)


def test_helper_actions_are_listed_and_their_ordinary_calls_stored(workdir):
    settings = {"sc2.functions": ["select_next_unit", "no_op"], "sc2.max_loops": 160}
    agent = gameagents.load("random", game="sc2/CollectMineralShards", settings=settings)
    assert gameagents.evaluate(agent, 1, record="games").helpers == ["select_next_unit"]
    [steps] = Replay(find_replays(["games"])[0])
    marines = [units[units[:, 1] == 1, 2:4].tolist() for units in steps.observation["units"]]
    helped = np.flatnonzero(steps.actions["function"] == 0)
    assert (
        len(helped) > 2 and np.flatnonzero(steps.calls["function_id"] == 2).tolist() == helped.tolist()
    )  # select_point
    assert steps.calls["screen"][helped].tolist() == [
        marines[time][turn % 2] for turn, time in enumerate(helped)
    ]
