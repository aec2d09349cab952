"""The scripted baseline, and the controls for a person."""

from typing import Any

from gameagents import Keyboard
from gameagents_2048.env import MOVES
from gameagents_2048.picture import tile_colours, tile_text


class Cornering:
    """Keeps the tiles in the top left corner: the first legal one of left, up, right and down."""

    def __init__(self, **settings: Any) -> None:
        pass

    def act(self, observation: dict[str, Any]) -> int:
        return int(observation["action_mask"].argmax())


def keyboard(**settings: Any) -> Keyboard:
    keys = {key: action for names in (MOVES, "awds") for action, key in enumerate(names)}
    return Keyboard(keys, _show, instructions="Arrow keys or WASD slide the tiles.")


def _show(observation: dict[str, Any]) -> str:
    lines = []
    for row in observation["board"].tolist():
        styles = ["\x1b[1;48;2;{};{};{};38;2;{};{};{}m".format(*sum(tile_colours(tile), ())) for tile in row]
        for texts in ([""] * len(row), map(tile_text, row), [""] * len(row)):
            lines.append(
                "  ".join(f"{style}{text:^8}\x1b[0m" for style, text in zip(styles, texts, strict=True))
            )
        lines.append("")
    return "\n".join(lines)
