"""Reading what a signer decides, against the verdicts of the record."""

import unicodedata
from collections.abc import Iterable, Mapping

from validator.acceptance import concerns
from validator.errors import InputError
from validator.results import Results
from validator.results.record import Decision, Statement
from validator.results.verdict import WORST_FIRST, CriterionResult, Outcome, Precondition, worst
from validator.signing.certificates import printable
from validator.wording import listed, quoted

MAX_COMMENT = 1000

Subject = tuple[str | None, ...]  # a scanner, one task or all, and perhaps a subgroup
Outcomes = Mapping[Subject, str | None]  # None where it was not judged
_PASSES = ("pass", "in_control", "warning")


def follows(statement: Statement, outcomes: Outcomes) -> bool:
    """Tell whether each decision is on something in the report, and quotes its verdict rightly."""
    return all((_subject(one), one.verdict) in outcomes.items() for one in statement.decisions)


def _subject(one: Decision) -> Subject:
    return (one.scanner, one.task, one.subgroup) if one.subgroup else (one.scanner, one.task)


def outcomes_of(results: Results) -> dict[tuple[str, str | None], str | None]:
    """Return each scanner's verdicts, by task. With no reference, a scanner has the worst verdict of its pairs."""
    tasks = dict.fromkeys([None, *(one.task for one in results.verdicts)])
    found: dict[tuple[str, str | None], set[Outcome]] = {
        (scanner, task): set() for scanner in results.scanners for task in tasks
    }
    for one in results.verdicts:
        for scanner in set(one.scanners) - {results.reference}:
            found[scanner, one.task].add(one.verdict)
    return {subject: min(verdicts, key=WORST_FIRST.index, default=None) for subject, verdicts in found.items()}


def decidable(results: Results) -> Outcomes:
    """Return all that can be decided on: those verdicts, and each again for every subgroup."""
    found: dict[Subject, str | None] = {}
    subgroups = dict.fromkeys(group.name for group in results.groups if group.kind != "patients")
    for (scanner, task), verdict in outcomes_of(results).items():
        found[scanner, task] = verdict
        for name in subgroups if verdict else ():
            found[scanner, task, name] = _within(results, scanner, task, name)
    return found


def _within(results: Results, scanner: str, task: str | None, subgroup: str) -> Outcome:
    """Return the verdict without what holds only for the other values of the subgroup's column."""
    column = subgroup.partition("=")[0]
    pairs = [pair for pair in results.judged_pairs if scanner in pair]

    def counts(one: CriterionResult | Precondition) -> bool:
        of_another_value = one.group != subgroup and (one.group or "").startswith(f"{column}=")
        of_the_task = task is None or one.task in (None, task)
        return of_the_task and not of_another_value and any(concerns(one.scanners, pair) for pair in pairs)

    outcome = worst(row.outcome for row in results.criteria if row.level == "required" and counts(row))
    barred = any(counts(check) for check in results.preconditions if not check.met)
    return "inconclusive" if outcome == "pass" and barred else outcome


def read_statement(outcomes: Outcomes, typed: Iterable[str], comment: str | None) -> Statement:
    """Read decisions typed as SCANNER[:TASK][:COLUMN=VALUE]=accept, and refuse what could be read in two ways."""
    decisions = tuple(dict.fromkeys(_decision(outcomes, text) for text in typed))
    for one in decisions:
        for other in decisions:
            covers = one.scanner == other.scanner and one.task in (None, other.task)
            is_an_exception = one.decision == "accept" and not one.subgroup and bool(other.subgroup)
            if (
                covers
                and one.subgroup in (None, other.subgroup)
                and one.decision != other.decision
                and not is_an_exception
            ):
                cause = f"It would {one.decision} {one.subject}, and {other.decision} {other.subject}."
                raise InputError("--decision", cause, "Decide once on a scanner, or once on each of its tasks.")
    words = " ".join(printable(comment or "").split())
    if len(words) > MAX_COMMENT:
        cause = f"It has {len(words):,} characters, and the limit is {MAX_COMMENT:,}."
        raise InputError("--comment", cause, "Shorten it, and name the record that holds the rest.")
    unpassed = [one for one in decisions if one.decision == "accept" and one.verdict not in _PASSES]
    if unpassed and not any(map(str.isalnum, words)):
        named = listed(f"{one.subject} ({one.standing})" for one in unpassed)
        raise InputError("--decision", f"It accepts what did not pass: {named}.", "Give the reason with --comment.")
    return Statement(decisions=decisions, comment=words or None)


def refuse_silence_on_a_fail(results: Results, statement: Statement) -> None:
    """A pass that follows a fail may be the lucky one of two tries, so whoever accepts it says why it is not."""
    scanners = results.conduct.scanners if results.conduct else {}
    for one in statement.decisions:
        attempts = scanners[one.scanner].attempts if one.scanner in scanners else ()
        failed = [attempt.record_id for attempt in attempts if attempt.what == "fail"]
        if one.decision == "accept" and failed and not any(map(str.isalnum, statement.comment or "")):
            cause = f"It accepts {one.subject}, which failed before, in report {listed(failed, 3)}."
            raise InputError("--decision", cause, "Say with --comment what has changed since.")


def _decision(outcomes: Outcomes, text: str) -> Decision:
    """Whole spellings are matched, so a name may itself hold "=" or ":"."""
    source = f"--decision {printable(text)}"
    if not outcomes:
        raise InputError(source, "This record judges no scanner.", "Approve it without --decision.")
    name, equals, word = (part.strip() for part in text.rpartition("="))
    if not equals or word.lower() not in ("accept", "reject"):
        raise InputError(
            source, "It is not a decision.", "Write SCANNER=accept, SCANNER=reject or SCANNER:TASK=accept."
        )
    spelled = {subject: ":".join(filter(None, subject)) for subject in outcomes}
    found = [subject for subject in outcomes if spelled[subject] == name]
    found = found or [subject for subject in outcomes if _folded(spelled[subject]) == _folded(name)]
    if len(found) != 1:
        parts = zip(*((*subject, None)[:3] for subject in outcomes), strict=True)
        scanners, tasks, subgroups = (list(dict.fromkeys(filter(None, part))) for part in parts)
        cause = f'"{printable(name)}" names {"more than one" if found else "no"} scanner or task of this report.'
        known = f"its tasks are {quoted(tasks, 20)}" if tasks else "it judges no task"
        known += f". Its subgroups, as in SCANNER:COLUMN=VALUE=accept, are {quoted(subgroups, 20)}" if subgroups else ""
        raise InputError(source, cause, f"Its scanners are {quoted(scanners, 20)}, and {known}.")
    scanner, task, subgroup = (*found[0], None)[:3]
    return Decision(scanner=scanner, task=task, subgroup=subgroup, decision=word.lower(), verdict=outcomes[found[0]])


def _folded(name: str) -> str:
    return "".join(unicodedata.normalize("NFKC", name).casefold().split())
