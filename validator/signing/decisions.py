"""Reading what a signer decides, against the verdicts of the record."""

import unicodedata
from collections.abc import Iterable, Mapping

from validator.errors import InputError
from validator.results import Results
from validator.results.record import Decision, Statement
from validator.results.verdict import WORST_FIRST, Outcome
from validator.signing.certificates import printable
from validator.wording import listed, quoted

MAX_COMMENT = 1000

Subject = tuple[str, str | None]  # a scanner, and one task or all
Outcomes = Mapping[Subject, str | None]  # None where it was not judged
_PASSES = ("pass", "in_control", "warning")


def follows(statement: Statement, outcomes: Outcomes) -> bool:
    """Tell whether each decision is on something in the report, and quotes its verdict rightly."""
    return all(((one.scanner, one.task), one.verdict) in outcomes.items() for one in statement.decisions)


def outcomes_of(results: Results) -> Outcomes:
    """Return all that can be decided on. With no reference, a scanner has the worst verdict of its pairs."""
    tasks = dict.fromkeys([None, *(one.task for one in results.verdicts)])
    found: dict[Subject, set[Outcome]] = {(scanner, task): set() for scanner in results.scanners for task in tasks}
    for one in results.verdicts:
        for scanner in set(one.scanners) - {results.reference}:
            found[scanner, one.task].add(one.verdict)
    return {subject: min(verdicts, key=WORST_FIRST.index, default=None) for subject, verdicts in found.items()}


def read_statement(outcomes: Outcomes, typed: Iterable[str], comment: str | None) -> Statement:
    """Read decisions typed as SCANNER=accept or SCANNER:TASK=reject, and refuse what could be read in two ways."""
    decisions = tuple(dict.fromkeys(_decision(outcomes, text) for text in typed))
    for one in decisions:
        for other in decisions:
            if one.scanner == other.scanner and one.task in (None, other.task) and one.decision != other.decision:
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
        scanners, tasks = (list(dict.fromkeys(filter(None, part))) for part in zip(*outcomes, strict=True))
        cause = f'"{printable(name)}" names {"more than one" if found else "no"} scanner or task of this report.'
        known = f"its tasks are {quoted(tasks, 20)}" if tasks else "it judges no task"
        raise InputError(source, cause, f"Its scanners are {quoted(scanners, 20)}, and {known}.")
    (scanner, task), verdict = found[0], outcomes[found[0]]
    return Decision(scanner=scanner, task=task, decision=word.lower(), verdict=verdict)


def _folded(name: str) -> str:
    return "".join(unicodedata.normalize("NFKC", name).casefold().split())
