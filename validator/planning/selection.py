"""Drawing the cases of a study from the routine patients, mostly near the threshold."""

import csv
import itertools
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import gcd
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from validator.acceptance.conduct import no_patient_rule
from validator.acceptance.groups import FEWEST_IN_SUBGROUP
from validator.acceptance.patients import misses_drops, uncovered
from validator.errors import InputError
from validator.heads.description import read_head
from validator.heads.frozen import bound_profile
from validator.laboratory import read_laboratory
from validator.measurement.drops import RareDrops
from validator.metrics.patients import Drawn, Floats, Patients
from validator.metrics.strata import NEEDED, NOT_ROUTINE, Strata
from validator.profile import LoadedProfile, Profile, Task
from validator.results.verdict import FEWEST_ROUTINE, DropFacts
from validator.runtime.files import written_whole
from validator.runtime.progress import SILENT, Progress
from validator.study import read_config
from validator.study.columns import Described, subgroup_columns
from validator.study.exports import of_scanner, read_results, under_usual_names
from validator.study.folders import Layout
from validator.study.model import RoutineScores, Selected
from validator.study.problems import Problems
from validator.study.routine import read_routine, routine_slides
from validator.study.thresholds import with_declared_threshold
from validator.wording import counted, inert, quoted

Places = NDArray[np.intp]
NO_SCORE = NOT_ROUTINE
DAYS = 5
_USUAL_CASES, _HARDER_CASES = 100, 150
_MORE_CASES, _MOST_USUAL = 50, 1000
_ROOM_FOR_DROPS = 0.8  # of the limits of agreement, which leaves a third of their variance to a good scanner's noise
_FEWEST_SPARES, _SPARE_SHARE = 6, 0.1
_PER_SUBGROUP, _PER_SUBGROUP_OF_CALLS = 15, 30


@dataclass(frozen=True)
class Selection:
    cases: int
    rows: list[dict[str, str | int]]  # of selection.csv: the cases and the spares
    warnings: list[str]

    def write(self, path: Path) -> None:
        with written_whole(path) as scratch, scratch.open("w", encoding="utf-8", newline="") as file:
            header = list(self.rows[0])
            table = [header, *([str(row.get(name, "")) for name in header] for row in self.rows)]
            csv.writer(file).writerows(map(inert, row) for row in table)


def routine_in(
    data: Path, loaded: LoadedProfile, progress: Progress = SILENT, out: Path | None = None
) -> dict[str, RoutineScores]:
    """Return a data folder's routine scores, at the thresholds that a run will use, which its heads may set."""
    config = read_config(data)
    if (table := read_results(Layout.of(data), config, "routine")) is None:
        fix = "Export the reference scanner's past scores as routine.csv, with the columns slide_id and score."
        raise InputError(data, "It has no routine.csv.", fix)
    loaded = with_declared_threshold(loaded, data)
    heads = {head.description.task.casefold(): head for head in (read_head(data / name) for name in config.head)}
    by_task = {name: heads[name.casefold()] for name in loaded.profile.tasks if name.casefold() in heads}
    problems = Problems()
    profile = (bound_profile(loaded, by_task) if by_task else loaded).profile
    usual = read_laboratory(out).usual_names if out else {}
    table = of_scanner(under_usual_names(table, usual), usual.get(config.reference or "", config.reference))
    routine = read_routine(table, profile, problems)
    subgroups = subgroup_columns([Described.of_results(table)], config.subgroups)
    if absent := [name for name in config.subgroups if name not in subgroups]:
        problems.warn(
            table.path, f"It has no column {quoted(absent)}, so no cases are drawn for those subgroups.", "Add it."
        )
    problems.raise_first()
    for one in problems.all():
        progress.note(f"warning: {one.file}: {one.reason} {one.fix}")
    return {name: replace(past, subgroups=subgroups) for name, past in routine.items()}


@dataclass(frozen=True)
class Subgroups:
    """The values of a declared column, which a draw fills as it fills a task's strata."""

    values: Sequence[str]
    wanted: int

    def __len__(self) -> int:
        return len(self.values)

    def urgency(self, taken: Floats, turn: int) -> Floats:
        return np.where(taken < self.wanted, NEEDED, 0.0)


@dataclass(frozen=True)
class Archive:
    """What can be drawn, of all tasks together: each routine slide or, where a task combines slides, each patient."""

    slide_ids: list[list[str]]
    patient_ids: list[str]
    rows: dict[str, Places]  # by task: each entry's row among the task's own, or NO_SCORE
    outputs: dict[str, NDArray[np.float64]]  # by task
    strata: dict[str, Strata]
    tasks: dict[str, Task]

    @classmethod
    def of(cls, routine: Mapping[str, RoutineScores]) -> "Archive":
        patient_of = {slide: past.patient_of[slide] for past in routine.values() for slide in past.every_slide}
        whole = any(past.task.combines_slides for past in routine.values())
        entries: dict[str, list[str]] = {}
        for slide_id in sorted(patient_of):
            entries.setdefault(patient_of[slide_id] if whole else slide_id, []).append(slide_id)
        entry_of = {slide_id: place for place, own in enumerate(entries.values()) for slide_id in own}
        rows, outputs, strata = {}, {}, {}
        for name, past in routine.items():
            own_ids, by_slide, patients = routine_slides(past)
            places = np.array([entry_of[slide_id] for slide_id in own_ids])
            rows[name], outputs[name] = by_entry(past.task, by_slide, places, len(entries))
            strata[name] = past.task.output.strata(outputs[name], None if whole else patients)
        patient_ids = [patient_of[own[0]] for own in entries.values()]
        tasks = {name: past.task for name, past in routine.items()}
        return cls(list(entries.values()), patient_ids, rows, outputs, strata, tasks)

    @cached_property
    def patients(self) -> Places:
        return np.unique(self.patient_ids, return_inverse=True)[1]

    @cached_property
    def members(self) -> dict[str, Places]:
        """By task: each entry's stratum, or NO_SCORE."""
        return {
            name: np.where(rows == NO_SCORE, NO_SCORE, self.strata[name].members[rows])
            for name, rows in self.rows.items()
        }

    def subgroups(self, past: RoutineScores) -> Iterator[tuple[Subgroups, Places]]:
        """Yield each declared column with every entry's value: of its slides in the task, the rarest one's."""
        for column, value_of in past.subgroups.items():
            counts = Counter(value_of[slide] for slide in past.every_slide if slide in value_of)
            place_of = {value: place for place, value in enumerate(sorted(counts, key=counts.__getitem__))}
            places = {slide: place_of[value_of[slide]] for slide in past.every_slide if slide in value_of}
            members = [min((places[one] for one in own if one in places), default=NO_SCORE) for own in self.slide_ids]
            wanted = _PER_SUBGROUP_OF_CALLS if past.calls_only else _PER_SUBGROUP
            yield Subgroups([f"{column}={value}" for value in place_of], wanted), np.array(members)

    def stratum(self, slide: int) -> str:
        places = {name: own[slide] for name, own in self.members.items() if own[slide] != NO_SCORE}
        return "; ".join(f"{name} {self.strata[name].named(place)}" for name, place in places.items())


def by_entry(task: Task, outputs: Floats, entries: Places, count: int) -> tuple[Places, Floats]:
    """Return each entry's row or NO_SCORE, and the rows, given each slide's entry. With no rule, its first counts."""
    filled, firsts = np.unique(entries, return_index=True)
    rows = np.full(count, NO_SCORE)
    rows[filled] = np.arange(len(filled))
    if not task.combines_slides:
        return rows, outputs[firsts]
    return rows, task.output.combined(outputs, Patients(entries, len(entries)), task.per_patient)


def select_cases(
    routine: Mapping[str, RoutineScores],
    profile: Profile,
    cases: int | None,
    seed: int,
    earlier: Mapping[str, Selected] | None = None,
) -> Selection:
    """Draw the cases and their spares. An `earlier` selection is kept whole, and its cases count among `cases`."""
    archive, earlier = Archive.of(routine), earlier or {}
    tasks = [(archive.strata[name], archive.members[name]) for name in routine]
    subgroups = [one for past in routine.values() for one in archive.subgroups(past)]
    cases = cases or _usual_cases(archive, [*tasks, *subgroups], profile)
    if (patients := len(set(archive.patient_ids))) < max(cases, FEWEST_ROUTINE):
        needed = f"{cases:,} cases were asked for" if cases > FEWEST_ROUTINE else f"a study needs {FEWEST_ROUTINE}"
        fix = 'Export more past scores, or take consecutive cases and write "sampling: consecutive" in study.yaml.'
        raise InputError("routine.csv", f"It has {counted(patients, 'patient')}, and {needed}.", fix)
    spare = _places_of(earlier, archive, cases)
    kept, old_spares = [one for one in spare if not spare[one]], [one for one in spare if spare[one]]
    new_spares = max(_FEWEST_SPARES, round(_SPARE_SHARE * cases))
    chosen = draw(
        [*tasks, *subgroups], cases + new_spares, np.random.default_rng(seed), archive.patients, kept, old_spares
    ).tolist()
    spare |= {slide: turn >= cases for turn, slide in enumerate(chosen)}

    days = deal({slide: archive.stratum(slide) for slide in chosen[len(kept) : cases]})
    days |= deal({slide: archive.stratum(slide) for slide in chosen[cases:]})
    entry_of = {slide_id: entry for entry in spare for slide_id in archive.slide_ids[entry]}
    table: list[dict[str, str | int]] = []
    for slide_id, order in zip({**earlier, **entry_of}, _orders(earlier), strict=False):
        entry, was = entry_of[slide_id], earlier.get(slide_id)
        table.append(
            {
                "slide_id": slide_id,
                "patient_id": archive.patient_ids[entry],
                "role": "spare" if spare[entry] else "case",
                "order": order,
                "replaces": was.stratum if was else archive.stratum(entry),
                **(was.notes if was else {"day": days.get(entry, "")}),
            }
        )
    warnings = [
        f"{name}: {sentence} No pass is possible on these cases."
        for name in routine
        for sentence in _shortfalls(archive, name, np.array(chosen[:cases]), profile)
    ]
    warnings += dict.fromkeys(said for one, members in subgroups for said in _too_small(one, members[chosen[:cases]]))
    warnings += [
        no_patient_rule(name) for name, past in routine.items() if past.several_slides and not past.task.per_patient
    ]
    if cases < profile.cohort.min_cases:
        warnings.append(f"The profile asks for {profile.cohort.min_cases} cases, so {cases} cannot pass.")
    return Selection(cases, table, warnings)


def _orders(earlier: Mapping[str, Selected]) -> Iterator[int]:
    """Earlier rows keep their numbers, since a gap among them is a case that was taken out."""
    kept = [int(one.order) for one in earlier.values() if one.order and one.order.is_integer()]
    if not kept or len(kept) < len(earlier):
        return itertools.count(1)
    return itertools.chain(kept, itertools.count(kept[-1] + gcd(*kept), gcd(*kept)))


def _usual_cases(archive: Archive, strata: Sequence[tuple[Strata | Subgroups, Places]], profile: Profile) -> int:
    """Return the planned size, or that at which a good scanner usually passes. HER2 and quantities take more."""
    if profile.looks:
        return max(profile.looks)
    harder = any(own.kind == "quantity" or "her2" in name.casefold() for name, own in archive.tasks.items())
    cases = max(profile.cohort.min_cases, _HARDER_CASES if harder else _USUAL_CASES)

    def shortfall(count: int) -> float:
        chosen = draw(strata, count, np.random.default_rng(0), archive.patients)
        found = [_drops(archive, name, chosen, profile, _ROOM_FOR_DROPS) for name in archive.tasks]
        return max((one.needed / one.patients for one in found if one), default=0)

    # Once a draw has taken all the high values that there are, more cases do not help.
    short = shortfall(cases)
    for more in range(cases + _MORE_CASES, min(archive.patients.max() + 1, _MOST_USUAL) + 1, _MORE_CASES):
        if short <= 1 or (then := shortfall(more)) > 0.99 * short:
            break
        cases, short = more, then
    return cases


def _drops(archive: Archive, task: str, chosen: Places, profile: Profile, room: float = 1) -> DropFacts | None:
    """Where a case has several slides, only a run can tell."""
    drops, chosen = RareDrops.of(profile, task, archive.tasks[task]), chosen[archive.rows[task][chosen] != NO_SCORE]
    if not drops or not len(chosen) or any(len(archive.slide_ids[entry]) > 1 for entry in chosen):
        return None
    strata, rows = archive.strata[task], archive.rows[task][chosen]
    drawn = Drawn(archive.patients[chosen], strata.members[rows], strata.shares, strata.patients.count)
    return drops.facts(strata.positions[rows], drawn, room=room)


def _places_of(earlier: Mapping[str, Selected], archive: Archive, cases: int) -> dict[int, bool]:
    """Return an earlier selection's slides by their place in the archive, each with whether it is a spare."""
    place_of = {slide_id: place for place, own in enumerate(archive.slide_ids) for slide_id in own}
    if unknown := [slide_id for slide_id in earlier if slide_id not in place_of]:
        fix = "Top it up with the routine.csv that it was drawn from."
        raise InputError("selection.csv", f"It lists slides that routine.csv lacks: {quoted(unknown)}.", fix)
    spare = {place_of[slide_id]: one.spare for slide_id, one in earlier.items()}
    if (kept := list(spare.values()).count(False)) >= cases:
        raise InputError("selection.csv", f"It has {kept} cases already.", "Give the new total as --cases.")
    return spare


def deal(strata: Mapping[int, str] | Mapping[int, int]) -> dict[int, int]:
    """Deal each stratum's cases to the days in turn, so that no day has the easy ones."""
    return {case: turn % DAYS + 1 for turn, case in enumerate(sorted(strata, key=strata.__getitem__))}


def _shortfalls(archive: Archive, task: str, chosen: Places, profile: Profile) -> Iterator[str]:
    strata, chosen = archive.strata[task], chosen[archive.rows[task][chosen] != NO_SCORE]
    rows, patients = archive.rows[task][chosen], archive.patients[chosen]
    fewest = np.bincount(strata.calls[rows], minlength=len(strata.classes)).min()
    if doubt := uncovered(
        strata.patients.count, strata.missing(strata.members[rows], strata.positions[rows], patients, rows)
    ):
        yield doubt
    elif fewest < profile.cohort.min_per_class:
        yield f"One call has {counted(fewest, 'case')}, and the profile asks for {profile.cohort.min_per_class}."
    elif doubt := misses_drops(_drops(archive, task, chosen, profile)):
        yield doubt


def _too_small(subgroups: Subgroups, drawn: Places) -> Iterator[str]:
    for name, count in zip(
        subgroups.values, np.bincount(drawn[drawn != NO_SCORE], minlength=len(subgroups)), strict=True
    ):
        if count < FEWEST_IN_SUBGROUP:
            yield f"{name} has {counted(count, 'case')}, and a subgroup needs {FEWEST_IN_SUBGROUP} to pass."


def draw(
    tasks: Sequence[tuple[Strata | Subgroups, Places]],
    count: int,
    rng: np.random.Generator,
    patients: Places | None = None,
    kept: Sequence[int] = (),
    barred: Sequence[int] = (),
) -> Places:
    """Return `count` slides of different patients in the order of drawing, given each slide's stratum in each task.

    Each turn takes a random one of the slides that best fill the strata that are behind. So the choice depends on
    nothing but the strata, every beginning of the draw is a draw itself, and one serves all tasks. The draw begins
    with `kept`, and takes no patient of `barred`.
    """
    patients = np.arange(len(tasks[0][1])) if patients is None else patients
    # A patient is as likely as any other, however many slides they have.
    order = np.argsort(rng.exponential(np.bincount(patients)[patients]))
    starts = np.cumsum([0, *(len(strata) for strata, _ in tasks)])
    cells = np.array([np.where(own == NO_SCORE, -1, own + at) for (_, own), at in zip(tasks, starts[:-1], strict=True)])

    chosen, taken = list(kept), np.zeros(starts[-1] + 1)  # the last counts the slides with no score
    np.add.at(taken, cells[:, chosen], 1)
    closed = np.isin(patients, patients[[*kept, *barred]])
    while len(chosen) < count and not closed.all():
        by_task = zip(tasks, starts, starts[1:], strict=False)
        urgency = np.concatenate(
            [*(strata.urgency(taken[start:end], len(chosen) + 1) for (strata, _), start, end in by_task), [-1]]
        )
        best = order[np.where(closed, -np.inf, urgency[cells].sum(axis=0).round(9))[order].argmax()]
        taken[cells[:, best]] += 1
        closed |= patients == patients[best]
        chosen.append(best)
    return np.array(chosen)
