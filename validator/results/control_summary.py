"""What the register keeps of one scanner in a control record. An alarm counts even after the record is gone."""

import datetime

from pydantic import Field

from validator.yamlfile import Strict


class Moment(Strict):
    """When a visit began."""

    date: datetime.date
    time: datetime.time | None = None

    @property
    def order(self) -> tuple[datetime.date, datetime.time]:
        return self.date, self.time or datetime.time.min

    def __str__(self) -> str:
        return f"{self.date} {self.time.isoformat().removesuffix(':00')}" if self.time else str(self.date)


class Alarm(Strict):
    """Visits that were out of control, with none in control between them."""

    first: Moment
    last: Moment
    good_before: Moment | None = Field(None, description="The last visit in control. Later results are in doubt.")
    good_after: Moment | None = Field(None, description="The first visit that was in control again.")
    rules: tuple[str, ...] = ()
    anchored: bool = False


class ControlSummary(Strict):
    latest: Moment | None = Field(None, description="Null where only routine scores were charted.")
    last_good: Moment | None = Field(None, description="The last visit that was compared, and was in control.")
    anchored: bool = Field(False, description="Five or more targets of that visit come from a validation.")
    alarms: tuple[Alarm, ...] = ()
    interval_days: int = 30
    drifted: datetime.date | None = Field(None, description="The last day on which the routine scores signalled.")
