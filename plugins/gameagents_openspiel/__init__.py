"""OpenSpiel's games for gameagents."""

__all__: list[str] = []
