"""Answers that were recorded earlier, looked up by node and kind of prompt."""

from collections.abc import Sequence
from pathlib import Path

from llm4gcl_core.data.reading import read_table
from llm4gcl_core.data.recordings import RECORDINGS
from llm4gcl_core.errors import InputError
from llm4gcl_core.llm.base import LLM, Quote, Request
from llm4gcl_core.llm.cost import Price, listed_price
from llm4gcl_core.llm.store import EMPTY, OK, Answer

Records = dict[tuple[str, str], Answer]
COLUMNS = (("id", "node", "node_id"), ("kind", "prompt"), ("answer", "response", "text"))


class NotRecorded(InputError):
    """An answer was asked for that the recording does not have."""


class RecordedLLM(LLM):
    """A user's JSON Lines file or, without one, the answers that come with the data set."""

    def __init__(self, path: Path | None = None) -> None:
        self.name = f"recorded:{path.name}" if path else "recorded"
        self._own = _read(path) if path else None
        self._published: dict[str | None, Records] = {}

    def _records(self, origin: str | None) -> Records:
        if self._own is not None:
            return self._own
        if origin not in self._published:
            load = RECORDINGS.get(origin or "")
            if load is None:
                having = ", ".join(RECORDINGS)
                raise NotRecorded(
                    f"No recorded answers come with this graph (only with: {having}). "
                    "For a file of your own, use recorded:answers.jsonl."
                )
            replies = load()
            model = next(iter(replies.values()))["model"]
            price = listed_price(model, "https://api.openai.com", by_name=True) or Price(0, 0)
            self._published[origin] = {key: _priced(r, price) for key, r in replies.items()}
            self.name = f"{model} (recorded)"
        return self._published[origin]

    def ask(self, requests: Sequence[Request]) -> list[Answer]:
        answers = []
        for request in requests:
            records = self._records(request.origin)
            if (request.node, request.kind) not in records:
                kinds = ", ".join(sorted({kind for _, kind in records}))
                raise NotRecorded(
                    f"No {request.kind!r} answer was recorded for node {request.node!r}. "
                    f"The recording has answers to: {kinds}."
                )
            answers.append(records[request.node, request.kind])
        return answers

    def quote(self, requests: Sequence[Request]) -> Quote:
        return Quote(0, len(self.ask(requests)))


def _answer(text: str, tokens: tuple[int, int] = (0, 0), cost: float = 0.0) -> Answer:
    return Answer(text, OK if text.strip() else EMPTY, *tokens, cost)


def _priced(reply: dict, price: Price) -> Answer:
    """With what it cost those who recorded it, at the list price."""
    tokens = reply["usage"]["prompt_tokens"], reply["usage"]["completion_tokens"]
    return _answer(reply["choices"][0]["message"]["content"], tokens, price.of(*tokens))


def _read(path: Path) -> Records:
    table = read_table(path, [name for names in COLUMNS for name in names])
    try:
        columns = [table.text(table.require("", None, names)) for names in COLUMNS]
    except InputError:
        raise InputError(
            f"{path} needs the fields id, kind and answer, and has: {', '.join(table.header)}."
        ) from None
    records: Records = {}
    for position, (node, kind, answer) in enumerate(zip(*columns, strict=True)):
        if records.setdefault((node, kind.lower()), _answer(answer)).text != answer:
            raise InputError(f"{table.where(position)}: a second {kind!r} answer for {node!r}.")
    return records
