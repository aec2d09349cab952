import os
import pty
import termios
from pathlib import Path

import imageio_ffmpeg
import numpy as np
import pytest
from PIL import Image

import card_games
import gameagents
import manual
import seat_games
import toy_games
from gameagents.agents import Agent, Player
from gameagents.envs.interface import Interface
from gameagents.envs.launch import open_games
from gameagents.evaluation.typed_moves import observation_text
from gameagents.registry import Registry
from gameagents.replays import Replay, Steps, find_replays
from gameagents.replays.video import frames


def recorded_actions(folder="replays"):
    [path] = find_replays([folder])
    return Replay(path).header, Steps.joined(list(Replay(path))).actions["action"].tolist()


@pytest.fixture
def play(cli, workdir, monkeypatch):
    """Runs `play human`, with these keys as its standard input."""

    def run(keys, *arguments):
        (workdir / "keys").write_bytes(keys.encode())
        with (workdir / "keys").open() as typed:
            monkeypatch.setattr("sys.stdin", typed)
            result = cli("play", "human", *arguments)
        assert result.status == 0, result.err

    return run


def test_videos_have_a_frame_a_step_and_one_for_the_end(train, cli):
    train("sc2/MoveToBeacon", {"sc2.max_loops": 48}, out="run")
    result = cli("play", "run", "--video", "a.gif", "--record", "games")
    assert result.status == 0 and "(simulator)" in result.out
    assert cli("replay", "render", *find_replays(["games"]), "--out", "./-b c.mp4").status == 0
    with Image.open("a.gif") as gif:
        video = imageio_ffmpeg.read_frames(str(Path("-b c.mp4").resolve()))
        assert next(video)["size"] == gif.size and gif.n_frames == len(list(video)) == 7


def test_the_panel_shows_the_recorded_players_opinion_or_a_given_agents(train):
    agent, other = (train("errands", seed=seed, steps=128).agent for seed in (0, 1))
    gameagents.evaluate(agent, 1, record="games")
    replay = Replay(find_replays(["games"])[0])
    stored, again, others = (
        np.array(next(frames(replay, agent.config.registry, agent=who))) for who in (None, agent, other)
    )
    assert (stored == again).all()
    differing_columns = np.flatnonzero((stored != others).any((0, 2)))
    assert differing_columns.min() > stored.shape[1] / 2


class Relay(Agent):
    """Hands over to its next stage every `leg` steps."""

    def __init__(self, leg):
        plain = gameagents.load("random", game="counter", plugins=[toy_games])
        super().__init__(plain.interface, plain.config)
        self.leg = leg

    def player(self, games, greedy=False):
        return RelayPlayer(self.leg)


class RelayPlayer(Player):
    def __init__(self, leg):
        self.leg = leg

    def act(self, games, observation):
        self.stages = observation["observation"][:, 0].astype(int) // self.leg
        return {"action": np.zeros(len(games), int)}

    def roles(self):
        return {"stage": self.stages}


def test_roles_are_stored_and_drawn_or_else_a_given_agents(workdir):
    agent = Relay(2)
    gameagents.evaluate(agent, 2, record="games")
    replay = Replay(find_replays(["games"])[1])
    assert Steps.joined(list(replay)).roles["stage"].tolist() == [0, 0, 1, 1, 2]

    def badges(who):
        pictures = frames(replay, agent.config.registry, agent=who)
        drawn = [np.array(picture)[-54:-34, 16:100].tobytes() for picture in pictures]
        return [list(dict.fromkeys(drawn)).index(badge) for badge in drawn]

    assert badges(None) == [0, 0, 1, 1, 2, 2]
    assert badges(Relay(3)) == [0, 0, 0, 1, 1, 1]


def test_without_the_game_the_observations_are_drawn(train, caplog):
    gameagents.evaluate(train("counter").agent, 1, record="games")
    pictures = [
        np.array(frame)[46:200, :300] for frame in frames(Replay(find_replays(["games"])[0]), Registry())
    ]
    assert (
        len(pictures) == 6 and (pictures[0] != pictures[1]).any() and "recorded observations" in caplog.text
    )


@pytest.mark.parametrize("out, complaint", [("a.avi", ".gif or .mp4"), ("absent/a.gif", "does not exist")])
def test_a_wrong_video_name_is_refused(cli, out, complaint):
    result = cli("play", "random", "--game", "2048", "--video", out)
    assert result.status == 2 and complaint in result.err


def test_a_person_plays_2048_in_a_terminal_which_is_restored(spawn, cli):
    controller, terminal = pty.openpty()
    before = termios.tcgetattr(terminal)
    process = spawn("play", "human", "--game", "2048", "--seed", 0, stdin=terminal, stdout=terminal)
    screen = b""
    while b"q quits" not in screen:
        screen += os.read(controller, 2**16)
    os.write(controller, b"\x1b[Dx\x1bOBDwq")
    while b"Recorded in" not in screen:
        screen += os.read(controller, 2**16)
    assert process.wait(60) == 0 and termios.tcgetattr(terminal) == before
    header, actions = recorded_actions()
    assert (header.player["name"], header.ending, actions) == ("human", "stopped", [0, 3, 2, 1])
    assert cli("replay", "verify", "replays").status == 0


def test_a_person_plays_marauders_and_a_step_without_a_key_waits(play):
    play("xdd x", "--game", "marauders", "--record", "mine")
    assert recorded_actions("mine")[1] == [1, 1, 2, 3]


def test_a_person_types_moves_against_a_saved_agent_and_wrong_ones_are_asked_again(play, train, workdir):
    manual.write_tutorial_files(workdir)
    train("breakthrough", {"breakthrough.size": 6}, plugins=["breakthrough.py"], out="run")
    play(
        "0,0\nx\n5,45\x7f\n\n0,3\n4 3\r\n",
        "--opponent",
        "run",
        "--plugin",
        "breakthrough.py",
        "--record",
        "mine",
    )
    [steps] = Replay(find_replays(["mine"])[0])
    assert {name: moves.tolist() for name, moves in steps.actions.items()} == {"pawn": [29], "square": [22]}


def test_an_opponent_keeps_the_team_that_it_has_learnt(play, train):
    train("contest", {"env.team": 1}, plugins=[seat_games], out="run")
    play("0\n1\n2\n0\n", "--opponent", "run", "--plugin", seat_games.__file__, "--record", "mine")
    [steps] = Replay(find_replays(["mine"])[0])
    assert steps.actions["action"].tolist() == [[0, 1], [2, 0]]


def test_an_observation_is_shown_as_a_table():
    interface = Interface.of(card_games.BestCard())
    observation = {"hand": np.zeros((12, 3)), "playable": np.zeros(12)}
    observation["hand"][1] = 1, 12, 3
    assert observation_text(interface, interface.encode([observation])).splitlines()[1:] == [
        "     present  rank  suit",
        "1 |        1    12     3",
    ]


def test_a_game_without_keys_names_those_that_have_them(cli):
    result = cli("play", "human", "--game", "gym/Pendulum-v1")
    assert result.status == 2 and "2048, marauders" in result.err


def test_a_person_sees_openspiels_own_board_and_plays_a_searching_agent(play):
    play("3\n3\n", "--opponent", "zoo/connect_four", "--search", 8, "--seed", 0)
    with open_games(gameagents.load("zoo/connect_four").config, 1) as games:
        games.reset(np.arange(1), [0])
        games.step(np.arange(1), {"action": np.array([[3, 3]])})
        assert games.as_text(0).startswith(".......\n" * 5 + "...x...\n\n0=o0  1=o1")
    assert Replay(find_replays(["replays"])[0]).header.steps == 2
