"""Answers that were recorded earlier, looked up by node and kind of prompt."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from llm4gcl_core.data.reading import read_table
from llm4gcl_core.data.recordings import RECORDINGS, TAPE_MODEL
from llm4gcl_core.errors import InputError
from llm4gcl_core.llm.base import LLM, Quote, Request
from llm4gcl_core.llm.cost import Price, listed_price
from llm4gcl_core.llm.store import EMPTY, OK, Answer

Records = dict[tuple[str, str], Answer]
COLUMNS = (("id", "node", "node_id"), ("kind", "prompt"), ("answer", "response", "text"))


class NotRecorded(InputError):
    """An answer was asked for that the recording does not have."""


class RecordedLLM(LLM):
    """A model's answers that come with a data set, or a user's file. By default, TAPE's."""

    def __init__(self, source: str | Path | None = None) -> None:
        self._model = str(source or TAPE_MODEL)
        self._own: Records | None = None
        self._published: dict[str | None, Records] = {}
        if any(self._model in models for models in RECORDINGS.values()):
            self.name = f"{self._model} (recorded)"
        elif (path := Path(self._model)).is_file():
            self.name, self._own = f"recorded:{path.name}", _read(path)
        else:
            raise InputError(f"{source} is neither a file nor a recording. {_on_offer()}")

    def _records(self, origin: str | None) -> Records:
        if self._own is not None:
            return self._own
        if origin not in self._published:
            load = RECORDINGS.get(origin or "", {}).get(self._model)
            if load is None:
                raise NotRecorded(
                    f"No recorded answers of {self._model} come with this graph. {_on_offer()}"
                )
            price = listed_price(self._model, "https://api.openai.com", by_name=True) or Price(0, 0)
            self._published[origin] = {
                (node, "idr"): _answer(text, tokens, price.of(*tokens))
                for node, (text, *tokens) in load().items()
            }
        return self._published[origin]

    def stored(self, requests: Sequence[Request]) -> list[bool]:
        return [(r.node, r.kind) in self._records(r.origin) for r in requests]

    def ask(self, requests: Sequence[Request]) -> list[Answer]:
        answers = []
        for request in requests:
            records = self._records(request.origin)
            if (request.node, request.kind) not in records:
                kinds = Counter(kind for _, kind in records)
                held = ", ".join(f"{kind} for {count:,} nodes" for kind, count in kinds.items())
                raise NotRecorded(
                    f"No {request.kind!r} answer was recorded for node {request.node!r}. "
                    f"The recording has: {held or 'no answers'}."
                )
            answers.append(records[request.node, request.kind])
        return answers

    def quote(self, requests: Sequence[Request]) -> Quote:
        return Quote(0, len(self.ask(requests)))


def _on_offer() -> str:
    listed = "; ".join(f"{dataset} has {', '.join(own)}" for dataset, own in RECORDINGS.items())
    return f"Use recorded:NAME ({listed}), or recorded:answers.jsonl for a file of your own."


def _answer(text: str, tokens: Sequence[int] = (0, 0), cost: float = 0.0) -> Answer:
    """`cost` is what those who recorded it paid, at the list price."""
    return Answer(text, OK if text.strip() else EMPTY, tokens[0], tokens[1], cost)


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
