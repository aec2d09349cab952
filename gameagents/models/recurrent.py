"""The recurrent core, which forgets at the start of each episode."""

from typing import Literal

import torch
from torch import Tensor, nn


class RecurrentCore(nn.Module):
    """Its output is set beside its input, so that a network loses nothing by having a memory."""

    def __init__(self, kind: Literal["lstm", "gru"], input_size: int, size: int) -> None:
        super().__init__()
        self.cell = (nn.LSTMCell if kind == "lstm" else nn.GRUCell)(input_size, size)
        self.state_size = 2 * size if kind == "lstm" else size
        with torch.no_grad():
            # The second gate of both cells keeps the state. Start with it open (Jozefowicz et al. 2015).
            self.cell.bias_hh[size : 2 * size] += 1

    def forward(self, inputs: Tensor, state: Tensor, starts: Tensor | None) -> tuple[Tensor, Tensor]:
        """Run over `inputs` [time * game, size] from `state` [game, state_size].

        `starts` [time, game] marks first steps of episodes. Without it there is one step.
        """
        outputs = []
        steps = [inputs] if starts is None else inputs.unflatten(0, starts.shape).unbind()
        for time, step in enumerate(steps):
            if starts is not None:
                state = state * ~starts[time, :, None]
            if isinstance(self.cell, nn.LSTMCell):
                output, cell = self.cell(step, state.chunk(2, 1))
                state = torch.cat([output, cell], 1)
            else:
                output = state = self.cell(step, state)
            outputs.append(output)
        return torch.cat([inputs, torch.cat(outputs)], 1), state
