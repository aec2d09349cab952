"""An agent with its learner and its games: all of a plain run, or one stage, client or learner of several."""

import math
from collections import deque
from contextlib import AbstractContextManager, ExitStack
from dataclasses import replace
from statistics import fmean
from typing import Any

from gameagents.agents import Agent, Player
from gameagents.agents.building import build_agent
from gameagents.agents.opponents import SELF, PastSelves, opponent_shares, opposing_player
from gameagents.components import Learner, resolve
from gameagents.config.job import named
from gameagents.config.resolution import Config
from gameagents.devices import RandomStream, choose_device
from gameagents.envs.interface import Interface
from gameagents.envs.launch import open_games
from gameagents.envs.seating import Vacancies
from gameagents.envs.seats import SeatedInterface
from gameagents.envs.stepper import Stepper
from gameagents.errors import InputError
from gameagents.learners.actor_critic import ActorCritic
from gameagents.learners.base import Advance, Algorithm, Context
from gameagents.memory import require_memory
from gameagents.processes.hosts import Hosts
from gameagents.processes.process_group import ProcessGroup
from gameagents.search.agents import opponent_searches
from gameagents.seeds import derive_seed
from gameagents.storage.agents import fixed_opponent


def games_seed(config: Config, stage: int = 0) -> int:
    """That of the first game. The others count on from it."""
    return derive_seed(config.run.seed, f"games of stage {stage}" if stage else "games")


def games_count(config: Config) -> int:
    return min(config.run.num_envs, config.launch.max_envs or config.run.num_envs)


def is_actor_critic(learner: Learner) -> bool:
    build = resolve(learner.build)
    return isinstance(build, type) and issubclass(build, ActorCritic)


def require_same_spaces(run: Interface, own: Interface, subject: str) -> None:
    if differences := run.differences(own, ("the run's game", "its own")):
        complaint = f"{subject} must observe and act as the run's game does:"
        raise InputError("\n  ".join([complaint, *differences]))


class Trainer:
    def __init__(
        self,
        config: Config,
        agent: Agent,
        hosts: Hosts,
        seed: int | None = None,
        team: ProcessGroup | None = None,
    ) -> None:
        self.config, self.agent, self._hosts = config, agent, hosts
        self._seed = games_seed(config) if seed is None else seed
        self._games: Stepper | None = None
        self._past_selves: PastSelves | None = None
        build = resolve(config.learner.build)
        if team is not None and not getattr(build, "works_in_teams", False):
            raise InputError(
                f"run.learners: {config.learner.name} cannot average its gradients with other learners. "
                "a2c, ppo, hippo and alphazero can."
            )
        if config.run.rollout_workers and config.run.learners > 1:
            raise InputError(
                "run.rollout_workers must be 0 with several learners, which collect for themselves"
            )
        if config.run.rollout_workers and not is_actor_critic(config.learner):
            raise InputError(
                f"run.rollout_workers is for on-policy learners, and not for {config.learner.name}. "
                "See env.workers."
            )
        with ExitStack() as self._resources:
            context = Context(agent, config, self.games, hosts, team, self._member)
            self.learner: Algorithm = build(context, **config.settings(config.learner.name))
            self._resources = self._resources.pop_all()

    def games(self) -> Stepper:
        if self._games is None:
            config, layout = self.config, self.agent.interface.layout
            count = games_count(config)
            # An observation is held beside the next one.
            needed = 2 * count * sum(math.prod(shape) * dtype.itemsize for shape, dtype in layout.values())
            require_memory(needed, f"run.num_envs: observing {count:,} environments", "Lower this setting.")
            build = resolve(config.learner.build)
            searches = getattr(build, "searches", False)
            if searches and (set(opponent_shares(config)) - {"random", SELF} or config.env.workers):
                raise InputError(
                    f"run.learner: {config.learner.name} plays against itself, in the learner's process, so "
                    "it takes no opponent.player or env.workers. For a score, set evaluation.opponents."
                )
            opponent, searchable = None if searches else self._opponent, searches or opponent_searches(config)
            batch = open_games(
                config, count, opponent, lockstep=True, hosts=self._hosts, searchable=searchable
            )
            self._resources.enter_context(batch)
            controls_seats = searches or getattr(build, "controls_several_seats", False)
            if isinstance(batch.interface, SeatedInterface) and not controls_seats:
                raise InputError(
                    f"run.learner: {config.learner.name} controls one seat, and a team in this game "
                    f"has {len(batch.interface.seats)}. mappo, ppo, a2c, acktr and trpo can train a team."
                )
            self._games = Stepper(batch, self._seed, config.env.stagger_steps, config.run.score_window)
        return self._games

    def advance(self, progress: float, steps: int) -> Advance:
        """`steps` are those taken so far."""
        return self.after(self.learner.advance(progress), steps)

    def after(self, advance: Advance, steps: int) -> Advance:
        if self._past_selves is not None:
            self._past_selves.after_update(steps + advance.steps)
        means = {} if self._games is None else self._games.signal_means()
        signals = {f"signal/{name}": mean for name, mean in means.items()}
        return replace(advance, metrics={**advance.metrics, **signals}) if signals else advance

    def optimizer_states(self) -> dict[str, Any]:
        """With the weights that the optimisers train beside the agent's."""
        state = self.learner.get_state()
        return {key: value for key, value in state.items() if key.endswith(("optimizer", "extra_modules"))}

    def take_optimizer_states(self, states: dict[str, Any]) -> None:
        if states:
            self.learner.set_state(self.learner.get_state() | states)

    def get_state(self, with_games: bool) -> dict[str, Any]:
        return {
            "learner": self.learner.get_state(),
            "past_selves": self._past_selves and self._past_selves.get_state(),
            "games": self._games.get_state() if self._games and with_games else None,
        }

    def set_state(self, state: dict[str, Any], steps: int) -> None:
        self.learner.set_state(state["learner"])
        if self._past_selves is not None:
            self._past_selves.set_state(state["past_selves"])
        if self._games is not None:
            self._games.set_state(state["games"], steps)

    def close(self) -> None:
        with self._resources:
            # A plugin's learner need not derive from Algorithm.
            getattr(self.learner, "close", lambda: None)()

    def _member(self, seed: int) -> "MemberRun":
        return MemberRun(self.config.unwrapped().derived(named(seed=seed)), self.agent.interface, self._hosts)

    def _opponent(self, vacancies: Vacancies) -> Player:
        agents = {}
        for name, share in opponent_shares(self.config).items():
            if name == SELF:
                self._past_selves = PastSelves(self.agent, self.config)
                agent = self._past_selves.agent
            else:
                agent = fixed_opponent(name, self.config, vacancies.interface)
            agent.to(choose_device(self.config.run.device))
            agents[agent] = share
        return opposing_player(agents, vacancies)


class MemberRun:
    """A `Member`. It draws its random numbers in the order in which a run of its own would."""

    def __init__(self, config: Config, interface: Interface, hosts: Hosts) -> None:
        device, self.steps = choose_device(config.run.device), 0
        self._scores: deque[float] = deque(maxlen=config.run.score_window)
        self._random = RandomStream(derive_seed(config.run.seed, "torch"), device, config.run.threads)
        with self.active():
            self.agent = build_agent(interface, config)
            self.agent.to(device, config.run.precision)
            self._trainer = Trainer(config, self.agent, hosts)
        self.learner = self._trainer.learner

    def active(self) -> AbstractContextManager[None]:
        return self._random.active()

    def count(self, advance: Advance) -> Advance:
        with self.active():
            advance = self._trainer.after(advance, self.steps)
        self.steps += advance.steps
        self._scores += (episode.score for episode in advance.episodes)
        return advance

    @property
    def mean_return(self) -> float | None:
        return fmean(self._scores) if self._scores else None

    def get_state(self) -> dict[str, Any]:
        own = {"steps": self.steps, "scores": list(self._scores), "generators": self._random.state}
        return self._trainer.get_state(with_games=True) | own

    def set_state(self, state: dict[str, Any]) -> None:
        self._trainer.set_state(state, state["steps"])
        self.steps, self._random.state = state["steps"], state["generators"]
        self._scores += state["scores"]

    def close(self) -> None:
        self._trainer.close()
