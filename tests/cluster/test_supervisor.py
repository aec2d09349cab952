import logging
import os

import pytest

from gameagents.errors import RunError
from gameagents.processes.hosts import Hosts
from gameagents.processes.supervisor import RestartBudget, Supervisor


@pytest.fixture
def supervisor():
    def maker(number, is_replacement):
        class Echo:  # local, so that a worker need not import this file
            def say(self, word):
                if word == "die":
                    os._exit(1)
                if word == "fail":
                    raise ValueError("a bug")
                return number, is_replacement, word

        return Echo

    supervisor = Supervisor(Hosts(), [3, 7], maker, RestartBudget(1, "echo", "it forgets"), 60)
    yield supervisor
    supervisor.close()


def test_a_lost_host_gives_no_answer_and_is_replaced_until_its_budget_is_spent(supervisor, caplog):
    with caplog.at_level(logging.WARNING, "gameagents"):
        assert supervisor.ask("say", {3: ["die"], 7: ["a"]}) == {7: (7, False, "a")}
    assert caplog.messages == ["echo 3 failed and is restarted; it forgets: its worker process died"]
    assert supervisor.ask("say", supervisor.to_all("b")) == {3: (3, True, "b"), 7: (7, False, "b")}
    supervisor.restarts.renew([3])
    assert supervisor.ask("say", {3: ["die"]}) == {}
    with pytest.raises(RunError, match="echo 3 failed again after 1 restarts"):
        supervisor.ask("say", {3: ["die"]})


def test_an_error_leaves_no_stale_answer_behind(supervisor):
    with pytest.raises(RunError, match="a bug"):
        supervisor.ask("say", {3: ["fail"], 7: ["stale"]})
    assert supervisor.ask("say", {7: ["fresh"]}) == {7: (7, False, "fresh")}
