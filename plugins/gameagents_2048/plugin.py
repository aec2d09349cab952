from gameagents import Game, Learner, Model, hookimpl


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


@hookimpl
def gameagents_models() -> list[Model]:
    return [
        Model(
            "afterstates",
            "gameagents_2048.afterstates:Afterstates",
            description="2048: a network that judges the board that each move leaves",
        ),
        Model(
            "ntuple",
            "gameagents_2048.ntuple_network:NTupleNetwork",
            description="2048: tables of weights for tuples of cells, trained by afterstate_td",
        ),
    ]


@hookimpl
def gameagents_learners() -> list[Learner]:
    return [
        Learner(
            "afterstate_td",
            "gameagents_2048.ntuple_learner:AfterstateTD",
            description="2048: compiled TD learning of an n-tuple network",
            agent="gameagents_2048.ntuple_agent:NTupleAgent",
        )
    ]
