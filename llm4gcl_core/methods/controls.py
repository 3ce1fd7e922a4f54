"""The cheap things that could explain a method's gain. None of them trains."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from llm4gcl_core import provenance, runtime
from llm4gcl_core.data import TextGraph
from llm4gcl_core.errors import require_shares
from llm4gcl_core.maths.edges import Edges
from llm4gcl_core.maths.smoothing import personalised_pagerank
from llm4gcl_core.methods.method import Recipe
from llm4gcl_core.methods.views import View


@dataclass(frozen=True)
class ControlRecipe(Recipe):
    """A control takes a method's settings, so that it can stand beside one in a sweep."""

    restart: float = 0.2  # the share of its own features that a smoothed node keeps

    def __post_init__(self) -> None:
        super().__post_init__()
        require_shares(restart=self.restart)


DEFAULTS = ControlRecipe(hidden=(512, 256), epochs=1, lr=1e-3)


def alone(graph: TextGraph, x: Tensor, recipe: ControlRecipe, seed: int) -> Tensor:
    provenance.note("pretrain", method="alone")
    return x


def smoothed(graph: TextGraph, x: Tensor, recipe: ControlRecipe, seed: int) -> Tensor:
    provenance.note("pretrain", method="smoothed", restart=recipe.restart)
    return personalised_pagerank(Edges(graph).adjacency(), x, restart=recipe.restart)


@torch.no_grad()
def untrained(graph: TextGraph, x: Tensor, recipe: ControlRecipe, seed: int) -> Tensor:
    """The contrastive methods' encoder with its initial weights."""
    provenance.note(
        "pretrain", method="untrained", seed=seed, hidden=recipe.hidden, encoder=recipe.encoder
    )
    view = View.of(graph, x)
    with runtime.seeded(seed), runtime.mixed_precision():
        return recipe.new_encoder(view.width).to(runtime.device()).eval()(view).float().cpu()


CONTROLS: dict[str, Callable[[TextGraph, Tensor, ControlRecipe, int], Tensor]] = {
    "alone": alone,
    "smoothed": smoothed,
    "untrained": untrained,
}
