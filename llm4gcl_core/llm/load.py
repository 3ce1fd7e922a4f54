"""`load_llm`: a source of answers by name."""

from pathlib import Path
from typing import Any

from llm4gcl_core.errors import InputError, require_known
from llm4gcl_core.llm.base import LLM
from llm4gcl_core.llm.cost import Budget
from llm4gcl_core.llm.local import LocalLLM
from llm4gcl_core.llm.recorded import RecordedLLM

ENDPOINT_OPTIONS = ("price", "concurrency", "timeout", "extra_body")


def load_llm(
    model: str, base_url: str | None = None, max_cost: float | Budget = 5.0, **options: Any
) -> LLM:
    """Load a language model. Nothing is sent until it is asked.

    Args:
        model: a name at an OpenAI-compatible endpoint; "local:" and a Hugging Face name or
            folder; "recorded" or "recorded:NAME" for answers that come with a data set; or
            "recorded:" and a JSON Lines file.
        base_url: the endpoint, by default OpenAI's. The key comes from the environment.
        max_cost: the most that this object may spend, over all its jobs, in US dollars.
            Several models can share one `Budget`.
        options: `context` and `max_tokens`; for an endpoint also `price`, `concurrency`, `timeout`
            and `extra_body`, the provider's own fields.
    """
    options = {name: value for name, value in options.items() if value is not None}
    for name in options:
        require_known("LLM option", name, ("context", "max_tokens", *ENDPOINT_OPTIONS))
    budget = max_cost if isinstance(max_cost, Budget) else Budget(max_cost)
    source, _, rest = model.partition(":")
    if source in ("local", "recorded") and base_url:
        raise InputError(f"{model!r} does not use an endpoint: leave out base_url.")
    if source == "local":
        return LocalLLM(rest, **{k: v for k, v in options.items() if k not in ENDPOINT_OPTIONS})
    if source == "recorded" or model.endswith(".jsonl"):
        path = rest if source == "recorded" else model
        return RecordedLLM(Path(path).expanduser() if path else None)

    from llm4gcl_core.llm.remote import RemoteLLM  # importing openai takes a second

    return RemoteLLM(model, base_url, budget, **options)
