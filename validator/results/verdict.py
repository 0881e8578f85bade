"""What was measured, and how it was judged."""

from collections.abc import Iterable, Mapping
from itertools import combinations
from typing import Literal, Self, get_args

from pydantic import Field

from validator.profile.model import TaskSettings
from validator.results.conduct import Conduct
from validator.yamlfile import Strict

Outcome = Literal["pass", "fail", "inconclusive"]
HeadSource = Literal["frozen", "training_cohort", "cross_validation", "scores", "none"]
Sampling = Literal["consecutive", "random"]
NotAssessed = Literal["precondition_unmet", "undefined", "no_bounds"]
ReasonCode = Literal[NotAssessed, "observed_outside", "bound_outside", "estimate_outside"]

Pair = tuple[str, str]

WORST_FIRST: tuple[Outcome, ...] = ("fail", "inconclusive", "pass")
SEVERITY: dict[str, int] = {outcome: rank for rank, outcome in enumerate(WORST_FIRST)}  # the lower, the worse
ALPHA = 0.05
FEWEST_ROUTINE = 200  # patients, without which the cases cannot speak for routine ones


def worst(outcomes: Iterable[Outcome]) -> Outcome:
    """Return the worst outcome. Where there is none, nothing has passed."""
    return min(outcomes, key=WORST_FIRST.index, default="inconclusive")


def judged_pairs(scanners: Iterable[str], reference: str | None, repeats: Mapping[str, str]) -> list[Pair]:
    """Return the reference with each candidate or, with no reference, every two scanners. Rescans are never judged."""
    candidates = sorted(set(scanners) - set(repeats) - {reference})
    if reference is None:
        return list(combinations(candidates, 2))
    return [(reference, candidate) for candidate in candidates]


def rescan_pairs(repeats: Mapping[str, str]) -> list[Pair]:
    """Return each scanner that was repeated, with its rescan."""
    return [(original, rescan) for rescan, original in repeats.items()]


PATIENTS = "patients"  # the group of the patients' combined results. A subgroup is named as in "specimen=biopsy".


class Measurement(Strict):
    """`lower` and `upper` are one-sided 95% bounds, or stricter where a study has several `looks`.

    What is undefined is null, and `reason` says why.
    """

    metric: str
    scanners: tuple[str, ...]
    task: str | None = None
    group: str | None = Field(None, description="One of `groups`, where it is not of all slides.")
    estimate: float | None
    lower: float | None = None
    upper: float | None = None
    n: int = Field(description="Patients.")
    fail_bounds: tuple[float | None, float | None] | None = Field(None, description="One-sided, at `fail_level`.")
    fail_level: float | None = None
    detail: str | None = Field(
        None, description="The head, class or side of the threshold, where the worst is reported."
    )
    reason: str | None = None
    days_differ: bool = Field(False, description="The spread between days, and not the cases, sets the bounds.")
    judged: "Measurement | None" = Field(
        None, description="The same metric of the scores in the task's `scale_unit`. Its limits then apply to this."
    )
    parts: "tuple[Measurement, ...]" = Field(
        (), description="Each cut-off's own value and bounds, named in `detail`. The limits apply to each."
    )

    @property
    def as_judged(self) -> Self:
        """The measurement with the value and bounds that its limits apply to."""
        return self if self.judged is None else self.with_values_of(self.judged)

    def with_values_of(self, other: "Measurement") -> Self:
        values = ("estimate", "lower", "upper", "n", "fail_bounds", "detail", "days_differ")
        return self.model_copy(update={name: getattr(other, name) for name in values})


class CriterionResult(Measurement):
    """`scanners` are those of the measurement: a pair, one scanner of it, or all. Inconclusive has a `reason`."""

    min: float | None = None
    max: float | None = None
    observed_min: float | None = None
    observed_max: float | None = None
    level: Literal["required", "advisory"]
    outcome: Outcome
    reason_code: ReasonCode | None = Field(None, description="Why it is inconclusive. Release 1.0.0 gave none.")
    cases_needed: int | None = Field(None, description="About how many cases would settle an inconclusive outcome.")

    @property
    def assessed(self) -> bool:
        """A criterion can have a value and still not be judged: a constant head agrees with itself."""
        return self.estimate is not None and self.reason_code not in get_args(NotAssessed)


class Precondition(Strict):
    name: str
    scanners: tuple[str, ...]
    task: str | None = None
    group: str | None = None
    value: float | None
    limit: float | None = None
    met: bool
    reason: str | None = Field(None, description="One plain sentence, where it is not met.")


class PairVerdict(Strict):
    scanners: tuple[str, str]
    task: str | None = Field(None, description="Null for the pair as a whole.")
    verdict: Outcome
    cases_needed: int | None = Field(
        None, description="About how many cases in all would settle its inconclusive criteria. One fail settles them."
    )
    heading_for: Literal["pass", "fail"] | None = Field(None, description="How, if the cases were like these.")


class ScannerResult(Strict):
    verdict: Outcome | Literal["reference", "repeat"] | None
    analysed: int
    excluded: int


class RoutineRecord(Strict):
    """The reference scanner's past scores, which stand for the laboratory's patients."""

    patients: int
    call_shares: dict[str, float]
    near_share: float | None = Field(None, description="Rules 2: the share within 1.5 logits of another call.")


class TaskRecord(TaskSettings):
    title: str
    calls_only: bool = False
    partly_scored: bool = Field(False, description="Only calls are compared, although some scanners gave scores.")
    label_counts: dict[str, int] = Field({}, description='Cases per class, "unlabelled" and "left out".')
    heads: int = 1
    surrogate: bool = Field(False, description="A run trained the heads, and their mean is judged. Otherwise each is.")
    held_out_auc: float | None = Field(
        None, description="Its lower bound, on held-out patients of the training cohort."
    )
    routine: RoutineRecord | None = None
    scale_unit: float | None = Field(
        None, description="From version 3 of the rules: every logit from the threshold is divided by it, then judged."
    )


class Flag(Strict):
    """A doubt about which file is which. It blocks a pass until study.yaml holds a finding for it."""

    kind: Literal["swap", "wrong_device", "duplicate"]
    scanners: tuple[str, ...]
    cases: tuple[str, ...]
    description: str
    finding: str | None = None


class Spectrum(Strict):
    """Whether the cases could show a change of call."""

    fewest_in_stratum: int | None = Field(None, description="Rules 2: patients, with routine scores.")
    missing: dict[str, int] = Field({}, description="By stratum of the routine patients: the cases that it lacks.")
    near: int = Field(
        0, description="Patients within 1.5 logits of another call; for a quantity, the fewest near any cut-off."
    )
    nearest: int = Field(0, description="Patients within 0.75.")
    hesitant_change: float | None = Field(
        None, description="The share of a hesitant head's calls that the near would change."
    )
    hesitant_change_upper: float | None = None
    confident: int = Field(0, description="Rules 2: patients beyond 1.1 logits.")
    near_reversals: int = Field(0, description="Rules 2: changed calls whose score moved by 0.3 to 0.5.")


class DropFacts(Strict):
    """The band in which rare drops of the reading could most easily break the limits of agreement unseen."""

    among: str = Field(description='Which patients, as in "with high readings".')
    patients: int
    needed: int = Field(description="So many would show them.")
    in_routine: int | None = Field(None, description="How many of them routine.csv has.")


class TaskFacts(Strict):
    patients: int
    slides: int = Field(0, description="From version 3 of the rules.")
    patients_changed: int = Field(0, description="Those with a changed call on some slide; from version 3.")
    patients_per_class: dict[str, int] = Field(description="By label.")
    patients_per_call: dict[str, int] = Field(
        {}, description="By the first scanner's call, or that by which a case was drawn."
    )
    left_out: int = Field(0, description="Paired patients whose class takes no part in this task.")
    unscored: int = Field(0, description="Paired cases that some scanner scored, but not both of these.")
    score_sd: float | None = Field(description="On the pair's first scanner.")
    agreement_with_losses: float | None = Field(description="With the second scanner's losses counted as discordant.")
    logit_sd: float | None = Field(None, description="On the pair's first scanner.")
    weighted: bool = Field(False, description="Shares and mean differences are estimates for routine patients.")
    spectrum: Spectrum | None = None
    drops: DropFacts | None = Field(None, description="Of a quantity whose limits of agreement decide.")
    reversals: tuple[str, ...] = Field((), description="Cases whose call changed by over 0.5, or with a high grade.")
    unexplained_reversals: int = Field(0, description="Those without a finding.")


class PairFacts(Strict):
    """What the preconditions are decided on. With no reference, a pair has one for each direction."""

    scanners: tuple[str, str]
    enrolled: int
    paired: int
    patients: int
    copied: int = Field(description="Cases whose files, features or continuous scores are the same on both.")
    copied_kinds: tuple[Literal["files", "features", "scores"], ...] = ()
    tasks: dict[str, TaskFacts] = {}
    set_aside: int = Field(0, description="Cases that the laboratory excluded, and that were measured all the same.")
    lost: int = Field(0, description="Cases that count against a pass as wrong results.")
    vanished: int = Field(0, description="Cases that a lock or an earlier run had, and that are no longer enrolled.")


class Group(Strict):
    """One task on one pair, measured again: on the patients' combined results, or on the slides of a subgroup."""

    name: str = Field(description='"patients", or a column and its value, as in "specimen=biopsy".')
    kind: Literal["patients", "declared", "screened"] = Field(description="A screened one is listed for its effect.")
    scanners: tuple[str, str]
    task: str
    patients: int
    lost: int = Field(0, description="Of a subgroup: the slides that only the first scanner has a result for.")
    counts: tuple[tuple[int, ...], ...] = Field(description="By the first scanner's call (rows) and the second's.")
    measurements: tuple[Measurement, ...]
    with_every_case: tuple[Measurement, ...] = ()
    record: TaskRecord | None = Field(None, description="Of the patients' results, as is `facts`.")
    facts: TaskFacts | None = None


class Evidence(Strict):
    """Everything that the verdicts follow from, given the profile."""

    reference: str | None
    repeats: dict[str, str] = Field({}, description="Each rescan, and the scanner that it repeats.")
    head_source: HeadSource
    stand_in_encoder: bool = Field(
        False, description="The scores are a product's own, and it does not use this encoder, which decides nothing."
    )
    tasks: dict[str, TaskRecord] = {}
    enrolled: int
    analysed: dict[str, int] = Field(description="Cases per scanner, the reference first.")
    numerical_floor: float | None = Field(None, description="Cosine distance between two embeddings of one probe tile.")
    measurements: tuple[Measurement, ...]
    pair_facts: tuple[PairFacts, ...]
    flags: tuple[Flag, ...] = ()
    fitted_patients: dict[str, int] = Field(
        {}, description="By corrected scanner: the study's patients that its correction was fitted on."
    )
    sampling: Sampling | None = Field(None, description="How the cases were picked, as the laboratory declares.")
    looks: int = Field(1, description="The looks at the data, among which the error rate of all bounds is divided.")
    with_every_case: tuple[Measurement, ...] = Field(
        (), description="Measured again with the cases that were set aside or lost. A pass must hold on these too."
    )
    single_heads: tuple[Measurement, ...] = Field(
        (), description="Of trained heads, the worst single one. A pass needs that none of these fails."
    )
    groups: tuple[Group, ...] = ()
    conduct: Conduct | None = None
    with_first_results: "Evidence | None" = Field(
        None, description="Of the scores alone, where a case's result is not its first. A pass must hold on it too."
    )

    @property
    def judged_pairs(self) -> list[Pair]:
        return judged_pairs(self.analysed, self.reference, self.repeats)

    @property
    def on_calls_alone(self) -> list[str]:
        """The tasks for which the product has no scores, beside others for which it has."""
        if all(task.calls_only for task in self.tasks.values()):
            return []
        return [name for name, task in self.tasks.items() if task.calls_only and not task.partly_scored]

    @property
    def compared_pairs(self) -> list[Pair]:
        return [*self.judged_pairs, *rescan_pairs(self.repeats)]


class Judgement(Strict):
    rules: int
    verdict: Outcome
    scanners: dict[str, ScannerResult]
    verdicts: tuple[PairVerdict, ...]
    criteria: tuple[CriterionResult, ...]
    preconditions: tuple[Precondition, ...]
