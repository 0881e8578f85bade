"""What was measured, and how it was judged."""

from typing import Literal, get_args

from pydantic import Field

from validator.profile.task_kinds import TaskKind, kind_of
from validator.yamlfile import Strict

Outcome = Literal["pass", "fail", "inconclusive"]
HeadSource = Literal["frozen", "training_cohort", "cross_validation", "scores", "none"]
NotAssessed = Literal["precondition_unmet", "undefined", "no_bounds"]
ReasonCode = Literal[NotAssessed, "observed_outside", "bound_outside", "estimate_outside"]


class Measurement(Strict):
    """`lower` and `upper` are one-sided 95% bounds. What is undefined is null, and `reason` says why."""

    metric: str
    scanners: tuple[str, ...]
    task: str | None = None
    estimate: float | None
    lower: float | None = None
    upper: float | None = None
    n: int = Field(description="Patients.")
    fail_bounds: tuple[float | None, float | None] | None = Field(None, description="One-sided, at `fail_level`.")
    fail_level: float | None = None
    detail: str | None = Field(None, description="The class or side of the threshold, where the worst is reported.")
    reason: str | None = None


class CriterionResult(Measurement):
    """`scanners` are those of the measurement: a pair, one scanner of it, or all. Inconclusive has a `reason`."""

    min: float | None = None
    max: float | None = None
    observed_min: float | None = None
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
    value: float | None
    limit: float | None = None
    met: bool
    reason: str | None = Field(None, description="One plain sentence, where it is not met.")


class PairVerdict(Strict):
    scanners: tuple[str, str]
    task: str | None = Field(None, description="Null for the pair as a whole.")
    verdict: Outcome


class ScannerResult(Strict):
    verdict: Outcome | Literal["reference", "repeat"] | None
    analysed: int
    excluded: int


class TaskRecord(Strict):
    title: str
    classes: tuple[str, ...]
    threshold: float
    calls_only: bool = False
    label_counts: dict[str, int] = Field({}, description='Cases per class, "unlabelled" and "left out".')

    @property
    def output(self) -> TaskKind:
        return kind_of(self.classes, self.threshold)


class Flag(Strict):
    """A doubt about which file is which. It blocks a pass until study.yaml holds a finding for it."""

    kind: Literal["swap", "wrong_device", "duplicate"]
    scanners: tuple[str, ...]
    cases: tuple[str, ...]
    description: str
    finding: str | None = None


class TaskFacts(Strict):
    patients: int
    patients_per_class: dict[str, int] = Field(description="By label.")
    patients_per_call: dict[str, int] = Field({}, description="By the first scanner's call, on the heads' mean score.")
    left_out: int = Field(0, description="Paired patients whose class takes no part in this task.")
    unscored: int = Field(0, description="Paired cases that some scanner scored, but not both of these.")
    score_sd: float | None = Field(description="On the pair's first scanner.")
    agreement_with_losses: float | None = Field(description="With the second scanner's losses counted as discordant.")


class PairFacts(Strict):
    """What the preconditions are decided on. With no reference, a pair has one for each direction."""

    scanners: tuple[str, str]
    enrolled: int
    paired: int
    patients: int
    copied: int = Field(description="Cases whose files, features or continuous scores are the same on both.")
    copied_kinds: tuple[Literal["files", "features", "scores"], ...] = ()
    tasks: dict[str, TaskFacts] = {}


class Evidence(Strict):
    """Everything that the verdicts follow from, given the profile."""

    reference: str | None
    repeats: dict[str, str] = Field({}, description="Each rescan, and the scanner that it repeats.")
    head_source: HeadSource
    tasks: dict[str, TaskRecord] = {}
    enrolled: int
    analysed: dict[str, int] = Field(description="Cases per scanner, the reference first.")
    numerical_floor: float | None = Field(None, description="Cosine distance between two embeddings of one probe tile.")
    measurements: tuple[Measurement, ...]
    pair_facts: tuple[PairFacts, ...]
    flags: tuple[Flag, ...] = ()


class Judgement(Strict):
    rules: int
    verdict: Outcome
    scanners: dict[str, ScannerResult]
    verdicts: tuple[PairVerdict, ...]
    criteria: tuple[CriterionResult, ...]
    preconditions: tuple[Precondition, ...]
