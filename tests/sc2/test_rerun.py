"""`sc2 rerun`: the orders in a replay, played in the simulator."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from gameagents_sc2.maps import MINI_GAMES
from gameagents_sc2.replays.summary import summarise
from gameagents_sc2.rerun.comparison import rerun
from gameagents_sc2.rerun.engine import Simulator
from gameagents_sc2.rerun.trials import cut_trials, follow_real_kills
from gameagents_sc2.units import MARINE
from sc2.false_replays import game_events, replay_file, restart, tracker_events

# One process compiles the kernel that plays orders again.
pytestmark = pytest.mark.xdist_group("rerun")

REAL = Path(__file__).parents[3] / "shared" / "sc2" / "data" / "replays"
needs_real_files = pytest.mark.skipif(not REAL.is_dir(), reason=f"the real game's replays are not in {REAL}")
ROACHES_2017 = "DefeatRoaches_2017-09-08-13-59-49.SC2Replay"
SHARDS, ROACHES, BANELINGS = "CollectMineralShards", "DefeatRoaches", "DefeatZerglingsAndBanelings"
STOP, MOVE, PATROL, HOLD, ATTACK, STIM, SMART = (40, 0), (42, 0), (42, 1), (42, 2), (45, 0), (120, 0), None
SET, APPEND, RECALL, CLEAR = range(4)

COLUMN = [(0, 1 + index, b"Marine", 26, 28 + y) for index, y in enumerate((0, 1, -1, 2, -2, 3, -3, 4, -4))]
FIGHT = [*COLUMN, *((0, 10 + index, b"Roach", 39, y) for index, y in enumerate((28, 29, 27, 26)))]
# Marine 1 can reach the ten shards in the upper row, and marine 2 those in the lower.
FIELD = [
    *((0, 1 + row, b"Marine", 22, 33 - 10 * row) for row in range(2)),
    *(
        (0, 3 + 10 * row + x, b"NaturalMinerals", 25 + 2 * x, 33 - 10 * row)
        for row in range(2)
        for x in range(10)
    ),
]


def tag(index):
    return index << 18 | 1


def select(loop, *indices, remove=None):
    delta = {"m_removeMask": remove or {"ZeroIndices": []}, "m_addUnitTags": [*map(tag, indices)]}
    return loop, "SelectionDelta", {"m_controlGroupId": 10, "m_delta": delta}


def group(loop, action, number, mask=None):
    fields = {"m_controlGroupIndex": number, "m_controlGroupUpdate": action, "m_mask": mask}
    return loop, "ControlGroupUpdate", fields


def aim(point, unit=None):
    place = {"x": int(point[0] * 4096), "y": int(point[1] * 4096)}
    return place if unit is None else {"m_tag": tag(unit), "m_snapshotPoint": place}


def command(loop, button, point=None, unit=None, queued=False):
    fields = {
        "m_cmdFlags": 256 | 2 * queued,
        "m_abil": button and {"m_abilLink": button[0], "m_abilCmdIndex": button[1]},
        "m_data": point and {"TargetUnit" if unit else "TargetPoint": aim(point, unit)},
    }
    return loop, "Cmd", fields


def repeat(loop):
    return loop, "CommandManagerState", {"m_state": 1}


@pytest.fixture
def write(workdir):
    def write(name, units, events=(), loops=1920):
        members = {
            "replay.game.events": game_events(*events),
            "replay.tracker.events": tracker_events(*sorted(units, key=lambda event: event[0])),
        }
        (path := workdir / "given.SC2Replay").write_bytes(replay_file(f"{name}.SC2Map", loops, members))
        return path

    return write


@pytest.fixture
def trials(write):
    def trials(name, units, events=(), loops=1920):
        return cut_trials(summarise(write(name, units, events, loops), with_orders=True), MINI_GAMES[name])

    return trials


@pytest.fixture
def change_marines(monkeypatch):
    def change(name, **figures):
        scenario = MINI_GAMES[name]
        setup = [replace(scenario.setup[0], unit=replace(MARINE, **figures)), *scenario.setup[1:]]
        monkeypatch.setitem(MINI_GAMES, name, replace(scenario, setup=setup, waves=()))

    return change


@pytest.mark.parametrize(("stop", "move", "attack"), [(36, 38, 45), (40, 42, 45), (41, 43, 46)])
def test_the_abilities_of_every_build_are_known(trials, stop, move, attack):
    buttons = [(stop, 0), (move, 2), (move, 0), (move, 1), (attack, 0), SMART]
    orders = [command(8, button, (30, 30) if row > 1 else None) for row, button in enumerate(buttons)]
    (trial,) = trials(ROACHES, FIGHT, [select(0, 1), *orders]).playable
    assert [order.ability for order in trial.commands] == [
        "stop",
        "hold",
        "move",
        "patrol",
        "attack",
        "smart",
    ]


def test_a_repeat_keeps_the_ability_and_takes_the_latest_target_and_selection(trials):
    events = [
        *(select(0, 1), command(1, MOVE, (30.25, 31.5), queued=True), select(2, 2), repeat(2)),
        *((3, "CmdUpdateTargetUnit", {"m_target": aim((39.5, 27.5), 12)}), repeat(3)),
        *((4, "CmdUpdateTargetPoint", {"m_target": aim((25, 25))}), repeat(5)),
        *((6, "CommandManagerState", {"m_state": 0}), command(7, SMART, (39.5, 27.5), 12)),
    ]
    assert trials(ROACHES, FIGHT, events).playable[0].commands == [
        (1, "move", (0,), (), (30.25, 31.5), True),
        (2, "move", (1,), (), (30.25, 31.5), True),
        (3, "move", (1,), (11,), (39.5, 27.5), True),
        (5, "move", (1,), (), (25, 25), True),
        (7, "attack", (1,), (11,), (39.5, 27.5), False),
    ]


@pytest.mark.parametrize(
    ("events", "marines"),
    [
        # The masks are from a real file, in which they took out the marines that had just died.
        ([select(1, remove={"Mask": (5, 16)})], (0, 1, 2, 3, 5, 6, 7, 8)),
        ([select(1, remove={"Mask": (9, 0b101001)})], (0, 1, 3, 5, 6, 7)),
        ([select(1, remove={"OneIndices": [0, 8]})], (1, 2, 3, 4, 5, 6, 7)),
        ([select(1, 3, 2), select(1, 1, remove={"ZeroIndices": [1]})], (0, 2)),
        ([select(1, 4), group(1, SET, 7), select(1, 2), group(1, RECALL, 7)], (3,)),
        ([select(1, 4), group(1, SET, 7), select(1, 2), group(1, APPEND, 7), group(1, RECALL, 7)], (1, 3)),
        (
            [group(1, SET, 7), group(1, CLEAR, 7), select(1, 2), group(1, APPEND, 7), group(1, RECALL, 7)],
            (1,),
        ),
    ],
)
def test_orders_reach_the_selection(trials, events, marines):
    (trial,) = trials(ROACHES, FIGHT, [select(0, *range(1, 10)), *events, command(2, STOP)]).playable
    assert trial.commands[0].marines == marines


def test_a_marine_that_really_died_keeps_the_orders_of_its_group(trials):
    events = [
        *(select(0, 1, 2), group(0, SET, 0), select(5, remove={"OneIndices": [0]}), command(6, HOLD)),
        *(select(7, 3), command(7, HOLD), group(8, RECALL, 0, {"OneIndices": [0]}), command(8, HOLD)),
        *(select(9, *range(2, 10)), command(9, HOLD)),
    ]
    (trial,) = trials(ROACHES, [*FIGHT, (5, 1, 2)], events).playable
    assert [order.marines for order in trial.commands] == [(0, 1), (2,), (0, 1), tuple(range(9))]


def test_only_targets_that_died_under_attack_are_finished_first(trials):
    attacks = [command(loop, ATTACK, (30, 30), unit) for loop, unit in ((30, 13), (40, 11), (60, 10))]
    (trial,) = trials(ROACHES, [*FIGHT, (50, 11, 1), (55, 13, 1)], [select(0, 1), *attacks]).playable
    assert [order.targets for order in follow_real_kills(trial).commands] == [
        (12, 10, 9),
        (10, 12, 9),
        (10, 9, 12),
    ]


def test_starts_are_drawn_within_their_cells_and_formations(trials):
    clump = [
        (41, 27),
        (41, 26),
        (42, 27),
        (41, 28),
        (41, 27),
        (42, 26),
        (42, 28),
        (41, 28),
        (41, 26),
        (41, 26),
    ]
    swarm = [(0, 10 + row, b"Zergling" if row < 6 else b"Baneling", *cell) for row, cell in enumerate(clump)]
    (trial,) = trials(BANELINGS, [*COLUMN, *swarm]).playable
    places = Simulator(MINI_GAMES[BANELINGS], 0).draw_places(trial, 200)
    assert (np.floor(places) == [actor.cell for actor in trial.actors]).all()
    assert np.ptp(places[:, :9] % 1, axis=1).max() < 1e-9 and np.ptp(places[:, 0], axis=0).min() > 0.9
    assert np.allclose(places[:, 15] - places[:, 9], 0.75) and np.ptp(places[:, 9], axis=0).min() > 0.1


@pytest.mark.parametrize(("loop", "is_exact"), [(8, True), (100, False)])
def test_an_early_attack_shows_where_the_roaches_stand(trials, loop, is_exact):
    (trial,) = trials(ROACHES, FIGHT, [select(0, 1), command(loop, ATTACK, (39.25, 26.5), 13)]).playable
    places = Simulator(MINI_GAMES[ROACHES], 0).draw_places(trial, 5)
    assert np.allclose(places[:, 9], (39.25, 28.5)) == is_exact


def test_the_score_comes_from_the_orders_and_not_from_the_file(cli, write, change_marines):
    walk = [select(0, 1), command(0, MOVE, (43.5, 33.5)), command(160, STOP)]
    path = write(SHARDS, [*FIELD, *((20 * index, index, 0) for index in range(3, 6))], walk)
    result = cli("sc2", "rerun", path, "--json", "--draws", 20).json
    assert (result["compared"], result["episodes"], result["orders"]) == ("whole episodes", 1, 2)
    assert (result["real_score"], result["sim_score"], result["sim_spread"]) == (3, 10, [10, 10])
    change_marines(SHARDS, speed=MARINE.speed / 2)
    assert 5 <= rerun(path, 20).sim_score <= 7


def test_shards_that_the_simulator_misses_go_with_their_wave(write):
    pickups = [(100, index, 0) for index in range(3, 23)]
    again = [(100, 100 + index, b"NaturalMinerals", x, y) for _, index, _, x, y in FIELD[2:]]
    result = rerun(
        write(SHARDS, [*FIELD, *pickups, *again], [select(0, 2), command(200, MOVE, (43, 23.5))]), 5
    )
    assert (result.real_score, result.sim_score) == (20, 10)


def test_noisy_scores_get_more_draws(write):
    assert rerun(write(ROACHES, FIGHT)).draws == 40
    assert rerun(write(ROACHES, FIGHT, [select(0, *range(1, 10)), command(8, ATTACK, (39, 28))])).draws > 200


def test_all_that_is_left_out_is_announced(cli, write):
    cleared = [(200, index, 1) for index in range(10, 14)]
    second_wave = [(200, 20, b"Roach", 39, 28), (300, 1, 2)]
    other_units = [(1921, 30, b"Marine", 26, 28), (1921, 31, b"Zealot", 39, 28)]
    events = [
        *(command(0, STOP), select(0, *range(1, 10)), command(8, STIM), command(8, ATTACK, (39.5, 26.5), 13)),
        command(150, ATTACK, (39.5, 27.5), 12),
        *(command(250, STOP), restart(1920), command(2000, STOP), restart(3841)),
    ]
    path = write(ROACHES, [*FIGHT, (100, 2, 2), *cleared, *second_wave, *other_units], events, loops=4000)
    result = cli("sc2", "rerun", path, "--json", "--draws", 10).json
    assert (result["compared"], result["real_scores"], result["orders"]) == ("first waves", [39], 2)
    assert result["episodes_left_out"] == {"with other units than the standard map's": 1, "unfinished": 1}
    assert result["orders_left_out"] == {
        "to no marine": 1,
        "of an ability that is not simulated": 1,
        "after the first wave": 1,
        "outside the compared episodes": 1,
    }
    text = cli("sc2", "rerun", path, "--draws", 10).out
    for words in (
        "first waves",
        "39.00",
        "start places",
        "real order of kills",
        "1 unfinished",
        "1 to no marine",
    ):
        assert words in text


@pytest.mark.parametrize(
    ("name", "units", "events", "loops", "reason"),
    [
        ("MoveToBeacon", FIELD, [], 1920, "played on MoveToBeacon"),
        (ROACHES, [], [], 1920, "no tracker events"),
        (ROACHES, FIGHT, [], 500, "1 unfinished"),
        (ROACHES, FIGHT[1:], [], 1920, "other units than the standard map's"),
        (ROACHES, [*FIGHT[:-1], (0, 13, b"Roach", 99, 28)], [], 1920, "outside the standard map"),
        (ROACHES, [*FIGHT, (50, 20, b"Marine", 26, 28)], [], 1920, "appear during the fight"),
        (ROACHES, [*FIGHT, (50, 1, None)], [], 1920, "vanish"),
        (SHARDS, [*FIELD, (9, 50, b"NaturalMinerals", 30, 30)], [], 1920, "faster than on the standard map"),
        (SHARDS, FIELD, [select(0, 1), command(8, (77, 0), (30, 30))], 1920, "ability that is not simulated"),
    ],
)
def test_a_replay_that_cannot_be_used_gets_the_reason(cli, write, name, units, events, loops, reason):
    result = cli("sc2", "rerun", write(name, units, events, loops), "--json")
    assert result.status == 2 and "given.SC2Replay" in result.err and reason in result.err and not result.out


@needs_real_files
def test_real_shards_are_picked_up_here_too():
    result = rerun(REAL / "mineral1.SC2Replay", 4)
    assert (result.episodes, result.real_score) == (88, 141)
    assert result.sim_score == pytest.approx(141, rel=0.02) and abs(result.median_delay_loops) <= 1


@needs_real_files
def test_a_real_fight_agrees_with_the_rules_and_not_with_halved_damage(change_marines):
    result = rerun(REAL / ROACHES_2017, 40)
    assert (result.episodes, round(result.real_score, 2)) == (31, 2.42)
    assert result.sim_spread[0] < result.real_score < result.sim_spread[1]
    change_marines(ROACHES, weapon=replace(MARINE.weapon, damage=3))
    assert rerun(REAL / ROACHES_2017, 10).sim_spread[1] < result.real_score - 5
