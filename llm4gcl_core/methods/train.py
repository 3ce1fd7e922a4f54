"""The one loop that trains every self-supervised method."""

import math
from collections.abc import Iterator
from dataclasses import asdict, replace
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from llm4gcl_core import runtime
from llm4gcl_core.data import TextGraph
from llm4gcl_core.errors import InputError, RunError, require_counts, require_known
from llm4gcl_core.methods.method import Contrastive, Method, Recipe
from llm4gcl_core.methods.registry import CONTROLS, METHODS
from llm4gcl_core.methods.views import View
from llm4gcl_core.progress import progress

COLLAPSED_BELOW = 0.01  # of the spread that evenly scattered embeddings would have


def pretrain(
    graph: TextGraph,
    x: Tensor,
    method: str = "bgrl",
    *,
    seed: int = 0,
    second_view: tuple[TextGraph, Tensor] | None = None,
    masking: bool = True,
    embed_view: int = 1,
    **settings: Any,
) -> Tensor:
    """Train a GNN without labels, and return its embeddings: float32, [nodes, width].

    Args:
        x: a row of features per node.
        method: "graphcl", "bgrl", "gbt", "graphmae" or "s2gae"; or a control that does not
            train: "alone", "smoothed" or "untrained".
        second_view: an augmented graph and its features, for a contrastive method.
        masking: whether edges and features are also dropped at random, given a second view.
        embed_view: 1 embeds the original graph, 2 the second view.
        settings: `epochs`, `hidden`, `lr` and the other fields of `Recipe`.

    Raises:
        RunError: the job cannot fit in memory, or training diverged or collapsed.
    """
    if embed_view not in (1, 2) or (embed_view == 2 and second_view is None):
        raise InputError("embed_view is 1, or 2 when there is a second_view.")
    views = pretrain_views(graph, x, method, seed, second_view, masking, **settings)
    return views[embed_view - 1]


def pretrain_views(
    graph: TextGraph,
    x: Tensor,
    method: str,
    seed: int,
    second_view: tuple[TextGraph, Tensor] | None = None,
    masking: bool = True,
    **settings: Any,
) -> list[Tensor]:
    """As `pretrain`, with the embeddings of each view."""
    require_known("method", method, [*METHODS, *CONTROLS])
    if second_view is not None and not issubclass(METHODS.get(method, Method), Contrastive):
        raise InputError(f"{method!r} is not contrastive, so it cannot use a second view.")
    if not masking and second_view is None:
        raise InputError("Without masking or a second_view, the two views would be identical.")
    if graph.num_nodes < 2:
        raise InputError("A graph method needs at least two nodes.")
    if method in CONTROLS:
        return [CONTROLS[method](graph, x, seed, make_recipe("gbt", **settings).hidden)]

    recipe = make_recipe(method, **settings)
    if not masking:
        recipe = replace(recipe, edge_drop=0.0, feature_drop=0.0)
    x = graph.check_rows(x)
    second_view_bytes = 8 * x.numel() + 100 * second_view[0].num_edges if second_view else 0
    runtime.require_memory(
        estimated_bytes(graph, x.shape[1], method, recipe) + second_view_bytes,
        f"{method} on {graph.num_nodes:,} nodes with widths {tuple(recipe.hidden)}",
        "Use smaller widths, such as hidden=(128, 128), or fewer features.",
    )
    views = [View.of(graph, x)]
    if second_view is not None:
        views.append(View.of(*second_view))
        if second_view[0].ids != graph.ids or views[1].width != views[0].width:
            raise InputError(
                "The second view must have the same nodes in the same order, and features from "
                "the same encoder (see fit_text_encoder)."
            )

    with runtime.seeded(seed):
        model = METHODS[method](views[0].width, recipe).to(runtime.device())
        for _ in progress(train(model, views[0], views[-1]), method, recipe.epochs):
            pass
    with torch.no_grad(), runtime.mixed_precision():
        embeddings = [model.eval().embed(view).float().cpu() for view in views]
    _require_spread(embeddings[0], method)
    return embeddings


def make_recipe(method: str, **settings: Any) -> Recipe:
    defaults = METHODS[method].defaults
    for name in settings:
        require_known("setting", name, asdict(defaults))
    given = {name: value for name, value in settings.items() if value is not None}
    if isinstance(given.get("hidden"), int):
        given["hidden"] = (given["hidden"],) * len(defaults.hidden)
    recipe = replace(defaults, **given)
    require_counts(epochs=recipe.epochs, hidden=min(recipe.hidden, default=0))
    if not (0 <= recipe.edge_drop < 1 and 0 <= recipe.feature_drop < 1 and recipe.lr > 0):
        raise InputError("edge_drop and feature_drop must be from 0 to below 1, and lr above 0.")
    return recipe


def learning_rate(recipe: Recipe, epoch: int) -> float:
    """A linear warm-up over a tenth of the epochs, then a cosine decay."""
    warm_up = (epoch + 1) / max(1, recipe.epochs // 10)
    return recipe.lr * min(warm_up, (1 + math.cos(math.pi * epoch / recipe.epochs)) / 2)


def train(model: Method, first: View, second: View) -> Iterator[float]:
    """Run the epochs, and yield each one's loss."""
    recipe = model.recipe
    weights = [weight for weight in model.parameters() if weight.requires_grad]
    optimiser = torch.optim.Adam(weights, recipe.lr, weight_decay=recipe.weight_decay, fused=True)
    for epoch in range(recipe.epochs):
        optimiser.param_groups[0]["lr"] = learning_rate(recipe, epoch)
        with runtime.mixed_precision():
            loss = model.objective(first, second)
        if not loss.isfinite():
            raise RunError(
                f"{type(model).__name__}'s loss is {loss.item()} at epoch {epoch + 1}. "
                "Try a lower lr."
            )
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        model.after_step((epoch + 1) / recipe.epochs)
        yield loss.item()


def estimated_bytes(graph: TextGraph, features: int, method: str, recipe: Recipe) -> float:
    activations = METHODS[method].floats_per_width * sum(recipe.hidden)
    per_node = 8 * features + runtime.precision().itemsize * (activations + 2 * features)
    return 1e9 + graph.num_nodes * per_node + METHODS[method].bytes_per_edge * graph.num_edges


def _require_spread(z: Tensor, method: str) -> None:
    spread = F.normalize(z, dim=1).var(0).sum().sqrt()
    if not spread >= COLLAPSED_BELOW:
        raise RunError(
            f"{method} collapsed: every node has nearly the same embedding (spread {spread:.1e}). "
            "Check that the features differ between nodes, or try a lower lr."
        )
