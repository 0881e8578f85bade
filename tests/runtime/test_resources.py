import pytest

from validator.runtime.resources import cpu_count, memory_bytes


@pytest.mark.parametrize(
    "files",
    [
        {"cpu.max": "50000 100000", "memory.max": "1073741824"},
        {
            "cpu/cpu.cfs_quota_us": "100000",
            "cpu/cpu.cfs_period_us": "100000",
            "memory/memory.limit_in_bytes": "1073741824",
        },
    ],
)
def test_a_container_s_limits_win_over_the_host_s(tmp_path, files):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert (cpu_count(tmp_path), memory_bytes(tmp_path)) == (1, 2**30)


def test_max_means_no_limit(tmp_path):
    host = cpu_count(tmp_path), memory_bytes(tmp_path)
    (tmp_path / "cpu.max").write_text("max 100000\n")
    (tmp_path / "memory.max").write_text("max\n")
    assert (cpu_count(tmp_path), memory_bytes(tmp_path)) == host
