import math
from dataclasses import replace

import numpy as np
import pytest

from gameagents_sc2.units import BANELING, MARINE, ROACH, SCV, SUPPLY_DEPOT, ZERGLING
from sc2.playing import Bench, at

DUMMY = replace(ROACH, name="Dummy", id=1000, health=10_000, regeneration=0, weapon=None)
TOUGH_MARINE = replace(MARINE, health=10_000, weapon=None)


def hits(bench, kind, loops):
    """The loops at which the first unit of a kind loses health, and how much."""
    losses = {}
    for _ in range(loops):
        before = bench.units(kind)[0].health
        bench.wait(1)
        if lost := before - bench.units(kind)[0].health:
            losses[bench.game.status.loop] = lost
    return losses


@pytest.mark.parametrize(
    ("attacker", "victim", "distance", "damage"),
    [(MARINE, DUMMY, 5, 6 - 1), (ROACH, TOUGH_MARINE, 4, 16), (ZERGLING, TOUGH_MARINE, 0.8, 5)],
)
def test_damage_and_period_are_the_catalogs(attacker, victim, distance, damage):
    bench = Bench(at(attacker, (30, 28), enemy=True), at(victim, (30 + distance, 28)))
    losses = hits(bench, victim, 1200)
    assert set(losses.values()) == {damage}
    seconds = np.diff(list(losses)) / 16
    mean_delay = (0.125 - 0.0625) / 2
    assert seconds.mean() == pytest.approx(attacker.weapon.period + mean_delay, abs=0.02)
    assert seconds.std() > 0.03


def test_armour_leaves_half_a_point():
    bench = Bench(at(MARINE, (30, 28)), at(replace(DUMMY, armour=50), (33, 28), enemy=True))
    assert set(hits(bench, DUMMY, 60).values()) == {0.5}


@pytest.mark.parametrize(("distance", "in_range"), [(5.85, True), (5.9, False)])
def test_range_runs_from_edge_to_edge(distance, in_range):
    bench = Bench(at(MARINE, (30, 28)), at(DUMMY, (30 + distance, 28), enemy=True), selection="army")
    bench.do("HoldPosition_quick", "now")
    assert bool(hits(bench, DUMMY, 60)) == in_range


def test_a_new_order_cancels_a_wind_up_but_the_same_order_does_not():
    slow = replace(MARINE, weapon=replace(MARINE.weapon, wind_up=0.5))
    for second_order, hit in (("Attack_screen", True), ("Move_screen", False)):
        bench = Bench(at(slow, (30, 28)), at(DUMMY, (30, 25), enemy=True), selection="army")
        for loop in range(12):
            bench.do(second_order if loop > 5 else "Attack_screen", "now", (30, 25))
        assert (bench.units(DUMMY)[0].health < DUMMY.health) == hit


def test_a_missile_takes_time_and_outlives_its_shooter():
    slow = replace(ROACH, weapon=replace(ROACH.weapon, missile_speed=1))
    bench = Bench(at(slow, (30, 28), enemy=True), at(TOUGH_MARINE, (34, 28)))
    fired = bench.until(lambda: bench.units(ROACH)[0].cooldown > 0)
    bench.env.vector.world["units"]["health"][0, 0] = 0
    landed = bench.until(lambda: bench.units(MARINE)[0].health < TOUGH_MARINE.health)
    assert not bench.units(ROACH)
    assert landed - fired == 1 + 16 * (4 - MARINE.radius)


def test_an_idle_unit_notices_a_foe_within_eight_loops():
    def first_hit(seed):
        bench = Bench(at(MARINE, (30, 28)), at(DUMMY, (30, 25), enemy=True), seed=seed)
        return bench.until(lambda: bench.units(DUMMY)[0].health < DUMMY.health)

    loops = [first_hit(seed) for seed in range(24)]
    assert max(loops) - min(loops) == 7


def test_an_idle_unit_takes_its_next_foe_at_once():
    frail = replace(DUMMY, health=1)
    for seed in range(4):
        bench = Bench(at(MARINE, (30, 28)), at(frail, (30, 25), (30, 24), enemy=True), seed=seed)
        bench.until(lambda bench=bench: len(bench.units(frail)) == 1)
        bench.wait(1)
        assert bench.units(MARINE)[0].foe == bench.units(frail)[0].slot


@pytest.mark.parametrize(("order", "helps"), [("Attack_screen", True), ("Move_screen", False)])
def test_a_call_for_help_turns_an_attack_move_round(order, helps):
    sniper = replace(ROACH, speed=0, weapon=replace(ROACH.weapon, range=8))
    bait = replace(DUMMY, speed=0)
    slow = replace(MARINE, speed=0.5)
    bench = Bench(at(slow, (30, 28)), at(bait, (33, 28)), at(sniper, (41, 28), enemy=True), selection="army")
    bench.do(order, "now", (23, 28))
    bench.wait(80)
    assert (bench.units(MARINE)[0].x > 30) == helps


def test_zerg_regenerate_and_marines_do_not():
    bench = Bench(at(MARINE, (24, 28)), at(ZERGLING, (42, 28), enemy=True))
    bench.env.vector.world["units"]["health"][0, :2] = 10
    bench.wait(160)
    assert [bench.units(kind)[0].health for kind in (MARINE, ZERGLING)] == pytest.approx([10, 12.734])


def test_a_baneling_that_is_shot_still_blasts_enemies_in_its_radius_only():
    bench = Bench(
        at(replace(BANELING, speed=0, health=1), (30, 28), enemy=True),
        at(replace(ZERGLING, speed=0), (29, 28), enemy=True),
        at(MARINE, (32.5, 28), (32.7, 29)),
        at(DUMMY, (30, 30)),
        score_removed={BANELING: 5},
    )
    bench.until(lambda: not bench.units(BANELING))
    assert [marine.health for marine in bench.units(MARINE)] == [45 - 35, 45]
    assert bench.units(DUMMY)[0].health == DUMMY.health - (20 - 1)
    assert bench.units(ZERGLING)[0].health == 35
    assert bench.score == 5


def test_a_baneling_scores_when_it_sets_itself_off():
    bench = Bench(at(BANELING, (30, 28), enemy=True), at(TOUGH_MARINE, (33, 28)), score_removed={BANELING: 5})
    bench.until(lambda: not bench.units(BANELING))
    assert (bench.score, bench.units(MARINE)[0].health) == (5, TOUGH_MARINE.health - 35)


def test_the_nearest_enemy_is_chosen_unless_one_is_clicked():
    for click, expected in ((None, [True, False]), ((34, 28), [False, True])):
        bench = Bench(at(MARINE, (30, 28)), at(DUMMY, (30, 31), (34, 28), enemy=True), selection="army")
        bench.do("Attack_screen", "now", click or (42, 34))
        bench.wait(40)
        assert [dummy.health < DUMMY.health for dummy in bench.units(DUMMY)] == expected


def test_an_attack_move_stops_to_fight_and_a_move_does_not():
    for order, fights in (("Attack_screen", True), ("Move_screen", False)):
        bench = Bench(at(MARINE, (23, 28)), at(DUMMY, (33, 31), enemy=True), selection="army")
        bench.do(order, "now", (43, 28))
        bench.wait(150)
        assert (bench.units(DUMMY)[0].health < DUMMY.health, bench.units(MARINE)[0].x < 33) == (
            fights,
            fights,
        )


def test_a_call_for_help_reaches_four():
    sturdy = replace(ROACH, health=1000)
    bench = Bench(at(MARINE, (24, 28)), at(sturdy, (29.8, 28), (32.5, 28), (37, 28), enemy=True))
    bench.wait(90)
    assert [roach.x < x for roach, x in zip(bench.units(ROACH), (29.8, 32.5, 37), strict=True)] == [
        True,
        True,
        False,
    ]


def test_workers_fight_only_when_attacked():
    bench = Bench(at(SCV, (30, 28)), at(DUMMY, (31, 28), enemy=True))
    assert not hits(bench, DUMMY, 60)
    bench = Bench(at(SCV, (30, 28)), at(replace(ZERGLING, regeneration=0), (31, 28), enemy=True))
    assert set(hits(bench, ZERGLING, 60).values()) == {5}


def test_marines_shoot_their_own_side_when_told_to_and_the_last_death_ends_the_episode():
    bench = Bench(at(MARINE, (30, 28), (32, 28)), selection="army", score_removed={MARINE: -1})
    bench.do("Attack_screen", "now", (32, 28))
    bench.until(lambda: bench.score == -1)
    bench = Bench(at(MARINE, (30, 28)), at(ROACH, (32, 28), enemy=True), ends_without_army=True)
    bench.until(lambda: not bench.units(MARINE))
    assert (bench.terminated, bench.truncated) == (True, False)


STALLS = pytest.mark.xfail(reason="a known difference: the fourth stalls behind the first three", strict=True)


def test_zerglings_surround_their_prey():
    bench = Bench(
        at(TOUGH_MARINE, (33, 28)), at(ZERGLING, *[(30 - 0.4 * i, 28) for i in range(5)], enemy=True)
    )
    bench.wait(120)
    (marine,) = bench.units(MARINE)
    assert sum(math.dist((z.x, z.y), (marine.x, marine.y)) < 0.9 for z in bench.units(ZERGLING)) == 5


def test_a_destroyed_structure_frees_its_ground_and_supply():
    bench = Bench(at(replace(SUPPLY_DEPOT, health=20), (30, 28)), at(ROACH, (34, 28), enemy=True))
    assert bench.player("food_cap") == 8
    bench.until(lambda: not bench.units(SUPPLY_DEPOT))
    assert bench.player("food_cap") == 0
    assert not bench.game.status.blocked.any()


def test_only_the_victim_answers_a_hit_at_once():
    """Helpers wait for their next scan. If they did not, roaches would beat the real game's scripts."""
    delays = set()
    for seed in range(6):
        bench = Bench(at(MARINE, (24, 28)), at(ROACH, (29.7, 28), (32, 28), enemy=True), seed=seed)
        started = {}
        for loop in range(30):
            bench.wait(1)
            started = {
                index: loop for index, roach in enumerate(bench.units(ROACH)) if roach.foe >= 0
            } | started
        delays.add(started[1] - started[0])
    assert len(delays) > 2 and max(delays) < 16
