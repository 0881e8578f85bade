"""Signing a record where it lies in its output folder, which knows what a person should hear before signing."""

import csv
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import date
from pathlib import Path

from validator.errors import InputError
from validator.register.chain import FOLDER, PRIVATE
from validator.register.grid import cell_of
from validator.register.standing import Standing
from validator.register.status import why_idle
from validator.register.store import SECRET, Register
from validator.results import Results
from validator.results.changes import changed_calls
from validator.results.record import Statement
from validator.signing import SigningKey, Verification, approve
from validator.signing.decisions import read_statement
from validator.signing.folder import inspect_folder
from validator.signing.record_kinds import KINDS
from validator.signing.verification import ONE_KEY
from validator.wording import counted, listed, shown_as_text


def approve_and_enter(
    report: Verification,
    key: SigningKey,
    meaning: str = "approval",
    decisions: Sequence[str] = (),
    comment: str | None = None,
) -> tuple[Path, list[str]]:
    """Return the signed PDF and the warnings. A record that is signed elsewhere is entered once it is back."""
    assert report.record
    statement = read_statement(report.kind.outcomes(report.record), decisions, comment)
    warnings = list(_cautions(report.results, statement)) if report.results else []
    if any(person.made_with(key.certificate) for person in report.signatures[1:]):
        warnings.append(ONE_KEY)
    if meaning == "approval" and report.signatures[0].made_with(key.certificate):
        warnings.append(
            'This key also sealed the record. Where "trust" names any other certificate, its acceptance clears nothing.'
        )
    out = output_folder_of(report.path)
    if statement.comment and not (out and (out / SECRET).exists()):
        warnings.append(
            "The comment was not checked for ids of slides or patients, since the record is away from the private "
            "folder that knows them. Read it again before you share the signed file."
        )
    if out is None:
        return approve(report, key, meaning, decisions, comment), warnings
    if statement.comment and (out / SECRET).exists():
        _refuse_slide_ids(out / PRIVATE, report.record.report_id, statement.comment)
    with Register.writing(out) as register:
        later = _later_records(register, report.record.report_id)
        signed = approve(report, key, meaning, decisions, comment, scratch=out / FOLDER)
        register.enter(inspect_folder(report.path))
    if later:
        warnings.append(f"This is not the latest record of its study. After it came {listed(later, 5)}.")
    return signed, [*warnings, *_without_effect(Register(out), report.record.report_id, statement)]


def _without_effect(register: Register, record_id: str, statement: Statement) -> Iterator[str]:
    entry = register.find(record_id)
    if entry is None or not entry.models:
        return
    for scanner in dict.fromkeys(one.scanner for one in statement.decisions if one.decision == "accept"):
        idle = why_idle(Standing(register, entry.models[0], scanner), entry)
        cell = cell_of(register, entry.models[0], scanner, date.today())
        if idle:
            yield idle
        elif cell.status in ("suspended", "not_cleared"):
            yield f"{cell.title} is still {cell.word}. {cell.reason}"


def output_folder_of(folder: Path) -> Path | None:
    above = folder.resolve().parents
    with_register = next((parent for parent in above[:3] if (parent / FOLDER).is_dir()), None)
    in_usual_place = any(above[0].name == kind.folder for kind in KINDS.values())
    return with_register or (above[1] if in_usual_place else None)


def _cautions(results: Results, statement: Statement) -> Iterator[str]:
    unexplained = list(dict.fromkeys(one.case for one in changed_calls(results) if one.case not in results.findings))
    if unexplained:
        yield (
            f"There is no finding for {counted(len(unexplained), 'case')} with a changed call: "
            f"{listed(unexplained, 5)}. Findings are typed in private/{results.report_id}/review.html."
        )
    decided = {one.scanner for one in statement.decisions}
    judged = dict.fromkeys(name for one in results.verdicts for name in one.scanners if name != results.reference)
    undecided = [name for name in judged if name not in decided]
    if decided and undecided:
        yield f"No decision is recorded for {listed(undecided)}."


def _later_records(register: Register, record_id: str) -> list[str]:
    """Return those of the same kind and model that share a scanner with it."""
    own = register.find(record_id)
    if own is None:
        return []
    alike = register.of_kind(own.kind, *own.models)
    return [
        f"{entry.record_id} ({str(entry.verdict).upper().replace('_', ' ')})"
        for entry in alike[alike.index(own) + 1 :]
        if not own.scanners or own.scanners.keys() & entry.scanners.keys()
    ]


def _refuse_slide_ids(private: Path, report_id: str, comment: str) -> None:
    """The comment goes into the shared report."""
    from validator.study.pseudonyms import Pseudonyms

    slide_ids = read_pseudonyms(private / report_id / "pseudonyms.csv").values()
    scrubbed = Pseudonyms(private, slide_ids).scrub(comment)
    if scrubbed != comment:
        cause = "It names a slide or patient by an id, and no id may enter the report."
        raise InputError("--comment", cause, f"Use the pseudonym: {scrubbed}")


def read_pseudonyms(path: Path) -> dict[str, str]:
    """Return the slide ids by pseudonym from a record's private table, or nothing where that is not at hand."""
    with suppress(OSError), path.open(encoding="utf-8-sig") as table:
        return {row[0]: _as_typed(row[-1]) for row in list(csv.reader(table))[1:] if row}
    return {}


def _as_typed(cell: str) -> str:
    return cell[1:] if shown_as_text(cell[1:]) == cell else cell
