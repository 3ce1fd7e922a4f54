"""LLM-as-GraphAugmentor: prompts, candidates, and reading the answers."""

from llm4gcl_core.augmentation.view import Augmentation, augment

__all__ = ["Augmentation", "augment"]
