"""The memory that this process may use, which a container or a scheduler may limit."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

OWN_GROUPS, GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


def usable_memory() -> int:
    """In bytes: the machine's memory, or the tightest limit on it."""
    limits = [*_control_group_limits(), *_slurm_limits(), *_process_limits()]
    return min([psutil.virtual_memory().total, *(limit for limit in limits if limit > 0)])


def _control_group_limits() -> Iterator[int]:
    """Docker, Kubernetes and Slurm set these, on a process's own group or on one above it."""
    for line in OWN_GROUPS.read_text().splitlines() if OWN_GROUPS.exists() else []:
        _, controllers, path = line.split(":", 2)
        if not controllers:  # version 2
            root, name = GROUPS, "memory.max"
        elif "memory" in controllers.split(","):
            root, name = GROUPS / "memory", "memory.limit_in_bytes"
        else:
            continue
        own = Path(path.lstrip("/"))
        for group in (own, *own.parents):
            with suppress(OSError, ValueError):  # the group is not mounted, or its limit is "max"
                yield int((root / group / name).read_text())


def _slurm_limits() -> Iterator[int]:
    """Slurm gives them in MiB, and may enforce them without a control group."""

    def number(name: str) -> int:
        value = os.environ.get(name, "")
        return int(value) if value.isdecimal() else 0

    yield number("SLURM_MEM_PER_NODE") << 20
    yield number("SLURM_MEM_PER_CPU") * number("SLURM_CPUS_ON_NODE") << 20


def _process_limits() -> Iterator[int]:
    """What `ulimit -v` and `ulimit -d` set."""
    for name in ("RLIMIT_AS", "RLIMIT_DATA"):
        if hasattr(psutil, name):
            yield psutil.Process().rlimit(getattr(psutil, name))[0]
