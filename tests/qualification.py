"""Print each requirement beside the tests that show it: `python tests/qualification.py > qualification.md`."""

from pathlib import Path

import yaml

REQUIREMENTS = Path(__file__).with_suffix(".yaml")

INTRODUCTION = """# Qualification

These tables map each requirement to the tests that show it. Whether that is enough is for the laboratory to decide.
A test that skips has shown nothing. Tests marked † need real files that are not in the repository.
Benchmarks and `make` targets are run separately."""


def markdown() -> str:
    """Return one table for each subject of the requirements."""
    lines = [INTRODUCTION]
    for subject, requirements in yaml.safe_load(REQUIREMENTS.read_text(encoding="utf-8")).items():
        lines += ["", f"## {subject}", "", "| Id | Requirement | Shown by |", "|---|---|---|"]
        for number, entry in requirements.items():
            shown_by = "<br>".join(f"`{citation}`" for citation in entry["shown_by"])
            lines.append(f"| {number} | {entry['requirement']} | {shown_by} |")
    return "\n".join(lines)


if __name__ == "__main__":
    print(markdown())
