"""Everything that is alive during a run, and how it goes into a checkpoint and comes out again."""

import logging
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np

from gameagents.agents.building import build_agent
from gameagents.agents.episodes import play_episodes
from gameagents.config.resolution import Config
from gameagents.config.scoping import client_configs, pin_scopes, stage_configs
from gameagents.config.sections import MAX_WORKERS
from gameagents.devices import (
    choose_device,
    choose_precision,
    default_threads,
    get_generators,
    keep_freed_memory,
    set_generators,
    torch_settings,
)
from gameagents.envs.interface import Interface
from gameagents.envs.launch import read_interface
from gameagents.envs.wrappers import EndlessEpisode
from gameagents.errors import InputError, notes
from gameagents.evaluation.matches import episode_seeds, open_match
from gameagents.learners.base import Advance, NotFinite
from gameagents.processes.hosts import open_hosts
from gameagents.seeds import derive_seed
from gameagents.storage.agents import load_weights
from gameagents.storage.checkpoints import Checkpoint, malformed_as_input_error
from gameagents.training.calibration import settle_settings
from gameagents.training.data_parallel import start_trainer
from gameagents.training.stage_runner import StageRunner
from gameagents.training.starting import start_from_saved_agent
from gameagents.training.status import Tally
from gameagents.training.trainer import Trainer, is_actor_critic
from gameagents.training.validation import check_opponents

_log = logging.getLogger(__name__)


class Session:
    trainer: Trainer | StageRunner

    def __init__(self, config: Config, resources: ExitStack, resuming: bool) -> None:
        self.config = config
        self.tally = Tally(config.run)
        self.best_return: float | None = None
        self.stages: StageRunner | None = None
        keep_freed_memory()
        with config.located():
            address, interface = config.section("cluster").address, read_interface(config)
            self.device = choose_device(config.run.device)
            self.threads = config.run.threads or _threads_each(config, address is not None)
            self.precision = choose_precision(config.run.precision, self.device)
            # The weights depend on both, so other learners and a resumed run must use the same.
            config.pin("run", threads=self.threads, precision=self.precision)
            seed = derive_seed(config.run.seed, "torch")
            resources.enter_context(torch_settings(seed, self.device, self.threads))
            if not resuming:
                settle_settings(config, interface)
            self.agent = build_agent(interface, config)
            check_opponents(self.agent, config, self.device.type)
            self.agent.to(self.device, self.precision)
            resources.callback(self.agent.to, self.device)
            if address is not None and not _has_work_for_hosts(config) and resuming:
                raise InputError("--cluster: this run has no workers to move there, as its env.workers is 0")
            hosts = resources.enter_context(open_hosts(address, config.registry.plugin_files))
            if address is not None and not _has_work_for_hosts(config):
                config.pin("env", workers=min(hosts.processors(), config.run.num_envs, MAX_WORKERS))
                if is_actor_critic(config.learner):
                    notes.info("Each step calls the cluster. For a fast game, set run.rollout_workers.")
            pin_scopes(config)
            if config.section("curriculum").stages:
                self.trainer = self.stages = StageRunner(config, self.agent, hosts, resuming)
            else:
                start_from_saved_agent(self.agent, config, load=not resuming)
                self.trainer = start_trainer(config, self.agent, hosts)
            resources.callback(self.trainer.close)

    def advance(self) -> Advance:
        if self.ended_stage is not None:
            # Scores on one stage's game say nothing of the next.
            self.tally.forget_scores()
            if self.config.section("evaluation").every_steps is None:
                self.best_return = None
        return self.trainer.advance(self.tally.progress, self.tally.steps)

    def count(self, advance: Advance, seconds: float) -> None:
        self.tally.add(advance, seconds)
        if self.stages is not None:
            self.stages.count(advance, seconds)

    def stop_reason(self) -> str | None:
        if self.stages is None:
            return self.tally.stop_reason()
        return self.tally.stop_reason(by_score=self.stages.in_last_stage) or self.stages.stop_reason()

    @property
    def ended_stage(self) -> int | None:
        """The number of the curriculum's stage, if it has just ended and another follows."""
        return None if self.stages is None else self.stages.ended_stage

    @property
    def own_return(self) -> float | None:
        """The running mean, unless a stage or client plays another game or back end than the run's."""
        present = self.config if self.stages is None else self.stages.config
        played = {(own.game.name, own.launch.backend) for own in client_configs(present) or [present]}
        is_own = played == {(self.config.game.name, self.config.launch.backend)}
        return self.tally.mean_return if is_own else None

    def record(self, folder: Path, episodes: int, is_interrupted: Callable[[], bool]) -> None:
        """Play from the same starts each time, in games of their own, so that training is not affected."""
        seeds = episode_seeds(self.config.run.seed, episodes)
        self.agent.name = f"step-{self.tally.steps:012d}"
        with (
            open_match(self.agent, self.config, episodes, False, self.device.type, noting=True) as match,
            match.recorder(folder, seeds, stem=self.agent.name) as recorder,
        ):
            try:
                list(play_episodes(match.batch, match.player, seeds, recorder, is_interrupted))
            except EndlessEpisode as error:
                _log.warning(f"A recording was stopped, as {error}")
                recorder.stop(range(match.batch.size))

    def reclaim_agent(self) -> None:
        """Scoring leaves an agent in single precision, and by default on the CPU."""
        if (self.device.type, self.precision) != ("cpu", "fp32"):
            self.agent.to(self.device, self.precision)

    def checkpoint(self, with_state: bool = True, with_games: bool = True) -> Checkpoint:
        weights = self.agent.weights()
        if not all(np.isfinite(array).all() for array in weights.values()):
            raise NotFinite("the weights are not finite")
        state = None
        if with_state:
            state = {"tally": self.tally.get_state(), "best_return": self.best_return}
            state |= {**self.trainer.get_state(with_games), "generators": get_generators(self.device)}
        about = {name: getattr(self.tally, name) for name in ("steps", "seconds", "mean_return")}
        about |= {"backend": self.config.launch.backend, "game_version": self.config.game.version}
        return Checkpoint(self.config.values, self.agent.interface.to_json(), weights, about, state)

    def restore(self, checkpoint: Checkpoint, path: Path) -> None:
        with malformed_as_input_error(path):
            saved, state = Interface.from_json(checkpoint.interface), checkpoint.state
            if differences := saved.differences(self.agent.interface, ("the run", "the game now")):
                raise InputError("\n  ".join([f"the game has changed since {path} was saved:", *differences]))
            if (before := checkpoint.about["backend"]) != (now := self.config.launch.backend):
                raise InputError(
                    f"{path} was trained on the back end {before!r}, and cannot go on with {now!r}"
                )
            assert state is not None, "it holds no training state"
            load_weights(self.agent, checkpoint.weights, path)
            self.tally.set_state(state["tally"])
            self.best_return = state["best_return"]
            same_game = checkpoint.about["game_version"] == self.config.game.version
            if not same_game:
                _log.warning(
                    f"The rules of {self.config.game.name} have changed since this run was saved, from "
                    f"version {checkpoint.about['game_version']} to {self.config.game.version}. "
                    "It goes on under the new rules, with new episodes."
                )
            self.trainer.set_state(state if same_game else {**state, "games": None}, self.tally.steps)
            set_generators(self.device, state["generators"])


def _threads_each(config: Config, on_cluster: bool) -> int:
    if on_cluster and config.learner.wraps is not None:
        return 1  # as a node takes a client for each of its processors
    return max(1, default_threads() // config.run.learners)


def _has_work_for_hosts(config: Config) -> bool:
    return any(
        own.env.workers
        or own.launch.isolated
        or own.run.rollout_workers
        or own.run.learners > 1
        or own.learner.wraps
        for own in [config, *stage_configs(config)]
    )


@contextmanager
def open_session(config: Config, resuming: bool = False) -> Iterator[Session]:
    with ExitStack() as resources:
        yield Session(config, resources, resuming)
