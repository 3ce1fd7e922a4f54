"""Scoring embeddings, and comparing scores."""

from llm4gcl_core.evaluation.scores import evaluate

__all__ = ["evaluate"]
