"""The `llm4gcl` command. Each command imports what it needs, so that `--help` is instant."""

import atexit
import gc
import sys

from llm4gcl_core.cli import augment, classify, embed, graphs, study  # noqa: F401  (they register)
from llm4gcl_core.cli.app import app
from llm4gcl_core.errors import InputError, RunError


def main() -> None:
    # The collector would scan the libraries' objects again and again on import, and once on exit.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    try:
        app()
    except (InputError, RunError, OSError) as error:
        sys.exit(f"Error: {error}")
