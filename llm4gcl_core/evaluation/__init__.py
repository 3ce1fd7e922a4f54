"""Tasks that give a score for each item, and paired comparisons of such scores."""

from llm4gcl_core.evaluation.clusters import cluster_scores, tsne
from llm4gcl_core.evaluation.links import evaluate_links
from llm4gcl_core.evaluation.scores import evaluate, evaluate_guesses, evaluate_supervised

__all__ = [
    "cluster_scores",
    "evaluate",
    "evaluate_guesses",
    "evaluate_links",
    "evaluate_supervised",
    "tsne",
]
