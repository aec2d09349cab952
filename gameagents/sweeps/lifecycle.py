"""Starts and resumes sweeps."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from gameagents.components import labelled
from gameagents.config.bindings import lines_of
from gameagents.config.job import layer, named, read_settings
from gameagents.config.resolution import Config
from gameagents.devices import choose_device
from gameagents.envs.launch import read_interface
from gameagents.errors import InputError, Interrupted, blamed_on, command_line
from gameagents.processes.interrupts import DeferredSignals
from gameagents.registry import Registry
from gameagents.storage.checkpoints import malformed_as_input_error
from gameagents.storage.run_folder import RunFolder
from gameagents.sweeps.folder import Record, SweepFolder
from gameagents.sweeps.plan import Plan
from gameagents.sweeps.results import require_a_score, summary, write_best
from gameagents.sweeps.scheduler import Scheduler
from gameagents.sweeps.search import check_point

_MAY_CHANGE = ("sweep.trials", "sweep.parallel", "cluster.address")


@dataclass(frozen=True)
class Request:
    """What both a new and a resumed sweep take from the command line."""

    bindings: Sequence[str]
    games: Sequence[str]
    plugins: Sequence[str]
    device: str | None
    cluster: str | None
    say: Callable[[str], None]


def start_sweep(request: Request, gin: Sequence[str], out: str | None, **flags: Any) -> dict[str, Any]:
    registry = Registry(request.plugins)
    game = request.games[-1] if request.games else None
    flags |= {"game": game, "device": request.device, "cluster": request.cluster}
    plan = Plan(layer(registry, gin, request.bindings, **flags), registry)
    if out is not None:
        SweepFolder(out).refuse_if_used()
    _check_machine(plan, request.device)
    record = Record(plan.base.game.name, plan.base.launch.backend, lines_of(plan.bindings), [])
    folder = SweepFolder(RunFolder.named_after(f"sweep-{record.game}").path if out is None else out)
    with folder.locked():
        folder.refuse_if_used()
        return _carry_out(plan, folder, record, request)


def resume_sweep(request: Request, path: str) -> dict[str, Any]:
    folder = SweepFolder(path)
    folder.read()
    with folder.locked():
        record = folder.read()
        plan = _stored_plan(request, folder, record)
        _check_machine(plan, request.device)
        if (now := plan.base.launch.backend) != record.backend:
            raise InputError(
                f"{folder.path} is a sweep of {labelled(record.game, record.backend)}, and cannot go on "
                f"with {labelled(record.game, now)}"
            )
        with malformed_as_input_error(folder.record_file):
            for number, trial in enumerate(record.trials):
                assert (trial.number, len(trial.scores)) == (number, len(plan.seeds)), f"trial {number}"
                check_point(plan, trial)
                if trial.state == "lost":
                    trial.state, trial.error = "running", None
        return _carry_out(plan, folder, replace(record, gin=lines_of(plan.bindings)), request)


def _stored_plan(request: Request, folder: SweepFolder, record: Record) -> Plan:
    registry = Registry(request.plugins)
    changes = read_settings(request.bindings, registry)
    if fixed := [binding for binding in changes if binding.name not in _MAY_CHANGE]:
        raise InputError(f"{fixed[0].origin}: a resumed sweep can change only {', '.join(_MAY_CHANGE)}")
    with blamed_on(f"{folder.record_file} is damaged"):
        read = read_settings(record.gin, registry)
        stored = [replace(each, origin=str(folder.record_file)) for each in read if each.section != "cluster"]
    played = set()

    def vet(config: Config) -> None:
        played.add(config.game.name)
        if config.game.name not in request.games:
            config.refuse_without_consent(folder.record_file)

    plan = Plan([*stored, *changes, *named(cluster=request.cluster)], registry, vet)
    if strangers := [game for game in request.games if game not in played]:
        raise InputError(
            f"{folder.path} is a sweep of {record.game}, and cannot change games to {strangers[0]}"
        )
    return plan


def _check_machine(plan: Plan, device: str | None) -> None:
    """Refuse now what every trial would. A cluster's nodes may have what this machine lacks."""
    if plan.address is None:
        with plan.base.located():
            choose_device(device or plan.base.run.device)
        read_interface(plan.base)


def _carry_out(plan: Plan, folder: SweepFolder, record: Record, request: Request) -> dict[str, Any]:
    with DeferredSignals() as signals:
        folder.write(record)
        request.say(
            f"Sweeping {labelled(record.game, record.backend)} in {folder.path}. Trials: {plan.trials}"
            f"{' and the baseline' if plan.settings.baseline else ''}. "
            f"Seeds: {', '.join(map(str, plan.seeds))}."
        )
        Scheduler(plan, folder, record, request.device, request.say).run(signals)
    if signals.received is not None:
        flags: Any = {"plugin": request.plugins, "game": request.games, "cluster": [plan.address]}
        command = command_line("sweep", "--resume", folder.path, **flags)
        raise Interrupted(signals.received, f"Interrupted. Go on with: {command}")
    require_a_score(record)
    write_best(plan, folder, record)
    return summary(plan, folder, record)
