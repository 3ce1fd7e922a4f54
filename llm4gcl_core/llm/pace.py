"""How many requests a server can have in flight without any of them timing out."""

import math
import threading
from collections.abc import Iterator
from contextlib import contextmanager

FIRST_STEP = 7  # how much an answer widens the window, until the server first falls behind


class Pace:
    """One request goes ahead alone. Then as many go as would all be answered in half the
    time-out, even by a server that takes them one by one."""

    def __init__(self, most: int) -> None:
        self.most, self.window = most, 1
        self._step, self._flying = FIRST_STEP, 0
        self._seconds_each: float | None = None
        self._changed = threading.Condition()

    @contextmanager
    def slot(self) -> Iterator[int]:
        """Wait for room. Yields how many requests are in flight, this one included."""
        with self._changed:
            self._changed.wait_for(lambda: self._flying < self.window)
            self._flying += 1
            flying = self._flying
        try:
            yield flying
        finally:
            with self._changed:
                self._flying -= 1
                self._changed.notify(max(0, self.window - self._flying))

    def answered(self, seconds: float, flying: int, timeout: float) -> None:
        with self._changed:
            each = max(seconds / flying, 1e-6)
            self._seconds_each = 0.75 * (self._seconds_each or each) + 0.25 * each
            safe = math.ceil(timeout / 2 / self._seconds_each)
            self.window = min(self.most, self.window + self._step, safe)

    def turned_away(self) -> None:
        with self._changed:
            self.window, self._step = max(1, self.window - 1), 1

    def timed_out(self, flying: int) -> None:
        with self._changed:
            self.window, self._step = max(1, min(self.window, flying // 2)), 1
