"""What a self-supervised method provides: an objective, and the settings it trains with."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import ClassVar

from torch import Tensor, nn

from llm4gcl_core.errors import require_counts, require_positive, require_shares
from llm4gcl_core.methods.geometric import Geometric
from llm4gcl_core.methods.layers import GCN
from llm4gcl_core.methods.views import View


@dataclass(frozen=True)
class Recipe:
    """A method's default settings. `pretrain` takes any of them by name, a subclass's too."""

    hidden: Sequence[int]  # the encoder's layers; the last is the width of its output
    epochs: int
    lr: float
    weight_decay: float = 1e-5
    edge_drop: float = 0.0
    feature_drop: float = 0.0
    warm_up: float = 0.1  # the share of the epochs in which the learning rate rises
    encoder: Callable[[int], nn.Module] | None = None  # from the number of features

    def __post_init__(self) -> None:
        require_counts(epochs=self.epochs, hidden=min(self.hidden, default=0))
        require_positive(lr=self.lr, weight_decay=self.weight_decay or None)
        require_shares(edge_drop=self.edge_drop, feature_drop=self.feature_drop)
        require_shares(warm_up=self.warm_up)

    def new_encoder(self, features: int, batch_norm: bool = True) -> GCN | Geometric:
        """The fast GCN, or else `encoder`. Either is called with a view."""
        if self.encoder:
            return Geometric(self.encoder, features)
        return GCN([features, *self.hidden], batch_norm)


class Method(nn.Module, ABC):
    defaults: ClassVar[Recipe]
    # Peak memory, a little above what the `scale` benchmark measures.
    floats_per_width: ClassVar[float] = 11  # for each node and hidden unit
    bytes_per_edge: ClassVar[float] = 250
    encoder: nn.Module

    def __init__(self, features: int, recipe: Recipe) -> None:
        super().__init__()
        self.recipe = recipe

    @abstractmethod
    def objective(self, first: View, second: View) -> Tensor:
        """One epoch's loss. Without an LLM's view, both are the original graph."""

    def after_step(self, done: float) -> None:
        """Called after each update, with the share of training that is done."""

    def embed(self, view: View) -> Tensor:
        return self.encoder(view)


class Contrastive(Method):
    """A method that compares two randomly masked views."""

    @abstractmethod
    def loss(self, first: View, second: View) -> Tensor: ...

    def objective(self, first: View, second: View) -> Tensor:
        drops = self.recipe.edge_drop, self.recipe.feature_drop
        return self.loss(first.masked(*drops), second.masked(*drops))
