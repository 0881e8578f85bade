"""What a validation gives the charts of one scanner: its tasks, limits and unit, and each case's result."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime, time
from functools import cached_property

import numpy as np

from validator.acceptance.control_charts import Floats
from validator.correction.files import read_fit
from validator.correction.fits import HeadRecalibrations
from validator.errors import InputError
from validator.profile import Profile, Task
from validator.profile.model import TaskSettings
from validator.qc.scores import Output, Scored
from validator.register.store import Register
from validator.results import Results
from validator.results.control_summary import Moment
from validator.runtime.files import sha256_file


def profile_of(validations: Iterable[Results]) -> Profile:
    """Return the profile by which to read the scores: that of the last, with the tasks of all as they were judged."""
    tasks = {}
    for results in validations:
        for name, judged in results.tasks.items():
            tasks[name] = Task(**judged.model_dump(include=set(TaskSettings.model_fields)))
        profile = results.profile
    return profile.model_copy(update={"tasks": tasks, "scores": profile.scores.model_copy(update={"threshold": None})})


@dataclass(frozen=True)
class Validated:
    register: Register
    results: Results
    scanner: str

    def scale_unit(self, task: str) -> float:
        judged = self.results.tasks.get(task)
        return judged.scale_unit or 1 if judged else 1

    def by_calls(self, scored: Scored) -> bool:
        return self.has_results_of(scored) and self.results.tasks[scored.name].calls_only

    def has_results_of(self, scored: Scored) -> bool:
        """A head's scores in the validation are targets only if the same weights saw the same features."""
        results = self.results
        if scored.name not in results.tasks:
            return False
        if results.head_source == "scores":
            return not scored.weights
        if any(one.scanner == self.scanner and not one.task for one in results.applied_corrections):
            return False
        heads = [head for head in results.heads if head.task == scored.name]
        if not scored.weights:  # The table is what the deployed head gave in production.
            return any(head.heads == 1 and not head.surrogate for head in heads)
        same_weights = any(head.weights_sha256 == scored.weights for head in heads)
        return same_weights and results.head_source != "cross_validation"

    def given(self, output: Output, scanner: str | None = None) -> dict[str, float]:
        """Return, by case, what the chart's number was in the validation."""
        found, scored = {}, output.scored
        for case in self.results.figures.cases if self.has_results_of(scored) else ():
            score = case.scores.get(scored.name, {}).get(scanner or self.scanner)
            if score and output.scale == "call":
                found[case.case] = float(scored.task.classes.index(score.call))
            elif score and score.probabilities:
                found[case.case] = output.given(np.array(score.by_head or [score.probabilities]))
        return found

    def corrected(self, scored: Scored, rows: Floats) -> Floats:
        """A scanner that was validated with a recalibration is watched with it."""
        fit = self._recalibrations.get(scored.name) if self.has_results_of(scored) and not scored.calls_only else None
        if fit is None:
            return rows
        return (
            fit(np.broadcast_to(rows, (len(fit.heads), rows.shape[-1]))).reshape(-1, len(rows), rows.shape[-1]).mean(0)
        )

    @cached_property
    def _recalibrations(self) -> dict[str, HeadRecalibrations]:
        found = {}
        for applied in self.results.applied_corrections:
            if applied.scanner == self.scanner and applied.task:
                origin = self.register.find(applied.report_id)
                folder = self.register.folder(origin) if origin else None
                files = (
                    [path for path in folder.glob("correction-*") if sha256_file(path) == applied.sha256]
                    if folder
                    else []
                )
                if not files:
                    cause = (
                        f"The report {applied.report_id}, with the correction of {self.scanner}, is missing or altered."
                    )
                    raise InputError(self.register.out, cause, "Restore its folder as it was written.")
                fit = read_fit(applied.method, files[0].read_bytes())
                assert isinstance(fit, HeadRecalibrations)
                found[applied.task] = fit
        return found

    def spread(self, output: Output, step: float, allowance: float) -> float | None:
        """Return the standard deviation of the paired differences: with its rescan or its closest other scanner."""
        own, spreads = self.given(output), []
        for pair in self.results.compared_pairs if output.scale != "call" else ():
            other = self.given(output, pair[1 - pair.index(self.scanner)]) if self.scanner in pair else {}
            both = np.array([(own[case], other[case]) for case in own.keys() & other.keys()]).reshape(-1, 2)
            charted = output.charted(both, step)
            fine = charted[(output.rounding(charted, step) <= allowance).all(axis=1)]
            if len(fine) > 2:
                spreads.append(float(np.std(np.sort(fine[:, 0] - fine[:, 1]), ddof=1)))
        return min(spreads, default=None)

    @property
    def scanned_by(self) -> Moment:
        """The end of the last day of its scans, and no later than when it was run."""
        entry, created = self.register.find(self.results.report_id), self.results.created.astimezone()
        days = entry.run.trace.days.get(self.scanner, {}).values() if entry and entry.run else ()
        last = min(datetime.combine(max(days, default=created.date()), time.max), created.replace(tzinfo=None))
        return Moment(date=last.date(), time=last.time())

    @cached_property
    def scans(self) -> set[tuple[str | None, str]]:
        """Each case with the hash of its scan."""
        return {(one.case, one.sha256) for one in self.results.provenance.inputs if one.scanner == self.scanner}
