"""A study's earlier runs, so that a report shows when its limits were not the first to be tried.

Each run is also noted in `<out>/private/history.jsonl`, so it is still listed once its folder is moved or deleted.
"""

from collections.abc import Collection, Iterator
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Literal

from pydantic import ValidationError

from validator.errors import InputError
from validator.results import Results, load_results
from validator.results.audit import EarlierRun
from validator.results.verdict import Outcome
from validator.yamlfile import Strict

HISTORY = Path("private", "history.jsonl")


class _Run(Strict):
    format: Literal[1] = 1
    report_id: str
    created: datetime
    profile_name: str
    profile_sha256: str
    encoder: str | None
    verdict: Outcome
    cases: tuple[str, ...]

    @classmethod
    def of(cls, results: Results) -> "_Run":
        cases = {item.case for item in results.figures.cases} | {item.case for item in results.exclusions}
        imported = results.imported_features.encoder_name if results.imported_features else None
        return cls(
            report_id=results.report_id,
            created=results.created,
            profile_name=results.profile.name,
            profile_sha256=results.provenance.profile_sha256,
            encoder=results.encoder.name if results.encoder else imported,
            verdict=results.verdict,
            cases=tuple(sorted(cases)),
        )


def record_run(out: Path, results: Results) -> None:
    (out / HISTORY).parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with (out / HISTORY).open("ab", buffering=0) as file:
        # The line break comes first, so that a line cut short by a crash does not spoil the next.
        file.write(b"\n" + _Run.of(results).model_dump_json().encode())


def earlier_runs(out: Path, cases: Collection[str], profile_sha256: str) -> tuple[EarlierRun, ...]:
    """Return, oldest first, the runs in `out` that had any of these pseudonyms among their cases."""
    runs = {run.report_id: run for run in _noted(out)}
    folders = {folder.name: folder for folder in (out / "reports").glob("[!.]*/")}
    for name in folders.keys() - runs.keys():
        with suppress(InputError):
            run = _Run.of(load_results(folders[name]))
            runs.setdefault(run.report_id, run)
    wanted = set(cases)
    return tuple(
        EarlierRun(
            **run.model_dump(include={"report_id", "created", "profile_name", "encoder", "verdict"}),
            same_profile=run.profile_sha256 == profile_sha256,
        )
        for run in sorted(runs.values(), key=lambda run: (run.created, run.report_id))
        if not wanted.isdisjoint(run.cases)
    )


def _noted(out: Path) -> Iterator[_Run]:
    for line in (out / HISTORY).read_bytes().splitlines() if (out / HISTORY).is_file() else ():
        with suppress(ValidationError):
            yield _Run.model_validate_json(line)
