"""The record of how results were made."""

import inspect
import json
import os
import platform
import subprocess
from collections.abc import Iterable, Mapping
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch

from llm4gcl_core import runtime
from llm4gcl_core.cache.stages import versions

PACKAGE = Path(__file__).parent.parent


def calls_behind(rows: pd.DataFrame) -> list[dict[str, Any]]:
    """The settings of every call that made some of a sweep's rows."""
    distinct = map(json.loads, rows["settings"].dropna().unique() if "settings" in rows else [])
    return [call for notes in distinct for calls in notes.values() for call in calls]


def how_made(parameters: Mapping[str, Any], sweeps: Iterable[pd.DataFrame]) -> dict[str, Any]:
    on_gpu = runtime.device().type == "cuda"
    cpu = f"{platform.machine()} CPU, {torch.get_num_threads()} threads"
    if parameters.get("jobs", 1) > 1:
        cpu += f" shared by {parameters['jobs']} processes"
    machine = {
        "hardware": torch.cuda.get_device_name() if on_gpu else cpu,
        "precision": str(runtime.precision()).removeprefix("torch."),
    }
    calls = [call for rows in sweeps for call in calls_behind(rows) if "revision" in call]
    return {
        "commit": _commit(),
        "settings": portable({k: v for k, v in parameters.items() if k != "scheduler"}),
        "model_revisions": {call.get("model"): call["revision"] for call in calls},
        "versions": {"llm4gcl-core": version("llm4gcl-core"), **versions()},
        **(
            {"hardware": "the workers of a Dask cluster"}
            if parameters.get("scheduler")
            else machine
        ),
    }


def portable(value: Any) -> Any:
    """As JSON. Results are shared, so a file is recorded by its name and not by its place."""
    match value:
        case None | bool() | int() | float():
            return value
        case str() | Path():
            is_file = os.path.isabs(value) and os.path.exists(value)
            return Path(value).name if is_file else str(value)
        case Mapping():
            return {str(portable(name)): portable(part) for name, part in value.items()}
        case list() | tuple() | range():
            return [portable(part) for part in value]
        case np.generic() | np.ndarray():
            return value.tolist()
    if getattr(value, "__name__", None) == "<lambda>":
        with suppress(OSError):
            return inspect.getsource(value).strip()
    return getattr(value, "__name__", repr(value))


def _commit() -> str | None:
    if (PACKAGE.parent / ".git").exists():
        with suppress(OSError, subprocess.CalledProcessError):
            command = ["git", "describe", "--always", "--dirty"]
            return subprocess.check_output(command, cwd=PACKAGE, text=True).strip()
    return None
