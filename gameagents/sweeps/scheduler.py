"""Hands runs to hosts, from mark to mark, and keeps the record of what comes back."""

import time
from collections import Counter
from collections.abc import Callable
from functools import partial

from gameagents.config.scoping import scoped_configs
from gameagents.devices import default_threads
from gameagents.errors import InputError
from gameagents.processes.hosts import Host, HostLost, Hosts, open_hosts
from gameagents.processes.interrupts import DeferredSignals
from gameagents.sweeps import search
from gameagents.sweeps.folder import Record, SweepFolder
from gameagents.sweeps.plan import Plan
from gameagents.sweeps.results import as_json, listed, outcome_of, write_best
from gameagents.sweeps.run_transfer import pack_to_resume, unpack
from gameagents.sweeps.runner import Result, Runner, Task
from gameagents.sweeps.trials import State, Trial

MAX_LOSSES = 3  # of one run's process or node, in a row
_POLL_SECONDS = 0.2
_SAVING_SECONDS = 30.0

_Run = tuple[int, int]
"""A trial's number, and the index of a seed."""


class Scheduler:
    def __init__(
        self, plan: Plan, folder: SweepFolder, record: Record, device: str | None, say: Callable[[str], None]
    ) -> None:
        self._plan, self._folder, self._record, self._device, self._say = plan, folder, record, device, say
        self._trials = record.trials
        self._make_runner = partial(Runner, plan.registry.plugins)
        self._busy: dict[Host, _Run] = {}
        self._idle: list[Host] = []
        self._losses: Counter[_Run] = Counter()
        self._is_local = plan.address is None

    def run(self, signals: DeferredSignals) -> None:
        """Go on until every trial has ended, or a signal comes."""
        self._folder.stop_file.unlink(missing_ok=True)
        with open_hosts(self._plan.address, self._plan.registry.plugin_files) as hosts:
            parallel = self._plan.settings.parallel or (1 if self._is_local else hosts.processors())
            while signals.received is None:
                self._hand_out(hosts, parallel)
                if not self._busy:
                    break
                self._collect()
            if self._is_local and self._busy:
                self._let_runs_save()
        self._folder.stop_file.unlink(missing_ok=True)

    def _hand_out(self, hosts: Hosts, parallel: int) -> None:
        chosen = []
        while len(self._busy) < parallel and (run := self._next_run()):
            chosen.append(self._idle.pop() if self._idle else hosts.start(self._make_runner))
            self._busy[chosen[-1]] = run
        # Sending waits for a new host, so all are started first.
        for host in chosen:
            host.send("carry_out", self._task(self._busy[host], parallel))

    def _let_runs_save(self) -> None:
        self._folder.stop_file.touch()
        deadline = time.monotonic() + _SAVING_SECONDS
        while self._busy and time.monotonic() < deadline:
            self._collect()

    def _next_run(self) -> _Run | None:
        """Older trials come first, so that newer ones are drawn and pruned with more to go on."""
        while True:
            for trial in self._trials:
                for index, scores in enumerate(trial.scores if trial.state == "running" else ()):
                    if len(scores) == len(trial.means) and (trial.number, index) not in self._busy.values():
                        return trial.number, index
            if len(self._trials) >= self._plan.trials + self._plan.settings.baseline:
                return None
            self._add_trial()

    def _add_trial(self) -> None:
        is_baseline = self._plan.settings.baseline and not self._trials
        point = {} if is_baseline else search.next_point(self._plan, self._trials)
        trial = Trial(len(self._trials), point, [[] for _ in self._plan.seeds])
        self._trials.append(trial)
        self._say(f"Trial {trial.number}: {listed(as_json(self._plan.values(point)))}")
        try:
            self._plan.config(point)
        except InputError as error:
            self._end(trial, "failed", str(error))
        self._folder.write(self._record)

    def _task(self, run: _Run, parallel: int) -> Task:
        plan, trial, seed = self._plan, self._trials[run[0]], self._plan.seeds[run[1]]
        config, folder = plan.config(trial.point), self._folder.run(trial.number, seed)
        self._folder.prepare_run(trial.number, seed, config.to_gin())
        shares_cores = self._is_local and config.run.threads is None
        return Task(
            folder=folder.path,
            games=[part.game.name for part in [config, *scoped_configs(config)]],
            gin=self._folder.gin_file(trial.number),
            gin_text=config.to_gin(),
            seed=seed,
            threads=max(1, default_threads() // parallel) if shares_cores else None,
            device=self._device,
            until=plan.settings.marks[len(trial.means)],
            episodes=plan.settings.episodes,
            greedy=plan.settings.greedy,
            stop_file=self._folder.stop_file if self._is_local else None,
            files=None if self._is_local else pack_to_resume(folder),
        )

    def _collect(self) -> None:
        for host in next(iter(self._busy)).ready(list(self._busy), _POLL_SECONDS):
            run = self._busy.pop(host)
            try:
                self._take(run, host.receive(_SAVING_SECONDS))
            except HostLost as cause:
                self._note_loss(run, cause)
                host.restart(self._make_runner)
            self._idle.append(host)
            self._folder.write(self._record)

    def _take(self, run: _Run, result: Result) -> None:
        trial, seed, marks = self._trials[run[0]], self._plan.seeds[run[1]], len(self._plan.settings.marks)
        self._losses.pop(run, None)
        unpack(result.files, self._folder.run(trial.number, seed))
        if trial.state == "running" and result.error is not None:
            self._end(trial, "failed", result.error)
        if trial.state != "running" or result.score is None:
            return
        reached, scores = len(trial.means), trial.scores[run[1]]
        # A run that ends early, at its target for example, keeps its last score for the later marks.
        scores += [result.score] * (marks - len(scores) if result.finished else 1)
        if len(trial.means) == marks:
            self._end(trial, "complete")
            write_best(self._plan, self._folder, self._record)
        elif len(trial.means) > reached and search.should_prune(self._plan, trial, self._trials):
            self._end(trial, "pruned")
        elif len(trial.means) > reached:
            self._say(f"Trial {trial.number}: {outcome_of(self._plan, trial)}")

    def _note_loss(self, run: _Run, cause: HostLost) -> None:
        trial = self._trials[run[0]]
        self._losses[run] += 1
        if trial.state == "running" and self._losses[run] >= MAX_LOSSES:
            self._end(trial, "lost", f"{cause}, {MAX_LOSSES} times in a row")
        elif trial.state == "running":
            self._say(f"Trial {trial.number}: {cause}. It goes on from its last checkpoint.")

    def _end(self, trial: Trial, state: State, error: str | None = None) -> None:
        trial.state, trial.error = state, error
        self._say(f"Trial {trial.number}: {outcome_of(self._plan, trial)}")
