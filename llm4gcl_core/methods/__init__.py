"""Graph methods: self-supervised ones, supervised baselines and controls."""

from llm4gcl_core.methods.method import Contrastive, Method, Recipe
from llm4gcl_core.methods.registry import family
from llm4gcl_core.methods.train import pretrain
from llm4gcl_core.methods.views import View

__all__ = ["Contrastive", "Method", "Recipe", "View", "family", "pretrain"]
