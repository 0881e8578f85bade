"""The types of `event.json`: something that happened to a scanner, a model or a record, and when."""

import datetime
from collections.abc import Iterable
from typing import Literal

from pydantic import Field

from validator.results.model import ModelRecord
from validator.results.record import RegisterState, SealRecord
from validator.yamlfile import Strict

EventKind = Literal["firmware", "service", "device", "withdrawn", "lost", "other"]
CHANGES: tuple[EventKind, ...] = ("firmware", "service", "device")  # after which a scanner is not what it was
SHOWN_BY_HEADERS: dict[str, EventKind] = {"software": "firmware", "serial": "device", "model": "device"}

Headers = dict[str, tuple[str, ...]]  # the distinct values of each of those keys


class When(Strict):
    """When a scan was made or a change happened, as far as that is known."""

    day: datetime.date
    time: datetime.time | None = Field(None, description="By the laboratory's clock.")
    entered: datetime.datetime = Field(description="When the register first saw it.")

    @classmethod
    def undated(cls, entered: datetime.datetime) -> "When":
        return cls(day=entered.astimezone().date(), entered=entered)

    @staticmethod
    def earliest(moments: Iterable["When"]) -> "When":
        first, *others = moments
        for other in others:
            if other.is_before(first):
                first = other
        return first

    def is_before(self, other: "When") -> bool:
        """Within one day, times decide, or else the order of the register."""
        if self.day != other.day:
            return self.day < other.day
        if self.time is not None and other.time is not None:
            return self.time < other.time
        return self.entered < other.entered


class Event(Strict):
    kind: EventKind
    scanner: str | None = Field(description="Null where it concerns every scanner, or none.")
    date: datetime.date
    time: datetime.time | None = None
    reason: str
    source: Literal["command", "study.yaml", "files"] = "command"
    model: ModelRecord | None = Field(None, description="That was withdrawn.")
    record: str | None = Field(None, description="The id of the record that was lost.")


class EventRecord(Strict):
    format: Literal[1] = 1
    report_id: str
    created: datetime.datetime
    event: Event
    in_register: RegisterState
    seal: SealRecord

    @property
    def verdict(self) -> str:
        return self.event.kind

    def to_json(self) -> bytes:
        return self.model_dump_json(indent=1).encode() + b"\n"
