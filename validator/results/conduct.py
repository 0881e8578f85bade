"""How a study was conducted, and what came before it. None of it is measured, and any of it can bar a pass."""

import datetime

from pydantic import Field

from validator.yamlfile import Strict


class Attempt(Strict):
    """An earlier report on a scanner, or a recorded change of it."""

    record_id: str
    day: datetime.date = Field(description="Of the report's first scan, or of the change.")
    what: str = Field(description="The scanner's verdict, or the kind of change.")
    detail: str = Field(description="The report's model, or the reason for the change.")
    counts: bool = Field(False, description="It is a report that no recorded change sets apart from this study.")


class EarlierFail(Strict):
    report_id: str
    task: str | None = Field(description="Null where it bears on every task.")
    against: str | None = Field(None, description="With no reference, the other scanner of the pair that failed.")
    was: str | None = Field(None, description="The task that failed, where `task` may be that one under a new name.")


class Dropped(Strict):
    """A way of judging a task that did not pass in an earlier report, and that this study no longer has."""

    report_id: str
    task: str
    what: str


class Days(Strict):
    count: int | None = Field(description="Null where nothing tells.")
    declared: bool = Field(False, description="The laboratory states the count, and no scan's own date shows it.")
    fullest: float | None = Field(None, description="The share of the scans that the fullest day has.")


class ScannerConduct(Strict):
    days: Days
    same_serial_as: tuple[str, ...] = Field((), description="Other scanners of the study, with no reason stated.")
    attempts: tuple[Attempt, ...] = Field((), description="Oldest first, of every version of the model.")
    earlier_fails: tuple[EarlierFail, ...] = ()
    spans_change: str | None = Field(None, description="A recorded change that some of its scans precede, and not all.")
    dropped: tuple[Dropped, ...] = ()
    failed_other_tasks: tuple[str, ...] = Field((), description="It failed them, and this study does not judge them.")
    of_other_models: tuple[str, ...] = Field((), description="Its verdicts in earlier reports on other models.")
    withdrawn_repeats: tuple[str, ...] = Field((), description="Repeats that barred a pass, and are gone or changed.")
    failed_elsewhere: tuple[str, ...] = Field(
        (), description="Scanners of other studies that failed with this model, and that nothing tells from this one."
    )
    rescanned_after_miss: int = Field(0, description="Scans that replace those whose embeddings did not pass.")


class LaterResult(Strict):
    """A result that differs from the first one of its case on its scanner."""

    case: str
    scanner: str
    task: str
    first: tuple[float, ...] | None = Field(description="The outputs; null where the product gave none.")
    now: tuple[float, ...] | None
    report_id: str = Field(description="That has the first.")


class Conduct(Strict):
    scanners: dict[str, ScannerConduct] = Field(description="Each one that is judged.")
    deployed: bool = Field(description="A product or deployed heads are judged, and not heads that a run trained.")
    assumed_thresholds: tuple[str, ...] = Field((), description="The tasks whose threshold nobody stated.")
    without_patient_rule: tuple[str, ...] = Field((), description="Tasks that lack `per_patient`, and need it.")
    failed_selftests: tuple[str, ...] = ()
    later_results: tuple[LaterResult, ...] = ()
