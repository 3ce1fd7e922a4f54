"""What an endpoint's errors mean: try again, adapt the request, or stop."""

import time
from contextlib import suppress
from email.utils import parsedate_to_datetime

import openai
import tenacity

MAX_WAIT = 300.0
BACK_OFF = tenacity.wait_random_exponential(0.5, max=30)


def is_passing(error: BaseException) -> bool:
    if not isinstance(error, openai.APIStatusError):
        return isinstance(error, openai.APIConnectionError)
    busy = error.status_code in (408, 409, 429) or error.status_code >= 500
    return (busy and not _is_quota(error)) or rejected_parameter(error) is not None


def _never_connected(error: openai.APIError) -> bool:
    # By name: which HTTP library raises them depends on the version of openai.
    return type(error.__cause__).__name__ in ("ConnectError", "ConnectTimeout", "ProxyError")


def may_be_billed(error: openai.APIError) -> bool:
    """Whether the provider may have finished an answer that did not arrive."""
    if isinstance(error, openai.APIStatusError):
        return error.status_code in (504, 524)  # a gateway gave up waiting
    return not _never_connected(error)


def _is_quota(error: openai.APIStatusError) -> bool:
    return error.status_code == 402 or "insufficient_quota" in (error.code, error.type)


def fatal(error: openai.APIError) -> str | None:
    """Why every other request would fail as this one did, if it would."""
    if not isinstance(error, openai.APIStatusError):
        return "the server cannot be reached" if _never_connected(error) else None
    if _is_quota(error):
        return "the quota is exhausted"
    if error.status_code in (401, 403):
        return "the API key was refused"
    if error.status_code == 404 or error.code == "model_not_found":
        return "the model or the address is unknown"
    return None


def rejected_parameter(error: openai.APIStatusError) -> str | None:
    message = str(error).lower()
    if error.status_code in (400, 422) and any(
        word in message for word in ("support", "unrecognized", "unknown", "not permitted")
    ):
        return next((name for name in ("temperature", "max_tokens") if name in message), None)
    return None


def delay(state: tenacity.RetryCallState) -> float:
    """What `Retry-After` asks for, in seconds or as a date; else exponential back-off."""
    error = state.outcome and state.outcome.exception()
    if isinstance(error, openai.APIStatusError):
        if rejected_parameter(error):
            return 0.0
        asked = error.response.headers.get("retry-after", "")
        with suppress(ValueError):
            return min(MAX_WAIT, max(0.0, float(asked)))
        with suppress(ValueError):
            return min(MAX_WAIT, max(0.0, parsedate_to_datetime(asked).timestamp() - time.time()))
    return BACK_OFF(state)
