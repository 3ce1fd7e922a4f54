"""Whether a model at an address costs money, and how much."""

import ipaddress
import re
from collections.abc import Callable
from contextlib import suppress
from urllib.parse import urlsplit

from llm4gcl_core.llm.cost import Price, listed_price

FREE = Price(0, 0)
OLLAMA_PORT = 11434
OLLAMA_TAG = re.compile(r":(latest|e?[\d.x]+[bm](-[\w.-]+)?)$", re.I)  # as in deepseek-r1:8b
NEVER_LOCAL = re.compile(r"(^|/)(gpt-\d|o\d|claude|gemini|grok)[^/]*$|[:-]cloud$", re.I)
# What Ollama, vLLM, llama.cpp and SGLang give as the owner of the models that they run.
SELF_HOSTED = ("library", "vllm", "llamacpp", "sglang")


def is_loopback(host: str) -> bool:
    with suppress(ValueError):
        address = ipaddress.ip_address(host)
        return address.is_loopback or address.is_unspecified
    return host == "localhost"


def price_at(model: str, endpoint: str, owner: Callable[[], str | None]) -> Price | None:
    """None if it is not known. `owner` asks the server, and only one on this machine."""
    url = urlsplit(endpoint)
    on_this_machine = is_loopback(url.hostname or "")
    is_ollama = url.port == OLLAMA_PORT or (on_this_machine and OLLAMA_TAG.search(model))
    if is_ollama and not NEVER_LOCAL.search(model):
        return FREE
    if not on_this_machine:
        return listed_price(model, endpoint, by_name=False)
    # It may be a proxy to a paid model, under a name such as openai/gpt-5-mini:nitro.
    bare = model.rpartition("/")[2].partition(":")[0]
    listed = listed_price(model, endpoint, True) or listed_price(bare, endpoint, True)
    if listed and (NEVER_LOCAL.search(model) or owner() not in SELF_HOSTED):
        return listed
    return FREE
