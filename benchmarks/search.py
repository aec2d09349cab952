"""Trains configs/board.gin and plays it against tree search: python benchmarks/search.py [GAME ...]

Set SEED for another seed than 2; the config was tuned with 0 and 1. The Connect Four agent is
written to runs/zoo/connect_four. To ship it, copy that folder into zoo/.
"""

import os
import runpy
from pathlib import Path

import numpy as np
import pyspiel

from gameagents import load
from gameagents.envs.batch import take
from gameagents.envs.launch import open_games
from gameagents.envs.seats import REWARDS
from gameagents.search.agents import SearchingAgent
from gameagents.storage.run_folder import RunFolder
from measuring import Table, chosen, gameagents, score, scratch_folder
from zoo import pack, score_and_describe

SEED, GAMES, SIMULATIONS = int(os.environ.get("SEED", "2")), 100, 200
# The id and the minutes of training. The target allows 10.
ROWS = {
    "connect_four": ("openspiel/connect_four", 10),
    "breakthrough": ("breakthrough", 3),
    "hex": ("openspiel/hex(board_size=7)", 10),
}
# Our simulations, the playouts of OpenSpiel's bot, and the least wins.
AGAINST_OPENSPIEL = [(SIMULATIONS, 1000, 85), (0, 100, 60)]


def against_openspiels_bot(path: Path, simulations: int, playouts: int) -> list[int]:
    """Wins, draws and losses, with each side in half of the games. The bot is that of OpenSpiel's example."""
    agent = load(path)
    player = (SearchingAgent(agent, simulations) if simulations else agent).player(GAMES, greedy=True)
    game, evaluator = pyspiel.load_game("connect_four"), pyspiel.RandomRolloutEvaluator(1, SEED)
    bot = pyspiel.MCTSBot(game, evaluator, 2, playouts, 1000, True, SEED, False)  # UCT's constant, MB, solver
    playing, returns = np.arange(GAMES), np.zeros(GAMES)
    with open_games(agent.config, GAMES, searchable=True) as batch:
        batch.reset(playing, playing.tolist())
        player.take_seats(batch, 1)
        while len(playing):
            positions = batch.positions(playing)
            is_ours = positions.movers == playing % 2
            moves = np.array(
                [
                    0 if ours else bot.step(state)
                    for ours, state in zip(is_ours, positions.states, strict=True)
                ]
            )
            if is_ours.any():
                moves[is_ours] = player.act(playing[is_ours], take(positions.observation, is_ours))["action"]
            outcome = batch.step(playing, {"action": moves[:, None].repeat(2, 1)})
            returns[playing] += outcome.observation[REWARDS][np.arange(len(playing)), playing % 2]
            playing = playing[~outcome.ended]
    return [int((returns == result).sum()) for result in (1, 0, -1)]


def main() -> None:
    table = Table("Game", "Minutes", "Moves", "Simulations", "Opponent", "Wins, draws, losses", "Target")
    folder = Path("runs/zoo/connect_four").resolve()
    for name in chosen(list(ROWS)):
        game, minutes = ROWS[name]
        with scratch_folder() as scratch:
            runpy.run_path(str(Path(__file__).parents[1] / "tests" / "manual.py"))["write_tutorial_files"](
                scratch
            )
            plugin, flags = (
                ["--plugin", "breakthrough.py"],
                ["--minutes", minutes, "--seed", SEED, "--device", "cpu"],
            )
            gameagents("run", "--gin", "configs/board.gin", "--game", game, *plugin, *flags, "--out", "run")
            steps = RunFolder("run").read_record()["steps"]
            if name == "connect_four":
                pack(RunFolder("run"), folder)
                record = {"config": "configs/board.gin", "seed": SEED, "steps": steps, "minutes": minutes}
                record["settings"] = {"run.threads": load("run").config.run.threads}
                summary = "Plays Connect Four by its policy alone, or with --search."
                score_and_describe(RunFolder("run"), folder, lambda _, text=summary: text, record)
                results = [
                    (ours, f"OpenSpiel's, {its:,} playouts", against_openspiels_bot(folder, ours, its), least)
                    for ours, its, least in AGAINST_OPENSPIEL
                ]
            else:
                match = "--opponent", "mcts:400", "--search", SIMULATIONS, "--greedy", "--episodes", GAMES
                result = score("run", *plugin, *match)
                results = [
                    (SIMULATIONS, "mcts:400", [result[key] for key in ("wins", "draws", "losses")], 80)
                ]
        for simulations, opponent, outcomes, least in results:
            cells = minutes, f"{steps:,}", simulations, opponent, ", ".join(map(str, outcomes)), least
            table.row(name, *cells, met=outcomes[0] >= least)
    table.finish()


if __name__ == "__main__":
    main()
