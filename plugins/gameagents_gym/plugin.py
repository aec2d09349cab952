from gameagents import Game, hookimpl


@hookimpl
def gameagents_games() -> list[Game]:
    return [
        Game(
            "gym/*",
            "gameagents_gym.envs:make",
            vector_env="gameagents_gym.envs:make_vector",
            description="Anything that gymnasium.make takes, such as gym/CartPole-v1.",
            config="configs/gym.gin",
            prepare="gameagents_gym.envs:prepare",
            needs_consent="gameagents_gym.envs:imports_code",
        )
    ]
