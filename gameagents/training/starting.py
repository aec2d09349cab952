"""Starts an agent from the weights of a saved one, as the `start` settings say."""

from gameagents.agents import Agent
from gameagents.config.resolution import Config
from gameagents.errors import InputError, blamed_on, unknown_name
from gameagents.storage.agents import find_agent, load_weights
from gameagents.storage.checkpoints import read_checkpoint


def start_from_saved_agent(agent: Agent, config: Config, load: bool, stage: str = "") -> None:
    """Without `load`, the weights come from elsewhere, and are only frozen here.

    Where the saved agent has a model for each stage, `stage` is the prefix of the one to take.
    """
    start, parts = config.section("start"), agent.parts()
    if start.agent is None:
        if start.part is not None or start.freeze:
            raise InputError(f"start.{'freeze' if start.freeze else 'part'} needs start.agent")
        return
    names = list(agent.weights())
    prefix = "" if start.part is None else parts.get(start.part, f"{start.part}.")
    chosen = [name for name in names if name.startswith(prefix)]
    if not chosen:
        present = [part for part, prefix in parts.items() if any(n.startswith(prefix) for n in names)]
        raise InputError(f"start.part: {unknown_name('part', start.part, present)}")
    if start.freeze and len(chosen) == len(names):
        raise InputError("start.freeze would leave nothing to train. Choose a start.part.")
    if load:
        with blamed_on("start.agent"):
            path = find_agent(start.agent, config.registry)
            saved = read_checkpoint(path).weights
            of_stage = {name.removeprefix(stage): saved[name] for name in saved if name.startswith(stage)}
            load_weights(agent, of_stage or saved, path, prefix)
    if start.freeze:
        agent.freeze(chosen)
