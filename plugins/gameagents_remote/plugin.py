"""The hooks of the remote plugin."""

from gameagents import Command, Game, hookimpl


def _always_connects(address: str) -> bool:
    return True


@hookimpl
def gameagents_games() -> list[Game]:
    return [
        Game(
            "remote/*",
            "gameagents_remote.env:RemoteGame",
            description="A game that is served over TCP, such as remote/127.0.0.1:7654.",
            config="configs/gym.gin",
            prepare="gameagents_remote.settings:Settings",
            needs_consent=_always_connects,
            relocatable=True,
        )
    ]


@hookimpl
def gameagents_commands() -> list[Command]:
    return [Command("serve", "gameagents_remote.cli:serve", description="Offer a game over TCP.")]
