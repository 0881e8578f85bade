"""What this process has at hand: CPUs and memory within its container's limits, and the files shipped with it."""

import math
import os
from pathlib import Path
from typing import Literal

CGROUP = Path("/sys/fs/cgroup")


def _numbers(path: Path) -> list[int]:
    """Return the positive numbers of a cgroup file; "max" and -1 both mean no limit."""
    return [int(word) for word in path.read_text().split() if word.isdigit()] if path.is_file() else []


def cpu_count(cgroup: Path = CGROUP) -> int:
    """Return the cores that may be used: the smaller of the affinity mask and the cgroup (v2 or v1) quota."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    quota = _numbers(cgroup / "cpu.max") or (
        _numbers(cgroup / "cpu/cpu.cfs_quota_us") + _numbers(cgroup / "cpu/cpu.cfs_period_us")
    )
    return min(cores, math.ceil(quota[0] / quota[1])) if len(quota) == 2 else cores


def memory_bytes(cgroup: Path = CGROUP) -> int:
    """Return the memory that may be used: the smaller of the machine's and the cgroup (v2 or v1) limit."""
    installed = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    return min([installed, *_numbers(cgroup / "memory.max"), *_numbers(cgroup / "memory/memory.limit_in_bytes")])


def bundled(name: Literal["profiles", "templates"]) -> Path:
    """Return a shipped folder: inside the package in a wheel, beside it in a checkout."""
    package = Path(__file__).parents[1]
    return package / "bundled" / name if (package / "bundled").is_dir() else package.parent / name
