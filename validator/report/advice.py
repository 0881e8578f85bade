"""What must be read together with the verdict, and what to do next."""

from collections import Counter
from dataclasses import dataclass

from validator.acceptance import PRECONDITIONS
from validator.profile import METRICS
from validator.report.format import moment, percent, title
from validator.report.index import SEVERITY, JudgedPair, Reading
from validator.report.reasons import in_sentence
from validator.results import Results
from validator.results.diagnosis import CAUSE_TITLES
from validator.wording import counted, listed

_TELLING_SHARE = 0.25
_COHORT = {
    "cohort.min_cases": "the cases needed",
    "cohort.min_per_class": "the cases needed per class",
    "cohort.max_excluded": "the exclusions allowed",
}


@dataclass(frozen=True)
class Note:
    lead: str
    text: str = ""


def scope_notes(reading: Reading) -> list[Note]:
    """What the verdict does not cover. These stand directly under it."""
    results = reading.results
    notes = []
    if any(head.surrogate for head in results.heads):
        text = "The scores come from classifiers that this tool trained, not the site's deployed model."
        notes.append(Note("Surrogate heads.", text))
    if not reading.examined_predictions or not results.profile.judges_predictions:
        lead = "Predictions were not judged." if reading.examined_predictions else "Predictions were not examined."
        notes.append(Note(lead, "This report does not show that scores or calls agree between scanners."))
    if relaxed := dict.fromkeys(_setting(one.key) for one in results.departures if one.relaxation):
        text = f"A pass is easier than under {results.profile_base}. Changed: {listed(relaxed, 5)}."
        notes.append(Note("Relaxed limits.", text))
    elif results.profile_base is None:
        notes.append(Note("The laboratory's own limits.", "The profile extends no built-in one."))
    return notes


def _setting(key: str) -> str:
    section, _, rest = key.partition(".")
    return in_sentence(title(rest.partition(".")[0])) if section == "criteria" and rest else _COHORT.get(key, key)


def cautions(reading: Reading) -> list[Note]:
    results = reading.results
    notes = [exclusions_note(results), _lock(results)]
    if open_flags := sum(flag.finding is None for flag in results.flags):
        notes.append(Note(f"{counted(open_flags, 'open flag')}.", "A file may not be what its name says."))
    if settled := len(results.flags) - open_flags:
        notes.append(Note(f"{counted(settled, 'flag')} settled.", "By the laboratory's own finding; see “Cases”."))
    if unaligned := {one.case for diagnosis in results.diagnoses for one in diagnosis.alignment.unaligned}:
        notes.append(Note(f"{counted(len(unaligned), 'case')} not aligned.", "The scans may show different slides."))
    if results.encoder and results.encoder.restriction:
        notes.append(Note("Licence.", results.encoder.restriction))
    if results.encoder and results.encoder.published_weights is False:
        notes.append(Note("Other weights.", "The encoder's weights are not the published ones."))
    if results.imported_features:
        notes.append(Note("Imported features.", "This run did not observe their extraction."))
    if results.study.input == "scores":
        supplied = "calls" if all(task.calls_only for task in results.tasks.values()) else "scores"
        notes.append(Note(f"Supplied {supplied}.", "The laboratory gave them; embeddings were not examined."))
    if results.warnings:
        notes.append(Note(f"{counted(len(results.warnings), 'warning')}.", "See “Deviations and limitations”."))
    return notes


def exclusions_note(results: Results) -> Note:
    lost = {name: one.excluded for name, one in results.scanners.items() if one.excluded}
    if not lost:
        return Note("No exclusions.", f"All {results.enrolled:,} cases were analysed on every scanner.")
    declared = [one for one in results.exclusions if one.declared and one.scanner]
    clauses = []
    if cases := len({one.case for one in declared}):
        clauses.append(f"The laboratory chose to leave out {cases:,} of {results.enrolled:,} cases")
    if others := Counter(lost) - Counter(str(one.scanner) for one in declared):
        if len(others) <= 3 and sum(map(len, others)) < 60:
            of = "more" if cases else f"of {results.enrolled:,}"
            clauses.append(listed(f"{name} lacks {count:,} {of}" for name, count in others.items()))
        else:
            clauses.append(f"{'the rest' if cases else 'They'} are on {counted(len(others), 'scanner')}")
    clauses.append("the report gives each reason.")
    return Note(f"{counted(sum(lost.values()), 'scan')} excluded.", "; ".join(clauses))


def _lock(results: Results) -> Note:
    runs = results.earlier_runs
    counts = {
        "under another profile": sum(not run.same_profile for run in runs),
        "with a worse verdict": sum(SEVERITY[run.verdict] < SEVERITY[results.verdict] for run in runs),
    }
    among = ", ".join(f"{count} {words}" for words, count in counts.items() if count)
    earlier = f" This study has {counted(len(runs), 'earlier run')}{f' ({among})' if among else ''}." if runs else ""
    if results.lock is None:
        return Note("Not locked.", f"Nothing shows that the limits were fixed before the results.{earlier}")
    if results.lock.matches and any(run.created < results.lock.created for run in runs):
        return Note("Locked late.", f"The run matches a lock that was made after results were known.{earlier}")
    if results.lock.other_locks:
        earlier += f" It has {counted(len(results.lock.other_locks), 'lock')} on another protocol too."
    if results.lock.matches:
        return Note("Locked.", f"The run matches the protocol sealed on {moment(results.lock.created)}.{earlier}")
    return Note("Differs from its lock.", f"The protocol changed after {moment(results.lock.created)}.{earlier}")


def next_steps(reading: Reading, most_names: int) -> list[str]:
    by_verdict = {
        verdict: [one for one in reading.comparisons if one.verdict == verdict]
        for verdict in ("fail", "inconclusive", "pass")
    }

    def names(comparisons: list[JudgedPair], scanners: str, pairs: str) -> str:
        if reading.results.reference is None:
            return pairs
        return listed(one.name for one in comparisons) if len(comparisons) <= most_names else scanners

    steps = []
    if failed := by_verdict["fail"]:
        action = f"Keep this model off {names(failed, 'the scanners that failed', '')}"
        if reading.results.reference is None:
            action = "Do not mix scans from a pair that failed"
        steps.append(f"{action} until the cause is found and corrected, and a new study passes.")
        steps += _leads(reading, failed) if len(failed) <= most_names else []
    if undecided := by_verdict["inconclusive"]:
        who = names(undecided, "the inconclusive scanners", "the inconclusive pairs")
        steps.append(
            f"Do not treat {who} as passed. {_how_to_settle(undecided, reading.results.profile.cohort.min_cases)}"
        )
    if not reading.comparisons:
        steps.append("There is no pair of scanners to judge. Add a second scanner that is not a rescan.")
    if passed := by_verdict["pass"]:
        who = names(passed, "the scanners that passed", "the pairs that passed")
        first = "review the discordant cases, then " if reading.examined_predictions else ""
        steps.append(f"For {who}, {first}have the laboratory director decide on the signature page.")
        if any(head.surrogate for head in reading.results.heads):
            steps[-1] += " Repeat the study with the deployed head before relying on its calls."
    return steps


def _leads(reading: Reading, failed: list[JudgedPair]) -> list[str]:
    """Where to look first, if an experiment found a cause that explains much of the difference."""
    pairs = {frozenset(one.scanners): one.name for one in failed}
    found = [
        f"{in_sentence(CAUSE_TITLES[one.causes[0].cause])} on {pairs[frozenset(one.scanners)]} "
        f"({percent(one.causes[0].share, 0)} of the tile distance)"
        for one in reading.results.diagnoses
        if frozenset(one.scanners) in pairs and one.causes and one.causes[0].share >= _TELLING_SHARE
    ]
    return [f"Look first at {'; and at '.join(found)}."] if found else []


def _how_to_settle(comparisons: list[JudgedPair], min_cases: int) -> str:
    undecided = [one for comparison in comparisons for one in comparison.required("inconclusive")]
    needed = [one.cases_needed for one in undecided if one.assessed]
    advice = []
    if remedies := listed(dict.fromkeys(PRECONDITIONS[one.name].remedy for pair in comparisons for one in pair.unmet)):
        advice.append(f"{remedies.capitalize()}, then run the study again.")
    elif not all(one.assessed for one in undecided):
        missing = {METRICS[one.metric].family for one in undecided if not one.assessed}
        what = "labels, a head or scores" if missing == {"prediction"} else "the inputs that they need"
        advice.append(f"Some criteria were not evaluated: supply {what}, or choose a profile that fits the data.")
    if needed and all(needed):
        advice.append(
            f"A new study of about {max(min_cases, *filter(None, needed)):,} cases should settle it either way."
        )
    elif any(needed):
        advice.append("More cases would settle some criteria, but not all: look for the cause of the difference.")
    elif needed:
        advice.append("More cases are unlikely to settle it: look for the cause of the difference.")
    return " ".join(advice)
