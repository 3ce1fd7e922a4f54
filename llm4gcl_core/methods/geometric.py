"""Any PyTorch Geometric module as a method's encoder."""

import copy
from collections.abc import Callable

import torch
from torch import Tensor, nn

from llm4gcl_core import runtime
from llm4gcl_core.errors import InputError
from llm4gcl_core.methods.views import View


class Geometric(nn.Module):
    """Calls `module(x, edge_index)` with a view's masked features and edges."""

    def __init__(self, build: Callable[[int], nn.Module], features: int) -> None:
        super().__init__()
        module = None if isinstance(build, nn.Module) or not callable(build) else build(features)
        if not isinstance(module, nn.Module):
            raise InputError(
                "encoder is a function from the number of features to a module, such as "
                "lambda features: GraphSAGE(features, 256, 2)."
            )
        # A copy, in case `build` returns one module every time: BGRL trains one and freezes one.
        self.module = copy.deepcopy(module).to(runtime.device())
        # A pass over two nodes tells the width, and gives lazy layers their weights.
        pair = torch.tensor([[0, 1], [1, 0]], device=runtime.device())
        with torch.no_grad():
            self.width: int = self.eval().encode(pair.new_ones(2, features).float(), pair).shape[1]
        self.train()

    def encode(self, x: Tensor, edge_index: Tensor) -> Tensor:
        # In bfloat16, the sums of messages at a hub would lose most of their digits.
        with runtime.full_precision():
            return self.module(x, edge_index)

    def forward(self, view: View, nodes: Tensor | None = None) -> Tensor:
        z = self.encode(view.x, view.edge_index)
        return z if nodes is None else z[nodes]

    def layers(self, view: View, rate: float = 0.0) -> list[Tensor]:
        """As `GCN.layers`. Only the last layer of a module can be seen."""
        return [self(view)]
