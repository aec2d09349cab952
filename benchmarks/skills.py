"""Skills on a plane, and hippo over them beside flat PPO, on one thread: python benchmarks/skills.py

It draws the first seed's paths into docs/skills.png. The config and the task were chosen on seeds 0 to 6.
"""

from pathlib import Path
from statistics import fmean

import numpy as np
from PIL import Image, ImageDraw

import gameagents
from gameagents.storage.run_folder import RunFolder
from gameagents_learners.plane import REACH
from measuring import Table, scratch_folder

SEEDS, PRETRAINING_STEPS, STEPS, LEAST_SHARE = (7, 8, 9), 150_000, 350_000, 0.9
PICTURE = Path(__file__).resolve().parents[1] / "docs" / "skills.png"
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#000000")
PIXELS, PATHS = 4, 5  # a unit; of each skill


def train(learner: str, seed: int, steps: int, settings: dict) -> gameagents.Run:
    gin, settings = ["configs/plane.gin", f"configs/learners/{learner}.gin"], settings | {"run.threads": 1}
    return gameagents.train(gin=gin, settings=settings, seed=seed, steps=steps, device="cpu", progress=False)


def draw_paths(run: gameagents.Run) -> None:
    def pixel(x: float, y: float) -> tuple[float, float]:
        return PIXELS * float(REACH + x), PIXELS * float(REACH - y)

    picture = Image.new("RGB", (int(2 * REACH * PIXELS) + 1,) * 2, "white")
    pen = ImageDraw.Draw(picture)
    for skill, colour in enumerate(COLOURS):
        agent = gameagents.load(run.path, settings={"skills.play": skill})
        env = agent.make_env()
        for seed in range(PATHS):
            (observation, _), path, is_over = env.reset(seed=seed), [], False
            while not is_over:
                path.append(pixel(*observation["position"]))
                observation, _, _, is_over, _ = env.step(agent.act(observation))
            pen.line(path, colour)
    picture.quantize(8).save(PICTURE)


def main() -> None:
    results = []
    for seed in SEEDS:
        with scratch_folder():
            skills = train("skills", seed, PRETRAINING_STEPS, {"plane.task": "none"})
            accuracy = fmean(
                line["regressor_accuracy"] for line in RunFolder(skills.path).read_metrics()[-10:]
            )
            if seed == SEEDS[0]:
                draw_paths(skills)
            start = {"start.agent": str(skills.path), "start.part": "skills"}
            runs = (
                train("hippo", seed, STEPS - skills.steps, start),
                train("hippo", seed, STEPS, {}),
                train("ppo", seed, STEPS, {}),
            )
            results.append([accuracy, *(gameagents.evaluate(run.agent).mean_return for run in runs)])
    table = Table("Measure", "Each seed", "Target")
    rows = {
        "Steps on which the regressor names the skill": LEAST_SHARE,
        "Goals reached: hippo over those skills": 0.75,
        "Goals reached: hippo from scratch": 0,
        "Goals reached: flat PPO": 0,
    }
    for (label, least), values in zip(rows.items(), np.array(results).T, strict=True):
        table.row(
            label,
            ", ".join(f"{own:.0%}" for own in values),
            f"{least:.0%}" if least else "",
            met=values.min() >= least,
        )
    table.finish()


if __name__ == "__main__":
    main()
