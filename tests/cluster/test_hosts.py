from multiprocessing import Pipe

from gameagents.cluster.hosts import Host, ready


class Unplugged(Host):
    """Its connection stays open and silent. Only looking for it shows that it is gone."""

    def _start(self, orders):
        self.connection, self.far_end = Pipe()
        self.looked_for = False

    def _connect(self, key):
        raise EOFError

    def _end(self):
        self.far_end.close()

    def look_for(self):
        self.looked_for = True

    def has_vanished(self):
        return self.looked_for


def test_short_waits_also_notice_a_host_that_has_vanished():
    host = Unplugged({})
    assert [ready([host], 0.01) for _ in range(2)] == [[], [host]]
