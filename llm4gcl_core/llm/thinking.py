"""Telling a model's thinking from its answer."""

import re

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
