import errno
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.pipeline.sites import command, run, score_site, write_table
from validator.cli import options, output
from validator.pipeline import validate as pipeline


@pytest.mark.parametrize("arguments", [["--help"], ["profiles"], ["verify", "--help"]])
def test_quick_commands_import_nothing_heavy(arguments):
    program = (
        "import sys; from validator.cli import invoke; code = invoke(sys.argv[1:]);"
        "print(code, sorted({'torch', 'scipy', 'weasyprint', 'cv2'} & sys.modules.keys()))"
    )
    printed = subprocess.run([sys.executable, "-c", program, *arguments], capture_output=True, text=True, check=True)
    assert printed.stdout.endswith("0 []\n")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run"], "Missing option '--profile'"),
        (["--profile", "brest-er"], 'Did you mean "breast-er"'),
        (["--profile", "breast-er", "--data", "absent"], "absent"),
        (["profiles", "absent.yaml"], 'There is no profile "absent.yaml"'),
    ],
)
def test_bad_usage_exits_2_with_a_message(arguments, message):
    outcome = command(*arguments)
    assert (outcome.code, outcome.stdout) == (2, "")
    assert message in outcome.stderr


def test_one_scanner_gives_no_verdict(tmp_path):
    write_table(tmp_path / "data/scores.csv", "slide_id,scanner,score", [("a", "ref", 0.2), ("b", "ref", 0.9)])
    outcome = run("scores-only", tmp_path / "data")
    assert outcome.code == 2
    assert "two scanners" in outcome.stderr
    assert not command("check", "--data", tmp_path / "data", "--json", out=tmp_path / "out").json["can_run"]


def test_extract_gives_its_problems_as_json_even_when_it_cannot_start(tmp_path):
    outcome = command("extract", "--data", tmp_path / "absent", "--json", out=tmp_path / "out")
    assert (outcome.code, [problem["file"] for problem in outcome.json["problems"]]) == (2, [str(tmp_path / "absent")])


def test_an_output_folder_that_cannot_be_written_is_named(tmp_path):
    (tmp_path / "out").touch()
    outcome = run("scores-only", score_site(tmp_path / "data"))
    assert outcome.code == 2
    assert "not writable" in outcome.stderr


def test_a_full_disk_is_no_product_fault(tmp_path, monkeypatch):
    def full(*arguments):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(pipeline, "run", full)
    outcome = run("scores-only", tmp_path)
    assert outcome.code == 2
    assert "No space left on device.\nfix:" in outcome.stderr


def test_the_image_says_which_mounts_it_needs(monkeypatch):
    monkeypatch.setattr(options, "IN_IMAGE", True)
    monkeypatch.setattr(options, "_mount", lambda path: None)
    assert '-v "$PWD/SITE:/data:ro"' in command().stderr
    assert '-v "$PWD/SITE:/data:ro"' in command("--profile", "breast-er", "--data", "/data").stderr


@pytest.mark.parametrize("closed", ["/data", "/models", "/keys"])
def test_a_mount_that_cannot_be_listed_is_not_taken_for_absent(monkeypatch, tmp_path, closed):
    def listed(folder):
        if str(folder) == closed:
            raise PermissionError(errno.EACCES, "Permission denied")
        return iter(())

    monkeypatch.setattr(options, "IN_IMAGE", True)
    monkeypatch.setattr(Path, "iterdir", listed)
    outcome = command("--profile", "scores-only", "--data", "/data", out=tmp_path)
    assert outcome.code == 2
    assert re.match(rf"error: {closed}: User \d+ cannot list .*Permission denied.\nfix: .*--user", outcome.stderr)


def test_a_profile_is_shown_with_what_it_inherits():
    assert "lowess_mean_deviation" in command("profiles", "breast-pr").stdout
    assert len(command("profiles", "--json").json["profiles"]) == 9


def test_a_log_gets_plain_lines_with_a_rate_and_the_time_left(monkeypatch, capsys):
    now = [0.0]
    monkeypatch.setattr(output.time, "monotonic", lambda: now[0])
    with output.console_progress().stage("Extracting", 400, "tiles") as advance:
        for now[0], done in ((1.0, 5), (20.0, 95), (80.0, 300)):
            advance(done)
    assert capsys.readouterr().err.splitlines() == [
        "Extracting: 0/400 tiles",
        "Extracting: 100/400 tiles, 5.0/s, 0:01:00 left",
        "Extracting: 400/400 tiles, 5.0/s, took 0:01:20",
    ]


def test_a_terminal_gets_a_bar(capsys):
    with output.Bars().stage("Scoring [x]", 2, "scans") as advance:
        advance(2)
    assert "2/2 scans" in capsys.readouterr().err
