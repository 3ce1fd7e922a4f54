"""A notebook's LLMs. Their requests go out from its own process, under one cost limit."""

from collections.abc import Iterable, Mapping
from contextvars import Context
from typing import Any, Protocol, TypeVar

from llm4gcl_core.errors import InputError, RunError
from llm4gcl_core.llm import LLM, Request, load_llm
from llm4gcl_core.llm.cost import Budget
from llm4gcl_core.llm.recorded import NotRecorded
from llm4gcl_core.study.settings import Settings

K = TypeVar("K")


class Plan(Protocol):
    """Requests that are not sent yet, such as an `Augmentation`."""

    llm: LLM
    requests: list[Request]

    def run(self) -> Any: ...


class LLMs:
    def __init__(self, settings: Settings, redrawing: bool = False) -> None:
        self._redrawing = redrawing
        self._settings, self._budget = settings, Budget(settings.max_cost)
        self._loaded: dict[str, LLM] = {}

    @property
    def spent(self) -> float:
        return self._budget.spent

    def load(self, name: str | None) -> LLM:
        """With the parameters `base_url`, `llm_options` and `max_cost`."""
        settings = self._settings
        if self._redrawing:
            raise RunError("A redraw asks no LLM.")
        if name is None:
            raise InputError(
                f"The {settings.profile} profile sends nothing to a model that you have not "
                "named. Name one with --llm (in a notebook: llm)."
            )
        if name not in self._loaded:
            # In a context of its own: it shares the run's limit, so a trial may load it too.
            self._loaded[name] = Context().run(
                load_llm, name, settings.base_url, self._budget, **settings.llm_options
            )
        return self._loaded[name]

    def require_affordable(self, plans: Iterable[Plan]) -> None:
        """Price the plans together, before the first request is sent."""
        requests: dict[LLM, list[Request]] = {}
        for plan in plans:
            requests.setdefault(plan.llm, []).extend(plan.requests)
        for llm, all_its_requests in requests.items():
            llm.require_affordable(all_its_requests)
        if len(requests) > 1:
            self._budget.require(sum(llm.quote(r).max_cost or 0 for llm, r in requests.items()))

    def ask(self, plans: Mapping[K, Plan]) -> dict[K, Any]:
        """Run the plans, if all together are affordable. What a recording lacks is left out."""
        answerable, refusal = {}, None
        for key, plan in plans.items():
            try:
                plan.llm.quote(plan.requests[:1])
                answerable[key] = plan
            except NotRecorded as error:
                refusal = error
        if refusal and not answerable:
            raise refusal
        self.require_affordable(answerable.values())
        return {key: plan.run() for key, plan in answerable.items()}
