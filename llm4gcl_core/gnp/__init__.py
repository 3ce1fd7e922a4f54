"""Graph Neural Prompting (Tian et al., 2024): a knowledge graph as soft prompts."""

from llm4gcl_core.gnp.answerer import Answerer
from llm4gcl_core.gnp.knowledge import KnowledgeGraph, load_knowledge_graph
from llm4gcl_core.gnp.question_sets import load_questions
from llm4gcl_core.gnp.questions import Question, QuestionSet
from llm4gcl_core.gnp.retrieval import Retriever

__all__ = [
    "Answerer", "KnowledgeGraph", "Question", "QuestionSet", "Retriever", "load_knowledge_graph",
    "load_questions",
]  # fmt: skip
