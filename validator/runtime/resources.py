"""What this process has at hand: CPUs and memory within its cgroup's limits, and the files shipped with it."""

import ctypes
import math
import os
import sys
from pathlib import Path
from typing import Literal

CGROUP = Path("/sys/fs/cgroup")
MEMBERSHIP = Path("/proc/self/cgroup")
CPU_INFO = Path("/proc/cpuinfo")
_M_TRIM_THRESHOLD, _M_TOP_PAD, _M_MMAP_THRESHOLD = -1, -2, -3


def _text(path: Path) -> str:
    try:
        return os.fsdecode(path.read_bytes())
    except OSError:
        return ""


def _numbers(path: Path) -> list[int]:
    """Return the positive numbers of a cgroup file; "max" and -1 both mean no limit."""
    return [int(word) for word in _text(path).split() if word.isdigit()]


def _groups(controller: str, cgroup: Path, membership: Path) -> list[Path]:
    """Return the folders whose limits bind this process: its own cgroup and every ancestor, in v2 and in v1.

    Slurm and systemd set a limit partway down the tree. A container sees its own cgroup as the root.
    """
    rows = [line.split(":", 2) for line in _text(membership).splitlines()]
    own = {name: Path(path.lstrip("/")) for _, names, path in rows for name in names.split(",")}
    trees = [(cgroup, own.get("", Path())), (cgroup / controller, own.get(controller, Path()))]
    return [root / group for root, path in trees for group in (path, *path.parents)]


def cpu_count(cgroup: Path = CGROUP, membership: Path = MEMBERSHIP) -> int:
    """Return the cores that may be used: the smallest of the affinity mask and the cgroups' quotas."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    quotas = [
        _numbers(group / "cpu.max") or _numbers(group / "cpu.cfs_quota_us") + _numbers(group / "cpu.cfs_period_us")
        for group in _groups("cpu", cgroup, membership)
    ]
    return min([cores, *(math.ceil(quota[0] / quota[1]) for quota in quotas if len(quota) == 2)])


def memory_bytes(cgroup: Path = CGROUP, membership: Path = MEMBERSHIP) -> int:
    """Return the memory that may be used: the smallest of the machine's and the cgroups' limits."""
    installed = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    names = ("memory.max", "memory.high", "memory.limit_in_bytes")  # above `high` a process is slowed to a crawl
    groups = _groups("memory", cgroup, membership)
    return min([installed, *(limit for group in groups for name in names for limit in _numbers(group / name))])


def queued_seconds(pid: int) -> float:
    """Return the longest that a thread of a process has been ready to run with no core to run on, in all."""
    threads = (_text(path).split() for path in Path(f"/proc/{pid}/task").glob("*/schedstat"))
    return max((int(fields[1]) for fields in threads if fields), default=0) / 1e9


def keep_freed_memory() -> None:
    """glibc would hand each block of pixels or activations back to the kernel, and fault it in again page by page."""
    if sys.platform == "linux":
        for setting, size in ((_M_MMAP_THRESHOLD, 32 << 20), (_M_TRIM_THRESHOLD, 128 << 20), (_M_TOP_PAD, 64 << 20)):
            ctypes.CDLL(None).mallopt(setting, size)


def has_native_bf16() -> bool:
    return not {"avx512_bf16", "amx_bf16"}.isdisjoint(_text(CPU_INFO).split())


def bundled(name: Literal["profiles", "templates"]) -> Path:
    """Return a shipped folder: inside the package in a wheel, beside it in a checkout."""
    package = Path(__file__).parents[1]
    return package / "bundled" / name if (package / "bundled").is_dir() else package.parent / name
