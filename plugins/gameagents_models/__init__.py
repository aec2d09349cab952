"""Models that were shaped for particular games: `unit_graph`, `radar` and `egocentric`."""
