from gameagents import Game, hookimpl


@hookimpl
def gameagents_games() -> list[Game]:
    return [
        Game(
            "2048",
            vector_env="gameagents_2048.env:Game2048",
            description="Slide and merge tiles.",
            config="configs/2048.gin",
            gymnasium_id="gameagents/2048-v0",
            scripted="gameagents_2048.players:Cornering",
            keyboard="gameagents_2048.players:keyboard",
            reference_scores={"Random play": 1093},
        )
    ]
