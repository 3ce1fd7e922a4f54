"""The graph methods and the probe: speed, accuracy and scale."""

import os
from pathlib import Path
from unittest.mock import patch

import numpy as np
import scipy.sparse as sp
import torch
import torch.nn.functional as F

import llm4gcl_core as gcl
from benchmarks.common import generated, isolated, load, report, seconds_per_step, timed
from llm4gcl_core import runtime
from llm4gcl_core.data.splits import make_splits
from llm4gcl_core.encoders.finetune import Tuning
from llm4gcl_core.encoders.giant import tree_depth
from llm4gcl_core.encoders.pifa import pifa
from llm4gcl_core.evaluation import probe
from llm4gcl_core.maths import neighbours
from llm4gcl_core.maths.tree import balanced_tree
from llm4gcl_core.methods.registry import METHODS
from llm4gcl_core.methods.supervised import SUPERVISED
from llm4gcl_core.methods.train import estimated_bytes, make_recipe, train
from llm4gcl_core.methods.views import View

PUBLISHED = {"gcn": 81.5, "gat": 82.1, "graphcl": 81.9, "bgrl": 82.7, "graphmae": 84.2}
DENSE_UP_TO = 20_000  # nodes; the baseline's InfoNCE already takes 8 GB at 16,000


def _epoch(graph: gcl.TextGraph, method: str, stock: bool, count: int, **settings: object) -> float:
    x = F.normalize(torch.randn(graph.num_nodes, 384)).to(runtime.device())
    recipe = make_recipe(METHODS[method].defaults, **settings)
    if stock:
        from benchmarks.stock import Stock

        steps = Stock(method, 384, recipe).to(x.device).fit(x, graph.edge_index.to(x.device))
    else:
        view = View.of(graph, x)
        steps = train(METHODS[method](384, recipe).to(x.device), view, view)
    return seconds_per_step(steps, count)


def epochs(graphs: list[str], methods: list[str] | None = None) -> None:
    """An epoch of each method beside the stock loop, on 384 features."""
    for graph in map(load, graphs):
        rows, count = [], 15 if graph.num_nodes < 5000 else 5
        for method in methods or METHODS:
            ours, our_peak = isolated(_epoch, graph, method, False, count)
            row = {"graph": graph.name, "method": method, "s": ours, "GB": our_peak}
            if method != "graphcl" or graph.num_nodes <= DENSE_UP_TO:
                with patch.dict(os.environ, THP_MEM_ALLOC_ENABLE="0"):  # PyTorch's own default
                    stock, peak = isolated(_epoch, graph, method, True, count)
                row |= {"stock s": stock, "stock GB": peak, "ratio": stock / ours}
            rows.append(row)
        report(rows)


def accuracy(folder: Path, seeds: int = 5, methods: list[str] | None = None) -> None:
    """Default settings on Cora's public split, from a folder with its tables and bow.npz."""
    graph = gcl.load_graph(folder)
    x, rows = graph.check_rows(sp.load_npz(folder / "bow.npz")), []
    for method in methods or [*SUPERVISED, *METHODS]:
        scores = torch.zeros(seeds)
        for seed in range(seeds):
            if method in SUPERVISED:
                found = gcl.evaluate_supervised(graph, x, method, seed=seed)
            else:
                found = gcl.evaluate(graph, gcl.pretrain(graph, x, method, seed=seed))
            scores[seed] = found["accuracy"].item()
        rows.append(
            {
                "method": method,
                "accuracy": scores.mean().item(),
                "std": scores.std().item(),
                "published": PUBLISHED.get(method),
            }
        )
    report(rows, ".1f")


def parity(
    dataset: str = "symptoms",
    seeds: int = 3,
    methods: list[str] | None = None,
    max_tokens: int = 512,
) -> None:
    """The accuracy of the fast path beside the stock loop's, on frozen MiniLM features."""
    from benchmarks.stock import Stock

    gcl.use_cache()
    graph, rows = gcl.load_graph(dataset), []
    x = gcl.encode_text(graph, max_tokens=max_tokens).to(runtime.device())
    edges = graph.edge_index.to(x.device)
    for method in methods or METHODS:
        scores = torch.zeros(2, seeds)
        for seed in range(seeds):
            torch.manual_seed(seed)
            stock = Stock(method, x.shape[1], METHODS[method].defaults).to(x.device)
            list(stock.fit(x, edges))
            zs = gcl.pretrain(graph, x, method, seed=seed), stock.embed(x, edges)
            scores[:, seed] = torch.tensor(
                [gcl.evaluate(graph, z, 20)["accuracy"].mean() for z in zs]
            )
        ours, theirs = scores.mean(1).tolist()
        rows.append(
            {
                "graph": graph.name,
                "method": method,
                "accuracy": ours,
                "stock": theirs,
                "difference": ours - theirs,
            }
        )
    report(rows, ".1f")


def probes(dataset: str = "symptoms") -> None:
    """The batched probe beside a loop over its 10 splits and 4 weight decays."""
    graph = load(dataset)
    z, splits = torch.randn(graph.num_nodes, 256, device=runtime.device()), make_splits(graph, 20)
    labels = graph.labels.to(z.device)

    def loop() -> None:
        for train_nodes, val_nodes, _ in zip(*splits, strict=True):
            z_train, z_val, truth = z[train_nodes], z[val_nodes], labels[train_nodes]
            for decay in probe.WEIGHT_DECAYS:
                layer = torch.nn.Linear(256, len(graph.class_names), device=z.device)
                optimiser = torch.optim.Adam(layer.parameters(), probe.LR, weight_decay=decay)
                for epoch in range(probe.EPOCHS):
                    optimiser.zero_grad()
                    F.cross_entropy(layer(z_train), truth).backward()
                    optimiser.step()
                    if epoch % probe.VALIDATE_EVERY == 0:
                        (layer(z_val).argmax(1) == labels[val_nodes]).sum()

    gcl.evaluate(graph, z, 1, 1)  # the first optimiser of a process imports a second's worth
    ours, stock = timed(lambda: gcl.evaluate(graph, z, 20))[0], timed(loop)[0]
    report([{"graph": graph.name, "probe s": ours, "loop s": stock, "ratio": stock / ours}])


def sparse_probe(dataset: str) -> None:
    """`evaluate` on TF-IDF and a graph's own split, beside the same with dense products."""
    graph = gcl.load_graph(dataset)
    x, rows = gcl.encode_text(graph, "shallow"), []
    for products, is_sparse in (("sparse", probe.is_sparse), ("dense", lambda _: False)):
        with patch.object(probe, "is_sparse", is_sparse):
            seconds, scores = timed(lambda: gcl.evaluate(graph, x))
        rows.append({"products": products, "s": seconds, "accuracy": scores["accuracy"].mean()})
    report(rows)


def _candidates(graph: gcl.TextGraph) -> float:
    x = gcl.encode_text(graph, "shallow")
    searches = neighbours.least_similar_neighbours, neighbours.most_similar_strangers
    return sum(timed(lambda search=search: search(graph, x, 20))[0] for search in searches)


def _tree(graph: gcl.TextGraph) -> float:
    rng, depth = np.random.default_rng(0), tree_depth(graph.num_nodes, Tuning.leaf_size)
    return timed(lambda: balanced_tree(pifa(graph, rng, 2), depth, rng))[0]


def _supervised(graph: gcl.TextGraph, method: str) -> float:
    x = torch.randn(graph.num_nodes, 384)
    gcl.evaluate_supervised(graph, x, method, 20, 1, epochs=1)
    return timed(lambda: gcl.evaluate_supervised(graph, x, method, 20, 1, epochs=5))[0] / 5


def scale(small: int = 17_000, large: int = 170_000, parts: list[str] | None = None) -> None:
    """Time and peak memory on generated graphs of two sizes. Growth leaves out the idle process."""
    graphs, rows = [generated(small), generated(large)], []
    work = {method: (_epoch, method, False, 2) for method in METHODS}
    work |= {method: (_supervised, method) for method in SUPERVISED}
    work |= {"candidates": (_candidates,), "tree": (_tree,)}
    _, idle = isolated(_epoch, generated(100), "gbt", False, 1)
    for name in parts or work:
        function, *rest = work[name]
        (short, low), (long, high) = (isolated(function, graph, *rest) for graph in graphs)
        row = {"work": name, "small s": short, "large s": long, "time growth": long / short}
        row |= {"small GB": low, "large GB": high, "growth": (high - idle) / (low - idle)}
        if name in METHODS:
            row["estimated GB"] = (
                estimated_bytes(graphs[1], 384, METHODS[name], METHODS[name].defaults) / 1e9
            )
        rows.append(row)
    report(rows)


def _million() -> tuple[float, float]:
    graph, recipe = (
        generated(1_000_000, 10_000_000),
        make_recipe(METHODS["gbt"].defaults, hidden=(256, 128)),
    )
    x = torch.randn(graph.num_nodes, 384)
    seconds, _ = timed(lambda: gcl.pretrain(graph, x, "gbt", hidden=recipe.hidden, epochs=2))
    return seconds, estimated_bytes(graph, 384, METHODS["gbt"], recipe) / 1e9


def million() -> None:
    """`pretrain`: two epochs of GBT, 256 and 128 wide, on a million nodes and ten million edges."""
    (seconds, estimate), peak = isolated(_million)
    report([{"s": seconds, "GB": peak, "estimated GB": estimate}])
