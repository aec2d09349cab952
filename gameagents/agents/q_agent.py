"""The agent that plays by action values, with one branch a head."""

import torch
from torch import Tensor

from gameagents.agents.policy_agent import PolicyAgent
from gameagents.config.resolution import Config
from gameagents.envs.batch import blank_observations
from gameagents.envs.interface import Interface
from gameagents.errors import InputError
from gameagents.models.heads import rescale_head
from gameagents.models.network import Network, NetworkOutput
from gameagents.policy.coarse_to_fine import CoarseToFine
from gameagents.policy.distributions import MASKED_LOGIT, Bernoulli
from gameagents.policy.policy import Policy, Tensors
from gameagents.specs import Boolean, Real


class ActionValues:
    """Reads a network's output as values, in the units of its value head.

    The first head gives the value of each of its choices, if the later heads then choose best. Each later
    head that is in use takes off what its choice falls short of its best legal one. So the best whole
    action is found head by head, whatever the masks and the function's signature.
    """

    def __init__(self, output: NetworkOutput, dueling: bool) -> None:
        self._policy = output.policy
        self._first = next(iter(self._policy.spec.heads))
        self._first_scores, mask = self._scores(self._first, {})
        self.best = self._first_scores.amax(-1).sum(1)
        """The value of the best legal action."""
        if dueling:
            if mask is None:
                mean = self._first_scores.mean(-1).sum(1)
            else:
                mean = (self._first_scores[:, 0] * mask).sum(1) / mask.sum(1)
            self.best = output.value + (self.best - mean)

    def of(self, actions: Tensors) -> Tensor:
        return self.best - self.shortfall(actions)

    def shortfall(self, actions: Tensors, margin: Tensor | None = None) -> Tensor:
        """By how much the heads' best legal choices beat `actions`, if all other choices gain `margin`."""
        totals = []
        for name in self._policy.spec.heads:
            scores = self._first_scores if name == self._first else self._scores(name, actions)[0]
            choice = actions[name].long().view(len(scores), -1, 1)
            chosen = scores.gather(2, choice)
            rivals = scores if margin is None else (scores + margin).scatter(2, choice, chosen)
            total, in_use = (rivals.amax(2) - chosen[..., 0]).sum(1), self._policy.in_use(name, actions)
            totals.append(total if in_use is None else torch.where(in_use, total, 0.0))
        return sum(totals[1:], totals[0])

    def _scores(self, name: str, actions: Tensors) -> tuple[Tensor, Tensor | None]:
        """[row, branch, choice], and the mask. Each switch of a Boolean head is a branch of its own."""
        scores, mask = self._policy.output(name, actions)
        if isinstance(scores, CoarseToFine):
            scores = scores.logits
        if isinstance(scores, Bernoulli):
            return torch.stack([torch.zeros_like(scores.logits), scores.logits], 2), None
        assert isinstance(scores, Tensor)
        if mask is not None:
            # A final observation may allow nothing, and still needs a finite value.
            mask = mask | (mask.sum(1, keepdim=True) == 0)
            scores = torch.where(mask, scores, MASKED_LOGIT)
        return scores.float()[:, None], mask


def can_change_units(network: Network) -> bool:
    last_layers = [*network.heads.parameters(), *network.value_head.parameters()]
    return network.owns_heads and all(weight.requires_grad for weight in last_layers)


@torch.no_grad()
def adapt_units(network: Network, target: Network, returns: Tensor, dueling: bool) -> None:
    """Move both networks to the running units of `returns`, without changing any action's value.

    With equal units, blending their weights blends their values.
    """
    before = [(each.value_head.mean.clone(), each.value_head.std.clone()) for each in (network, target)]
    units = network.value_head
    units.adapt(returns)
    target.value_head.set_units(units.mean, units.std)
    for each, (mean, std) in zip((network, target), before, strict=True):
        for index, head in enumerate(each.heads):
            holds_the_mean = index == 0 and not dueling
            rescale_head(head, std / units.std, (mean - units.mean) / units.std if holds_the_mean else 0.0)


class QAgent(PolicyAgent):
    """It always plays its best action. Its policy, the softmax of each branch, only serves to show that."""

    def __init__(self, interface: Interface, config: Config) -> None:
        learner, network = config.learner.name, config.section("network")
        self.dueling: bool = config.values[learner]["dueling"]
        heads = interface.action.heads
        with config.located():
            if real := [name for name, head in heads.items() if isinstance(head, Real)]:
                raise InputError(
                    f"run.learner: {learner} compares the values of all choices, so it cannot play the "
                    f"continuous action {real[0]!r}. Use a policy-gradient learner, such as ppo."
                )
            if network.core is not None:
                raise InputError(
                    f"network.core: {learner} draws single steps from its memory, so it cannot train a "
                    "recurrent core. Use @stack_frames(), or a policy-gradient learner."
                )
            if not self.dueling and network.critic == "separate":
                raise InputError(f"network.critic: a separate one is of no use without {learner}.dueling")
            if not self.dueling and isinstance(next(iter(heads.values())), Boolean):
                raise InputError(f"{learner}.dueling is needed where the first head is a set of switches")
        super().__init__(interface, config)
        with config.located():
            self._refuse_heads_without_values()

    def _value(self, output: NetworkOutput) -> Tensor:
        return ActionValues(output, self.dueling).best

    def choose(self, policy: Policy, greedy: bool = False) -> Tensors:
        return super().choose(policy, greedy=True)

    @torch.no_grad()
    def _refuse_heads_without_values(self) -> None:
        inputs, _ = self.perceive(self.tensors(blank_observations(self.interface, 1)), self.blank_memory(1))
        policy = self.network(inputs).policy
        actions = policy.choose(greedy=True)
        for name in policy.spec.heads:
            if not isinstance(policy.output(name, actions)[0], Tensor | Bernoulli | CoarseToFine):
                raise InputError(
                    f"run.model: {self.config.model.name} gives the head {name!r} a distribution of its own, "
                    f"and {self.config.learner.name} needs a value for each choice. Use a model such as "
                    "fully_conv, or a policy-gradient learner."
                )
