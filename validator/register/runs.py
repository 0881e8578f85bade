"""A study's earlier runs, so that a report shows when its limits or its cases were not the first to be tried.

Each run is also noted in `<out>/private/history.jsonl`, so it is still known once its folder is moved or deleted.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal, Self

from pydantic import Field, ValidationError

from validator.errors import InputError
from validator.results import Results, load_results
from validator.results.audit import EarlierRun
from validator.results.verdict import Outcome
from validator.yamlfile import Strict

HISTORY = Path("private", "history.jsonl")


class Trace(Strict):
    """Which cases a run had, by pseudonym."""

    candidates: tuple[str, ...] = ()
    tasks: tuple[str, ...] | None = None
    cases: tuple[str, ...]
    on_first: tuple[str, ...] = Field((), description="With a usable scan on the first scanner.")
    scanned: tuple[str, ...] = Field(description="With a file or a row from a candidate.")
    left_out: dict[str, tuple[str, ...]] = Field({}, description="By task, those that a label took out of it.")
    marks: dict[str, str] = Field({}, description="Cases by a keyed hash of their data, which outlasts a new id.")

    @classmethod
    def of(cls, results: Results) -> Self:
        """Return as much as a report tells."""
        first, *others = results.analysed
        site = [one for one in results.exclusions if one.scanner]
        cases = {one.case for one in results.figures.cases} | {one.case for one in site}
        return cls(
            candidates=tuple(name for name in others if name not in results.repeats),
            tasks=tuple(results.tasks),
            cases=tuple(sorted(cases)),
            on_first=tuple(sorted(cases - {one.case for one in site if one.scanner == first})),
            scanned=tuple(sorted(cases)),
        )

    def renamed(self, names: Mapping[str, str]) -> Self:
        def anew(lists: Mapping[str, Sequence[str]]) -> dict[str, tuple[str, ...]]:
            return {key: tuple(names.get(one, one) for one in own) for key, own in lists.items()}

        cases = {key: getattr(self, key) for key in ("cases", "on_first", "scanned")}
        return self.model_copy(update=anew(cases) | {"left_out": anew(self.left_out)})


class Run(Strict):
    format: Literal[1, 2] = 2
    report_id: str
    created: datetime
    profile_name: str
    profile_sha256: str
    encoder: str | None
    verdict: Outcome
    cases: tuple[str, ...]
    noted: datetime | None = None
    trace: Trace | None = None

    @classmethod
    def of(cls, results: Results) -> Self:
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
            trace=Trace.of(results),
        )

    @property
    def time(self) -> datetime:
        """`created` is in whole seconds."""
        return self.noted or self.created

    @property
    def traced(self) -> Trace:
        """Release 1.0.0 noted the cases alone."""
        return self.trace or Trace(cases=self.cases, scanned=self.cases)


def record_run(out: Path, results: Results, trace: Trace | None = None) -> None:
    run = Run.of(results)
    run = run.model_copy(update={"noted": datetime.now(UTC), "trace": trace or run.trace})
    (out / HISTORY).parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with (out / HISTORY).open("ab", buffering=0) as file:
        # The line break comes first, so that a line cut short by a crash does not spoil the next.
        file.write(b"\n" + run.model_dump_json().encode())


def read_runs(out: Path) -> list[Run]:
    """Return every run that `out` knows of, oldest first."""
    runs = {run.report_id: run for run in _noted(out)}
    for folder in (out / "reports").glob("[!.]*/"):
        if folder.name not in runs or runs[folder.name].trace is None:
            with suppress(InputError):
                found = Run.of(load_results(folder))
                noted = runs.setdefault(found.report_id, found)
                if noted.trace is None and noted.cases == found.cases:
                    runs[found.report_id] = noted.model_copy(update={"trace": found.trace})
    return sorted(runs.values(), key=lambda run: (run.time, run.report_id))


def earlier_runs(runs: Sequence[Run], cases: Collection[str], profile_sha256: str) -> tuple[EarlierRun, ...]:
    """Return the runs that had any of these pseudonyms among their cases."""
    wanted = set(cases)
    return tuple(
        EarlierRun(
            **run.model_dump(include={"report_id", "created", "profile_name", "encoder", "verdict"}),
            same_profile=run.profile_sha256 == profile_sha256,
        )
        for run in runs
        if not wanted.isdisjoint(run.cases)
    )


def _noted(out: Path) -> Iterator[Run]:
    for line in (out / HISTORY).read_bytes().splitlines() if (out / HISTORY).is_file() else ():
        with suppress(ValidationError):
            yield Run.model_validate_json(line)
