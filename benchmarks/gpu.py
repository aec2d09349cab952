"""Training speed on a GPU against the same machine's processor.

python benchmarks/gpu.py [ROW ...]
"""

import sys
import time

import torch

import gameagents
from gameagents.config.job import configure
from gameagents.registry import Registry
from gameagents.training.session import open_session
from measuring import Table, chosen, scratch_folder

SECONDS = 4
SIMULATOR = {"sc2.backend": "sim"}
ROWS = {
    "sc2": ("configs/sc2/fully_conv.gin", SIMULATOR),
    "sc2-wide": ("configs/sc2/fully_conv.gin", SIMULATOR | {"run.num_envs": 1024, "sc2.threads": 8}),
    "paper": ("configs/sc2/paper.gin", SIMULATOR),
    "shards": ("configs/sc2/CollectMineralShards.gin", SIMULATOR),
    "2048": ("configs/2048.gin", {}),
    "cartpole": ("configs/gym/quick.gin", {}),
}


def steps_a_second(gin: str, settings: dict, device: str, precision: str) -> float:
    """After a first update, which pays for compiling and for choosing kernels."""
    config = configure(Registry(), gin, settings, device=device, precision=precision)
    with open_session(config) as session:
        session.advance()
        start, steps = time.perf_counter(), 0
        while time.perf_counter() - start < SECONDS:
            steps += session.advance().steps
        return steps / (time.perf_counter() - start)


def main() -> None:
    if not torch.cuda.is_available():
        sys.exit("This needs a CUDA device.")
    print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}\n")
    names = chosen([*ROWS, "score"])
    table = Table("Config", "Changes", "CPU, steps/s", "GPU, fp32", "GPU, bf16")
    for gin, settings in (ROWS[name] for name in names if name in ROWS):
        ways = ("cpu", "fp32"), ("cuda", "fp32"), ("cuda", "bf16")
        speeds = [f"{steps_a_second(gin, settings, *way):,.0f}" for way in ways]
        changes = ", ".join(f"`{key} = {value}`" for key, value in settings.items() if key not in SIMULATOR)
        table.row(f"`{gin}`", changes, *speeds, met=True)
    if "score" in names:
        table = Table("configs/sc2.gin", "Seconds of training", "Simulator score")
        for precision in ("fp32", "bf16"):
            with scratch_folder():
                settings = SIMULATOR | {"run.precision": precision}
                run = gameagents.train(
                    gin="configs/sc2.gin", settings=settings, device="cuda", progress=False
                )
            score = gameagents.evaluate(run.agent).mean_return
            table.row(f"GPU, {precision}", f"{run.seconds:.0f}", f"{score:.1f}", met=score >= 25)
    table.finish()


if __name__ == "__main__":
    main()
