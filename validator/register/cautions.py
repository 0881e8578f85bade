"""What a person should know before signing a report. Some of it is in the output folder that the report lies in."""

import csv
import re
from contextlib import suppress
from pathlib import Path

from validator.errors import InputError
from validator.register.runs import earlier_runs, read_runs
from validator.results import Results
from validator.results.changes import changed_calls
from validator.signing.decisions import Statement
from validator.wording import counted, listed


def report_cautions(folder: Path, results: Results, statement: Statement) -> list[str]:
    found = []
    if unexplained := list(dict.fromkeys(c.case for c in changed_calls(results) if c.case not in results.findings)):
        found.append(
            f"There is no finding for {counted(len(unexplained), 'case')} with a changed call: "
            f"{listed(unexplained, 5)}. Findings are typed in private/{results.report_id}/review.html."
        )
    if later := _later_reports(_out(folder), results):
        found.append(f"This is not the study's latest report. After it came {listed(later, 5)}.")
    decided = {one.scanner for one in statement.decisions}
    judged = dict.fromkeys(name for one in results.verdicts for name in one.scanners if name != results.reference)
    if decided and (undecided := [name for name in judged if name not in decided]):
        found.append(f"No decision is recorded for {listed(undecided)}.")
    return found


def later_records(folder: Path) -> list[str]:
    """A record of quality control or of a self-test is named by its kind and time, as in qc-20260105-091500-3e1e96."""
    own = folder.resolve()
    named = re.fullmatch(r"([a-z]+)-\d{8}-\d{6}-\w+", own.name)
    beside = sorted(one.name for one in own.parent.glob(f"{named[1]}-*/")) if named else []
    later = [name for name in beside if name.rpartition("-")[0] > own.name.rpartition("-")[0]]
    return [f"This is not the latest record. After it came {listed(later, 5)}."] * bool(later)


def refuse_slide_ids(folder: Path, report_id: str, comment: str) -> None:
    """The comment goes into the shared report. Away from its output folder, the ids are not known."""
    from validator.study.pseudonyms import Pseudonyms

    private = _out(folder) / "private"
    with suppress(OSError), (private / report_id / "pseudonyms.csv").open(encoding="utf-8-sig") as table:
        names = Pseudonyms(private, [row[-1] for row in list(csv.reader(table))[1:] if row])
        if (scrubbed := names.scrub(comment)) != comment:
            cause = "It names a slide by its id, and no id may enter the report."
            raise InputError("--comment", cause, f"Use the pseudonym: {scrubbed}")


def _out(folder: Path) -> Path:
    return folder.resolve().parent.parent


def _later_reports(out: Path, results: Results) -> list[str]:
    known = {results.report_id, *(run.report_id for run in results.earlier_runs)}
    cases = {one.case for one in results.figures.cases}
    with suppress(OSError):
        runs = earlier_runs(read_runs(out), cases, results.provenance.profile_sha256)
        return [
            f"{run.report_id} ({', '.join(filter(None, (run.encoder, run.verdict.upper())))})"
            for run in runs
            if run.created >= results.created and run.report_id not in known
        ]
    return []
