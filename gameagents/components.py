"""What plugins hand to the core.

Code is named by a `Target`: the object itself, or "module:attribute" to put off the import until
it is needed. The keyword parameters of a target are its settings in gin.
"""

import pkgutil
import re
from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, Literal

Target = str | Callable[..., Any]


def resolve(target: Target) -> Callable[..., Any]:
    return pkgutil.resolve_name(target) if isinstance(target, str) else target


@dataclass(frozen=True, kw_only=True)
class Launch:
    """How a game is to run with given settings: the answer of `Game.prepare`."""

    settings: Mapping[str, Any]
    """All settings, with choices such as 'auto' pinned. This is what runs store."""
    backend: str | None = None
    """Shown beside every run and score."""
    batched: bool = True
    """False if `Game.vector_env` cannot serve these settings."""
    isolated: bool = False
    """True to give each environment a worker process of its own."""
    helpers: tuple[str, ...] = ()
    """The helper actions on offer, which are listed beside every score."""
    max_envs: int | None = None
    """The most environments at once. Rollouts grow longer to keep the batch size."""


@dataclass(frozen=True)
class Keyboard:
    """The controls for `gameagents play human`."""

    keys: Mapping[str, Any]
    """Actions by key: a lower-case character, "space", "left", "right", "up" or "down"."""
    show: Callable[[Any], str]
    """Draws an observation as text, with ANSI colours if it likes."""
    _: KW_ONLY
    instructions: str = ""
    seconds_per_step: float | None = None
    """For a game that does not wait. A step without a key plays `idle_action`."""
    idle_action: Any = None


@dataclass(frozen=True)
class Game:
    """A game. A name that ends in "/*" stands for a family: the rest of the id becomes `args`."""

    name: str
    env: Target | None = None
    """`env(*args, **settings)` gives a `gymnasium.Env`."""
    _: KW_ONLY
    vector_env: Target | None = None
    """`vector_env(*args, num_envs=n, **settings)` gives a natively batched `VectorEnv`."""
    args: tuple[Any, ...] = ()
    description: str = ""
    version: str = "1"
    """Change it whenever the same seed and actions would give another episode."""
    gin_name: str = ""
    """The name of its settings in gin. By default the id up to the first slash."""
    config: str | None = None
    """The gin file that trains it when the user gives none, such as "configs/sc2.gin"."""
    gymnasium_id: str | None = None
    prepare: Target | None = None
    """`prepare(*args, **settings)` checks the settings without starting the game, and gives a `Launch`."""
    scripted: Target | None = None
    """`scripted(*args, **settings)` gives a player for one episode, with `act(observation) -> action`."""
    resolve_helpers: Target | None = None
    """`resolve_helpers(*args, **settings)` gives a function of one observation and one action.

    That gives the ordinary call that the game makes of them, as numbers by name, for replays to store.
    """
    call_names: Target | None = None
    """`call_names()` gives the name of each "function_id" of those calls, so that they can be judged.

    A call's other numbers are then named as the action's heads, and a point is (x, y).
    """
    keyboard: Target | None = None
    """`keyboard(*args, **settings)` gives the `Keyboard` with which a person plays in the terminal."""
    signals: tuple[str, ...] = ()
    """The keys of `info` that hold numbers to keep track of, such as "win". "cost" needs no declaring."""
    players: Literal[1, 2] = 1
    needs_consent: Target | None = None
    """`needs_consent(*args)` is true if the id imports code or connects, so no stored file may choose it."""
    relocatable: bool = False
    """The rest of the family's id is only an address, so the user may give another for a stored one."""
    reference_scores: Mapping[str, float] = field(default_factory=dict)
    """Mean returns to compare with, by a label that names their source."""

    def __post_init__(self) -> None:
        if self.env is None and self.vector_env is None:
            raise ValueError(f"game {self.name!r} needs an env or a vector_env")
        if self.players not in (1, 2):
            raise ValueError(f"game {self.name!r} can have 1 or 2 players, not {self.players!r}")
        if not self.gin_name:
            family = re.sub(r"\W", "_", self.name.partition("/")[0])
            object.__setattr__(self, "gin_name", f"game{family}" if family[0].isdigit() else family)


@dataclass(frozen=True)
class Model:
    """A model builder: `build(observation_spec, action_spec, **settings)` gives a torch module.

    The module maps a batch of observations to a feature vector, or to `gameagents.models.Features`.
    """

    name: str
    build: Target
    _: KW_ONLY
    description: str = ""


@dataclass(frozen=True)
class Learner:
    """A learning algorithm: `build(context, **settings)` gives a `gameagents.learners.Algorithm`."""

    name: str
    build: Target
    _: KW_ONLY
    description: str = ""
    agent: Target = "gameagents.agents.policy_agent:PolicyAgent"
    """`agent(interface, config)` gives the untrained `gameagents.agents.Agent` that it trains and saves."""
    wraps: str | None = None
    """For a learner that drives another: its setting that names that one, whose `agent` is its default."""


@dataclass(frozen=True)
class Command:
    """A subcommand of `gameagents`: `command` is a click command or group."""

    name: str
    command: Target
    _: KW_ONLY
    description: str = ""


@dataclass(frozen=True)
class ReplayMoment:
    """One step of a game's own replay; or, with an `ending`, the last observation of an episode."""

    observation: Any
    action: Any = None
    """None for an action that the game's settings cannot express."""
    reward: float = 0.0
    _: KW_ONLY
    ending: Literal["terminated", "truncated", "stopped"] | None = None


@dataclass(frozen=True)
class ReplayFormat:
    """A game's own kind of replay file. `name` is its suffix, such as ".SC2Replay"."""

    name: str
    describe: Target
    """`describe(path)` gives the fields of `replay info`: at least game, episodes and returns."""
    play: Target
    """`play(path, *args, **settings)`, with those of the game, gives `ReplayMoment`s."""
    _: KW_ONLY
    settings: Mapping[str, Any] = field(default_factory=dict)
    """Gin settings that playing needs, such as {"sc2.backend": "game"}."""


@dataclass(frozen=True)
class Finding:
    """One line of `gameagents doctor`. Only a "problem" makes it fail."""

    subject: str
    status: Literal["ok", "note", "problem"]
    detail: str
    remedy: str = ""


def labelled(game: str, backend: str | None) -> str:
    """A game's name as it stands beside a score, so that no simulator passes for the real game."""
    if backend is None:
        return game
    return f"{game} ({'simulator' if backend == 'sim' else 'real game' if backend == 'game' else backend})"
