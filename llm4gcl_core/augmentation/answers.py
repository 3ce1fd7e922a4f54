"""Asking a model, reading what it says, and counting what could not be used."""

import json
import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import numpy as np

from llm4gcl_core.errors import RunError
from llm4gcl_core.llm import LLM, Answer, Request
from llm4gcl_core.llm.store import CUT_OFF, FAILED, OK
from llm4gcl_core.llm.thinking import without_thinking

T = TypeVar("T")
MAX_UNUSABLE, PILOT = 0.05, 64
SAMPLE = 8  # answers after which the job's cost is first estimated anew
UNREADABLE = "unreadable"
REFUSAL = re.compile(
    r"\W*((I'm|I’m|I am) sorry|sorry,|I (can't|can’t|cannot|won't) (help|assist|comply))", re.I
)
VERDICT = re.compile(
    r"""(?:^|[,;{])[\s*"'\-]*(?:C|candidate\s*C?)?(\d+)[\s*"']*[:.)=\-][\s*"']*(yes|no)\b""",
    re.I | re.M,
)
SENTENCE_END = re.compile(r"[.!?](\s|$)|[。！？।؟]")
DANGLING = re.compile(r"\b(the|an|of|and)$")
QUOTATION = re.compile(r'"(?:[^"\\\n]|\\.){6,}"')


@dataclass(frozen=True)
class Replies(Generic[T]):
    values: list[T | None]  # None where the answer could not be used
    usage: dict[str, Any]


def consult(
    llm: LLM,
    requests: Sequence[Request],
    read: Callable[[int, str], T | None],
    max_unusable: float = MAX_UNUSABLE,
    prose: bool = False,
) -> Replies[T]:
    """Ask, and read each answer. `read` gets a request's position and the answer's text.

    A pilot goes first, so that a model that cannot do the job costs few requests. With `prose`,
    the mere start of a sentence is unusable.
    """

    def judge(position: int, answer: Answer) -> tuple[T | None, str]:
        if answer.status not in (OK, CUT_OFF):
            return None, answer.status
        is_readable = answer.text and not (prose and _is_fragment(answer, llm))
        value = read(position, answer.text) if is_readable else None
        return value, UNREADABLE if value is None else answer.status

    answers: list[Answer] = []
    checked_at = None
    pilot_tolerates = max(0.5, max_unusable) if len(requests) > PILOT else 1.0
    for end, tolerated in ((SAMPLE, 1.0), (PILOT, pilot_tolerates), (None, max_unusable)):
        if checked_at != llm.spent:
            llm.require_affordable(requests)
            checked_at = llm.spent
        answers += llm.ask(requests[len(answers) : end])
        for may_mend in (True, False):
            said = without_thinking(requests, answers, llm.may_think)
            judged = [judge(position, answer) for position, answer in enumerate(said)]
            outcomes = Counter(outcome for _, outcome in judged)
            unusable = [position for position, (value, _) in enumerate(judged) if value is None]
            if len(unusable) <= tolerated * len(answers):
                break
            if not (may_mend and llm.mend([requests[position] for position in unusable])):
                spoilt = [answers[position] for position in unusable]
                raise RunError(_explain(llm, requests[0].kind, outcomes, spoilt))
            answers = llm.ask(requests[:end])
    usage = {
        "requests": len(answers),
        **{name.replace(" ", "_"): count for name, count in outcomes.items()},
        "input_tokens": sum(answer.input_tokens for answer in answers),
        "output_tokens": sum(answer.output_tokens for answer in answers),
        "cost": sum(answer.cost for answer in answers),
    }
    return Replies([value for value, _ in judged], usage)


def _is_fragment(answer: Answer, llm: LLM) -> bool:
    enough = 6 if llm.scores_choices else 20  # tokens: a local model is kept brief on purpose
    if llm.count_tokens(answer.text) >= enough or SENTENCE_END.search(answer.text):
        return False
    return answer.status == CUT_OFF or bool(DANGLING.search(answer.text))


def _explain(llm: LLM, kind: str, outcomes: Counter[str], unusable: list[Answer]) -> str:
    counts = ", ".join(f"{count} {name}" for name, count in outcomes.items())
    advice = (
        "Run again to retry the failed requests."
        if outcomes[FAILED]
        else "Try another model or template, or a higher max_tokens."
    )
    return (
        f"{len(unusable)} of {outcomes.total()} {kind} answers from {llm.name!r} are unusable "
        f"({counts}). The first: {unusable[0].text[:200]!r}. What arrived is stored. {advice}"
    )


def read_text(text: str) -> str | None:
    """Any text will do, except a brief refusal."""
    return None if len(text) < 200 and REFUSAL.match(text) else text


def read_shares(text: str) -> np.ndarray:
    """The answer to a request with choices."""
    return np.array(json.loads(text))


def read_verdicts(text: str, candidates: int) -> list[bool] | None:
    """Yes or no for each candidate, or None unless each has exactly one verdict.

    Quotations are skipped: a model may echo a node's text, with whatever lists it holds.
    """
    found = {
        (int(n), word.lower() == "yes") for n, word in VERDICT.findall(QUOTATION.sub("", text))
    }
    if sorted(number for number, _ in found) != list(range(1, candidates + 1)):
        return None
    return [verdict for _, verdict in sorted(found)]
