"""A saved agent in the shape that pysc2's run loop expects."""

import os
from pathlib import Path
from typing import Any

import gameagents
from gameagents.errors import InputError
from gameagents_sc2.game.translation import Translator
from gameagents_sc2.interface import Interface

AGENT_VARIABLE = "GAMEAGENTS_AGENT"


class Pysc2Agent:
    """Plays a saved agent in any pysc2 environment, real or simulated.

    pysc2's launcher passes no arguments, so `path` defaults to the variable GAMEAGENTS_AGENT.
    `interface_format` and `step_mul` are the arguments for an `SC2Env` like the one it was trained in.
    """

    def __init__(self, path: str | Path | None = None, *, greedy: bool = False) -> None:
        path = path or os.environ.get(AGENT_VARIABLE)
        if not path:
            raise InputError(f"give Pysc2Agent a saved agent, or name one in the variable {AGENT_VARIABLE}")
        self._agent = gameagents.load(path)
        if not self._agent.game.startswith("sc2/"):
            raise InputError(f"{path} plays {self._agent.game}, not StarCraft II")
        self._greedy = greedy
        self._translator = Translator(Interface(self._agent.game_settings))
        self.interface_format = self._translator.interface_format()
        self.step_mul: int = self._translator.interface.step_loops

    def setup(self, obs_spec: Any, action_spec: Any) -> None:
        interface = self._translator.interface
        sizes = {"screen": interface.screen, "minimap": interface.minimap}
        fits = all(tuple(obs_spec.get(f"feature_{name}", ()))[:0:-1] == size for name, size in sizes.items())
        if not (fits and "feature_units" in obs_spec and "available_actions" in obs_spec):
            flags = " ".join(
                f"--feature_{name}_size {width},{height}" for name, (width, height) in sizes.items()
            )
            raise InputError(f"this agent needs {flags} --use_feature_units, or its own `interface_format`")
        if interface.screen[0] != interface.screen[1] and "_response_observation" not in obs_spec:
            raise InputError("an agent whose screen is not square needs its own `interface_format`")

    def reset(self) -> None:
        self._agent.reset()

    def step(self, timestep: Any) -> Any:
        observation = self._translator.observation(timestep.observation)
        action = self._agent.act(observation, greedy=self._greedy)
        return self._translator.call(observation, action)
