"""LLM-as-GraphAugmentor: prompts, candidates, and reading the answers."""

from llm4gcl_core.augmentation.classes import read_classes
from llm4gcl_core.augmentation.structure import count_edits, random_edits
from llm4gcl_core.augmentation.view import Augmentation, augment

__all__ = ["Augmentation", "augment", "count_edits", "random_edits", "read_classes"]
