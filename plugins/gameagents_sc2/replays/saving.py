"""Where the `game` back end saves its replays."""

import logging
import os
from pathlib import Path

from gameagents.errors import InputError
from gameagents.files import write_atomically

# Not a setting, because agents store those, and a stranger's agent must not choose where files go.
FOLDER_VARIABLE = "GAMEAGENTS_SC2_REPLAYS"

logger = logging.getLogger("gameagents.sc2")


def replay_folder() -> Path | None:
    """Make the folder that the user has named, if any."""
    if not (name := os.environ.get(FOLDER_VARIABLE)):
        return None
    folder = Path(name).absolute()
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"{FOLDER_VARIABLE}: cannot make the folder {name}: {error.strerror}") from None
    return folder


def save_replay(path: Path, content: bytes) -> None:
    if content:
        write_atomically(path, content)
    else:
        warn_of_simulator()


def warn_of_simulator() -> None:
    if os.environ.get(FOLDER_VARIABLE):
        logger.warning("%s has no effect: only the real game can make an .SC2Replay.", FOLDER_VARIABLE)
