"""A profile: the protocol and the limits, with everything that it extends filled in."""

from collections.abc import Iterable
from itertools import pairwise
from typing import TYPE_CHECKING, Annotated, Literal, Self

from pydantic import AfterValidator, Field, StringConstraints, field_validator, model_validator

from validator.profile.catalogue import METRICS, Metric
from validator.runtime.files import sha256_json
from validator.wording import with_unit
from validator.yamlfile import Strict, suggestion

if TYPE_CHECKING:
    from validator.profile.tasks import TaskKind

Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
TaskName = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9][A-Za-z0-9_-]{0,39}$")]
PerPatient = Literal["each", "highest", "mean", "sum"]

_ONE_BAND = "any value"


class Tiling(Strict):
    size_px: int = Field(256, ge=32, le=2048)
    mpp: float = Field(0.435, ge=0.1, le=8)
    min_tissue: float = Field(0.25, gt=0, le=1)
    colour: Literal["raw", "icc"] = "raw"
    min_sharpness: float = Field(15, ge=0, description="A tile with a lower Laplacian variance counts as blurred.")


class HeadTraining(Strict):
    splits: int = Field(10, ge=1, le=100, description="Heads per task; repeats, under cross-validation.")
    tiles_per_step: Annotated[int, Field(ge=1, le=1_000_000)] | Literal["all"] = Field(
        "all", description="A stored profile without this key was trained on whole bags."
    )
    folds: int = Field(5, ge=2, le=20)
    validation_share: float = Field(0.2, gt=0, le=0.5)
    max_epochs: int = Field(200, ge=1, le=10_000)
    min_epochs: int = Field(50, ge=0)
    patience: int = Field(20, ge=1)
    learning_rate: float = Field(1e-4, gt=0, le=1)
    weight_decay: float = Field(1e-5, ge=0, le=1)
    dropout: float = Field(0.25, ge=0, lt=1)
    hidden_width: int = Field(512, ge=1, le=4096)
    attention_width: int = Field(256, ge=1, le=4096)


class Criterion(Strict):
    min: float | None = None
    max: float | None = None
    observed_min: float | None = None
    observed_max: float | None = None
    level: Literal["required", "advisory"] = "required"
    origin: Text
    rationale: Text

    @property
    def limits(self) -> list[float]:
        return [limit for limit in (self.min, self.max, self.observed_min, self.observed_max) if limit is not None]

    @model_validator(mode="after")
    def _possible(self) -> Self:
        if self.min is None and self.max is None:
            raise ValueError("A criterion needs a min or a max")
        if self.max is not None and any(low is not None and low >= self.max for low in (self.min, self.observed_min)):
            raise ValueError("min and observed_min must be below max")
        if self.observed_max is not None and self.min is not None and self.observed_max <= self.min:
            raise ValueError("observed_max must be above min")
        return self


def _known_and_possible(criteria: dict[str, Criterion]) -> dict[str, Criterion]:
    for name, criterion in criteria.items():
        if name not in METRICS:
            raise ValueError(f'"{name}" is not a metric. {suggestion(name, list(METRICS)) or ""}'.strip())
        low, high = METRICS[name].lowest, METRICS[name].highest
        limits = criterion.limits
        if any(not low <= limit <= high for limit in limits) or criterion.min == high or criterion.max == low:
            raise ValueError(f"{name} lies between {low:g} and {high:g}, so its bounds can never meet this limit")
    return criteria


Criteria = Annotated[dict[str, Criterion], AfterValidator(_known_and_possible)]


def _unused(value: object) -> bool:
    """A key that release 1.1.0 lacked is written only where it is used, so that stored profiles keep their hashes."""
    return not value


class TaskSettings(Strict):
    """What decides how a task's outputs are called and measured. A profile states it, and a report repeats it."""

    title: Text | None = None
    classes: tuple[Text, ...] = Field(("negative", "positive"), min_length=1, max_length=10)
    threshold: float = Field(0.5, gt=0, lt=1)
    kind: Literal["classes", "quantity"] = Field("classes", description="A quantity's classes are its bands.")
    unit: Annotated[str, StringConstraints(strip_whitespace=True, max_length=20)] = ""
    cutoffs: tuple[float, ...] = Field((), max_length=9, description="A value on a cut-off is in the higher band.")
    relative: bool = Field(False, description="Differences are percentages of the first scanner's value.")
    ordered: bool = Field(False, exclude_if=_unused, description="The classes are grades, from the lowest up.")
    only_if: TaskName | None = Field(
        None, exclude_if=_unused, description="The output exists only for slides that are positive in that task."
    )
    per_patient: PerPatient | None = Field(None, exclude_if=_unused, description="How slides make a patient's result.")

    @property
    def combines_slides(self) -> bool:
        return self.per_patient not in (None, "each")

    def has(self, name: str) -> bool:
        """Tell whether the metric can be measured of this task, given its scores."""
        metric = METRICS[name]
        if metric.family != "prediction" or not metric.suits(self.kind):
            return False
        if metric.of_grades:
            return self.ordered and len(self.classes) > 2
        needs_bands = metric.takes == "calls" or metric.per_cutoff
        return len(self.classes) > 1 or not needs_bands

    @property
    def output(self) -> "TaskKind":
        """All that depends on the task's kind."""
        # Not at the top: `verify` loads no numerical library.
        from validator.profile.tasks import Quantity, SeveralClasses, TwoClasses

        if self.kind == "quantity":
            return Quantity(self.classes, self.cutoffs, self.unit, self.relative)
        if len(self.classes) == 2:
            return TwoClasses(self.classes, self.threshold)
        return SeveralClasses(self.classes)

    @property
    def difference_unit(self) -> str:
        """The unit of a quantity's differences and limits."""
        if self.relative:
            return "%"
        return "points" if self.unit == "%" else self.unit


class Task(TaskSettings):
    """One thing that is predicted. Of two classes, the second is the positive one.

    A quantity is a number in its own unit. Its classes are the bands between its cut-offs.
    """

    column: Text | None = Field(None, description="The column of labels.csv; the task's name if absent.")
    left_out: tuple[Text, ...] = Field((), description="Valid labels whose cases take no part in this task.")
    criteria: Criteria = Field({}, exclude_if=_unused, description="They add to the profile's, or replace them.")

    @model_validator(mode="after")
    def _with_bands(self) -> Self:
        if self.kind == "classes":
            if self.unit or self.cutoffs or self.relative:
                raise ValueError('unit, cutoffs and relative belong to a quantity: add "kind: quantity"')
            if len(self.classes) < 2:
                raise ValueError("A task needs at least 2 classes")
            return self
        if list(self.cutoffs) != sorted(set(self.cutoffs)):
            raise ValueError("A quantity's cutoffs go from the lowest up, as in cutoffs: [5, 30]")
        if self.left_out or self.threshold != 0.5:
            raise ValueError("A quantity has cutoffs, and no threshold or left-out class")
        if self.relative and any(cutoff <= 0 for cutoff in self.cutoffs):
            raise ValueError("Relative limits need cutoffs above zero")
        # A profile that extends this one inherits the names that are made here, and may change the cut-offs.
        if "classes" not in self.model_fields_set or self.classes[0].startswith(("below ", _ONE_BAND)):
            object.__setattr__(self, "classes", self._band_names())
        if len(self.classes) != len(self.cutoffs) + 1:
            raise ValueError(f"Its cutoffs make {len(self.cutoffs) + 1} bands, so classes must name as many or none")
        return self

    def _band_names(self) -> tuple[str, ...]:
        at = [with_unit(cutoff, self.unit) for cutoff in self.cutoffs]
        if not at:
            return (_ONE_BAND,)
        return f"below {at[0]}", *(f"{low} to below {high}" for low, high in pairwise(at)), f"{at[-1]} or more"

    @model_validator(mode="after")
    def _can_be_combined(self) -> Self:
        if self.kind == "classes" and self.per_patient == "sum":
            raise ValueError("Only a quantity has a sum: give per_patient as each, highest or mean")
        if self.kind == "classes" and self.per_patient == "highest" and len(self.classes) > 2 and not self.ordered:
            raise ValueError(
                'Classes with no order have no highest: list them from the lowest up, with "ordered: true"'
            )
        return self

    @model_validator(mode="after")
    def _distinct(self) -> Self:
        names = [name.casefold() for name in self.classes + self.left_out]
        if len(set(names)) < len(names):
            raise ValueError("A class is named twice")
        if len(self.classes) > 2 and self.threshold != 0.5:
            raise ValueError("A threshold needs two classes: with more, the call is the largest probability")
        return self

    def given_as_fractions(self, highest: float) -> bool:
        """Tell whether a quantity in percent came as 0.23 for 23, from the highest of its values."""
        return self.unit == "%" and highest <= 1 < max(self.cutoffs, default=100)


class Cohort(Strict):
    min_cases: int = Field(60, ge=2, le=20_000)
    min_per_class: int = Field(20, ge=0, le=10_000)
    max_excluded: float = Field(0.05, ge=0, lt=1)
    rare_drop: float = Field(
        0.7, ge=0, lt=1, description="A quantity's study must be large enough to see readings that lose this share."
    )
    origin: Text | None = None
    rationale: Text | None = None


class Scores(Strict):
    """The scale of a closed product's scores. Scores and threshold are mapped linearly onto 0 to 1."""

    range: tuple[float, float] = (0, 1)
    threshold: float | dict[str, float] | None = Field(
        None, description="On the product's own scale, for all tasks or by task. It overrides the tasks' thresholds."
    )

    def threshold_of(self, task: str) -> float | None:
        if not isinstance(self.threshold, dict):
            return self.threshold
        return next((value for name, value in self.threshold.items() if name.casefold() == task.casefold()), None)

    @property
    def probabilities(self) -> bool:
        """Any other range holds a quantity, whose size says nothing of how sure a call is."""
        return self.range in {(0, 1), (0, 100)}

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        low, high = self.range
        if low >= high:
            raise ValueError("The range must run from the lowest score to the highest")
        thresholds = self.threshold.values() if isinstance(self.threshold, dict) else [self.threshold]
        if any(value is not None and not low < value < high for value in thresholds):
            raise ValueError("The threshold must lie inside the range")
        return self


class Registration(Strict):
    enabled: bool = True
    max_tiles: int = Field(512, ge=8, le=20_000, description="Registered tiles sampled per scanner.")


class QualityControl(Strict):
    """For `validator qc`."""

    baseline_visits: int = Field(10, ge=5, le=100)
    interval_days: int = Field(30, ge=1, le=731)
    allowance: dict[TaskName, Annotated[float, Field(gt=0)]] = Field(
        {}, description="By task, how far the controls' mean may move: in logits (0.5 if absent), or a quantity's unit."
    )


class Profile(Strict):
    name: Text
    version: Text = "1"
    description: str = ""
    tasks: dict[TaskName, Task] = Field({}, description="Where there are none, scores.csv names them.")
    tiling: Tiling = Tiling()
    heads: HeadTraining = HeadTraining()
    scores: Scores = Scores()
    registration: Registration = Registration()
    cohort: Cohort = Cohort()
    qc: QualityControl = QualityControl()
    criteria: Criteria
    looks: tuple[Annotated[int, Field(ge=2, le=20_000)], ...] = Field(
        (), max_length=10, description="The numbers of cases at which the study will be run."
    )

    @field_validator("looks")
    @classmethod
    def _rising(cls, looks: tuple[int, ...]) -> tuple[int, ...]:
        if list(looks) != sorted(set(looks)):
            raise ValueError("Each look must have more cases than the one before")
        return looks

    @field_validator("tasks")
    @classmethod
    def _conditions_exist(cls, tasks: dict[str, Task]) -> dict[str, Task]:
        possible = [name for name, one in tasks.items() if one.kind == "classes" and len(one.classes) == 2]
        for name, task in tasks.items():
            if task.only_if and (task.only_if not in possible or tasks[task.only_if].only_if):
                raise ValueError(f"only_if of {name} must name another task, with two classes and no only_if")
        return tasks

    @model_validator(mode="after")
    def _decides(self) -> Self:
        if not any(criterion.level == "required" for _, _, criterion in self.stated_criteria):
            raise ValueError("At least one criterion must be required")
        return self

    @property
    def stated_criteria(self) -> list[tuple[str | None, str, Criterion]]:
        """Each criterion as it is written: its task if it is a task's own, its metric, and itself."""
        written = [(None, self.criteria), *((name, task.criteria) for name, task in self.tasks.items())]
        return [(task, metric, one) for task, criteria in written for metric, one in criteria.items()]

    def criteria_of(self, task: str | None) -> dict[str, Criterion]:
        """Return, by metric, the limits on a task's measurements. With no task, any of the profile's can apply."""
        if task is None:
            return self.criteria
        own = self.tasks.get(task)
        if own is None:
            return {name: one for name, one in self.criteria.items() if METRICS[name].family == "prediction"}
        return {name: one for name, one in self.criteria.items() if own.has(name)} | own.criteria

    def required_of(self, task: str | None) -> list[str]:
        return [name for name, criterion in self.criteria_of(task).items() if criterion.level == "required"]

    @property
    def required(self) -> dict[str, Metric]:
        """The metrics that decide a verdict."""
        shared = [name for name in self.required_of(None) if not self.tasks or METRICS[name].family != "prediction"]
        deciding = {*shared, *(name for task in self.tasks for name in self.required_of(task))}
        return {name: METRICS[name] for _, name, _ in self.stated_criteria if name in deciding}

    def as_judged(self, stand_in_encoder: bool) -> Self:
        """What a stand-in encoder makes of the scans is advisory, since the product under test does not use it."""
        advisory = {
            name: criterion.model_copy(update={"level": "advisory"})
            for name, criterion in self.criteria.items()
            if stand_in_encoder and METRICS[name].family in ("geometry", "tiles")
        }
        return self.model_copy(update={"criteria": self.criteria | advisory}) if advisory else self

    @property
    def quantity(self) -> Task | None:
        """The first task that is a quantity."""
        return next((task for task in self.tasks.values() if task.kind == "quantity"), None)

    @property
    def predictions_decide(self) -> bool:
        return any(metric.family == "prediction" for metric in self.required.values())

    @property
    def judges_predictions(self) -> bool:
        return any(METRICS[name].family == "prediction" for _, name, _ in self.stated_criteria)

    @property
    def sha256(self) -> str:
        """Defaults are left out, so that a key added in a later release does not break earlier locks."""
        return sha256_json(self.model_dump(mode="json", exclude_defaults=True))

    @property
    def values_sha256(self) -> str:
        """Every value counts, so that a changed default cannot change what the hash stands for."""
        return sha256_json(self.model_dump(mode="json"))


class Departure(Strict):
    """One setting that differs from the built-in profile at the root of `extends`."""

    key: str
    was: str
    now: str
    relaxation: bool


class LoadedProfile(Strict):
    profile: Profile
    base: str | None = Field(description="The built-in profile that it is, extends or is a copy of.")
    departures: tuple[Departure, ...] = ()
    stated_thresholds: frozenset[str] = Field(frozenset(), exclude=True)  # tasks, or "" for all

    def states_threshold(self, task: str) -> bool:
        """Tell a threshold that the laboratory wrote, even 0.5, from the one that a task has by default."""
        own = self.profile.tasks.get(task)
        return not self.stated_thresholds.isdisjoint({"", task.casefold()}) or bool(own and own.threshold != 0.5)

    def stating(self, tasks: Iterable[str]) -> Self:
        return self.model_copy(
            update={"stated_thresholds": self.stated_thresholds | {name.casefold() for name in tasks}}
        )
