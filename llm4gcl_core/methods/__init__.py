"""Graph methods: self-supervised ones, supervised baselines and controls."""

from llm4gcl_core.methods.train import pretrain

__all__ = ["pretrain"]
