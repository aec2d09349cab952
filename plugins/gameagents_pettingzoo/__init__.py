"""PettingZoo's games for gameagents, and gameagents' games for PettingZoo."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from gameagents_pettingzoo.adapter import from_pettingzoo
    from gameagents_pettingzoo.export import aec_env, parallel_env

__all__ = ["aec_env", "from_pettingzoo", "parallel_env"]


def __getattr__(name: str) -> Any:
    """PettingZoo is an extra, so importing this package must not import it."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from gameagents_pettingzoo.games import require_pettingzoo

    require_pettingzoo()
    module = "adapter" if name == "from_pettingzoo" else "export"
    return getattr(importlib.import_module(f"{__name__}.{module}"), name)
