"""The interface to a source of answers."""

from abc import ABC, abstractmethod
from collections.abc import Generator, Sequence
from contextlib import closing
from dataclasses import dataclass
from urllib.parse import urlsplit

from llm4gcl_core.errors import InputError
from llm4gcl_core.llm.store import Answer, Store, digest
from llm4gcl_core.progress import progress

Arrivals = Generator[tuple[str, Answer], None, None]


def host_of(base_url: str) -> str:
    """Refuses an address that could hold a secret, without repeating it."""
    url = urlsplit(base_url)
    if url.scheme not in ("http", "https") or not url.hostname or "@" in url.netloc or url.query:
        raise InputError(
            "base_url must look like https://host/v1, with no password or query. "
            "A key belongs in LLM4GCL_API_KEY."
        )
    return url.hostname


@dataclass(frozen=True)
class Request:
    prompt: str
    max_tokens: int = 0
    choices: tuple[str, ...] = ()  # ask for a probability for each, instead of a text
    kind: str = ""  # the rest says what was asked, for recorded answers
    node: str = ""
    origin: str | None = None


@dataclass(frozen=True)
class Quote:
    """What a job would take. Stored answers are free, and count in `stored` only."""

    requests: int
    stored: int
    input_tokens: int = 0
    max_output_tokens: int = 0
    max_cost: float | None = 0.0  # US dollars; None if the price is unknown


class LLM(ABC):
    name: str
    context = 4096  # tokens that a prompt and its answer may take
    scores_choices = False  # whether requests may have `choices`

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

    def require_affordable(self, requests: Sequence[Request]) -> None:  # noqa: B027
        """Raise `RunError` if the requests could cost more than is left."""

    def count_tokens(self, text: str) -> int:
        """Without the model's tokenizer: three bytes a token, where English takes about four."""
        return -(-len(text.encode()) // 3)

    def cut(self, text: str, tokens: int) -> str:
        return text[: 3 * tokens].encode()[: 3 * tokens].decode(errors="ignore")

    def room(self, max_tokens: int) -> int:
        """The tokens left for a prompt, with a margin for the chat template."""
        return self.context - max_tokens - 48


class StoredLLM(LLM):
    """A model whose answers are stored as they arrive, and never asked for again."""

    endpoint: str

    @abstractmethod
    def _decoding(self, request: Request) -> object:
        """The settings that, with the prompt, decide the answer."""

    @abstractmethod
    def _answer(self, requests: dict[str, Request], store: Store) -> Arrivals:
        """Get, store and yield the answers, by key, in any order."""

    def _key(self, request: Request) -> str:
        return digest(self.endpoint, self.name, request.prompt, self._decoding(request))

    def _missing(self, requests: Sequence[Request]) -> dict[str, Request]:
        keyed = {self._key(request): request for request in requests}
        with Store() as store:
            stored = store.get(keyed)
        return {key: request for key, request in keyed.items() if key not in stored}

    def stored(self, requests: Sequence[Request]) -> list[bool]:
        missing = self._missing(requests)
        return [self._key(request) not in missing for request in requests]

    def quote(self, requests: Sequence[Request]) -> Quote:
        missing = self._missing(requests).values()
        return Quote(
            len(missing),
            len(requests) - len(missing),
            sum(self.count_tokens(request.prompt) for request in missing),
            sum(map(self._max_tokens, missing)),
            self._max_cost(list(missing)),
        )

    def _max_tokens(self, request: Request) -> int:
        return request.max_tokens

    def _max_cost(self, requests: Sequence[Request]) -> float | None:
        return 0.0

    def ask(self, requests: Sequence[Request]) -> list[Answer]:
        keys = [self._key(request) for request in requests]
        # A second process with the same job waits here, then finds the answers stored.
        with Store() as store, store.turn(self.endpoint, self.name):
            answers = store.get(keys)
            missing = {key: r for key, r in zip(keys, requests, strict=True) if key not in answers}
            if missing:
                self.require_affordable(list(missing.values()))
                # Closed before the store is, so that an interrupt still stores what is in flight.
                with closing(self._answer(missing, store)) as arriving:
                    answers.update(progress(arriving, self.name, len(missing)))
        return [answers[key] for key in keys]
