"""Any Gymnasium environment, as the game gym/<id>."""

import gameagents  # noqa: F401 - first, so that it finds this plugin whole
