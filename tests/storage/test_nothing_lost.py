import json
import zipfile
from pathlib import Path

import pytest

import gameagents
import gameagents.replays
import toy_games
from gameagents import files
from gameagents.storage.run_folder import RunFolder


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def test_a_run_without_step_checkpoints_is_not_started_again_and_its_best_is_found(train, cli, toys):
    folder = RunFolder(train("counter", out="run").path)
    for path in folder.checkpoints():
        path.unlink()
    before = contents("run")
    refused = cli("run", "--resume", "run", *toys)
    assert refused.status == 2 and f"start.agent = '{folder.best_checkpoint}'" in refused.err
    assert contents("run") == before
    assert cli("eval", "run", "--episodes", 2, "--json", *toys).json["returns"] == [5, 5]


@pytest.mark.parametrize("ending", [b"\n", b"\r\n \n", b"\0" * 40, b"\0\0\n", b'{"steps": 7\0\0\n'])
def test_debris_after_the_metrics_is_passed_over(train, cli, toys, ending):
    folder = RunFolder(train("counter", out="run").path)
    with folder.metrics_file.open("ab") as file:
        file.write(ending)
    assert cli("report", "run", "--episodes", 2, "--out", "report.csv", *toys).status == 0
    assert cli("run", "--resume", "run", "--steps", 128, *toys).status == 0
    assert [json.loads(line)["steps"] for line in folder.metrics_file.read_text().splitlines()] == [64, 128]


@pytest.mark.parametrize(
    "name, key",
    [("run.json", "game"), ("run.json", "steps"), ("run.json", "config"), ("metrics.jsonl", "steps")],
)
def test_a_missing_key_is_named_and_nothing_is_changed(train, cli, toys, name, key):
    path = train("counter", out="run").path / name
    path.write_text(json.dumps({k: v for k, v in json.loads(path.read_text()).items() if k != key}) + "\n")
    before = contents("run")
    for command in (["run", "--steps", 128, "--resume"], ["report", "--out", "report.csv"]):
        refused = cli(*command, "run", *toys)
        assert refused.status == 2 and name in refused.err and key in refused.err
    assert contents("run") == before


def test_a_folder_of_a_run_that_was_killed_in_its_first_write_can_be_used(train, workdir):
    Path("run").mkdir()
    for name in (".lock", ".run.json.partial"):
        Path("run", name).write_text("{")
    assert train("counter", out="run").steps == 64 and not list(workdir.rglob("*.partial"))


def test_two_writers_of_one_file_do_not_mix(workdir):
    with files.atomic_file(workdir / "file") as first:
        first.write(b"first")
        files.write_atomically(workdir / "file", "the second")
    assert contents(workdir) == {workdir / "file": b"first"}


def test_two_recordings_at_once_keep_every_replay(cli, workdir, toys, monkeypatch):
    """The second runs from start to end while the first is writing its first file."""
    agent, copy = gameagents.load("random", game="uneven", plugins=[toy_games]), files.shutil.copyfileobj
    results = []

    def interrupt_once(*arguments):
        monkeypatch.setattr(files.shutil, "copyfileobj", copy)
        results.append(gameagents.evaluate(agent, 7, seed=1, record="out"))
        copy(*arguments)

    monkeypatch.setattr(files.shutil, "copyfileobj", interrupt_once)
    results.append(gameagents.evaluate(agent, 7, seed=2, record="out"))
    replays = list(map(gameagents.replays.Replay, workdir.glob("out/*")))
    assert len({replay.header.seed for replay in replays}) == len(replays) == 14
    assert sum(replay.header.score for replay in replays) == sum(sum(result.returns) for result in results)
    assert cli("replay", "verify", "out", *toys).status == 0


def test_a_recording_has_no_file_until_it_is_whole_nor_after_a_failed_write(cli, workdir, toys, monkeypatch):
    seen, step = [], toy_games.Counter.step
    monkeypatch.setattr(
        toy_games.Counter, "step", lambda *given: seen.extend(workdir.glob("out/*")) or step(*given)
    )

    def full(*arguments):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(files.os, "fsync", full)
    agent = gameagents.load("random", game="counter", plugins=[toy_games])
    with pytest.raises(gameagents.RunError, match="No space left"):
        gameagents.evaluate(agent, 3, record="out")
    assert not seen and not contents("out")


def test_a_score_that_the_rewards_do_not_give_is_named(cli, workdir, toys):
    cli("eval", "random", "--game", "counter", "--episodes", 1, "--record", "out", *toys)
    [path] = workdir.glob("out/*")
    with zipfile.ZipFile(path) as old, zipfile.ZipFile("edited.replay", "w") as new:
        for name in old.namelist():
            new.writestr(name, old.read(name).replace(b'"score": 5.0', b'"score": 99'))
    result = cli("replay", "verify", "edited.replay", *toys)
    assert result.status and "a score of 99, but its rewards add up to 5" in result.out + result.err
