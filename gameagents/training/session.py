"""Everything that is alive during a run, and how it goes into a checkpoint and comes out again."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np

from gameagents.agents import Agent, Player
from gameagents.components import resolve
from gameagents.config.resolution import Config
from gameagents.devices import (
    choose_device,
    choose_precision,
    default_threads,
    get_generators,
    keep_freed_memory,
    set_generators,
    torch_settings,
)
from gameagents.envs.batch import Batch
from gameagents.envs.interface import Interface
from gameagents.envs.launch import open_games, read_interface
from gameagents.envs.stepper import Stepper
from gameagents.errors import InputError, unknown_name
from gameagents.evaluation.episodes import play_episodes
from gameagents.evaluation.matches import episode_seeds, open_match
from gameagents.learners.base import Advance, Algorithm, Context, NotFinite
from gameagents.opponents import SELF, PastSelves, fixed_opponent
from gameagents.seeds import derive_seed
from gameagents.storage.agents import find_agent, load_weights
from gameagents.storage.checkpoints import Checkpoint, malformed_as_input_error, read_checkpoint
from gameagents.training.status import Tally


class Session:
    def __init__(self, config: Config, resources: ExitStack, resuming: bool) -> None:
        self.config = config
        self.tally = Tally(config.run)
        self.best_return: float | None = None
        self.threads = config.run.threads or default_threads()
        self._resources = resources
        self._games: Stepper | None = None
        self._past_selves: PastSelves | None = None
        keep_freed_memory()
        with config.located():
            self.device = choose_device(config.run.device)
            resources.enter_context(
                torch_settings(derive_seed(config.run.seed, "torch"), self.device, self.threads)
            )
            self.agent: Agent = resolve(config.learner.agent)(read_interface(config), config)
            self._start_from_saved_agent(resuming)
            self.precision = choose_precision(config.run.precision, self.device)
            self.agent.to(self.device, self.precision)
            resources.callback(self.agent.to, self.device)
            context, settings = Context(self.agent, config, self.games), config.settings(config.learner.name)
            self.learner: Algorithm = resolve(config.learner.build)(context, **settings)

    def games(self) -> Stepper:
        if self._games is None:
            batch = open_games(self.config, self.config.run.num_envs, self._opponent, lockstep=True)
            self._games = Stepper(
                self._resources.enter_context(batch),
                derive_seed(self.config.run.seed, "games"),
                self.config.env.stagger_steps,
            )
        return self._games

    def advance(self) -> Advance:
        advance = self.learner.advance(self.tally.progress)
        if self._past_selves is not None:
            self._past_selves.after_update(self.tally.steps + advance.steps)
        return advance

    def record(self, folder: Path, episodes: int) -> None:
        """Play from the same starts each time, in games of their own, so that training is not affected."""
        seeds = episode_seeds(self.config.run.seed, episodes)
        self.agent.name = f"step-{self.tally.steps:012d}"
        with (
            open_match(self.agent, self.config, episodes, False, self.device.type, noting=True) as match,
            match.recorder(folder, seeds, stem=self.agent.name) as recorder,
        ):
            list(play_episodes(match.batch, match.player, seeds, recorder))
        self.agent.to(self.device, self.precision)

    def checkpoint(self, with_state: bool = True, with_games: bool = True) -> Checkpoint:
        weights = self.agent.weights()
        if not all(np.isfinite(array).all() for array in weights.values()):
            raise NotFinite("the weights are not finite")
        state = None
        if with_state:
            state = {
                "tally": self.tally.get_state(),
                "best_return": self.best_return,
                "learner": self.learner.get_state(),
                "past_selves": self._past_selves and self._past_selves.get_state(),
                "generators": get_generators(self.device),
                "games": self._games.get_state() if self._games and with_games else None,
            }
        about = {
            "steps": self.tally.steps,
            "seconds": self.tally.seconds,
            "mean_return": self.tally.mean_return,
            "backend": self.config.launch.backend,
            "game_version": self.config.game.version,
        }
        return Checkpoint(self.config.values, self.agent.interface.to_json(), weights, about, state)

    def restore(self, checkpoint: Checkpoint, path: Path) -> None:
        with malformed_as_input_error(path):
            saved, state = Interface.from_json(checkpoint.interface), checkpoint.state
            if differences := saved.differences(self.agent.interface, ("the run", "the game now")):
                raise InputError("\n  ".join([f"the game has changed since {path} was saved:", *differences]))
            assert state is not None, "it holds no training state"
            load_weights(self.agent, checkpoint.weights, path)
            self.tally.set_state(state["tally"])
            self.best_return = state["best_return"]
            self.learner.set_state(state["learner"])
            if self._past_selves is not None:
                self._past_selves.set_state(state["past_selves"])
            if self._games is not None:
                same_game = checkpoint.about["game_version"] == self.config.game.version
                self._games.set_state(state["games"] if same_game else None, self.tally.steps)
            set_generators(self.device, state["generators"])

    def _opponent(self, batch: Batch) -> Player:
        name = self.config.section("opponent").player
        if name == SELF:
            self._past_selves = PastSelves(self.agent, self.config)
        agent = (
            self._past_selves.agent
            if self._past_selves
            else fixed_opponent(name, self.config, batch.interface)
        )
        agent.to(self.device)
        return agent.player(batch.size)

    def _start_from_saved_agent(self, resuming: bool) -> None:
        start, parts = self.config.section("start"), self.agent.parts()
        if start.agent is None:
            if start.part is not None or start.freeze:
                raise InputError(f"start.{'freeze' if start.freeze else 'part'} needs start.agent")
            return
        names = list(self.agent.weights())
        prefix = "" if start.part is None else parts.get(start.part, f"{start.part}.")
        chosen = [name for name in names if name.startswith(prefix)]
        if not chosen:
            present = [part for part, prefix in parts.items() if any(n.startswith(prefix) for n in names)]
            raise InputError(f"start.part: {unknown_name('part', start.part, present)}")
        if start.freeze and len(chosen) == len(names):
            raise InputError("start.freeze would leave nothing to train. Choose a start.part.")
        if not resuming:
            try:
                path = find_agent(start.agent, self.config.registry)
                load_weights(self.agent, read_checkpoint(path).weights, path, prefix)
            except InputError as error:
                raise InputError(f"start.agent: {error}") from None
        if start.freeze:
            self.agent.freeze(chosen)


@contextmanager
def open_session(config: Config, resuming: bool = False) -> Iterator[Session]:
    with ExitStack() as resources:
        yield Session(config, resources, resuming)
