"""The record of how results were made."""

import platform
import subprocess
from collections.abc import Iterable
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch

from llm4gcl_core import runtime
from llm4gcl_core.pretrained import revision
from llm4gcl_core.study.cache import PACKAGE, source_fingerprint, versions
from llm4gcl_core.study.settings import Settings


def provenance(settings: Settings, models: Iterable[str]) -> dict[str, Any]:
    on_gpu = runtime.device().type == "cuda"
    cpu = f"{platform.machine()} CPU, {torch.get_num_threads()} threads"
    if settings.jobs > 1:
        cpu += f" shared by {settings.jobs} processes"
    machine = {
        "hardware": torch.cuda.get_device_name() if on_gpu else cpu,
        "precision": str(runtime.precision()).removeprefix("torch."),
    }
    return {
        "commit": _commit(),
        "source": source_fingerprint()[:16],
        "settings": _portable(settings.model_dump(mode="json", exclude={"out", "scheduler"})),
        "model_revisions": {_portable(model): revision(model) for model in sorted(set(models))},
        "versions": {
            "llm4gcl-core": version("llm4gcl-core"),
            "python": platform.python_version(),
            **versions(),
        },
        **({"hardware": "the workers of a Dask cluster"} if settings.scheduler else machine),
    }


def _portable(value: Any) -> Any:
    """Results are shared, so a file is recorded by its name and not by its place."""
    if isinstance(value, dict):
        return {name: _portable(part) for name, part in value.items()}
    if isinstance(value, list):
        return [_portable(part) for part in value]
    return Path(value).name if isinstance(value, str) and Path(value).is_absolute() else value


def _commit() -> str | None:
    if (PACKAGE.parent / ".git").exists():
        with suppress(OSError, subprocess.CalledProcessError):
            command = ["git", "describe", "--always", "--dirty"]
            return subprocess.check_output(command, cwd=PACKAGE, text=True).strip()
    return None
