"""Makes Gymnasium's environments."""

import importlib
import importlib.metadata
import importlib.util
import re
from collections.abc import Mapping
from typing import Any

import gymnasium
from gymnasium.envs.classic_control.cartpole import CartPoleVectorEnv

from gameagents import InputError, Launch
from gameagents.errors import unknown_name

_VECTORISED = ("CartPole-v0", "CartPole-v1")


class _CartPoles(CartPoleVectorEnv):
    """Gymnasium's own batched CartPole, with the state that exact resuming needs."""

    _ARRAYS = ("state", "steps", "prev_done")

    def get_state(self) -> dict[str, Any]:
        return {
            "generator": self.np_random.bit_generator.state,
            **{name: getattr(self, name).copy() for name in self._ARRAYS},
        }

    def set_state(self, state: dict[str, Any]) -> None:
        self.np_random.bit_generator.state = state["generator"]
        for name in self._ARRAYS:
            setattr(self, name, state[name].copy())


def make_vector(
    env_id: str, *, num_envs: int, kwargs: None = None, attributes: Mapping[str, float] | None = None
) -> CartPoleVectorEnv:
    return _with_attributes(_CartPoles(num_envs, gymnasium.spec(env_id).max_episode_steps or 0), attributes)


def imports_code(env_id: str) -> bool:
    # "module:Name" imports the module, and the GymV2x shims take such an id as an argument.
    return ":" in env_id or env_id.startswith("GymV")


def prepare(
    env_id: str, *, kwargs: Mapping[str, Any] | None = None, attributes: Mapping[str, float] | None = None
) -> Launch:
    """`kwargs` go to `gymnasium.make`. `attributes` then replace numbers that the environment holds."""
    _register(env_id)
    try:
        if ":" not in env_id and f"{env_id}-v" not in " ".join(gymnasium.registry):
            gymnasium.spec(env_id)
    except gymnasium.error.DeprecatedEnv as error:
        raise InputError(f"run.game: {error}") from None
    except gymnasium.error.Error:
        if env_id.startswith("ALE/") and importlib.util.find_spec("ale_py") is None:
            raise InputError("run.game: Atari games need the extra: pip install '.[atari]'") from None
        known = [f"gym/{name}" for name in gymnasium.registry]
        package = re.split(r"\W", env_id)[0].lower()
        raise InputError(
            f"run.game: {unknown_name('game', f'gym/{env_id}', known)} If a package registers it, "
            f"install that and name its module, as in 'gym/{package}:{env_id}'."
        ) from None
    settings = {"kwargs": kwargs, "attributes": attributes}
    return Launch(settings=settings, batched=env_id in _VECTORISED and not kwargs)


def make(
    env_id: str,
    *,
    kwargs: Mapping[str, Any] | None = None,
    attributes: Mapping[str, float] | None = None,
    render_mode: str | None = None,
) -> gymnasium.Env:
    return _with_attributes(_make(env_id, kwargs, render_mode), attributes)


def _with_attributes(env: Any, attributes: Mapping[str, float] | None) -> Any:
    numbers = [name for name, value in vars(env.unwrapped).items() if type(value) in (int, float)]
    for name, value in (attributes or {}).items():
        if name not in numbers:
            env.close()
            raise InputError(f"gym.attributes: {unknown_name('number of the environment', name, numbers)}")
        was_whole = type(getattr(env.unwrapped, name)) is int
        setattr(env.unwrapped, name, int(value) if was_whole and value == int(value) else value)
    return env


def _make(env_id: str, kwargs: Mapping[str, Any] | None, render_mode: str | None) -> gymnasium.Env:
    _register(env_id)
    arguments = {"disable_env_checker": True, **(kwargs or {})}
    try:
        env = gymnasium.make(env_id, **arguments)
        if render_mode not in env.metadata.get("render_modes", ()):
            return env
        env.close()
        return gymnasium.make(env_id, **{**arguments, "render_mode": render_mode})
    except (gymnasium.error.Error, ModuleNotFoundError) as error:
        if isinstance(error, gymnasium.error.UnregisteredEnv) and ":" not in env_id:  # yet `prepare` found it
            raise InputError(
                f"run.game: {env_id} was registered by a script, which worker processes do not run. Register "
                f"it in a module and choose 'gym/MODULE:{env_id}', or set env.workers = 0."
            ) from None
        raise InputError(f"run.game: {error}") from None
    except (TypeError, KeyError, ValueError) as error:
        if not kwargs:
            raise
        raise InputError(f"gym.kwargs: {env_id} refuses them: {type(error).__name__}: {error}") from None


def _register(env_id: str) -> None:
    """Let the installed packages that do not register their games on import do so."""
    if env_id in gymnasium.registry:
        return
    # Gymnasium itself called these entry points until version 1.0. Each is named after its namespace.
    namespace = env_id.rpartition(":")[2].partition("/")[0]
    if all(spec.namespace != namespace for spec in gymnasium.registry.values()):
        for entry in importlib.metadata.entry_points(group="gymnasium.envs", name=namespace):
            entry.load()()
    if importlib.util.find_spec("ale_py") is not None:
        ale_py = importlib.import_module("ale_py")
        ale_py.ALEInterface.setLoggerMode(ale_py.LoggerMode.Error)
