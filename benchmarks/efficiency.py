"""How well training uses the machine: python benchmarks/efficiency.py [paper|share|scaling|memory]"""

import time

import psutil
import torch
from torch import nn
from torch.nn import functional
from torch.utils.flop_counter import FlopCounterMode

import gameagents
from gameagents.config.job import configure
from gameagents.registry import Registry
from gameagents.training.session import open_session
from measuring import Table, chosen, scratch_folder

SIMULATOR = {"sc2.backend": "sim"}
# The tuned configs of these games spend little on matrices, so the general models stand in for theirs.
DENSE = {"run.model": "mlp", "run.precision": "auto", "run.threads": None}
CONVOLUTIONS = DENSE | {"run.model": "fully_conv", "run.num_envs": 128, "ppo.minibatches": 4}
CONVOLUTIONS |= {"preprocess.entries": {}}


def session_of(config, settings):
    return open_session(configure(Registry(), config, settings, device="cpu"))


def seconds_of(work, repeats=3):
    work()
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


class PlainFullyConv(nn.Module):
    """The paper's network as one would first write it, in fp32, with the weights of ours."""

    def __init__(self, network):
        super().__init__()
        trunk = network.actor.trunk
        self.encoders, self.vectors, self.dense = trunk.encoders, trunk.vectors, trunk.dense
        self.points, self.value = (
            network.heads[list(network.action_spec.heads).index("screen")],
            network.value_head,
        )
        self.towers = nn.ModuleList(
            nn.Sequential(
                nn.Conv2d(tower[0].in_channels, 16, 5, padding=2),
                nn.ReLU(),
                nn.Conv2d(16, 32, 3, padding=1),
                nn.ReLU(),
            )
            for tower in trunk.towers
        )
        self.towers.load_state_dict(trunk.towers.state_dict())

    def forward(self, inputs):
        names = "screen", "minimap"
        planes = [
            tower(encode(inputs[name]))
            for name, encode, tower in zip(names, self.encoders, self.towers, strict=True)
        ]
        state = torch.cat([*planes, self.vectors(inputs)[0][:, :, None, None].expand(-1, -1, 64, 64)], 1)
        logits = functional.conv2d(
            state, (self.points.out.weight + self.points.shared)[:, :, None, None], self.points.out.bias
        )
        return logits.flatten(1).log_softmax(1), self.value(self.dense(state.permute(0, 2, 3, 1).flatten(1)))


def paper(table):
    """One pass to act and one with gradients, which is what A2C spends on a step, over 64 observations."""
    with session_of("configs/sc2/paper.gin", SIMULATOR) as session:
        network, inputs = session.agent.network, session.agent.tensors(session.trainer.games().observation)

        def tuned(inputs):
            policy, value, *_ = network(inputs)
            return policy.head("screen", {}).log_probs, value

        def step(model):
            with torch.no_grad():
                model(inputs)
            log_probs, value = model(inputs)
            (log_probs[:, 0] + value.square()).mean().backward()

        plain = PlainFullyConv(network)
        with torch.no_grad():
            pairs = zip(tuned(inputs), plain(inputs), strict=True)
            # Logits are compared about their mean, which the softmax removes.
            centred = [[x - x.mean(1, keepdim=True) if x.ndim > 1 else x for x in pair] for pair in pairs]
            error = max(float((own - exact).abs().max() / exact.abs().max()) for own, exact in centred)
        slow, fast = (64 / seconds_of(lambda model=model: step(model)) for model in (plain, tuned))
    figure = f"{fast:.0f} against {slow:.0f} steps/s, {fast / slow:.1f} times; outputs within {error:.1%}"
    table.row(
        f"The paper's FullyConv, {session.precision} against plain fp32",
        figure,
        "1.5 times",
        met=fast >= 1.5 * slow and error < 0.05,
    )


def share(table):
    rows = {
        "configs/sc2/fully_conv.gin": SIMULATOR,
        "configs/marauders.gin": CONVOLUTIONS,
        "configs/2048.gin": DENSE,
    }
    for config, settings in (rows | {"configs/sc2/paper.gin": SIMULATOR | {"a2c.rollout_steps": 2}}).items():
        with session_of(config, settings) as session:
            matrix = torch.randn(
                2048, 2048, dtype={"bf16": torch.bfloat16, "fp32": torch.float32}[session.precision]
            )
            peak = 2 * 2048**3 / seconds_of(lambda matrix=matrix: matrix @ matrix)
            with FlopCounterMode(display=False) as learning:
                steps = session.advance().steps
            used = learning.get_total_flops() / seconds_of(session.advance, 1 if "paper" in config else 5)
        figure = f"{used / peak:.0%} of {peak / 1e9:,.0f} GFLOP/s in {session.precision}"
        table.row(
            f"Matrix throughput, `{config}` with `{session.config.model.name}`",
            f"{figure}, at {steps * used / learning.get_total_flops():,.0f} steps/s",
            "",
            met=True,
        )


def scaling(table):
    for config, settings, envs in [
        ("configs/sc2/fully_conv.gin", SIMULATOR, 32),
        ("configs/2048.gin", DENSE, 512),
    ]:
        times = []
        for factor in (1, 10):
            with session_of(config, settings | {"run.num_envs": factor * envs}) as session:
                times.append(seconds_of(session.advance))
        ratio = times[1] / times[0]
        table.row(
            f"Time of an update with ten times the environments, `{config}`",
            f"{ratio:.1f} times",
            "10 at most",
            met=ratio <= 10,
        )


def memory(table):
    sizes = []
    settings = SIMULATOR | {"checkpoint.every_seconds": 2}
    watch = [lambda status: sizes.append(psutil.Process().memory_info().rss / 1e6)]
    run = gameagents.train(
        gin="configs/sc2/units-shards.gin", minutes=1, settings=settings, callbacks=watch, progress=False
    )
    early, late = max(sizes[: len(sizes) // 5]), max(sizes)
    figure = f"{early:,.0f} MB after a fifth, {late:,.0f} MB at the end"
    table.row(f"Memory over {run.steps:,} steps", figure, "within 5%", met=late <= 1.05 * early)


def main():
    parts = {part.__name__: part for part in (memory, scaling, share, paper)}
    table = Table("Work", "Measured", "Target")
    with scratch_folder():
        for name in chosen(list(parts)):
            parts[name](table)
    table.finish()


if __name__ == "__main__":
    main()
