"""The quick study, beside that of an earlier commit."""

import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.common import report, timed

ROOT = Path(__file__).parent.parent


def study(commit: str = "7705550") -> None:
    """Seconds of `llm4gcl run` with an empty cache, and again. Download the models first."""
    with TemporaryDirectory() as folder:
        earlier = Path(folder, "earlier")
        subprocess.run(["git", "clone", "--quiet", ROOT, earlier], check=True)
        subprocess.run(["git", "checkout", "--quiet", commit], cwd=earlier, check=True)
        ours, theirs = _twice(ROOT, Path(folder, "now")), _twice(earlier, Path(folder, "then"))
    times = zip(("cold", "warm"), ours, theirs, strict=True)
    report([{"cache": kind, "s": a, f"{commit} s": b, "ratio": b / a} for kind, a, b in times])


def _twice(code: Path, folder: Path) -> list[float]:
    folder.mkdir()
    environment = os.environ | {"PYTHONPATH": str(code), "LLM4GCL_CACHE": str(folder / "cache")}
    environment["LLM4GCL_ANSWERS"] = str(folder / "answers")
    command = [sys.executable, "-c", "from llm4gcl_core.cli import main; main()", "run"]

    def run() -> None:
        subprocess.run(command, cwd=folder, env=environment, stdout=subprocess.DEVNULL, check=True)

    return [timed(run)[0] for _ in range(2)]
