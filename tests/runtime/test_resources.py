import os

import pytest

from validator.runtime.resources import cpu_count, memory_bytes

GIB = str(2**30)
JOB = "system.slice/slurmstepd.scope/job_7"
OLD_JOB = "slurm/uid_1000/job_7"


@pytest.fixture
def limits(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda process: set(range(64)))

    def read(membership, files):
        for name, text in {"own": membership, **files}.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text + "\n")
        return cpu_count(tmp_path, tmp_path / "own"), memory_bytes(tmp_path, tmp_path / "own")

    return read


HOSTS = {
    "a container, v2": ("0::/", {"cpu.max": "250000 100000", "memory.max": GIB}),
    "a container, v1, which is told a path that it cannot see": (
        "4:memory:/docker/1f\n3:cpu,cpuacct:/docker/1f",
        {"cpu/cpu.cfs_quota_us": "300000", "cpu/cpu.cfs_period_us": "100000", "memory/memory.limit_in_bytes": GIB},
    ),
    "a systemd service": (
        "0::/system.slice/a:b.service",
        {"system.slice/a:b.service/cpu.max": "300000 100000", "system.slice/a:b.service/memory.high": GIB},
    ),
    "Slurm, v2, with the tightest limit on an ancestor": (
        f"0::/{JOB}/step_0/user/task_0",
        {
            f"{JOB}/cpu.max": "300000 100000",
            f"{JOB}/memory.max": GIB,
            f"{JOB}/step_0/cpu.max": "800000 100000",
            f"{JOB}/step_0/memory.max": str(2**31),
            f"{JOB}/step_0/user/task_0/memory.max": "max",
            f"{JOB}0/memory.max": "1000",
        },
    ),
    "Slurm, v1, beside an empty v2 tree": (
        f"5:memory:/{OLD_JOB}/step_0\n3:cpu,cpuacct:/batch\n1:name=systemd:/other\n0::/other",
        {
            "cpu/cpu.cfs_quota_us": "-1",
            "cpu/cpu.cfs_period_us": "100000",
            "cpu/batch/cpu.cfs_quota_us": "300000",
            "cpu/batch/cpu.cfs_period_us": "100000",
            "memory/memory.limit_in_bytes": "9223372036854771712",
            f"memory/{OLD_JOB}/memory.limit_in_bytes": GIB,
            "memory/other/memory.limit_in_bytes": "1000",
        },
    ),
}


@pytest.mark.parametrize("host", HOSTS)
def test_a_container_s_limits_win_over_the_host_s(limits, host):
    assert limits(*HOSTS[host]) == (3, 2**30)


def test_max_means_no_limit(limits, tmp_path):
    host = 64, os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    assert (cpu_count(tmp_path, tmp_path / "absent"), memory_bytes(tmp_path, tmp_path / "absent")) == host
    assert limits("0::/", {"cpu.max": "max 100000", "memory.max": "max"}) == host
