"""The one training loop. Its callers bring a loss, an optimiser and a schedule."""

from collections.abc import Callable, Iterator, Sequence

import torch
from torch import Tensor, nn

from llm4gcl_core import runtime
from llm4gcl_core.errors import RunError
from llm4gcl_core.progress import progress


def optimise(
    name: str,
    loss_at: Callable[[int], Tensor],
    optimiser: torch.optim.Optimizer,
    steps: int,
    schedule: Callable[[int], float] = lambda step: 1.0,
    clipped: Sequence[Tensor] = (),
) -> Iterator[float]:
    """Take the steps, and yield each one's loss once the weights are updated.

    Args:
        name: what trains, for its progress and its errors.
        schedule: the share of the optimiser's learning rates that a step uses.
        clipped: weights whose gradients are cut to a joint length of 1.
    """
    rates = [group["lr"] for group in optimiser.param_groups]
    for step in progress(range(steps), f"training {name}"):
        for group, rate in zip(optimiser.param_groups, rates, strict=True):
            group["lr"] = rate * schedule(step)
        with runtime.mixed_precision():
            loss = loss_at(step)
        if not loss.isfinite():
            raise RunError(f"{name}'s loss is {loss.item()} at step {step + 1}. Try a lower lr.")
        optimiser.zero_grad()
        loss.backward()
        if clipped:
            nn.utils.clip_grad_norm_(clipped, 1.0)
        optimiser.step()
        yield loss.item()
