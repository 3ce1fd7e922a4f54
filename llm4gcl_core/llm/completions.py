"""Reading a chat completion, in the dialects that servers speak."""

import ast
from contextlib import suppress
from typing import Any

from pydantic import BaseModel

from llm4gcl_core.llm.store import CUT_OFF, EMPTY, OK, REFUSED

BROKEN_OFF = ("error", "abort", "insufficient_system_resource")
FILTERED = ("content_filter", "refusal")
AT_THE_LIMIT = ("length", "max_tokens", "model_length")


class Details(BaseModel):
    reasoning_tokens: int | None = None


class Usage(BaseModel):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    total_tokens: int | None = None
    reasoning_tokens: int | None = None
    completion_tokens_details: Details | None = None

    @property
    def thinking(self) -> int:
        """As it is reported, or else as the part of the total that nothing else explains."""
        details = self.completion_tokens_details or Details()
        return details.reasoning_tokens or self.reasoning_tokens or self._unexplained

    @property
    def _unexplained(self) -> int:
        if not (self.total_tokens and self.prompt_tokens):
            return 0
        return max(0, self.total_tokens - self.prompt_tokens - (self.completion_tokens or 0))

    @property
    def output(self) -> int:
        """OpenAI counts thinking within completion_tokens; xAI and Google count it beside them."""
        written = self.completion_tokens or 0
        beside = self.thinking if self.thinking > written else 0
        return written + max(beside, self._unexplained)


class Message(BaseModel):
    content: str | list[Any] | None = None
    refusal: Any = None
    reasoning: Any = None
    reasoning_content: Any = None

    @property
    def text(self) -> str:
        return _joined(self.content) if isinstance(self.content, list) else self.content or ""

    @property
    def thinking(self) -> str:
        """What the server kept apart from the text."""
        parts = self.content if isinstance(self.content, list) else []
        apart = [part for part in parts if _kind(part) in ("thinking", "reasoning")]
        return str(self.reasoning or self.reasoning_content or apart or "").strip()


class Choice(BaseModel):
    message: Message | None = None
    finish_reason: str | None = None
    error: Any = None

    @property
    def said(self) -> Message:
        return self.message or Message()

    def status(self) -> str:
        if self.said.refusal or self.finish_reason in FILTERED:
            return REFUSED
        if not self.said.text.strip():
            return EMPTY
        return CUT_OFF if self.finish_reason in AT_THE_LIMIT else OK


class Completion(BaseModel):
    choices: list[Choice] | None = None
    usage: Usage | None = None
    error: Any = None

    @property
    def choice(self) -> Choice:
        return self.choices[0] if self.choices else Choice()

    @property
    def billed(self) -> Usage:
        return self.usage or Usage()

    def failure(self) -> tuple[int, str] | None:
        """An error that came with HTTP 200, and the status that it stands for."""
        choice = self.choice
        if error := self.error or choice.error:
            code = error.get("code") if isinstance(error, dict) else None
            return code if isinstance(code, int) and 400 <= code < 600 else 502, str(error)
        if choice.finish_reason in BROKEN_OFF:
            return 502, f"the answer broke off: {choice.finish_reason}"
        if choice.message is None and choice.finish_reason not in FILTERED:
            return 200, "the reply is not a chat completion"
        return None


def _kind(part: Any) -> str:
    return part.get("type", "text") if isinstance(part, dict) else "text"


def _joined(parts: list[Any]) -> str:
    texts = (part for part in parts if _kind(part) in ("text", "output_text"))
    return "".join(
        str(part.get("text") or "" if isinstance(part, dict) else part) for part in texts
    )


def stored_text(text: str) -> str:
    """Release 0.1 stored a content of several parts as Python prints a list."""
    if text.startswith("[{'") and "'type': '" in text:
        with suppress(ValueError, SyntaxError):
            return _joined(ast.literal_eval(text)).strip()
    return text
