"""The files and commands of docs/example.md, taken from the page and run in their order."""

import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

from pypdf import PdfReader

import validator
from tests.pipeline.sites import abridged
from validator.cli import invoke

ROOT = Path(__file__).parents[1]
PAGE = (ROOT / "docs" / "example.md").read_text(encoding="utf-8")
RECORDS = {"PLAN": "locks", "VALIDATION": "reports", "VERIFICATION": "reports", "RECORD": "qc"}


class Reader:
    def __init__(self):
        self.records = {}

    def filled_in(self, text):
        """A word in capitals is the latest record of its kind when the word is first met."""
        for word, folder in RECORDS.items():
            if re.search(rf"\b{word}\b", text):
                latest = max(Path("out", folder).iterdir(), key=lambda path: (path / "SHA256SUMS").stat().st_mtime_ns)
                text = re.sub(rf"\b{word}\b", self.records.setdefault(word, latest.name), text)
        return text

    def run(self, line):
        """The command runs in this process, which spares importing everything for each line."""
        program, *arguments = shlex.split(self.filled_in(line), comments=True)
        code = subprocess.run([sys.executable, *arguments]).returncode if program == "python" else invoke(arguments)
        stated = re.search(r"# exits (\d)", line)
        assert code == (int(stated[1]) if stated else 0), line

    def follow(self, page):
        """Save each YAML block under the name in its first line, and run each line of each shell block."""
        for language, block in re.findall(r"^```(sh|yaml)\n(.*?)^```", page, re.DOTALL | re.MULTILINE):
            if language == "yaml":
                path = Path(re.match(r"# (\S+)\n", block)[1])
                path.parent.mkdir(exist_ok=True)
                path.write_text(self.filled_in(block), encoding="utf-8")
            else:
                for line in block.replace("\\\n", "").splitlines():
                    self.run(line)


def test_a_year_from_the_plan_to_the_assessors_pack(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("VALIDATOR_KEY_PASSPHRASE", "in place of the prompt")
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    reader = Reader()
    with abridged():
        reader.follow(PAGE)
    printed = capsys.readouterr().out
    assert "ER-Net, version 1.0, on new: SUSPENDED" in printed
    assert "VERIFIED: pack is as it was sealed" in printed

    plan = PdfReader(Path("out/locks", reader.records["PLAN"], "report.approved-1.pdf"))
    assert len(plan.pages) == 1
    assert all(words in plan.pages[0].extract_text() for words in ("ER-Net 1.0", "100 cases", "invasive breast"))
    reports = [validator.load_results(path) for path in Path("out/reports").glob("*/results.json")]
    first, second = sorted(reports, key=lambda results: results.model.version)
    assert (first.lock.matches, first.lock.approval.before_scans) == (True, True)
    assert (first.study.site, first.equipment["new"].declared["serial"]) == ("Department of Pathology", "SN-2041")

    calls = [{one.case: one.scores["score"]["old"].call for one in report.figures.cases} for report in (first, second)]
    (change,) = second.since_last_version
    assert (change.model, change.cases) == ("ER-Net 1.0", 100)
    assert 0 < change.changed == sum(calls[0][case] != calls[1][case] for case in calls[0])

    cells = json.loads(Path("pack/status.json").read_text())["cells"]
    assert {(cell["version"], cell["scanner"]): cell["status"] for cell in cells} == {
        ("1.0", "old"): "cleared",
        ("1.0", "new"): "cleared",
        ("2.0", "old"): "not_cleared",
        ("2.0", "new"): "not_cleared",
    }
    assert not Path("pack/private").exists()
    assert not any(b"H26-" in path.read_bytes() for path in Path("pack").rglob("*") if path.is_file())
    links = re.findall(r'href="([^#"][^":]*)"', Path("pack/status.html").read_text())
    assert links
    assert all(Path("pack", link).is_file() for link in links)
