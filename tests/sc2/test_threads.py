"""The simulator on several threads."""

import threading

import numpy as np
import pytest

from gameagents.errors import InputError
from gameagents_sc2.envs import make_vector_env
from gameagents_sc2.sim.threads import Threads
from sc2.playing import assert_same, batch_of, random_action


def simulator_threads():
    return {thread for thread in threading.enumerate() if thread.name.startswith("sc2-simulator")}


@pytest.mark.parametrize(("threads", "autoreset_mode"), [(3, "SameStep"), (16, "NextStep")])
def test_threads_change_nothing_and_end_with_the_environment(threads, autoreset_mode):
    functions = ["no_op", "select_next_unit", "select_army", "Attack_screen"]
    options = {"num_envs": 7, "backend": "sim", "step_loops": 40, "functions": functions}
    one, many = (
        make_vector_env("DefeatRoaches", threads=count, autoreset_mode=autoreset_mode, **options)
        for count in (1, threads)
    )
    observation, _ = one.reset(seed=0)
    assert_same(observation, many.reset(seed=0)[0])
    generator, endings = np.random.default_rng(0), 0
    for step in range(60):
        masks = observation["action_mask"]
        actions = batch_of([random_action(one.single_action_space, mask, generator) for mask in masks])
        (observation, *outcome, _), (other, *other_outcome, _) = one.step(actions), many.step(actions)
        assert_same(observation, other, f"at step {step}")
        np.testing.assert_array_equal(outcome, other_outcome)
        endings += np.sum(outcome[1:])
    assert_same(one.get_state(), many.get_state())
    assert endings and simulator_threads()
    many.close()
    assert not simulator_threads()


def test_an_error_on_another_thread_reaches_the_caller():
    threads = Threads(2)
    with pytest.raises(ZeroDivisionError):
        threads.share(lambda rows: 1 / (4 - rows.stop), 4)
    threads.close()


def test_there_must_be_a_thread():
    with pytest.raises(InputError, match=r"^sc2\.threads"):
        make_vector_env("MoveToBeacon", backend="sim", threads=0)
