"""`pretrain`: from a method's objective to embeddings."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from llm4gcl_core import provenance, runtime
from llm4gcl_core.cache import stage, without_labels
from llm4gcl_core.data import TextGraph
from llm4gcl_core.errors import InputError, RunError, require_seed, with_settings
from llm4gcl_core.methods import controls
from llm4gcl_core.methods.geometric import Geometric
from llm4gcl_core.methods.method import Method, Recipe
from llm4gcl_core.methods.registry import family, method_class
from llm4gcl_core.methods.views import View
from llm4gcl_core.training import optimise

COLLAPSED_BELOW = 0.01  # of the spread that evenly scattered embeddings would have


def pretrain(
    graph: TextGraph,
    x: Tensor,
    method: str | type[Method] = "bgrl",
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
        method: "graphcl", "bgrl", "gbt", "graphmae", "s2gae" or a subclass of `Method`; or a
            control that does not train: "alone", "smoothed" or "untrained".
        second_view: an augmented graph and its features, for a contrastive method.
        masking: whether edges and features are also dropped at random, given a second view.
        embed_view: 1 embeds the original graph, 2 the second view.
        settings: `epochs`, `lr`, `temperature` and the other fields of the method's `defaults`.
            `encoder` builds a PyTorch Geometric module from the number of features.

    Raises:
        RunError: the job cannot fit in memory, or training diverged or collapsed.
    """
    require_seed(seed)
    if embed_view not in (1, 2) or (embed_view == 2 and second_view is None):
        raise InputError("embed_view is 1, or 2 when there is a second_view.")
    if second_view is not None and family(method) != "contrastive":
        raise InputError(f"{method!r} is not contrastive, so it cannot use a second view.")
    if not masking and second_view is None:
        raise InputError("Without masking or a second_view, the two views would be identical.")
    if graph.num_nodes < 2:
        raise InputError("A graph method needs at least two nodes.")
    x = graph.check_rows(x)
    if isinstance(method, str) and method in controls.CONTROLS:
        return controls.CONTROLS[method](graph, x, make_recipe(controls.DEFAULTS, **settings), seed)

    kind = method_class(method)
    recipe = make_recipe(kind.defaults, **settings)
    if not masking:
        recipe = replace(recipe, edge_drop=0.0, feature_drop=0.0)
    if recipe.encoder:  # the method sizes its heads by the last of `hidden`
        with runtime.seeded(seed):
            recipe = replace(recipe, hidden=(Geometric(recipe.encoder, x.shape[1]).width,))
    graphs, features = [graph], [x]
    if second_view is not None:
        graphs.append(second_view[0])
        features.append(second_view[0].check_rows(second_view[1]))
        if graphs[1].ids != graph.ids or features[1].shape != x.shape:
            raise InputError(
                "The second view must have the same nodes in the same order, and features from "
                "the same encoder (see fit_text_encoder)."
            )
        provenance.note_view(graphs[1].notes, masking=masking, embed_view=embed_view)
    provenance.note("pretrain", method=method, seed=seed, **vars(recipe))
    return _embeddings(graphs, features, kind, recipe, seed)[embed_view - 1]


@stage(graphs=lambda graphs: list(map(without_labels, graphs)))
def _embeddings(
    graphs: list[TextGraph], features: list[Tensor], kind: type[Method], recipe: Recipe, seed: int
) -> list[Tensor]:
    """One for each view."""
    width = features[0].shape[1]
    second_view_bytes = sum(8 * g.num_nodes * width + 100 * g.num_edges for g in graphs[1:])
    runtime.require_memory(
        estimated_bytes(graphs[0], width, kind, recipe) + second_view_bytes,
        f"{kind.__name__} on {graphs[0].num_nodes:,} nodes with widths {recipe.hidden}",
        "Use smaller widths, such as hidden=(128, 128), or fewer features.",
    )
    views = list(map(View.of, graphs, features))
    with runtime.seeded(seed):
        model = kind(width, recipe).to(runtime.device())
        if recipe.encoder and not any(isinstance(part, Geometric) for part in model.modules()):
            raise InputError(
                f"{kind.__name__} builds its own encoder, and would ignore this one. In its "
                "__init__, write self.encoder = recipe.new_encoder(features)."
            )
        for _ in train(model, views[0], views[-1]):
            pass
    with torch.no_grad(), runtime.mixed_precision():
        embeddings = [model.eval().embed(view).float().cpu() for view in views]
    _require_spread(embeddings[0], kind.__name__)
    return embeddings


def make_recipe(defaults: Recipe, hidden: Any = None, **settings: Any) -> Any:
    """One number for `hidden` is the width of every layer."""
    if hidden is not None:
        hidden = (hidden,) * len(defaults.hidden) if isinstance(hidden, int) else tuple(hidden)
    return with_settings(defaults, {"hidden": hidden, **settings})


def schedule(recipe: Recipe, epoch: int) -> float:
    """The share of the learning rate: a linear warm-up, then a cosine decay."""
    rising = (epoch + 1) / max(1, int(recipe.warm_up * recipe.epochs))
    return min(rising, (1 + math.cos(math.pi * epoch / recipe.epochs)) / 2)


def train(model: Method, first: View, second: View) -> Iterator[float]:
    """Run the epochs, and yield each one's loss."""
    recipe = model.recipe
    weights = [weight for weight in model.parameters() if weight.requires_grad]
    losses = optimise(
        type(model).__name__,
        lambda epoch: model.objective(first, second),
        torch.optim.Adam(weights, recipe.lr, weight_decay=recipe.weight_decay, fused=True),
        recipe.epochs,
        schedule=lambda epoch: schedule(recipe, epoch),
    )
    for epoch, loss in enumerate(losses, 1):
        model.after_step(epoch / recipe.epochs)
        yield loss


def estimated_bytes(graph: TextGraph, features: int, kind: type[Method], recipe: Recipe) -> float:
    activations = kind.floats_per_width * sum(recipe.hidden)
    per_node = 8 * features + runtime.precision().itemsize * (activations + 2 * features)
    return 1e9 + graph.num_nodes * per_node + kind.bytes_per_edge * graph.num_edges


def _require_spread(z: Tensor, method: str) -> None:
    spread = F.normalize(z, dim=1).var(0).sum().sqrt()
    if not spread >= COLLAPSED_BELOW:
        raise RunError(
            f"{method} collapsed: every node has nearly the same embedding (spread {spread:.1e}). "
            "Check that the features differ between nodes, or try a lower lr."
        )
