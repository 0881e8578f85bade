import runpy
import sys
from pathlib import Path

from validator.profile import load_profile

EXAMPLES = Path(__file__).parents[1] / "examples"


def test_the_closed_product_example(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["closed_product.py", str(tmp_path)])
    runpy.run_path(str(EXAMPLES / "closed_product.py"))
    lines = capsys.readouterr().out.splitlines()
    assert (lines[0], lines[-1]) == ("new: fail", "verified: True")


def test_the_profile_for_another_organ():
    tasks = load_profile(EXAMPLES / "colon-msi.yaml").profile.tasks
    assert {name: task.classes for name, task in tasks.items()} == {"msi": ("MSS", "MSI-H")}
