"""2048, batched and compiled."""

import gameagents  # noqa: F401 - first, so that it finds this plugin whole
