"""The preconditions on how a study was conducted: every result counts, and nothing that decides is assumed."""

from collections.abc import Iterator, Sequence

from validator.acceptance.preconditions import check
from validator.profile import METRICS
from validator.results.conduct import Conduct, Days, ScannerConduct
from validator.results.verdict import CriterionResult, Pair, Precondition
from validator.wording import listed

FEWEST_DAYS, FULLEST_DAY = 3, 0.5


def of_pair(conduct: Conduct, pair: Pair, predictions_decide: bool) -> Iterator[Precondition]:
    if conduct.failed_selftests:
        reason = f"This installation failed its self-test: {listed(conduct.failed_selftests, 4)}."
        yield check("selftest", pair, None, len(conduct.failed_selftests), 0, False, reason)
    judges_a_deployed_model = conduct.deployed and predictions_decide
    for task in conduct.assumed_thresholds if judges_a_deployed_model else ():
        reason = (
            f"Nothing states the score from which the model calls {task} positive. Write it in study.yaml, as in "
            f'"threshold: 0.5" or "threshold: {{{task}: 0.5}}".'
        )
        yield check("threshold_stated", pair, task, None, None, False, reason)
    for task in conduct.without_patient_rule if judges_a_deployed_model else ():
        yield check("per_patient_stated", pair, task, None, None, False, no_patient_rule(task))
    for name in pair:
        scanner = conduct.scanners.get(name)
        if scanner and judges_a_deployed_model:
            yield _enough_days(pair, name, scanner.days)
        if scanner:
            yield from _of_scanner(pair, name, scanner)


def no_patient_rule(task: str) -> str:
    return (
        f"Patients have several slides, and nothing states how they make a patient's {task} result. In a profile, "
        f'write "tasks: {{{task}: {{per_patient: RULE}}}}", where RULE is each, highest, mean or sum.'
    )


def _enough_days(pair: Pair, name: str, days: Days) -> Precondition:
    if days.count is None:
        reason = (
            f"Nothing shows on how many days {name} scanned the cases, and {FEWEST_DAYS} are needed. Give each scan's "
            'date in a column "date", or declare the number in study.yaml, as in "scan_days: 5".'
        )
    elif days.count < FEWEST_DAYS:
        on = "one day" if days.count == 1 else f"{days.count} days"
        reason = f"{name} scanned the cases on {on}. A scanner varies from day to day, so {FEWEST_DAYS} are needed."
    else:
        reason = (
            f"{name} scanned {days.fullest or 0:.0%} of the cases on one day or with no date, and half is the most."
        )
    met = (days.count or 0) >= FEWEST_DAYS and (days.fullest or 0) <= FULLEST_DAY
    return check("scan_days", pair, None, days.count, FEWEST_DAYS, met, reason)


def _of_scanner(pair: Pair, name: str, scanner: ScannerConduct) -> Iterator[Precondition]:
    if scanner.same_serial_as:
        reason = (
            f"{name} has the serial number of {listed(scanner.same_serial_as)}. If that is meant, say why in "
            f'study.yaml, as in "scanners: {{{name}: {{same_device: before and after a service}}}}".'
        )
        yield check("own_device", pair, None, None, None, False, reason)
    if scanner.spans_change:
        reason = f"Some of the scans of {name} were made before {scanner.spans_change}, and some after it."
        yield check("one_state", pair, None, None, None, False, reason)
    fails = [one for one in scanner.earlier_fails if one.against in (None, *pair)]
    for task in dict.fromkeys(one.task for one in fails):
        reports = [one.report_id for one in fails if one.task == task]
        reason = f"{name} failed in report {listed(reports, 2)}, and "
        reason += "no change of it or of the model is recorded between that study and all of these scans."
        if gone := list(dict.fromkeys(one.was for one in fails if one.task == task and one.was)):
            reason += f" If {task} is not {listed(gone)} under a new name, keep both in the study."
        yield check("no_earlier_fail", pair, task, len(reports), 0, False, reason)
    for one in {(one.task, one.what): one for one in scanner.dropped}.values():
        reason = f"Report {one.report_id} did not pass {name} on {one.what}, which this study no longer judges."
        yield check("judged_as_before", pair, one.task, None, None, False, reason)
    if scanner.withdrawn_repeats:
        reason = f"A repeat of {name} did not agree, and it still counts: {listed(scanner.withdrawn_repeats, 2)}."
        yield check("first_results", pair, None, len(scanner.withdrawn_repeats), 0, False, reason)
    if scanner.rescanned_after_miss:
        reason = (
            f"{scanner.rescanned_after_miss} scans of {name} or its reference replace those of an earlier run, whose "
            "embeddings did not pass."
        )
        yield check("first_results", pair, None, scanner.rescanned_after_miss, 0, False, reason)


def first_results(
    pair: Pair, task: str, rows: Sequence[CriterionResult], checks: Sequence[Precondition]
) -> Precondition:
    """`rows` and `checks` are the task's, judged on each case's first result."""
    missed = [METRICS[one.metric].title for one in rows if one.level == "required" and one.outcome != "pass"]
    unmet = list(dict.fromkeys(str(one.reason) for one in checks if not one.met))
    reason = "The result does not hold with each case's first result, which a later one does not replace."
    if missed:
        reason += f" Not met then: {listed(missed, 3)}."
    if unmet:
        reason += f" {unmet[0]}"
    return check("first_results", pair, task, len(missed) + len(unmet), 0, not missed and not unmet, reason)
