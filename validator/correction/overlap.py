"""Which of a study's patients a correction was fitted on. They show how well it fits, and not how well it works.

A patient is recognised by id, by a slide's id, by a file's content, or by scores that are the same beyond chance.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
from scipy.special import pdtrc

from validator.correction.saved import SITE, SavedCorrection
from validator.errors import Problem
from validator.features import Bag
from validator.measurement import Observations
from validator.results.diagnosis import AppliedCorrection, FittedCohort
from validator.results.figures import CaseRecord
from validator.study import Scan, Study
from validator.study.pseudonyms import Pseudonyms, pseudonyms_of
from validator.wording import quoted

_BY_CHANCE = 1e-5
_DECIMALS = (6, 4, 3, 2)  # that a copy of a score may have been written with
_FINE = 1e-12

Rows = Mapping[str, Sequence[float]]  # scores by case


def fitted_cohort(study: Study, names: Pseudonyms) -> FittedCohort:
    patients = {names[slide_id]: _patient_key(study.patients[slide_id], names) for slide_id in study.slide_ids}
    return FittedCohort(site=names.digest(SITE), patients=patients, stated=_states_patients(study))


def _patient_key(patient: str, names: Pseudonyms) -> str:
    return names.digest(f"patient {patient.casefold()}")[:16]


def _states_patients(study: Study) -> bool:
    return all(study.patients[slide_id] != slide_id for slide_id in study.slide_ids)


def _fitted_cases(one: SavedCorrection) -> list[CaseRecord]:
    """Those with data from both scanners."""
    pair = {one.made.scanner, one.made.reference}
    cases = one.report.figures.cases
    return [
        case
        for case in cases
        if one.made.scanner in case.distance or any(pair <= by.keys() for by in case.scores.values())
    ]


def _same_ids(one: SavedCorrection, study: Study, names: Pseudonyms) -> set[str]:
    """Return the slide ids that can be recognised before a file is opened."""
    cases = {case.case for case in _fitted_cases(one)}
    patients = {one.report.fitted_cohort.patients[case] for case in cases} if one.report.fitted_cohort else set()
    return {
        slide_id
        for slide_id in study.slide_ids
        if names[slide_id] in cases or _patient_key(study.patients[slide_id], names) in patients
    }


def overlap_warnings(corrections: Iterable[SavedCorrection], study: Study, private: Path) -> Iterator[Problem]:
    """Say so before the long work, as far as the ids tell."""
    for one in corrections if private.is_dir() else ():
        if found := sorted(_same_ids(one, study, pseudonyms_of(study, private))):
            reason = f"It was fitted on the patients of {quoted(found, 3)}, so {one.scanner} cannot pass."
            yield Problem(str(one.path), one.scanner, reason, "Use patients that it was not fitted on.", "warning")


def applied_record(
    one: SavedCorrection, study: Study, names: Pseudonyms, given: Observations, bags: Mapping[Scan, Bag]
) -> AppliedCorrection:
    """`given` is the study before the correction."""
    fitted, cohort = _fitted_cases(one), one.report.fitted_cohort
    by_scores = _same_scores(one, fitted, given)
    found = _same_ids(one, study, names) | _same_files(one, fitted, bags)
    found |= {slide_id for slide_id in study.slide_ids if names[slide_id] in by_scores}
    patients = {study.patients[slide_id] for slide_id in found}
    return AppliedCorrection(
        scanner=one.scanner,
        method=one.made.method,
        task=one.made.task,
        sha256=one.sha256,
        report_id=one.report.report_id,
        fitted_on=next(row.n for row in one.made.measurements if row.metric == one.made.judged_on),
        overlap=sorted(names[slide_id] for slide_id in study.slide_ids if study.patients[slide_id] in patients),
        by_patient=bool(cohort and cohort.stated) and _states_patients(study),
    )


def fitted_patients(applied: Sequence[AppliedCorrection], observations: Observations) -> dict[str, int]:
    patient_of = dict(zip(observations.cases, observations.patients.tolist(), strict=True))
    return {
        scanner: len({patient_of[case] for one in applied if one.scanner == scanner for case in one.overlap})
        for scanner in dict.fromkeys(one.scanner for one in applied)
    }


def _same_files(one: SavedCorrection, fitted: Sequence[CaseRecord], bags: Mapping[Scan, Bag]) -> set[str]:
    """A bag is known by its features, and by its slide where this product made it."""
    cases = {case.case for case in fitted}
    known = {item.sha256 for item in one.report.provenance.inputs if item.case in cases}
    return {
        scan.slide_id
        for scan, bag in bags.items()
        if scan.scanner and (bag.sha256 in known or (bag.header and bag.header.origin.slide_sha256 in known))
    }


def _same_scores(one: SavedCorrection, fitted: Sequence[CaseRecord], given: Observations) -> set[str]:
    """Compare each scanner's scores, and both together, which tells more where they have few digits."""
    pair, found = (one.made.reference, one.made.scanner), set()
    for name, task in given.tasks.items():
        for scanners in (pair[:1], pair[1:], pair):
            if task.calls_only or not task.probabilities.keys() >= set(scanners):
                continue
            scores = np.array([task.probabilities[scanner].mean(axis=0)[:, -1] for scanner in scanners]).T
            now = {case: row for case, row in zip(given.cases, scores.tolist(), strict=True) if np.isfinite(row).all()}
            then = {
                case.case: row for case in fitted if len(row := _last_scores(case, name, scanners)) == len(scanners)
            }
            found |= repeated_rows(now, then)
    return found


def _last_scores(case: CaseRecord, task: str, scanners: Sequence[str]) -> list[float]:
    scores = case.scores.get(task, {})
    return [given[-1] for scanner in scanners if scanner in scores and (given := scores[scanner].probabilities)]


def repeated_rows(now: Rows, then: Rows) -> set[str]:
    """Return the cases of `now` whose scores `then` has too, where different patients would not give as many.

    How often different patients share a score shows within each study.
    """
    if min(len(now), len(then)) < 2:
        return set()
    found = set()
    for decimals in (None, *_DECIMALS):
        new, old = ({case: _written(row, decimals) for case, row in rows.items()} for rows in (now, then))
        counts = Counter(new.values()), Counter(old.values())
        same = {case for case, row in new.items() if row in counts[1]}
        ties = sum(count * (count - 1) for own in counts for count in own.values())
        if decimals is None and not ties:
            found |= {case for case in same if _has_many_digits(new[case])}
        chance = (ties + 2) / sum(len(rows) * (len(rows) - 1) for rows in (now, then))
        if same and pdtrc(len(same) - 1, chance * len(now) * len(then)) < _BY_CHANCE:
            return found | same
    return found


def _written(row: Sequence[float], decimals: int | None) -> tuple[float, ...]:
    return tuple(row) if decimals is None else tuple(round(score, decimals) for score in row)


def _has_many_digits(row: Sequence[float]) -> bool:
    """Two scores that neither seven decimals nor half precision can hold do not recur by chance."""
    return sum(abs(score - round(score, 7)) > _FINE and score != float(np.float16(score)) for score in row) > 1
