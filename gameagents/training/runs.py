"""Starts and resumes runs."""

import contextlib
import datetime
import importlib.metadata
import logging
import os
import platform
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from gameagents.agents import Agent
from gameagents.components import labelled
from gameagents.config.bindings import Binding
from gameagents.config.job import BUDGETS, GinFiles, Settings, configure, named, read_settings
from gameagents.config.resolution import Config
from gameagents.config.scoping import (
    has_an_end,
    method_of,
    scoped_configs,
    stage_configs,
    without_last_budget,
)
from gameagents.envs.given import GameSource, game_id
from gameagents.errors import InputError, Interrupted, RunError, command_line, notes, printable
from gameagents.files import write_atomically
from gameagents.processes.interrupts import DeferredSignals
from gameagents.registry import PluginSource, Registry
from gameagents.storage.agents import stored_config
from gameagents.storage.checkpoints import malformed_as_input_error, read_checkpoint
from gameagents.storage.run_folder import RunFolder
from gameagents.training.inferred import describe_agent
from gameagents.training.loop import Loop
from gameagents.training.progress import ProgressDisplay, printing_notes
from gameagents.training.session import Session, open_session
from gameagents.training.status import Callback, Tally

PACKAGES = ("gameagents", "torch", "numpy", "gymnasium", "numba", "pysc2", "gin-config", "pluggy")
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Run:
    """A run that has ended."""

    path: Path
    game: str
    backend: str | None
    steps: int
    episodes: int
    seconds: float
    mean_return: float | None
    """Of the latest training episodes, if they were of `game`. `evaluate` gives the score to report."""
    stop_reason: str
    """"steps", "minutes", "episodes", "target_return", "callback", "learner" or "curriculum"."""
    agent: Agent = field(repr=False)
    totals: Mapping[str, int] = field(default_factory=dict)
    """What the learner has counted, such as the bits that federated training sent."""

    def __fspath__(self) -> str:
        return str(self.path)


def train(
    game: GameSource | None = None,
    *,
    model: str | None = None,
    learner: str | None = None,
    steps: int | None = None,
    minutes: float | None = None,
    out: str | os.PathLike[str] | None = None,
    seed: int | None = None,
    device: str | None = None,
    num_envs: int | None = None,
    cluster: str | None = None,
    settings: Settings | None = None,
    gin: GinFiles = (),
    plugins: Iterable[PluginSource] = (),
    callbacks: Sequence[Callback] = (),
    progress: bool = True,
) -> Run:
    """Train a new agent in the folder `out`, by default a new one under runs/.

    `game` is an id, a Gymnasium environment, of which copies are played, or a function that makes one.
    The named arguments override `settings`, which override the `gin` files. Where no file chooses the
    game, its shipped settings apply first. Ctrl-C saves, then raises `KeyboardInterrupt`.
    """
    registry = Registry(plugins)
    flags: Any = {"model": model, "learner": learner, "steps": steps, "minutes": minutes}
    flags |= {"seed": seed, "device": device, "num_envs": num_envs, "cluster": cluster}
    config = configure(registry, gin, settings, game=game_id(game, registry), **flags)
    if not callbacks and not any(map(has_an_end, [config, *stage_configs(config)[-1:]])):
        raise InputError("the run would never end. Give --steps or --minutes, or set run.steps.")
    _warn_of_unread(read_settings(settings, registry), config)
    if out is not None:
        RunFolder(Path(out)).refuse_if_used()
    with printing_notes(progress), open_session(config) as session:
        folder = RunFolder.named_after(config.game.name) if out is None else RunFolder(Path(out))
        with folder.locked():
            folder.refuse_if_used()
            return _carry_out(session, folder, {"created": _now()}, callbacks, progress)


def resume(
    path: str | os.PathLike[str],
    *,
    steps: int | None = None,
    minutes: float | None = None,
    device: str | None = None,
    cluster: str | None = None,
    game: GameSource | Sequence[str] | None = None,
    plugins: Iterable[PluginSource] = (),
    callbacks: Sequence[Callback] = (),
    progress: bool = True,
) -> Run:
    """Go on from a run's latest checkpoint: up to `steps` in all, or for `minutes` more.

    `game` can only repeat ids of the run's own games, for those that a stored file may not choose. A
    remote game may have a new address. No stored file chooses a `cluster` either. A run that was given
    an environment needs it again.
    """
    folder = RunFolder(Path(path))
    folder.read_record()
    with folder.locked():
        record = folder.read_record()
        registry = Registry(plugins)
        games = game if isinstance(game, Sequence) and not isinstance(game, str) else [game]
        given = [name for each in games if (name := game_id(each, registry))]
        config = _config_to_resume(folder, record, registry, given, named(device=device))
        latest = next(reversed(folder.checkpoints()), None)
        folder.read_metrics()  # so that a damaged file is refused before anything is written
        if latest is None:
            folder.refuse_to_start_again()
        checkpoint = None if latest is None else read_checkpoint(latest, with_state=True)
        tally = Tally(config.run)
        if latest is not None and checkpoint is not None:
            with malformed_as_input_error(latest):
                tally.set_state((checkpoint.state or {})["tally"])
        config = config.changed([*_new_budget(config, tally, steps, minutes), *named(cluster=cluster)])
        with printing_notes(progress), open_session(config, resuming=checkpoint is not None) as session:
            if latest is not None and checkpoint is not None:
                session.restore(checkpoint, latest)
            del checkpoint  # which may hold a whole replay memory
            return _carry_out(session, folder, {**record, "resumed": _now()}, callbacks, progress)


def _warn_of_unread(given: list[Binding], config: Config) -> None:
    """Files hold settings for several learners by design, but those given for one run are meant for it."""
    configs = [config, *scoped_configs(config)]
    for binding in given:
        if binding.parameter and not binding.scope and not any(own.reads(binding) for own in configs):
            _log.warning(f"{binding.name} has no effect on {method_of(config)} in {config.game.name}.")


def _games_of(config: Config) -> dict[str, Config]:
    return {item.game.name: item for item in [config, *scoped_configs(config)]}


def _resume_command(config: Config, folder: RunFolder) -> str:
    """With all that a stored file may not choose."""
    address = config.section("cluster").address
    games = [name for name, item in _games_of(config).items() if item.needs_consent]
    flags: Any = {"game": games, "plugin": config.registry.plugin_files, "cluster": [address]}
    return command_line("run", "--resume", folder.path, **flags)


def _config_to_resume(
    folder: RunFolder, record: dict[str, Any], registry: Registry, games: list[str], overrides: list[Binding]
) -> Config:
    stored = record["config"]["run"]["game"]
    config = stored_config(record["config"], folder.record_file, registry, [*overrides, *named(game=stored)])
    played = _games_of(config)
    moved = [game for game in games if game not in played and registry.stands_for(game, stored)]
    if moved and stored not in games:
        config = config.changed(named(game=moved[0]))
        played = _games_of(config)
    if strangers := [game for game in games if game not in played]:
        raise InputError(f"{folder.path} is a run of {stored}, and cannot change games to {strangers[0]}")
    for name, item in played.items():
        if name not in games:
            item.refuse_without_consent(folder.record_file)
    return config


def _new_budget(config: Config, tally: Tally, steps: int | None, minutes: float | None) -> list[Binding]:
    if steps is None and minutes is None:
        return []
    asked = config.changed(named(steps=steps, minutes=minutes)).run
    if steps is not None and steps != config.run.steps and (asked.steps or 0) < tally.steps:
        raise InputError(f"--steps counts from the start of the run, which is already at {tally.steps:,}")
    # More minutes leave an unspent step budget in force, so that the schedules go on as planned.
    unspent = config.run.steps if tally.steps < (config.run.steps or 0) else None
    budget = dict.fromkeys([*BUDGETS, "target_return"]) | {
        "steps": unspent if steps is None else asked.steps,
        "minutes": None if minutes is None else tally.seconds / 60 + minutes,
    }
    bindings = [Binding("run", name, value, f"--{name}") for name, value in budget.items()]
    return [*bindings, *without_last_budget(config)]


def _carry_out(
    session: Session, folder: RunFolder, record: dict[str, Any], callbacks: Sequence[Callback], progress: bool
) -> Run:
    config, tally, backend = session.config, session.tally, session.config.launch.backend

    def write_record(state: str) -> None:
        counts = {"steps": tally.steps, "episodes": tally.episodes, "seconds": tally.seconds, **tally.totals}
        described = {**record, **_describe(session), "state": state}
        folder.write_record({**described, **counts, "config": config.values})

    with DeferredSignals() as signals, contextlib.ExitStack() as display:
        write_record("running")
        write_atomically(folder.config_file, config.to_gin())
        if progress:
            place = f"{session.device.type}, seed {config.run.seed}, in {folder.path}"
            title = f"Training {method_of(config)} on {labelled(config.game.name, backend)}, {place}"
            describe_stage = None if session.stages is None else session.stages.describe
            shown = ProgressDisplay(title, tally.status({}), describe_stage)
            for finding in [] if "resumed" in record else describe_agent(session.agent):
                lead = "  " if finding.status == "ok" else "Warning: "
                notes.info(
                    printable(f"{lead}{finding.subject}: {finding.detail}. {finding.remedy or ''}".rstrip())
                )
            callbacks = [*callbacks, display.enter_context(shown)]
        try:
            reason = Loop(session, folder, callbacks).run(signals)
        except BaseException as error:
            with contextlib.suppress(RunError):
                write_record("interrupted" if isinstance(error, KeyboardInterrupt) else "failed")
            raise
        write_record("interrupted" if reason == "interrupted" else "finished")
    if signals.received is not None:
        command = _resume_command(config, folder)
        message = f"Interrupted, and saved at step {tally.steps:,}. Go on with: {command}"
        raise Interrupted(signals.received, message)
    if session.stages is not None and not session.stages.in_last_stage and reason != "callback":
        _log.warning(f"The run has ended before the curriculum's last stage, in {session.stages.describe()}.")
    session.agent.name = str(folder.path)
    played = config.game.name, backend, tally.steps, tally.episodes, tally.seconds
    return Run(folder.path, *played, session.own_return, reason, session.agent, dict(tally.totals))


def _describe(session: Session) -> dict[str, Any]:
    config = session.config
    return {
        "game": config.game.name,
        "game_version": config.game.version,
        "backend": config.launch.backend,
        "helpers": config.launch.helpers,
        "model": config.model.name,
        "learner": config.learner.name,
        "stages": [] if session.stages is None else session.stages.outline(),
        "seed": config.run.seed,
        "device": session.device.type,
        "threads": session.threads,
        "precision": session.precision,
        "plugin_files": [path.name for path in config.registry.plugin_files],
        "versions": {
            "python": platform.python_version(),
            "platform": platform.platform(),
            **{name: importlib.metadata.version(name) for name in PACKAGES},
        },
    }


def _now() -> str:
    return datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds")
