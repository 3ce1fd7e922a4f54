"""The recommended ways to embed and to classify, composed from the stages."""

from llm4gcl_core.recipes.asking import llm_labels
from llm4gcl_core.recipes.classification import classify
from llm4gcl_core.recipes.embedder import Embedder, embed

__all__ = ["Embedder", "classify", "embed", "llm_labels"]
