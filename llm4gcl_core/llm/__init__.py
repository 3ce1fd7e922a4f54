"""Sources of answers: an endpoint, a local model or a recording."""

from llm4gcl_core.llm.base import LLM, Quote, Request
from llm4gcl_core.llm.load import load_llm
from llm4gcl_core.llm.store import Answer

__all__ = ["LLM", "Answer", "Quote", "Request", "load_llm"]
