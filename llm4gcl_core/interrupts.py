"""Interrupting a notebook: never in the middle of an import, and with a word on what is kept."""

import signal
import sys
import threading
import traceback
from types import FrameType
from typing import Any

from llm4gcl_core.errors import OneLine

RETRY_SECONDS = 0.05


class Interrupted(OneLine, KeyboardInterrupt):
    pass


def guard(shell: Any) -> None:
    """The kernel puts its own handler back for each cell, so ours is set again before each."""
    if hasattr(shell, "kernel"):
        shell.events.register("pre_run_cell", _set_handler)
        _set_handler()


def _set_handler(_: object = None) -> None:
    if threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGINT, _on_interrupt)


def _on_interrupt(_: int, frame: FrameType | None) -> None:
    files = [caller.f_code.co_filename for caller, _ in traceback.walk_stack(frame)]
    if any(file.startswith("<frozen importlib") for file in files):
        # A library that is half imported cannot be imported again until the kernel restarts.
        threading.Timer(RETRY_SECONDS, _interrupt_again).start()
        return
    raise Interrupted(
        "Every finished stage and every LLM answer is kept. Run the cell again to resume."
    )


def _interrupt_again() -> None:
    if sys.platform == "win32":
        signal.raise_signal(signal.SIGINT)
    else:  # only a signal to the main thread itself wakes it from a wait
        signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGINT)
