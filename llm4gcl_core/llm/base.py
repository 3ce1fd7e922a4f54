"""The interface to a source of answers."""

from abc import ABC, abstractmethod
from collections.abc import Generator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from typing import NamedTuple
from urllib.parse import urlsplit

from llm4gcl_core.errors import InputError
from llm4gcl_core.llm.store import Answer, Store, digest
from llm4gcl_core.progress import progress

Arrivals = Generator[tuple[str, Answer], None, None]


def host_of(base_url: str) -> str:
    """Refuses an address that could hold a secret, without repeating it."""
    with suppress(ValueError):  # as for a port that is not a number
        url = urlsplit(base_url)
        is_plain = "@" not in url.netloc and not url.query and url.port != 0
        if url.scheme in ("http", "https") and url.hostname and is_plain:
            return url.hostname
    raise InputError(
        "base_url must look like https://host/v1, with no password or query. "
        "A key belongs in LLM4GCL_API_KEY."
    )


def rough_tokens(text: str) -> int:
    """Without the model's tokenizer: three bytes a token, where English takes about four."""
    return -(-len(text.encode()) // 3)


@dataclass(frozen=True)
class Request:
    prompt: str
    max_tokens: int = 0
    choices: tuple[str, ...] = ()  # ask for a probability for each, instead of a text
    kind: str = ""  # the rest says what was asked, for recorded answers
    node: str = ""
    origin: str | None = None
    former_prompt: str | None = None  # the same, cut shorter: an answer to it serves as well


class Found(NamedTuple):
    request: Request
    key: str
    answer: Answer


@dataclass(frozen=True)
class Quote:
    """What a job would take. Stored answers are free, and count in `stored` only."""

    requests: int
    stored: int
    input_tokens: int = 0
    max_output_tokens: int = 0
    max_cost: float | None = 0.0  # US dollars; None if the price is unknown
    notes: tuple[str, ...] = ()


class LLM(ABC):
    name: str
    context = 4096  # tokens that a prompt and its answer may take
    scores_choices = False  # whether requests may have `choices`
    may_think = False  # whether an answer may be thinking that bears no mark

    @property
    def spent(self) -> float:
        """US dollars, so far."""
        return 0.0

    @abstractmethod
    def ask(self, requests: Sequence[Request]) -> list[Answer]:
        """An answer for each request, in order."""

    @abstractmethod
    def quote(self, requests: Sequence[Request]) -> Quote:
        """Sends nothing."""

    def stored(self, requests: Sequence[Request]) -> list[bool]:
        """Whether each request's answer is in the store. Sends nothing."""
        return [False] * len(requests)

    def has_stored(self) -> bool:
        """Whether the store holds any answer of this model's."""
        return False

    def mend(self, requests: Sequence[Request]) -> bool:
        """Ask again where an empty answer was stored for want of room. True if any was."""
        return False

    def require_affordable(self, requests: Sequence[Request]) -> None:  # noqa: B027
        """Raise `RunError` if the requests could cost more than is left."""

    def count_tokens(self, text: str) -> int:
        return rough_tokens(text)

    def cut(self, text: str, tokens: int) -> str:
        return text[: 3 * tokens].encode()[: 3 * tokens].decode(errors="ignore")

    def room(self, max_tokens: int) -> int:
        """The tokens left for a prompt, with a margin for the chat template."""
        return self.context - max_tokens - 48

    def former_room(self, max_tokens: int) -> int:
        """The room that release 0.1 left. Its prompts are the keys of stored answers."""
        return self.room(max_tokens)


class StoredLLM(LLM):
    """A model whose answers are stored as they arrive, and never asked for again."""

    endpoint: str

    @abstractmethod
    def _decoding(self, request: Request) -> object:
        """The settings that, with the prompt, decide the answer."""

    @abstractmethod
    def _answer(self, requests: dict[str, Request], store: Store) -> Arrivals:
        """Get, store and yield the answers, by key, in any order."""

    def _key(self, request: Request, prompt: str | None = None) -> str:
        return digest(self.endpoint, self.name, prompt or request.prompt, self._decoding(request))

    def _keys(self, request: Request) -> list[str]:
        """Where its answer may be stored, the best first."""
        prompts = dict.fromkeys([request.prompt, request.former_prompt or request.prompt])
        return [self._key(request, prompt) for prompt in prompts]

    def _look_up(self, requests: Sequence[Request]) -> list[Found | None]:
        keys = [self._keys(request) for request in requests]
        with Store() as store:
            stored = store.get(key for own in keys for key in own)
        return [
            next((Found(request, key, stored[key]) for key in own if key in stored), None)
            for request, own in zip(requests, keys, strict=True)
        ]

    def _missing(
        self, requests: Sequence[Request], found: Sequence[Found | None]
    ) -> dict[str, Request]:
        return {self._key(r): r for r, hit in zip(requests, found, strict=True) if not hit}

    def _sorted(self, requests: Sequence[Request]) -> tuple[dict[str, Request], list[Found]]:
        """The distinct requests that have no answer, by key; and the answers of the others."""
        found = self._look_up(requests)
        return self._missing(requests, found), [hit for hit in found if hit]

    def stored(self, requests: Sequence[Request]) -> list[bool]:
        return [hit is not None for hit in self._look_up(requests)]

    def has_stored(self) -> bool:
        with Store() as store:
            return store.knows(self.name)

    def quote(self, requests: Sequence[Request]) -> Quote:
        keyed, found = self._sorted(requests)
        missing = list(keyed.values())
        return Quote(
            len(missing),
            len(requests) - len(missing),
            sum(self.count_tokens(request.prompt) for request in missing),
            sum(map(self._expected_tokens, missing)),
            self._cost(missing, found),
        )

    @abstractmethod
    def _expected_tokens(self, request: Request) -> int:
        """How long a quote takes the answer to be."""

    def _cost(self, missing: Sequence[Request], found: Sequence[Found]) -> float | None:
        return 0.0

    def ask(self, requests: Sequence[Request]) -> list[Answer]:
        found, new = self._look_up(requests), {}
        if not all(found):
            # A second process with the same job waits here, then finds the answers stored.
            with Store() as store, store.turn(self.endpoint, self.name):
                self.require_affordable(requests)
                found = self._look_up(requests)
                new = self._collect(self._missing(requests, found), store)
        pairs = zip(requests, found, strict=True)
        return [hit.answer if hit else new[self._key(request)] for request, hit in pairs]

    def _collect(self, requests: dict[str, Request], store: Store) -> dict[str, Answer]:
        if not requests:
            return {}
        # Closed before the store is, so that an interrupt still stores what is in flight.
        with closing(self._answer(requests, store)) as arriving:
            return dict(iter(progress(arriving, self.name, len(requests))))
