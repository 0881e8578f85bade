"""The files and commands of docs/example.md, taken from the page and run in their order."""

import re
import shlex
import subprocess
import sys
from itertools import chain
from pathlib import Path

import validator
from validator.cli import invoke

ROOT = Path(__file__).parents[1]
PAGE = (ROOT / "docs" / "example.md").read_text(encoding="utf-8")


def run(line):
    """Return the exit code. The command runs in this process, which spares importing everything for each line."""
    words = [Path().glob(word) if "*" in word else [word] for word in shlex.split(line)]
    program, *arguments = map(str, chain.from_iterable(words))
    if program == "python":
        return subprocess.run([sys.executable, *arguments]).returncode
    assert program == "validator"
    return invoke(arguments)


def follow(page):
    """Save each YAML block under the name in its first line, and run each line of each shell block."""
    for language, block in re.findall(r"^```(sh|yaml)\n(.*?)^```", page, re.DOTALL | re.MULTILINE):
        if language == "yaml":
            Path(re.match(r"# (\S+)\n", block)[1]).write_text(block, encoding="utf-8")
        else:
            for line in block.replace("\\\n", "").splitlines():
                assert run(line) == 0, line


def test_the_page_leads_to_a_pass_that_is_approved_and_verified(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("VALIDATOR_KEY_PASSPHRASE", "in place of the prompt")
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    follow(PAGE)
    printed = capsys.readouterr().out

    (report,) = (tmp_path / "out" / "reports").iterdir()
    results = validator.load_results(report)
    assert (results.scanners["new"].verdict, results.head_source) == ("pass", "frozen")
    assert results.lock.matches
    assert f"Pull {results.scanners['new'].analysed} cases" in printed
    assert re.search(r"^VERIFIED: .*^Status +Approved$", printed, re.DOTALL | re.MULTILINE)
    assert "Decision  accept new (verdict PASS)" in printed
    assert (report / "report.approved-2.pdf").is_file()
    assert (tmp_path / "out" / "private" / results.report_id / "review.html").is_file()
