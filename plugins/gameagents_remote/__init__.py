"""Games that are served over TCP: the command `serve`, and the games remote/HOST:PORT."""

import gameagents  # noqa: F401 - first, so that it finds this plugin whole
