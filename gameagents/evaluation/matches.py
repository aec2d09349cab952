"""Sets an agent up to play: its games, its opponent, and the recording."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from gameagents.agents import Agent, Player
from gameagents.agents.opponents import SELF, opponent_shares, opposing_player
from gameagents.agents.players import player_for
from gameagents.components import resolve
from gameagents.config.bindings import from_mapping
from gameagents.config.resolution import Config
from gameagents.config.sections import MAX_SIMULATIONS
from gameagents.devices import choose_device, default_threads, torch_settings
from gameagents.envs.batch import Batch
from gameagents.envs.launch import open_games
from gameagents.envs.seating import Vacancies
from gameagents.envs.wrappers import EpisodeGuard
from gameagents.errors import InputError
from gameagents.replays.recording import NotedPlayer, Recorder, header_for, new_paths
from gameagents.search.agents import SearchingAgent, opponent_searches, searches
from gameagents.seeds import derive_seed
from gameagents.storage.agents import check_fit, fixed_opponent
from gameagents.storage.checkpoints import sha256_of

Opponents = str | os.PathLike[str] | Sequence[str | os.PathLike[str]] | Mapping[str, float]
MAX_GAMES_AT_ONCE = 64
MAX_EPISODE_STEPS = 100_000  # unless env.max_episode_steps is set. Atari's longest have 27,000.


def episode_seeds(seed: int, episodes: int) -> range:
    """Training never starts from these, and every agent gets the same."""
    first = derive_seed(seed, "evaluation")
    return range(first, first + episodes)


def against(config: Config, opponent: Opponents | None) -> Config:
    """An agent that has learnt in all the seats takes one team's, once it is given an opponent."""
    if opponent is None:
        return config
    team = None if config.env.team == "all" else config.env.team
    return config.changed(from_mapping({"opponent.player": opponent, "env.team": team}, "--opponent"))


def weights_sha256(agent: Agent) -> str | None:
    weights = agent.weights()
    return sha256_of(weights) if weights else None


@dataclass
class Match:
    agent: Agent
    config: Config
    greedy: bool
    batch: Batch
    player: Player
    opponents: list[str]
    noted_opponent: NotedPlayer | None

    def recorder(self, folder: Path, seeds: Sequence[int], stem: str | None = None) -> Recorder:
        name = Path(self.agent.name).name or self.agent.name  # The rest of a path is its owner's business.
        who = {"name": name, "weights_sha256": weights_sha256(self.agent), "greedy": self.greedy}
        opponent = ", ".join(Path(name).name for name in self.opponents) or None
        game, launch = self.config.game, self.config.launch
        helpers = game.resolve_helpers if launch.helpers else None
        return Recorder(
            new_paths(folder, stem or self.config.game.name),
            lambda episode: header_for(self.config, who, seeds[episode], opponent),
            self.batch.interface,
            self.player,
            self.noted_opponent,
            None if helpers is None else resolve(helpers)(*game.args, **launch.settings),
        )


@contextmanager
def open_match(
    agent: Agent,
    config: Config,
    episodes: int,
    greedy: bool,
    device: str = "cpu",
    noting: bool = False,
    search: int = 0,
) -> Iterator[Match]:
    """Start games that the agent fits, and seed its choices. `noting` keeps the opponent's moves."""
    chosen = choose_device(device)
    if not isinstance(search, int) or not 0 <= search <= MAX_SIMULATIONS:
        raise InputError(f"--search must be a whole number from 0 to {MAX_SIMULATIONS:,}, not {search!r}")
    playing = SearchingAgent(agent, search) if search else agent
    searchable = searches(playing) or opponent_searches(config)
    agent.to(chosen)
    # The copies that an agent trained against are no measure of it.
    shares = {name: share for name, share in opponent_shares(config).items() if name != SELF} or {"random": 1}
    opponents: list[Player] = []

    def seat_opponent(vacancies: Vacancies) -> Player:
        agents = {fixed_opponent(name, config, vacancies.interface): shares[name] for name in shares}
        player = opposing_player(agents, vacancies)
        opponents.append(NotedPlayer(player, vacancies.seats) if noting else player)
        return opponents[0]

    with (
        config.configurables.bound(),
        torch_settings(derive_seed(config.run.seed, "choices"), chosen, default_threads(config.run.threads)),
        open_games(config, min(episodes, MAX_GAMES_AT_ONCE), seat_opponent, searchable=searchable) as batch,
    ):
        check_fit(agent, batch.interface, config.game.name)
        games = batch if config.env.max_episode_steps else EpisodeGuard(batch, MAX_EPISODE_STEPS)
        player = player_for(playing, batch.interface, batch.size, greedy)
        player.take_seats(batch, 1)
        noted = next((each for each in opponents if isinstance(each, NotedPlayer)), None)
        yield Match(agent, config, greedy, games, player, list(shares) if opponents else [], noted)
