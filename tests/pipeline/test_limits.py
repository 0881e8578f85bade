"""Input past each stated limit is refused by the real command, with 2 GB of address space."""

import subprocess
import sys

import h5py
import pytest

from tests.pipeline.sites import WIDTH, score_site, write_table

CAPPED = (
    "import resource; resource.setrlimit(resource.RLIMIT_AS, (2 * 10**9,) * 2); from validator.cli import main; main()"
)


def scores(data, scanners, cases):
    rows = [(f"slide-{case}", f"scanner-{scanner}", 0.5) for case in range(cases) for scanner in range(scanners)]
    write_table(data / "scores.csv", "slide_id,scanner,score", rows)


def scanner_folders(data):
    for number in range(33):
        (data / f"slides/scanner-{number}").mkdir(parents=True)
        (data / f"slides/scanner-{number}/a.svs").touch()


def huge_table(data):
    with (score_site(data) / "scores.csv").open("ab") as file:
        file.truncate(3 * 10**9)


def huge_yaml(data):
    with (score_site(data) / "study.yaml").open("ab") as file:
        file.truncate(3 * 10**9)


def aliases(data):
    levels = [f"a{level + 1}: &a{level + 1} [{', '.join([f'*a{level}'] * 10)}]" for level in range(10)]
    (score_site(data) / "study.yaml").write_text("\n".join(["a0: &a0 text", *levels]))


def huge_bags(data):
    for scanner in ("ref", "new"):
        (data / "features" / scanner).mkdir(parents=True)
        with h5py.File(data / "features" / scanner / "a.h5", "w") as file:
            file.create_dataset("features", (10**8, WIDTH), "float32", chunks=(1000, WIDTH))[0] = 1


@pytest.mark.parametrize(
    ("write", "profile", "limit"),
    [
        (lambda data: scores(data, 33, 2), "scores-only", "32 scanners"),
        (scanner_folders, "embedding-only", "32 scanners"),
        (lambda data: scores(data, 2, 50_001), "scores-only", "50,000 cases"),
        (huge_table, "scores-only", "100 MB"),
        (huge_yaml, "scores-only", "1 MB"),
        (aliases, "scores-only", "1 MB"),
        (huge_bags, "embedding-only", "1,000,000"),
    ],
    ids=["scanners", "folders", "cases", "table", "yaml", "aliases", "tiles"],
)
def test_input_past_a_limit_is_refused_under_a_memory_cap(tmp_path, write, profile, limit):
    write(tmp_path / "data")
    arguments = ["--profile", profile, "--data", tmp_path / "data", "--out", tmp_path / "out"]
    done = subprocess.run([sys.executable, "-c", CAPPED, *arguments], capture_output=True, text=True, check=False)
    assert done.returncode == 2, done.stderr
    assert limit in done.stderr
    assert "Traceback" not in done.stderr
