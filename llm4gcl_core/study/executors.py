"""Running a sweep's trials in local processes, or on a Dask cluster."""

import os
import platform
import tempfile
import threading
import warnings
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Executor, Future, wait
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar

import cloudpickle
import joblib
import numpy as np
import psutil
import torch
from threadpoolctl import threadpool_limits

import llm4gcl_core as gcl
from llm4gcl_core.cache import fingerprint, stages
from llm4gcl_core.errors import InputError, RunError
from llm4gcl_core.files import cache_dir
from llm4gcl_core.progress import progress

T = TypeVar("T")
R = TypeVar("R")
# PyTorch has one random state per process, which a worker's threads would otherwise share.
_ONE_AT_A_TIME = threading.Lock()


@dataclass(frozen=True)
class Terms:
    """What a worker takes from the process that started the sweep."""

    code: str
    cache: str
    uses_cache: bool
    sharing: Counter[str] | None  # on a cluster: how many workers have each set of cores


Pool = tuple[Executor, Any, Counter[str] | None]  # with where the work is, and `Terms.sharing`


def on_workers(
    work: Callable[[T], R], items: Sequence[T], label: str, jobs: int, scheduler: str | None
) -> list[R]:
    """`work` on each item. The results come in the items' order."""
    try:
        packed = cloudpickle.dumps((work, items))  # once: it holds every graph that `work` names
    except TypeError as error:
        raise InputError(
            f"{label} names something that cannot go to a worker ({error}). If that is an LLM, ask "
            "it before the sweep, or use run.sweep_here."
        ) from None
    with _cluster(scheduler, packed) if scheduler else _processes(jobs, packed) as pool:
        executor, place, sharing = pool
        terms = Terms(_code(), str(cache_dir()), stages.state.on, sharing)
        # Neighbours in a grid share a stage, and all but one of them would only wait for it.
        order = np.random.default_rng(0).permutation(len(items)).tolist()
        waiting = (executor.submit(_on_worker, place, index, terms) for index in order)
        finished = _as_finished(waiting, at_once=len(items) if scheduler else jobs)
        results = dict(progress(finished, f"sweeping {label}", len(items)))
    return [results[index] for index in range(len(items))]


def _as_finished(waiting: Iterator[Future], at_once: int) -> Iterator[Any]:
    """The first failure stops the sweep. loky cannot be stopped cleanly with a long queue."""
    running = set(islice(waiting, at_once))
    while running:
        done, running = wait(running, return_when=FIRST_COMPLETED)
        yield from (future.result() for future in done)
        running.update(islice(waiting, len(done)))


def _on_worker(place: Path | bytes, index: int, terms: Terms) -> tuple[int, Any]:
    with _ONE_AT_A_TIME:
        _require_code(terms.code)
        os.environ.setdefault("LLM4GCL_CACHE", terms.cache)
        stages.use_cache(terms.uses_cache)
        if terms.sharing is not None:  # Dask's nanny allows OpenMP and MKL one thread
            threads = joblib.cpu_count(only_physical_cores=True) // max(1, terms.sharing[_cores()])
            threadpool_limits(max(1, threads))
            torch.set_num_threads(max(1, threads))
        work, items = cloudpickle.loads(place.read_bytes() if isinstance(place, Path) else place)
        return index, work(items[index])


def _code() -> str:
    from llm4gcl_core import gnp

    stages = gcl.encode_text, gcl.pretrain, gcl.evaluate, gcl.evaluate_supervised, gnp.evaluate
    return fingerprint(stages, library_versions=False)


@cache
def _require_code(expected: str) -> None:
    if _code() != expected:
        raise RunError(
            "A worker's llm4gcl_core differs from this one. After editing its files, restart the "
            "kernel and the workers. A change made in a cell reaches no worker: pass it as a "
            "setting or a class."
        )


def _cores() -> str:
    process = psutil.Process()
    return f"{platform.node()} {getattr(process, 'cpu_affinity', list)()}"


@contextmanager
def _processes(jobs: int, packed: bytes) -> Iterator[Pool]:
    from joblib.externals.loky import get_reusable_executor

    # loky replaces a worker that has grown by 300 MB, as loading a model does. No trial is lost.
    warnings.filterwarnings("ignore", "A worker stopped while some jobs", UserWarning)
    # With these in its arguments, the pool starts anew when one of them has changed.
    env = {name: value for name, value in os.environ.items() if name.startswith("LLM4GCL_")}
    env["OMP_NUM_THREADS"] = env["MKL_NUM_THREADS"] = str(max(1, torch.get_num_threads() // jobs))
    executor = get_reusable_executor(jobs, env=env | {"LLM4GCL_PROGRESS": "none"}, timeout=60)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "work")
        path.write_bytes(packed)
        try:
            yield executor, path, None
        except BaseException:
            executor.shutdown(kill_workers=True)
            raise


@contextmanager
def _cluster(address: str, packed: bytes) -> Iterator[Pool]:
    try:
        from distributed import Client
    except ImportError:
        raise InputError("--scheduler needs Dask: pip install 'dask[distributed]'.") from None
    try:
        client = Client(address, timeout=20, set_as_default=False)
    except (OSError, ValueError) as error:
        raise RunError(f"Cannot reach a Dask scheduler at {address}: {error}") from error
    with client, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        sharing = Counter(client.run(_cores).values())
        # As a task, and not as scattered data, it outlives the worker that holds it.
        yield client.get_executor(pure=False), client.submit(bytes, packed), sharing
