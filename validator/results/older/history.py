"""`private/history.jsonl`, in which releases 1.0.0 and 1.1.0 noted each run. It outlasts a deleted report."""

from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Literal

from pydantic import ValidationError

from validator.results.audit import Trace
from validator.results.verdict import Outcome
from validator.yamlfile import Strict


class NotedRun(Strict):
    format: Literal[1, 2]
    report_id: str
    created: datetime
    profile_name: str
    profile_sha256: str
    encoder: str | None
    verdict: Outcome
    cases: tuple[str, ...]
    noted: datetime | None = None
    trace: Trace | None = None


def noted_runs(out: Path) -> dict[str, NotedRun]:
    """Return them by report id. A line that a crash cut short was of a run that gave no report."""
    path, runs = out / "private" / "history.jsonl", {}
    for line in path.read_bytes().splitlines() if path.is_file() else ():
        with suppress(ValidationError):
            run = NotedRun.model_validate_json(line)
            runs[run.report_id] = run
    return runs
