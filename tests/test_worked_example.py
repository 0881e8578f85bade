"""The files and commands of docs/example.md, taken from the page and run by a shell in their order."""

import os
import re
import subprocess
import sys
from pathlib import Path

import validator

ROOT = Path(__file__).parents[1]
PAGE = (ROOT / "docs" / "example.md").read_text(encoding="utf-8")


def follow(page, folder):
    """Save each YAML block under the name in its first line, run each shell block, and return what was printed."""
    environment = os.environ | {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "VALIDATOR_KEY_PASSPHRASE": "in place of the prompt",
    }
    printed = ""
    for language, block in re.findall(r"^```(sh|yaml)\n(.*?)^```", page, re.DOTALL | re.MULTILINE):
        if language == "yaml":
            (folder / re.match(r"# (\S+)\n", block)[1]).write_text(block, encoding="utf-8")
            continue
        done = subprocess.run(["sh", "-ec", block], cwd=folder, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, f"{block}\n{done.stdout}\n{done.stderr}"
        printed += done.stdout
    return printed


def test_the_page_leads_to_a_pass_that_is_approved_and_verified(tmp_path):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    printed = follow(PAGE, tmp_path)

    (report,) = (tmp_path / "out" / "reports").iterdir()
    results = validator.load_results(report)
    assert (results.scanners["new"].verdict, results.head_source) == ("pass", "frozen")
    assert results.lock.differences == ()
    assert f"Pull {results.scanners['new'].analysed} cases" in printed
    assert re.search(r"^VERIFIED: .*^Status +Approved$", printed, re.DOTALL | re.MULTILINE)
    assert (report / "report.approved-2.pdf").is_file()
    assert (tmp_path / "out" / "private" / results.report_id / "pseudonyms.csv").is_file()
