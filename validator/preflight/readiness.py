"""Whether the study as supplied could pass, if the scanners were perfect."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from validator.acceptance import obstacles
from validator.acceptance.patients import misses_drops, uncovered
from validator.errors import Problem
from validator.measurement.arrays import routine_arrays
from validator.measurement.copies import same_scores
from validator.measurement.drops import RareDrops
from validator.measurement.judged import MOST_ZEROS
from validator.metrics.patients import Drawn
from validator.metrics.strata import NOT_ROUTINE
from validator.preflight.identity import compared_pairs
from validator.preflight.summary import StudySummary
from validator.profile import METRICS, Profile, Task
from validator.results.verdict import Flag
from validator.study import LEFT_OUT, Study
from validator.wording import counted

NO_PASS = "No pass is possible."


def obstacles_to_passing(
    study: Study, profile: Profile, usable: Mapping[str, set[str]], flags: Sequence[Flag]
) -> list[str]:
    pairs, profile = compared_pairs(study), profile.as_judged(study.stand_in_encoder)
    if not pairs:
        return [f"There is only one scanner{', apart from rescans' if study.repeats else ''}, and a run needs two."]
    found = [*_unmeasurable(study, profile), *doubts_of_the_cases(study, profile)]
    concerned: dict[str, list[str]] = {}
    for first, second in pairs:
        for sentence in _of_pair(study, profile, (first, second), usable[first] & usable[second]):
            concerned.setdefault(sentence, []).append(second if study.reference else f"{first} with {second}")
    for sentence, names in concerned.items():
        found.append(sentence if len(names) == len(pairs) else f"{', '.join(names)}: {sentence}")
    if unsettled := sum(not flag.finding for flag in flags):
        found.append(f"There is doubt about which file is which: {counted(unsettled, 'flag')} without a finding.")
    return found


def _unmeasurable(study: Study, profile: Profile) -> Iterator[str]:
    """Yield a sentence for the required criteria that this kind of input cannot measure."""
    families = {"slides": {"tissue", "tiles", "geometry"}, "features": {"geometry"}, "scores": set()}[study.kind]
    if beyond := [name for name, metric in profile.required.items() if metric.family not in {"prediction", *families}]:
        yield f"The profile requires {', '.join(beyond)}, which cannot be measured from {study.kind}."
    beside_scores = not all(table.calls_only for table in study.scores.values())
    for name, table in study.scores.items():
        needs_scores = [metric for metric in profile.required_of(name) if METRICS[metric].takes == "scores"]
        if table.calls_only and needs_scores and (table.partly_scored or not beside_scores):
            yield (
                f"The task {name} has calls but no scores, and the profile requires {', '.join(needs_scores)}. "
                "The profile calls-only judges calls alone."
            )
    needs_labels = profile.judges_predictions and not study.own_scores and not study.config.head
    table_name = study.config.labels.file or "labels.csv"
    for name, task in study.tasks.items():
        if needs_labels and not study.labels[name]:
            yield f'No slide has a label for the task {name}, in the column "{task.column or name}" of {table_name}.'


def _of_pair(study: Study, profile: Profile, pair: tuple[str, str], paired: set[str]) -> Iterator[str]:
    if not paired:
        yield "No case is usable on both scanners."
        return
    counts = {
        name: _patients_per_class(study, name, task, pair[0], paired)
        for name, task in study.tasks.items()
        if study.own_scores or (study.labels[name] and not study.config.head)
    }
    for name, table in study.scores.items():
        both = [key for key in paired if all((scanner, key) in table.probabilities for scanner in pair)]
        columns = [np.array([[table.probabilities[scanner, key] for key in both]]) for scanner in pair]
        if both and not table.calls_only and (copied := same_scores(*columns).sum()):
            yield f"The scores of {counted(copied, 'case')} for the task {name} are copies: the same on both scanners."
    patients, enrolled = len({study.patients[slide_id] for slide_id in paired}), len(study.slide_ids)
    lost = enrolled - len(paired)
    yield from obstacles(profile, patients, counts, lost=lost, enrolled=enrolled, by_call=study.own_scores)


def doubts_of_the_cases(study: Study, profile: Profile) -> list[str]:
    """Return what is amiss with the choice of cases, which routine.csv tells before any is scanned."""
    names = study.routine | study.scores if profile.predictions_decide else ()
    return [f"{name}: {doubt}" for name in names if (doubt := _spectrum_doubt(study, profile, name))]


def _spectrum_doubt(study: Study, profile: Profile, name: str) -> str | None:
    """Return why the cases cannot speak for the routine patients or show rare drops, if that is known yet."""
    kind, routine = study.tasks[name].output, routine_arrays(study, name)
    scores = study.scores[name].probabilities if name in study.scores else {}
    known, ids, places = [], [], []
    for at, slide_id in enumerate(study.slide_ids):
        row = routine["routine_rows"][at] if routine else NOT_ROUTINE
        own = routine["routine"][row] if row != NOT_ROUTINE else scores.get((str(study.reference), slide_id))
        if slide_id in study.config.exclusions:
            continue
        if own is not None:
            known.append(own)
            ids.append(study.patients[slide_id])
            places.append(row)
        elif not scores:
            return None
    outputs, rows = np.reshape(known, (-1, kind.width)), np.array(places, dtype=int)
    numbers = np.unique(ids, return_inverse=True)[1]
    patients: Drawn | np.ndarray = numbers
    if routine:
        strata = kind.strata(routine["routine"], routine["routine_patients"])
        positions = kind.position(outputs)
        members = strata.of(kind.calls(outputs), positions)
        if doubt := uncovered(strata.patients.count, strata.missing(members, positions, numbers, rows)):
            return doubt
        patients = Drawn(numbers, members, strata.shares, strata.patients.count)
    drops = RareDrops.of(profile, name, study.tasks[name])
    if not drops or not known or study.tasks[name].only_if or np.mean(outputs == 0) > MOST_ZEROS:
        return None  # which cases count then depends on the candidate
    return misses_drops(drops.facts(outputs[:, 0], patients))


def _patients_per_class(study: Study, name: str, task: Task, first: str, paired: set[str]) -> dict[str, int]:
    """A closed product's classes are its calls on the first scanner. Otherwise they are the labels."""
    classes = study.labels[name]
    if study.own_scores:
        scores = study.scores[name].probabilities
        rows = {key: scores[first, key] for key in paired if (first, key) in scores and classes.get(key) != LEFT_OUT}
        drawn_at = study.routine[name].every_slide if name in study.routine else {}
        rows = {key: drawn_at.get(key, row) for key, row in rows.items()}
        classes = {key: int(task.output.calls(np.array(row))) for key, row in rows.items()}
    return {
        title: len({study.patients[key] for key in paired if classes.get(key) == at})
        for at, title in enumerate(task.classes)
    }


def no_pass(study: Study, summary: StudySummary) -> Problem:
    fix = 'Mend these before the run. "validator plan" says how many cases a study needs.'
    return Problem(str(study.root), None, " ".join([NO_PASS, *summary.obstacles]), fix, "warning")


def advice(study: Study, profile: Profile, summary: StudySummary) -> Iterator[Problem]:
    root = str(study.root)
    if summary.obstacles:
        yield no_pass(study, summary)
    if study.own_scores or study.config.head or not profile.judges_predictions:
        return
    if not study.training and any(study.labels.values()):
        cause = (
            f"With no frozen head and no training cohort, heads are cross-validated on these {summary.patients:,} "
            "patients. Heads from so few often carry too little signal, and the result is then inconclusive."
        )
        yield Problem(
            root, None, cause, 'Name the deployed head under "head" in study.yaml, or add training/.', "warning"
        )
    for name, counts in summary.training_labels.items():
        if absent := [title for title in study.tasks[name].classes if counts[title] < 2]:
            cause = f"The training cohort has fewer than two slides of {name} {' or '.join(absent)}."
            yield Problem(str(study.root / "training"), None, cause, "Add labelled slides of every class.", "warning")
