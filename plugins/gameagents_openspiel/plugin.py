from gameagents import Game, hookimpl


def reads_a_file(name: str) -> bool:
    return "file" in name


@hookimpl
def gameagents_games() -> list[Game]:
    return [
        Game(
            "openspiel/*",
            "gameagents_openspiel.env:OpenSpiel",
            description="Anything that pyspiel.load_game takes, such as openspiel/go(board_size=9).",
            config="configs/teams.gin",
            needs_consent=reads_a_file,
        )
    ]
