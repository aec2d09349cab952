"""The core's own models, learners and commands, supplied through the same hooks as anyone's."""

from gameagents.components import Command, Learner, Model
from gameagents.hookspecs import hookimpl


@hookimpl
def gameagents_models() -> list[Model]:
    models = [
        ("auto", "general:auto", "An encoder for each observation entry, chosen from the spec"),
        ("mlp", "general:mlp", "Dense layers over the flattened observation"),
        ("cnn", "general:cnn", "Convolutions over images and boards"),
        ("text", "general:text", "Token embeddings for text"),
        ("fully_conv", "fully_conv:FullyConv", "Strided fully convolutional network with point heads"),
        ("fully_conv_paper", "fully_conv:PaperFullyConv", "FullyConv as in the 2017 StarCraft II paper"),
        ("atari_net", "general:atari_net", "Atari-net as in the 2017 StarCraft II paper"),
        ("units", "units:UnitModel", "Points at the entities of a set, such as StarCraft II's unit list"),
        ("units_fully_conv", "units:UnitsBesideFullyConv", "The unit model beside the strided FullyConv"),
    ]
    return [Model(name, f"gameagents.models.{target}", description=text) for name, target, text in models]


@hookimpl
def gameagents_learners() -> list[Learner]:
    return [
        Learner("a2c", "gameagents.learners.a2c:A2C", description="Advantage actor-critic"),
        Learner("ppo", "gameagents.learners.ppo:PPO", description="Proximal policy optimisation"),
        Learner(
            "bc", "gameagents.learners.bc:BehaviourCloning", description="Behaviour cloning from replays"
        ),
    ]


@hookimpl
def gameagents_commands() -> list[Command]:
    commands = [
        ("run", "Train an agent, or resume a run."),
        ("eval", "Score an agent, or judge it on replays."),
        ("play", "Watch an agent play, or play yourself."),
        ("replay", "Describe, verify, draw and import replays."),
        ("report", "Write an HTML page that compares runs."),
        ("export", "Write an agent as ONNX."),
        ("list", "Show the installed games, models, learners and configs."),
        ("plugin", "Write and check plugins."),
        ("doctor", "Check the installation."),
    ]
    return [Command(name, f"gameagents.cli.{name}:command", description=text) for name, text in commands]
