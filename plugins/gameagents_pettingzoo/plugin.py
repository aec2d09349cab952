from gameagents import Game, hookimpl


@hookimpl
def gameagents_games() -> list[Game]:
    return [
        Game(
            "pettingzoo/*",
            "gameagents_pettingzoo.games:make",
            description="PettingZoo's games, such as pettingzoo/classic.connect_four_v3.",
            config="configs/teams.gin",
            prepare="gameagents_pettingzoo.games:prepare",
        )
    ]
