"""What an endpoint's errors mean: try again, adapt the request, count a refusal, or stop."""

import re
import time
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Self

import openai
import tenacity

ATTEMPTS, MAX_WAIT = 8, 300.0
BACK_OFF = tenacity.wait_random_exponential(0.5, max=30)
NOT_SENT, UNREACHABLE, NO_REPLY = -2, -1, 0  # in place of an HTTP status
MODERATED = re.compile(r"moderat|flagged|content.?(policy|filter|management)|guardrail|refusal")
BAD_KEY = re.compile(r"\bkey\b|api_key|authenticat|credential")
UNSUPPORTED = re.compile(r"support|unrecognized|unknown|not permitted")
NO_ROOM = re.compile(
    r"context.(length|size|window)|max_model_len|max_(\w+_)?tokens\b.*"
    r"(too large|maximum|at most|less than|valid range|<=)"
)


class Fault(Exception):
    """An attempt that brought no answer."""

    def __init__(self, status: int, message: str, retry_after: str = "") -> None:
        super().__init__(message)
        self.status, self.retry_after, self._words = status, retry_after, message.lower()
        self.crowded = False  # whether the server was busy with our other requests

    @classmethod
    def of(cls, error: openai.APIError, message: str) -> Self:
        if isinstance(error, openai.APIStatusError):
            retry_after = error.response.headers.get("retry-after", "")
            return cls(error.status_code, f"HTTP {error.status_code}: {message}", retry_after)
        # By name: which HTTP library raises them depends on the version of openai.
        cause = type(error.__cause__).__name__
        never_connected = cause in ("ConnectError", "ConnectTimeout", "ProxyError")
        return cls(UNREACHABLE if never_connected else NO_REPLY, message)

    @property
    def is_lost(self) -> bool:
        """Whether we or a gateway gave up waiting. The answer may still have been billed."""
        return self.status in (NO_REPLY, 504, 524)

    @property
    def is_busy(self) -> bool:
        return self.status in (429, 503)

    @property
    def is_passing(self) -> bool:
        passing = self.status in (UNREACHABLE, NO_REPLY, 408, 409, 429) or self.status >= 500
        return passing and not self._is_quota

    @property
    def is_refusal(self) -> bool:
        """Whether the provider's moderation turned down this one text."""
        return self.status in (400, 403, 451) and bool(MODERATED.search(self._words))

    @property
    def lacks_room(self) -> bool:
        """Whether the prompt and the longest answer are more than the model takes."""
        return self.status in (400, 422) and bool(NO_ROOM.search(self._words))

    @property
    def rejected_parameter(self) -> str | None:
        if self.status not in (400, 422) or self.lacks_room or not UNSUPPORTED.search(self._words):
            return None
        return next((name for name in ("temperature", "max_tokens") if name in self._words), None)

    @property
    def _is_quota(self) -> bool:
        return self.status == 402 or "insufficient_quota" in self._words

    @property
    def fatal(self) -> str | None:
        """Why every other request would fail as this one did, if it would."""
        if self.status == UNREACHABLE:
            return "the server cannot be reached"
        if self._is_quota:
            return "the quota is exhausted"
        if self.status == 401 or (self.status == 403 and BAD_KEY.search(self._words)):
            return "the API key was refused"
        if self.status == 404 or "model_not_found" in self._words:
            return "the model or the address is unknown"
        return None


def _fault(state: tenacity.RetryCallState) -> Fault | None:
    error = state.outcome and state.outcome.exception()
    return error if isinstance(error, Fault) else None


def is_worth_retrying(state: tenacity.RetryCallState) -> bool:
    """A server that is busy with our own requests gets more attempts, while the pace drops."""
    fault = _fault(state)
    if fault is None or not fault.is_passing:
        return False
    return state.attempt_number < (3 * ATTEMPTS if fault.crowded else ATTEMPTS)


def delay(state: tenacity.RetryCallState) -> float:
    """What `Retry-After` asks for, in seconds or as a date; else exponential back-off."""
    asked = fault.retry_after if (fault := _fault(state)) else ""
    with suppress(ValueError):
        return min(MAX_WAIT, max(0.0, float(asked)))
    with suppress(ValueError):
        return min(MAX_WAIT, max(0.0, parsedate_to_datetime(asked).timestamp() - time.time()))
    return BACK_OFF(state)
