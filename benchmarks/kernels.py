"""Each kernel that is written by hand, beside the plain call that it replaces."""

from contextlib import ExitStack
from statistics import median
from unittest.mock import patch

import torch
import torch.nn.functional as F

from benchmarks.common import load, report, timed
from llm4gcl_core import runtime
from llm4gcl_core.methods.registry import METHODS
from llm4gcl_core.methods.train import make_recipe, train
from llm4gcl_core.methods.views import View

# The method that uses each the most, where it is used, and what would stand there.
KERNELS = {
    "dropout": ("s2gae", ["layers.dropout", "s2gae.dropout"], F.dropout),
    "PReLU": ("gbt", ["layers.PReLU.forward"], torch.nn.PReLU.forward),
}


def kernels(source: str = "17000", rounds: int = 15) -> None:
    """The share of an epoch that each kernel saves. Epochs with it and without it take turns."""
    graph, rows = load(source), []
    view = View.of(graph, torch.randn(graph.num_nodes, 384))
    for name, (method, places, plain) in KERNELS.items():
        kind = METHODS[method]
        model = kind(384, make_recipe(kind.defaults, epochs=2 * rounds)).to(runtime.device())
        steps, ours, theirs = train(model, view, view), [], []
        for _ in range(rounds):
            ours.append(timed(steps.__next__)[0])
            with ExitStack() as patches:
                for place in places:
                    patches.enter_context(patch(f"llm4gcl_core.methods.{place}", plain))
                theirs.append(timed(steps.__next__)[0])
        saved = 100 * (1 - median(ours) / median(theirs))
        rows.append({"kernel": name, "method": method, "s": median(ours), "saved %": saved})
    report(rows)
