"""Where jobs run: in this process, in local processes, or on a Dask cluster."""

import os
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, as_completed
from contextlib import contextmanager
from functools import partial
from typing import TypeVar

import torch

from llm4gcl_core.errors import InputError, RunError
from llm4gcl_core.files import cache_dir
from llm4gcl_core.progress import progress
from llm4gcl_core.study.cache import source_fingerprint

T = TypeVar("T")
R = TypeVar("R")
# PyTorch has one random state per process, which a worker's threads would otherwise share.
_ONE_AT_A_TIME = threading.Lock()


def run_all(
    work: Callable[[T], R], items: Sequence[T], label: str, jobs: int, scheduler: str | None
) -> list[R]:
    """`work` on each item. The results come in the items' order."""
    if jobs == 1 and not scheduler:
        return [work(item) for item in progress(items, label)]
    with _cluster(scheduler) if scheduler else _processes(jobs) as executor:
        task = partial(_on_worker, work, str(cache_dir()), source_fingerprint())
        futures = [executor.submit(task, item) for item in items]
        for future in progress(as_completed(futures), label, len(futures)):
            future.result()  # the first failure stops the run
        return [future.result() for future in futures]


def _on_worker(work: Callable[[T], R], cache: str, source: str, item: T) -> R:
    if source != source_fingerprint():
        raise RunError("A worker has another version of llm4gcl_core. Restart it with this one.")
    os.environ.setdefault("LLM4GCL_CACHE", cache)
    with _ONE_AT_A_TIME:
        return work(item)


@contextmanager
def _processes(jobs: int) -> Iterator[Executor]:
    from joblib.externals.loky import get_reusable_executor

    # loky replaces a worker that has grown by 300 MB, as loading a model does. No trial is lost.
    warnings.filterwarnings("ignore", "A worker stopped while some jobs", UserWarning)
    threads = max(1, torch.get_num_threads() // jobs)
    env = {"OMP_NUM_THREADS": str(threads), "LLM4GCL_CACHE": str(cache_dir()), "TQDM_DISABLE": "1"}
    executor = get_reusable_executor(jobs, env=env, timeout=60)
    try:
        yield executor
    except BaseException:
        executor.shutdown(kill_workers=True)
        raise


@contextmanager
def _cluster(address: str) -> Iterator[Executor]:
    try:
        from distributed import Client
    except ImportError:
        raise InputError("--scheduler needs Dask: pip install 'dask[distributed]'.") from None
    try:
        client = Client(address, timeout=20, set_as_default=False)
    except (OSError, ValueError) as error:
        raise RunError(f"Cannot reach a Dask scheduler at {address}: {error}") from error
    with client:
        yield client.get_executor(pure=False)
