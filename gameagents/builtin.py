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
        (
            "sparse_fully_conv",
            "sparse_fully_conv:SparseFullyConv",
            "FullyConv whose cost follows what changes; each argument sees the choices before it",
        ),
        ("atari_net", "general:atari_net", "Atari-net as in the 2017 StarCraft II paper"),
        ("units", "units:UnitModel", "Points at the entities of a set, such as StarCraft II's unit list"),
        ("units_fully_conv", "units:UnitsBesideFullyConv", "The unit model beside the strided FullyConv"),
    ]
    return [Model(name, f"gameagents.models.{target}", description=text) for name, target, text in models]


@hookimpl
def gameagents_learners() -> list[Learner]:
    learners = [
        ("a2c", "a2c:A2C", "Advantage actor-critic"),
        ("ppo", "ppo:PPO", "Proximal policy optimisation"),
        ("mappo", "mappo:MAPPO", "PPO for a team, with a critic of the global state"),
        ("acktr", "acktr:ACKTR", "Actor-critic with Kronecker-factored natural gradients"),
        ("trpo", "trpo:TRPO", "Trust region policy optimisation"),
        ("vpg", "vpg:VPG", "REINFORCE on whole episodes"),
        ("bc", "bc:BehaviourCloning", "Behaviour cloning from replays"),
        ("dqn", "dqn:DQN", "Deep Q-learning with uniform or prioritised replay"),
        ("dqfd", "dqfd:DQfD", "Deep Q-learning from demonstrations in replays"),
        ("hippo", "hippo:HiPPO", "Hierarchical PPO: a manager and its skills"),
    ]
    agents = dict.fromkeys(("dqn", "dqfd"), "gameagents.agents.q_agent:QAgent")
    agents["hippo"] = "gameagents.agents.hierarchical:HierarchicalAgent"
    plain = [
        Learner(
            name, f"gameagents.learners.{target}", description=text, agent=agents.get(name, Learner.agent)
        )
        for name, target, text in learners
    ]
    federated = "gameagents.training.federated.server:Federated"
    return [*plain, Learner("federated", federated, description="Federated policy gradient", wraps="learner")]


@hookimpl
def gameagents_commands() -> list[Command]:
    commands = [
        ("run", "Train an agent, or resume a run."),
        ("eval", "Score an agent, or judge it on replays."),
        ("rate", "Give agents Elo ratings, by a round robin."),
        ("play", "Watch an agent play, or play yourself."),
        ("replay", "Describe, verify, draw and import replays."),
        ("report", "Compare runs in a page, a table or a chart."),
        ("sweep", "Search for the best settings."),
        ("cluster", "Be a node of a Ray cluster."),
        ("export", "Write an agent as ONNX."),
        ("list", "Show the installed games, models, learners and configs."),
        ("plugin", "Write and check plugins."),
        ("doctor", "Check the installation."),
    ]
    return [Command(name, f"gameagents.cli.{name}:command", description=text) for name, text in commands]
