"""What page one says of corrections: the one to use next, those that were applied, and those made by hand."""

from validator.report.index import JudgedPair, Reading
from validator.results.diagnosis import METHOD_NAMES, Correction
from validator.wording import counted, listed

_MOST_NAMED = 3
_SIMPLEST_FIRST = ("logistic_recalibration", "mean_shift", "linear_map", "colour_transform")


def remedy(reading: Reading, pair: JudgedPair) -> list[Correction]:
    """Return the simplest saved correction that would meet the limits, or a recalibration for each task in need.

    Without a gain beyond chance, it would settle an inconclusive scanner only by luck.
    """
    results = reading.results
    usable = [
        one
        for one in results.corrections
        if {one.reference, one.scanner} == set(pair.scanners)
        and one.meets_limits
        and (one.improved or pair.verdict == "fail")
        and one.file
    ]
    in_need = {one.task for one in pair.required() if one.outcome != "pass"}
    for method in _SIMPLEST_FIRST if in_need else ():
        found = [one for one in usable if one.method == method]
        if method == "logistic_recalibration":
            found = [one for one in found if one.task in in_need]
            if {one.task for one in found} != in_need or results.head_source == "cross_validation":
                continue
        if found:
            return found
    return []


def correction_steps(reading: Reading, most_names: int) -> list[str]:
    """Page one's next steps for the scanners that did not pass."""
    remedies = [found for pair in reading.worst_first if (found := remedy(reading, pair))]
    if len(remedies) > most_names:
        scanners = counted(len(remedies), "scanner")
        return [f"A correction would meet the limits on {scanners}. Test it on new patients: see “Corrections”."]
    if not remedies and reading.results.verdict == "fail" and any(one.tried for one in reading.results.corrections):
        return ["No correction that was tried is shown to meet the limits."]
    return [
        f"A {METHOD_NAMES[found[0].method]} would bring {found[0].scanner} within the limits. Run a study of new "
        f"patients with {listed((str(one.file) for one in found), 2)} as its “correction” in study.yaml."
        for found in remedies
    ]


def correction_notes(reading: Reading) -> list[tuple[str, str]]:
    """The lead and text of each note that stands under the verdict."""
    results, notes = reading.results, []
    if applied := [one for one in results.applied_corrections if one.scanner not in results.repeats]:
        each = dict.fromkeys(
            f"{one.scanner} with the {METHOD_NAMES[one.method]} of report {one.report_id}" for one in applied
        )
        text = f"The verdict is on {listed(each, _MOST_NAMED)}, and does not hold without it."
        if not all(one.by_patient for one in applied):
            text += " Not every case has a patient id, so other slides of the patients it was fitted on may be here."
        notes.append(("Corrected.", text))
    return notes
