"""Inputs and clocks that the benchmarks share."""

import resource
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from itertools import islice
from multiprocessing import get_context
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import torch
from tabulate import tabulate

import llm4gcl_core as gcl
from llm4gcl_core.cache import clock
from llm4gcl_core.data.graph import undirected


def generated(
    nodes: int, edges: int | None = None, classes: int = 10, length: int = 30
) -> gcl.TextGraph:
    """Skewed degrees, and texts and edges that follow the classes. Arxiv has 7 edges a node."""
    rng = np.random.default_rng(0)
    labels, edges = np.arange(nodes) % classes, edges or 7 * nodes
    first = rng.integers(nodes, size=edges)
    second = (nodes * rng.random(edges) ** 2.5).astype(int)
    second = np.where(rng.random(edges) < 0.65, second - second % classes + labels[first], second)
    names, texts = np.array([f"w{word}" for word in range(20_000 + classes)], dtype=object), []
    for own in np.array_split(labels, 1 + nodes // 10_000):  # all at once would set the peak
        words = (20_000 * rng.random((len(own), length)) ** 3).astype(int)
        words[:, :8] += own[:, None] - words[:, :8] % classes
        texts += map(" ".join, names[words].tolist())
    return gcl.TextGraph(
        ids=list(map(str, range(nodes))),
        texts=texts,
        edge_index=undirected(np.stack([first, second % nodes]), nodes),
        labels=torch.tensor(labels),
        class_names=[f"class {label}" for label in range(classes)],
        name=f"generated, {nodes:,} nodes",
    )


def load(source: str) -> gcl.TextGraph:
    """A data set, a folder, or a number of nodes to generate."""
    return generated(int(source)) if source.isdigit() else gcl.load_graph(source)


def timed(work: Callable[[], Any]) -> tuple[float, Any]:
    start = time.perf_counter()
    result = work()
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return time.perf_counter() - start, result


def seconds_per_step(steps: Iterator[float], count: int) -> float:
    """The median, after one step to warm up."""
    next(steps)
    return median(timed(lambda: list(islice(steps, 1)))[0] for _ in range(count))


def _with_peak(work: Callable[..., Any], *arguments: Any) -> tuple[Any, float]:
    result = work(*arguments)
    if torch.cuda.is_initialized() and torch.cuda.max_memory_allocated():
        return result, torch.cuda.max_memory_allocated() / 1e9
    if sys.platform != "linux":
        return result, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e9
    # On Linux, getrusage would count the parent process's peak too.
    return result, int(
        Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]
    ) * 1024e-9


def isolated(work: Callable[..., Any], *arguments: Any) -> tuple[Any, float]:
    """Run in a fresh process. Returns the result, and that process's peak memory in GB."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(_with_peak, work, *arguments).result()


def timed_as_uncached(work: Callable[[], Any]) -> tuple[float, Any]:
    """With the cache on, so that a long benchmark resumes. A stage counts at its first time."""
    gcl.use_cache()
    start = clock()
    result = work()
    return clock() - start, result


def report(rows: list[dict[str, Any]], digits: str = ".3g") -> None:
    print(tabulate(rows, "keys", "github", floatfmt=digits), end="\n\n", flush=True)
