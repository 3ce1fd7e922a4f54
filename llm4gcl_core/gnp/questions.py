"""Multiple-choice questions, and reading them from files."""

import json
import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from string import ascii_uppercase as LETTERS
from typing import Any

import numpy as np

from llm4gcl_core.data.from_tables import PARTS
from llm4gcl_core.data.reading import read_table
from llm4gcl_core.data.table import cell_text, plain
from llm4gcl_core.errors import InputError

TEXT = ("question", "stem", "questiontext", "goal")
ANSWER = ("answer", "answerkey", "correct", "correctanswer", "label")
OPTIONS = ("options", "choices")
OPTION_COLUMN = re.compile(r"(?:option|choice|answer|sol)([a-z]|\d+)|([a-z])")


@dataclass(frozen=True)
class Question:
    text: str
    options: tuple[str, ...]
    answer: int | None = None  # an index into options
    context: str = ""

    def __post_init__(self) -> None:
        if not self.text.strip():
            raise InputError("the question is empty")
        if not 2 <= len(self.options) <= len(LETTERS):
            raise InputError(f"a question needs 2 to 26 options, and has {len(self.options)}")
        if self.answer is not None and not 0 <= self.answer < len(self.options):
            raise InputError(f"the answer {self.answer} is not one of its options")


@dataclass(frozen=True)
class QuestionSet:
    name: str
    train: list[Question]
    val: list[Question]
    test: list[Question]

    def capped(self, train: int | None, test: int | None) -> "QuestionSet":
        """Fixed random samples. Validation gets half as many as the test."""
        val = test and max(1, test // 2)
        parts = zip((self.train, self.val, self.test), (train, val, test), strict=True)
        return QuestionSet(self.name, *(shuffled(part)[:size] for part, size in parts))

    def with_validation(self) -> "QuestionSet":
        """If it has no validation questions, take a tenth of the training ones."""
        if self.val:
            return self
        mixed, size = shuffled(self.train), max(1, len(self.train) // 10)
        return replace(self, train=mixed[size:], val=mixed[:size])


def shuffled(items: Sequence[Any]) -> list[Any]:
    return [items[i] for i in np.random.default_rng(0).permutation(len(items))]


def read_questions(path: Path, encoding: str | None = None) -> list[tuple[str, Question]]:
    """A file's questions, each with its `split` ("" if it has none)."""
    rows = [
        (where, {plain(name): value for name, value in record.items()})
        for where, record in _records(path, encoding)
    ]
    numbers = {cell_text(_first(record, ANSWER)).strip() for _, record in rows}
    return [_located(where, record, zero_based="0" in numbers) for where, record in rows]


def _records(path: Path, encoding: str | None) -> Iterator[tuple[str, Mapping[str, Any]]]:
    table = read_table(path, [*TEXT, *ANSWER, *OPTIONS, "context", "split"], encoding)
    for position, cells in enumerate(table.cells.itertuples(index=False)):
        fields = zip(table.header, cells, strict=True)
        yield table.where(position), {name: cell for name, cell in fields if cell is not None}


def _located(where: str, record: Mapping[str, Any], zero_based: bool) -> tuple[str, Question]:
    try:
        split = _text(record.get("split")).lower()
        if split not in PARTS:
            raise InputError(f"the split {split!r} is not train, val or test")
        return PARTS[split], parse_question(record, zero_based)
    except (InputError, KeyError, TypeError) as error:
        cause = error if isinstance(error, InputError) else f"the row is malformed ({error!r})"
        raise InputError(f"{where}: {cause}.") from None


def _first(record: Mapping[str, Any], names: Sequence[str]) -> Any:
    return next((record[name] for name in names if name in record), None)


def _text(value: Any) -> str:
    return unicodedata.normalize("NFC", " ".join(cell_text(value).split()))


def parse_question(record: Mapping[str, Any], zero_based: bool = False) -> Question:
    """One row, with its field names in `plain` form: flat, or nested as in OpenBookQA and ARC."""
    if isinstance(record.get("question"), dict):
        record = {**record, "question": record["question"]["stem"], **record["question"]}
    if (text := _first(record, TEXT)) is None:
        raise InputError(f"there is no question field, only: {', '.join(record)}")
    keys, options = _options(record)
    answer = _text(_first(record, ANSWER))
    if not answer:
        raise InputError("there is no answer")
    by_key = [i for i, key in enumerate(keys) if key.upper() == answer.strip("()").upper()]
    by_text = [i for i, option in enumerate(options) if option.casefold() == answer.casefold()]
    if "answerkey" not in record and by_key and by_text and by_key[0] not in by_text:
        raise InputError(
            f"the answer {answer!r} is one option's key and another's text; name the field "
            "answerKey if it holds keys"
        )
    if found := by_key or by_text:
        index = found[0]
    elif answer.isdecimal() and zero_based:
        index = int(answer)
    else:
        raise InputError(
            f"the answer {answer!r} is neither an option's text nor one of {', '.join(keys)} "
            "(numbers are read as positions only in a file where some answer is 0)"
        )
    return Question(_text(text), tuple(options), index, _text(record.get("context")))


def _options(record: Mapping[str, Any]) -> tuple[list[str], list[str]]:
    """The keys and texts of the options: from a list, or from a column each."""
    listed = _first(record, OPTIONS)
    if isinstance(listed, str):
        try:
            listed = json.loads(listed) if listed.lstrip().startswith("[") else listed.split("|")
        except ValueError:
            raise InputError("the options are not a JSON list, or texts joined by |") from None
    if listed is None:
        columns = {
            m[1] or m[2]: _text(v) for k, v in record.items() if (m := OPTION_COLUMN.fullmatch(k))
        }
        order = sorted(columns, key=lambda key: (len(key), key))
        # Numbered columns are answered by letter too: 1 could be the first or the second.
        keyed = [
            (LETTERS[i % 26] if key.isdigit() else key, columns[key]) for i, key in enumerate(order)
        ]
        keyed = [(key, text) for key, text in keyed if text]
    elif isinstance(listed, dict):
        keyed = list(
            zip(listed["label"], listed["text"], strict=False)
            if "text" in listed
            else listed.items()
        )
    else:
        keyed = [
            (item["label"], item["text"]) if isinstance(item, dict) else (LETTERS[i % 26], item)
            for i, item in enumerate(listed)
        ]
    return [_text(key).upper() for key, _ in keyed], [_text(text) for _, text in keyed]
