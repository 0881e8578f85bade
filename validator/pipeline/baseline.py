"""The validation that a short verification compares with, and which of its slides are rescanned."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from statistics import fmean

import numpy as np
from numpy.typing import ArrayLike

from validator.acceptance.short import ALLOWANCE, DAYS, SLIDES, choose, spread
from validator.errors import InputError
from validator.metrics.bias import clipped_logits
from validator.planning.selection import Selection
from validator.register.approvals import read_pseudonyms
from validator.register.chain import PRIVATE
from validator.register.entries import Entry
from validator.register.store import Register
from validator.results import Results
from validator.results.figures import CaseScore
from validator.results.short import why_not_verifiable
from validator.study import StudyConfig
from validator.study.selection import save_selection
from validator.wording import counted

PLACE = "study.yaml, verifies"
FULL_STUDY = 'Take "verifies" out of study.yaml and run a full study, with both scanners, as "validator plan" advises.'
MOST_EXCLUDED = 3

Output = tuple[str, int]  # a task, and the column of one of its measured scores


@dataclass(frozen=True)
class Baseline:
    entry: Entry
    results: Results
    slide_ids: Mapping[str, str]  # by pseudonym
    excluded: Collection[str]  # slide ids

    @cached_property
    def passed(self) -> list[str]:
        return [name for name, verdicts in self._verdicts.items() if verdicts.get("") == "pass"]

    @property
    def _verdicts(self) -> dict[str, dict[str, str | None]]:
        assert self.entry.run
        return self.entry.run.verdicts

    @property
    def outputs(self) -> list[Output]:
        return [(name, at) for name, task in self.results.tasks.items() for at in task.output.measured.values()]

    @property
    def allowance(self) -> float:
        criteria = [one for _, metric, one in self.results.profile.stated_criteria if metric == "threshold_bias"]
        limits = [abs(limit) for one in criteria for limit in (one.min, one.max) if limit]
        return min([ALLOWANCE, *limits])

    def unit(self, task: str) -> float:
        return self.results.tasks[task].scale_unit or 1

    def logits(self, task: str, probabilities: ArrayLike) -> list[float]:
        """Return them from the validated threshold. One of several classes stands against the rest, at a half."""
        settings = self.results.tasks[task]
        threshold = settings.threshold if len(settings.classes) == 2 else 0.5
        return list(map(float, clipped_logits(np.asarray(probabilities)) - clipped_logits(np.asarray(threshold))))

    def stored(self, output: Output, scanner: str) -> dict[str, list[float]]:
        """Return each case's logits, by head where the heads were judged one by one."""
        task, column = output
        scores = {one.case: one.scores.get(task, {}).get(scanner) for one in self.results.figures.cases}
        return {case: self.logits(task, _by_head(one, column)) for case, one in scores.items() if one}

    def validated_spread(self, output: Output, scanner: str, head: int) -> float:
        """Of its pairs that passed, the closest. The reference has one with each scanner that did."""
        spreads = []
        for pair in self.results.verdicts:
            if pair.task is None and pair.verdict == "pass" and scanner in pair.scanners:
                first, second = (self.stored(output, name) for name in pair.scanners)
                spreads.append(spread([[second[case][head] - first[case][head] for case in first if case in second]]))
        return min(spreads) / self.unit(output[0])

    @cached_property
    def chosen(self) -> dict[Output, dict[str, bool]]:
        """By output, the cases and whether each is near. They are the same for every scanner that passed."""
        chosen = {}
        for output in self.outputs:
            by_scanner = [self.stored(output, name) for name in self.passed]
            on_reference = [self.stored(output, self.results.reference)] if self.results.reference else []
            everywhere = set.intersection(*map(set, (*by_scanner, *on_reference)))
            usable = [case for case in everywhere if self.slide_ids[case] not in self.excluded]
            if len(usable) < SLIDES:
                cause = f"That validation has {counted(len(usable), 'case')} to rescan, and {SLIDES} are needed."
                raise InputError(PLACE, cause, FULL_STUDY)
            unit = self.unit(output[0])
            chosen[output] = choose({case: fmean(fmean(own[case]) for own in by_scanner) / unit for case in usable})
        return chosen

    @property
    def cases(self) -> list[str]:
        return list(dict.fromkeys(case for own in self.chosen.values() for case in own))


def baseline_of(register: Register, named: str, excluded: Collection[str]) -> Baseline:
    """`named` is the report's id, or its folder."""
    entry = register.find(Path(named).name)
    if entry and entry.run and entry.run.verifies:
        cause = (
            "It names a short verification. Each compares with the validation itself, so that changes cannot add up."
        )
        raise InputError(PLACE, cause, f'Write "verifies: {entry.run.verifies}".')
    if entry is None or entry.kind != "report":
        cause = f'The history of {register.out} has no validation "{named}".'
        raise InputError(PLACE, cause, 'Use the --out of that study. "validator status" gives the id.')
    results = register.record(entry)
    if not isinstance(results, Results):
        raise InputError(PLACE, f"The report {entry.record_id} is missing or altered.", "Restore it from a backup.")
    obstacle = why_not_verifiable(results)
    if obstacle:
        raise InputError(
            PLACE, f"The validation {entry.record_id} needs a full study after a change. {obstacle}", FULL_STUDY
        )
    table = register.out / PRIVATE / entry.record_id / "pseudonyms.csv"
    slide_ids = read_pseudonyms(table)
    if not all(one.case in slide_ids for one in results.figures.cases):
        raise InputError(
            table, "It is missing or incomplete, and only it names the slides.", "Restore it from a backup."
        )
    baseline = Baseline(entry, results, slide_ids, excluded)
    if not baseline.passed:
        raise InputError(PLACE, f"No scanner passed in {entry.record_id}.", FULL_STUDY)
    return baseline


def select_rescans(out: Path, config: StudyConfig) -> tuple[Path, int]:
    """Write the list of slides, dealt to the days in turn so that each has some of every group."""
    baseline = baseline_of(Register(out), str(config.verifies), config.exclusions)
    rows: list[dict[str, str | int]] = [
        {"slide_id": baseline.slide_ids[case], "role": "case", "order": at + 1, "day": at % DAYS + 1}
        for at, case in enumerate(baseline.cases)
    ]
    selection, path = Selection(len(rows), rows, []), out / "selection.csv"
    try:
        save_selection(path, selection.write)
    except InputError:  # another study's list is there, and is never replaced
        path = out / f"selection-to-verify-{baseline.entry.record_id}.csv"
        selection.write(path)
    return path, len(rows)


def _by_head(score: CaseScore, column: int) -> list[float]:
    assert score.probabilities
    return [outputs[column] for outputs in score.by_head or [score.probabilities]]
