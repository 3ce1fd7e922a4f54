"""Graph Neural Prompting (Tian et al., 2024): a knowledge graph as soft prompts."""

from llm4gcl_core.gnp.answerer import Answerer
from llm4gcl_core.gnp.evaluation import evaluate, usual_knowledge_graph
from llm4gcl_core.gnp.knowledge import KnowledgeGraph, load_knowledge_graph
from llm4gcl_core.gnp.paths import joining_paths
from llm4gcl_core.gnp.question_sets import load_questions
from llm4gcl_core.gnp.questions import Question, QuestionSet
from llm4gcl_core.gnp.retrieval import Retriever
from llm4gcl_core.gnp.variants import VARIANTS

__all__ = [
    "VARIANTS", "Answerer", "KnowledgeGraph", "Question", "QuestionSet", "Retriever", "evaluate",
    "joining_paths", "load_knowledge_graph", "load_questions", "usual_knowledge_graph",
]  # fmt: skip
