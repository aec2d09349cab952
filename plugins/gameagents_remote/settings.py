"""The `remote.*` settings."""

import logging
from contextlib import closing
from dataclasses import KW_ONLY, asdict, dataclass
from typing import Annotated

from gameagents import InputError, Launch, Range
from gameagents_remote.client import Client, blaming_server

IDENTITY = ("game", "backend", "version")
Seconds = Annotated[float, Range(0.01, 86_400)]
_log = logging.getLogger("gameagents.remote")


@dataclass(frozen=True)
class Settings:
    address: str
    _: KW_ONLY
    timeout_seconds: Seconds = 300.0
    connect_seconds: Seconds = 60.0
    game: str | None = None
    backend: str | None = None
    version: str | None = None
    pinned_at: str | None = None
    """The address of which the three above are true. A stage or client with another inherits them too."""

    def launch(self) -> Launch:
        """Ask the server what it offers, and pin that: a port may serve another game tomorrow."""
        with closing(Client(self.address, self.connect_seconds)) as client, blaming_server(self.address):
            served = client.description
            served.check_specs()
        for name in IDENTITY if self.pinned_at in (None, self.address) else ():
            expected, offered = getattr(self, name), getattr(served, name)
            if expected in (None, offered):
                continue
            complaint = f"remote.{name} is {expected!r}, but the server at {self.address} has {offered!r}"
            if name != "version":
                raise InputError(f"{complaint}. To play there all the same, set remote.{name} = None.")
            _log.warning(f"{complaint}: its game or that game's settings have changed.")
        settings = asdict(self) | {name: getattr(served, name) for name in IDENTITY}
        settings["pinned_at"] = settings.pop("address")
        return Launch(
            settings=settings, backend=served.backend, helpers=served.helpers, max_envs=served.max_games
        )
