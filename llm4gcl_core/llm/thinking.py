"""Telling a model's thinking from its answer."""

import re
from collections.abc import Sequence
from dataclasses import replace

from llm4gcl_core.llm.base import Request
from llm4gcl_core.llm.store import CUT_OFF, OK, THINKING, Answer

# Models that think unless told not to. Any other is found out by its first reply.
REASONING_MODEL = re.compile(
    r"(^|/)(o\d|gpt-([5-9](?!.*chat)|oss)|gemini-(2\.5|[3-9])|grok-(3-mini|[4-9])|qwq|magistral)"
    r"(?!.*non-reason)|deepseek-r|thinking|(?<!non-)reason",
    re.I,
)
TAG = r"(?:seed:)?(?:think|thinking|thought|reasoning)"
OPENING = re.compile(
    rf"\s*(<{TAG}>|\[THINK\]|◁think▷|<\|begin_of_thought\|>|<\|channel\|?>(analysis|thought))", re.I
)
CLOSING = re.compile(
    rf"</{TAG}>|\[/THINK\]|◁/think▷|<\|end_of_thought\|>|<channel\|>"
    r"|<\|channel\|>final<\|message\|>|assistantfinal",
    re.I,
)
MONOLOGUE = re.compile(
    r"\W*((okay|ok|alright|hmm+|so|wait)[,.]|let(['’]s| me) (see|think|try|figure|start)"
    r"|(first, )?(I|we) (need|have|am asked|are asked) to|the user|analysis(?-i:[A-Z])"
    r"|(here['’]s a )?thinking process)",
    re.I,
)
DELIBERATION = re.compile(
    r"\?|\b(let me|let['’]s|wait|hmm+|maybe|I (need|should|have to|must|think|recall))\b", re.I
)


def without_thinking(
    requests: Sequence[Request], answers: Sequence[Answer], may_be_unmarked: bool
) -> list[Answer]:
    """A job's answers with their thinking taken off, or marked as holding nothing else.

    Thinking that is cut off may bear no mark. Then its opening tells, or the job's other answers.
    """
    said = [after_thinking(a.text, r.prompt) for a, r in zip(answers, requests, strict=False)]
    is_thinker = any(text is not None for text in said) or _only_deliberates(answers)
    plain = []
    for answer, text in zip(answers, said, strict=True):
        if text is not None and answer.status in (OK, CUT_OFF):
            answer = replace(answer, text=text, status=answer.status if text else THINKING)
        elif may_be_unmarked and answer.status == CUT_OFF:
            is_thinking = is_thinker or MONOLOGUE.match(answer.text)
            answer = replace(answer, status=THINKING if is_thinking else CUT_OFF)
        plain.append(answer)
    return plain


def _only_deliberates(answers: Sequence[Answer]) -> bool:
    if any(answer.status == OK for answer in answers):
        return False
    return sum(bool(DELIBERATION.search(answer.text)) for answer in answers) > len(answers) / 2


def after_thinking(text: str, prompt: str = "") -> str | None:
    """What follows the thinking, which is "" if it never ended. None if no thinking is marked.

    A chat template may open the thinking itself, and then only its end shows.
    """
    opened = OPENING.match(text)
    ends = [mark for mark in CLOSING.finditer(text) if not _is_echo(mark, prompt)]
    if ends:
        return text[ends[-1].end() :].strip()
    if opened:
        first_end = CLOSING.search(text)
        return text[first_end.end() :].strip() if first_end else ""
    return None


def _is_echo(mark: re.Match[str], prompt: str) -> bool:
    """A node's text may hold such a mark. A model's own then differs by ending a line."""
    return mark[0] in prompt and not mark.string.startswith("\n", mark.end())
