"""Any OpenAI-compatible endpoint."""

import ipaddress
import os
import threading
from collections.abc import Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import suppress
from itertools import islice
from typing import Any

import openai
import tenacity

from llm4gcl_core.errors import InputError, RunError, require_counts
from llm4gcl_core.llm import faults
from llm4gcl_core.llm.base import Arrivals, Request, StoredLLM, host_of
from llm4gcl_core.llm.cost import SPENDING_BAN, Budget, Price, listed_price
from llm4gcl_core.llm.store import CUT_OFF, EMPTY, FAILED, OK, REFUSED, Answer, Store

OPENAI_URL = "https://api.openai.com/v1"
ATTEMPTS, MAX_FAILURES_IN_A_ROW = 8, 20


class RemoteLLM(StoredLLM):
    """Requests run on threads, so they also work inside Jupyter's event loop."""

    def __init__(
        self,
        model: str,
        base_url: str | None,
        budget: Budget,
        price: Sequence[float] | None = None,
        concurrency: int = 48,
        context: int = 4096,
        max_tokens: int | None = None,
        timeout: float = 120.0,
    ) -> None:
        require_counts(concurrency=concurrency, context=context, max_tokens=max_tokens)
        self.name, self.context, self.concurrency = model, context, concurrency
        self.endpoint = (base_url or os.environ.get("OPENAI_BASE_URL") or OPENAI_URL).rstrip("/")
        self.max_tokens, self.timeout, self.budget = max_tokens, timeout, budget
        self._own_machine = _is_loopback(host_of(self.endpoint))
        if price is not None and (len(price) != 2 or not all(part >= 0 for part in price)):
            raise InputError("price is two numbers: US dollars per million tokens in, and out.")
        # A server on this machine may be a proxy for a paid model, so a known name has its price.
        listed = Price(*price) if price else listed_price(model, self.endpoint, self._own_machine)
        self.price = listed or (Price(0, 0) if self._own_machine else None)
        self._ban = SPENDING_BAN.get()
        self._rejected: set[str] = set()  # parameters that the model turned out not to take

    @property
    def spent(self) -> float:
        return self.budget.spent

    def _api_key(self) -> str:
        """OpenAI's key goes to OpenAI, to this machine or to OPENAI_BASE_URL, and nowhere else."""
        trusted = (OPENAI_URL, os.environ.get("OPENAI_BASE_URL", "").rstrip("/"))
        may_share = self._own_machine or self.endpoint in trusted
        key = os.environ.get("LLM4GCL_API_KEY") or (may_share and os.environ.get("OPENAI_API_KEY"))
        return (key or "").strip()

    def _max_tokens(self, request: Request) -> int:
        return self.max_tokens or request.max_tokens

    def room(self, max_tokens: int) -> int:
        return super().room(self.max_tokens or max_tokens)

    def _decoding(self, request: Request) -> object:
        return {"temperature": 0, "max_tokens": self._max_tokens(request)}

    def _max_cost(self, requests: Sequence[Request]) -> float | None:
        tokens = sum(self.count_tokens(request.prompt) for request in requests)
        return self.price and self.price.of(tokens, sum(map(self._max_tokens, requests)))

    def require_affordable(self, requests: Sequence[Request]) -> None:
        missing = list(self._missing(requests).values())
        if missing and self._ban:
            raise RunError(self._ban)
        estimate = self._max_cost(missing) if missing else 0.0
        if estimate is None:
            raise RunError(
                f"The price of {self.name!r} at {self.endpoint} is not known, so max_cost cannot "
                "be kept and nothing was sent. Check the name, or give price=(IN, OUT) (--price "
                "IN OUT) in US dollars per million tokens; 0 0 for a server of your own."
            )
        if estimate:
            self.budget.require(estimate)

    def _answer(self, requests: dict[str, Request], store: Store) -> Arrivals:
        def work(key: str, request: Request) -> tuple[str, Answer]:
            answer = self._with_retries(client, request, stop)
            if answer.status != FAILED:
                store.put(self.name, {key: answer})
            return key, answer

        if self.endpoint == OPENAI_URL and not self._api_key():
            raise RunError(f"Set OPENAI_API_KEY in the environment to use {self.name!r}.")
        client = openai.OpenAI(
            api_key=self._api_key() or "none",
            base_url=self.endpoint,
            timeout=openai.Timeout(self.timeout, connect=min(self.timeout, 5.0)),
            max_retries=0,  # its own retries would also repeat an exhausted quota
        )
        waiting, stop, failures = iter(requests.items()), threading.Event(), 0
        with client, ThreadPoolExecutor(self.concurrency) as pool:
            # One request goes ahead alone: a bad key or model then costs one request, not many.
            running: set[Future] = {pool.submit(work, *next(waiting))}
            try:
                while running:
                    done, running = wait(running, return_when=FIRST_COMPLETED)
                    for future in done:
                        key, answer = future.result()
                        failures = failures + 1 if answer.status == FAILED else 0
                        if failures == MAX_FAILURES_IN_A_ROW:
                            raise RunError(f"{failures} requests in a row failed: {answer.text}")
                        yield key, answer
                    more = islice(waiting, self.concurrency - len(running))
                    running |= {pool.submit(work, *item) for item in more}
            finally:
                stop.set()  # requests in flight are paid for: they finish, and are stored

    def _with_retries(
        self, client: openai.OpenAI, request: Request, stop: threading.Event
    ) -> Answer:
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception(faults.is_passing),
            stop=tenacity.stop_after_attempt(ATTEMPTS),
            wait=faults.delay,
            sleep=stop.wait,  # type: ignore[arg-type]
            reraise=True,
        )
        try:
            return retrying(self._send, client, request, stop)
        except openai.APIError as error:
            cause = self._redacted(str(error))[:400]
            if fatal := faults.fatal(error):
                stop.set()
                hint = " (It is sent from LLM4GCL_API_KEY.)" * (
                    "key" in fatal and not self._api_key()
                )
                raise RunError(
                    f"{self.name!r} at {self.endpoint}: {fatal}.{hint} {cause}"
                ) from None
            return Answer(cause, FAILED)

    def _send(self, client: openai.OpenAI, request: Request, stop: threading.Event) -> Answer:
        assert self.price is not None
        limit = self._max_tokens(request)
        settings: dict[str, Any] = {} if "temperature" in self._rejected else {"temperature": 0}
        settings["max_completion_tokens" if "max_tokens" in self._rejected else "max_tokens"] = (
            limit
        )
        most = self.price.of(len(request.prompt.encode()) + 48, limit)  # a token is a byte or more
        self.budget.reserve(most)
        cost, estimate = 0.0, self._max_cost([request]) or 0.0
        try:
            if stop.is_set():
                return Answer("the job was stopped", FAILED)
            reply = client.chat.completions.create(
                model=self.name, messages=[{"role": "user", "content": request.prompt}], **settings
            )
            answer = self._read(reply, request)
            cost = answer.cost
            return answer
        except openai.APIError as error:
            cost = estimate if faults.may_be_billed(error) else 0.0
            if isinstance(error, openai.APIStatusError) and (
                parameter := faults.rejected_parameter(error)
            ):
                self._rejected.add(parameter)
            raise
        except ValueError:
            cost = estimate
            return Answer("the reply was not valid JSON", FAILED)
        finally:
            self.budget.settle(most, cost)

    def _read(self, reply: Any, request: Request) -> Answer:
        assert self.price is not None
        choice = next(iter(getattr(reply, "choices", None) or []), None)
        if choice is None or getattr(choice, "message", None) is None:
            return Answer(f"not a chat completion: {self._redacted(str(reply))[:200]}", FAILED)
        # JSON can carry half a surrogate pair, which no file or tokenizer takes.
        text = self._redacted(str(choice.message.content or "")).encode(errors="replace").decode()
        if getattr(choice.message, "refusal", None) or choice.finish_reason == "content_filter":
            status = REFUSED
        else:
            status = (
                EMPTY if not text.strip() else CUT_OFF if choice.finish_reason == "length" else OK
            )
        used = (
            getattr(reply.usage, "prompt_tokens", None) or self.count_tokens(request.prompt),
            getattr(reply.usage, "completion_tokens", None) or self.count_tokens(text),
        )
        return Answer(text.strip(), status, *used, self.price.of(*used))

    def _redacted(self, text: str) -> str:
        key = self._api_key()
        return text.replace(key, "[key]") if len(key) >= 8 else text


def _is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host == "localhost"
