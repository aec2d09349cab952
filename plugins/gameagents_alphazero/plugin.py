from gameagents import Learner, Model, hookimpl


@hookimpl
def gameagents_learners() -> list[Learner]:
    description = "Self-play with tree search as the teacher, for games of perfect information"
    return [Learner("alphazero", "gameagents_alphazero.learner:AlphaZero", description=description)]


@hookimpl
def gameagents_models() -> list[Model]:
    description = "A small network that learns the patterns on a board's lines"
    return [Model("board", "gameagents_alphazero.model:Board", description=description)]
