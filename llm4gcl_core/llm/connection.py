"""The HTTP side of an endpoint: its key, and requests in the form that it takes."""

import os
from contextlib import suppress
from typing import Any

import openai

from llm4gcl_core.llm.base import host_of
from llm4gcl_core.llm.faults import Fault
from llm4gcl_core.llm.pricing import is_loopback

OPENAI_URL = "https://api.openai.com/v1"


class Connection:
    def __init__(self, model: str, base_url: str | None, extra_body: dict[str, Any]) -> None:
        self.model, self.extra_body = model, extra_body
        self.url = (base_url or os.environ.get("OPENAI_BASE_URL") or OPENAI_URL).rstrip("/")
        self._own_machine = is_loopback(host_of(self.url))
        self._rejected: set[str] = set()  # parameters that the model turned out not to take

    def api_key(self) -> str:
        """OpenAI's key goes to OpenAI, to this machine or to OPENAI_BASE_URL, and nowhere else."""
        trusted = (OPENAI_URL, os.environ.get("OPENAI_BASE_URL", "").rstrip("/"))
        may_share = self._own_machine or self.url in trusted
        key = os.environ.get("LLM4GCL_API_KEY") or (may_share and os.environ.get("OPENAI_API_KEY"))
        return (key or "").strip()

    def clean(self, text: str) -> str:
        """Without the key, and without half a surrogate pair, which no file or tokenizer takes."""
        key, text = self.api_key(), text.encode(errors="replace").decode()
        return text.replace(key, "[key]") if len(key) >= 8 else text

    def open(self) -> openai.OpenAI:
        # Its own retries would also repeat an exhausted quota.
        return openai.OpenAI(api_key=self.api_key() or "none", base_url=self.url, max_retries=0)

    def owner(self) -> str | None:
        """Who owns the model, by the server's own list."""
        with suppress(openai.APIError, ValueError, LookupError, TypeError), self.open() as client:
            models: Any = client.get("/models", cast_to=object, options={"timeout": 3})
            for listed in models["data"]:
                if listed["id"] in (self.model, f"{self.model}:latest"):
                    return listed["owned_by"]
        return None

    def post(self, client: openai.OpenAI, prompt: str, limit: int, timeout: float) -> str:
        """The reply's body. A parameter that the model rejects is left out, or renamed."""
        while True:
            rejected = set(self._rejected)
            settings: dict[str, Any] = {} if "temperature" in rejected else {"temperature": 0}
            settings["max_completion_tokens" if "max_tokens" in rejected else "max_tokens"] = limit
            try:
                return client.chat.completions.with_raw_response.create(
                    model=self.model,
                    messages=[{"role": "user", "content": prompt}],
                    extra_body=self.extra_body,
                    timeout=openai.Timeout(timeout, connect=min(timeout, 5.0)),
                    **settings,
                ).text
            except openai.APIError as error:
                fault = Fault.of(error, self.clean(str(error.body or error)))
            if fault.rejected_parameter is None or fault.rejected_parameter in rejected:
                raise fault
            self._rejected.add(fault.rejected_parameter)
