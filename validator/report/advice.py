"""What must be read together with the verdict. Each note is a line here."""

from collections import Counter
from dataclasses import dataclass

from validator.report.conduct import attempt_notes, conduct_cautions
from validator.report.format import moment, plain_title
from validator.report.index import Reading
from validator.report.odd_one import reference_is_odd
from validator.report.reasons import in_sentence
from validator.report.sections.remedies import correction_notes
from validator.results import Results
from validator.results.verdict import SEVERITY
from validator.wording import counted, listed

_USUAL_THRESHOLD = 0.5
_RULE_OF_THREE = 3  # what strikes 3 in n patients is missed by n of them once in twenty
_COHORT = {
    "cohort.min_cases": "the cases needed",
    "cohort.min_per_class": "the cases needed per class",
    "cohort.rare_drop": "the rare drops to be ruled out",
    "cohort.max_excluded": "the exclusions allowed",
}


@dataclass(frozen=True)
class Note:
    lead: str
    text: str = ""


def scope_notes(reading: Reading) -> list[Note]:
    """What the verdict does not cover. These stand directly under it."""
    results = reading.results
    notes = [Note(*note) for note in (*attempt_notes(reading), *correction_notes(reading))]
    if reference_is_odd(reading):
        text = f"All {len(reading.comparisons)} scanners differ from it in the same way, and agree with each other."
        notes.append(Note("The reference is the odd one.", text))
    if reading.stand_in:
        text = "This tool trained the classifier behind these calls. The laboratory's own may differ."
        notes.append(Note("Stand-in model.", text))
    if results.stand_in_encoder:
        text = "The verdict is on the product's own scores. The embeddings are another model's, and decide nothing."
        notes.append(Note("Stand-in encoder.", text))
    if not reading.examined_predictions or not results.profile.judges_predictions:
        lead = "Predictions were not judged." if reading.examined_predictions else "Predictions were not examined."
        notes.append(Note(lead, "This report does not show that scores or calls agree between scanners."))
    if relaxed := dict.fromkeys(_setting(one.key) for one in results.departures if one.relaxation):
        text = f"A pass is easier than under {results.profile_base}. Changed: {listed(relaxed, 5)}."
        notes.append(Note("Relaxed limits.", text))
    elif results.profile_base is None:
        notes.append(Note("The laboratory's own limits.", "The profile extends no built-in one."))
    if results.in_register and results.in_register.faults:
        first, *others = results.in_register.faults
        more = f" “Earlier runs” lists {len(others):,} more." if others else ""
        notes.append(Note("The record is incomplete.", first + more))
    if failed := [name for cited in results.selftests for name in cited.failed]:
        notes.append(Note("Failed self-test.", f"This installation did not pass: {listed(failed, 4)}."))
    if changed := _changed_calling(reading):
        notes.append(Note("Changed settings.", " ".join(changed)))
    return notes


def _changed_calling(reading: Reading) -> list[str]:
    """A threshold, a range and a left-out class are no limits, yet each decides which calls can change."""
    results = reading.results
    departed = {one.key for one in results.departures}
    supplied_scores = results.head_source == "scores" and reading.tasks_of_kind("classes")
    low, high = results.profile.scores.range if supplied_scores else (0, 1)
    said = [f"Scores run from {low:g} to {high:g}, and are shown from 0 to 1."] if (low, high) != (0, 1) else []
    for name, task in results.tasks.items():
        if task.threshold != _USUAL_THRESHOLD and not task.calls_only:
            said.append(f"The {reading.of_task(name, 'call')} is {task.output.rule(low, high)}.")
        left_out = results.profile.tasks[name].left_out if name in results.profile.tasks else ()
        own = results.profile_base is None or f"tasks.{name}" in departed
        if (own and left_out) or f"tasks.{name}.left_out" in departed:
            cases = f"Cases labelled {listed(f'“{label}”' for label in left_out)} are" if left_out else "No class is"
            said.append(f"{cases} left out of {task.title}.")
    if results.study.recoded:
        said.append(f"The export was read with {listed(results.study.recoded, 4)}.")
    return said


def _setting(key: str) -> str:
    section, _, rest = key.partition(".")
    if section == "criteria" and rest:
        return in_sentence(plain_title(rest.partition(".")[0]))
    return _COHORT.get(key, key)


def cautions(reading: Reading) -> list[Note]:
    results = reading.results
    notes = [*_limits(results), *_patients(reading), *_rare_misreadings(reading), exclusions_note(results)]
    notes += [*_absent_cases(reading), _lock(results)]
    if results.looks > 1:
        text = f"Each is a chance to pass by luck, so {100 * reading.confidence:.4g}% confidence is asked, not 95%."
        notes.append(Note(f"{results.looks} looks at the data.", text))
    notes += [Note(*note) for note in conduct_cautions(reading)]
    if open_flags := sum(flag.finding is None for flag in results.flags):
        notes.append(Note(f"{counted(open_flags, 'open flag')}.", "A file may not be what its name says."))
    if settled := len(results.flags) - open_flags:
        notes.append(Note(f"{counted(settled, 'flag')} settled.", "By the laboratory's own finding; see “Cases”."))
    if unaligned := {one.case for diagnosis in results.diagnoses for one in diagnosis.alignment.unaligned}:
        notes.append(Note(f"{counted(len(unaligned), 'case')} not aligned.", "The scans may show different slides."))
    if results.encoder and results.encoder.restriction:
        notes.append(Note("Licence.", results.encoder.restriction))
    if results.encoder and results.encoder.published_weights is False:
        notes.append(Note("Other weights.", "The model's file is not the one that its makers published."))
    if results.imported_features:
        notes.append(Note("Imported features.", "Another program read the slides, unseen by this run."))
    if results.head_source == "scores":
        supplied = "calls" if all(task.calls_only for task in results.tasks.values()) else "scores"
        unseen = "no slide was examined" if results.study.input == "scores" else "this run did not see them made"
        notes.append(Note(f"Supplied {supplied}.", f"The laboratory gave them; {unseen}."))
    if results.without_scan:
        lead = f"{counted(len(results.without_scan), 'score')} without a scan."
        notes.append(Note(lead, "Judged with the others, but left out of the embeddings; see “Cases”."))
    if results.warnings:
        notes.append(Note(f"{counted(len(results.warnings), 'warning')}.", "See “Deviations and limitations”."))
    return notes


def _limits(results: Results) -> list[Note]:
    if results.profile_base is None or any(one.relaxation for one in results.departures):
        return []
    if any(task.kind == "quantity" for task in results.profile.tasks.values()):
        return [
            Note("The laboratory's own limits.", "It set those in the quantity's unit. No built-in one was relaxed.")
        ]
    return [Note("No limit was relaxed.", f"Each is at least as strict as in the built-in {results.profile_base}.")]


def _patients(reading: Reading) -> list[Note]:
    """Whom the percentages stand for."""
    results, notes = reading.results, []
    if routine := [task.routine.patients for task in results.tasks.values() if task.routine and reading.any_weighted]:
        patients = counted(max(routine), "routine patient")
        text = f"Percentages of calls and average shifts are estimates for {patients}, and not the study's own counts."
        notes.append(Note("Routine patients.", text))
    if results.sampling:
        notes.append(Note(f"{results.sampling.capitalize()} cases.", "As the laboratory declares."))
    return notes


def _rare_misreadings(reading: Reading) -> list[Note]:
    """No bound can allow for a large error that the study holds no case of, so a pass says how common one can be."""
    said = []
    for name, task in reading.results.tasks.items():
        passed = [one.scanners for one in reading.comparisons if one.tasks.get(name, one.verdict) == "pass"]
        facts = [found for pair in passed if (found := reading.task_facts(pair, name))]
        if task.kind == "quantity" and facts:
            patients = min(count for one in facts for count in one.patients_per_call.values())
            whose = "patients of a band" if task.cutoffs else "patients"
            of_task = f" ({task.title})" if len(reading.results.tasks) > 1 else ""
            said.append(f"1 in {max(patients // _RULE_OF_THREE, 1):,} {whose}{of_task}")
    text = f"A study of this size could miss a large error that strikes up to {listed(said, 3)}."
    return [Note("Rare misreadings.", text)] if said else []


def _absent_cases(reading: Reading) -> list[Note]:
    facts = {one.name: found for one in reading.comparisons if (found := reading.facts_of(*one.scanners))}
    notes = []
    if lost := [f"{one.lost:,} on {name}" for name, one in facts.items() if one.lost]:
        text = f"Each counts against a pass as a wrong result, with a changed call ({listed(lost, 3)})."
        notes.append(Note("Lost cases.", text))
    if aside := max((one.set_aside for one in facts.values()), default=0):
        notes.append(Note(f"{counted(aside, 'excluded case')} still measured.", "A pass must hold with them too."))
    return notes


def exclusions_note(results: Results) -> Note:
    lost = {name: one.excluded for name, one in results.scanners.items() if one.excluded}
    part_repeats = [f"{results.scanners[name].analysed:,} in {name}" for name in lost if name in results.repeats]
    if len(part_repeats) == len(lost) and not any(one.declared for one in results.exclusions):
        lost = {}  # a repeat is meant to be of some cases only
    if not lost and (vanished := max((one.vanished for one in results.pair_facts), default=0)):
        return Note(f"{counted(vanished, 'case')} missing.", "A lock, an earlier run or the selection had them.")
    late = {case for own in results.case_history.left_out_late.values() for case in own}
    if not lost and late:
        return Note(f"{counted(len(late), 'case')} relabelled.", "Their labels now exclude them from a task.")
    if not lost:
        repeated = f" Repeated: {listed(part_repeats, 2)}." if part_repeats else ""
        return Note("No exclusions.", f"All {results.enrolled:,} cases were analysed on every scanner.{repeated}")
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
    if results.lock.matches and results.lock.runs_before:
        return Note("Locked late.", f"The run matches a lock that was made after results were known.{earlier}")
    if results.lock.other_locks:
        earlier += f" It has {counted(len(results.lock.other_locks), 'lock')} on another protocol too."
    if results.lock.matches:
        return Note("Locked.", f"The run matches the protocol sealed on {moment(results.lock.created)}.{earlier}")
    return Note("Differs from its lock.", f"The protocol changed after {moment(results.lock.created)}.{earlier}")
