from gameagents import Game, hookimpl


@hookimpl
def gameagents_games() -> list[Game]:
    return [
        Game(
            "marauders",
            "gameagents_marauders.envs:make_env",
            vector_env="gameagents_marauders.compiled:CompiledMarauders",
            description="pycolab's Extraterrestrial Marauders.",
            config="configs/marauders.gin",
            gymnasium_id="gameagents/Marauders-v0",
            prepare="gameagents_marauders.envs:prepare",
            scripted="gameagents_marauders.players:Gunner",
            keyboard="gameagents_marauders.players:keyboard",
            reference_scores={"Random play": 48},
        )
    ]
