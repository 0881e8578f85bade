"""The types of `selftest.json`: what an installation showed of itself, and how a report cites it."""

from datetime import datetime
from typing import Literal

from pydantic import Field

from validator.results.audit import Provenance
from validator.results.model import ModelRecord
from validator.results.record import RegisterState, SealRecord
from validator.yamlfile import Strict


class Check(Strict):
    name: str
    outcome: Literal["pass", "fail", "skipped"]
    detail: str = Field(description="What was measured, or why it was not tried.")
    encoder: str | None = Field(None, description="The fingerprint of the encoder that it tried.")


def verdict_of(checks: tuple[Check, ...]) -> Literal["pass", "fail"]:
    return "fail" if any(check.outcome == "fail" for check in checks) else "pass"


class SelftestRecord(Strict):
    format: Literal[1, 2] = 2
    report_id: str
    created: datetime
    verdict: Literal["pass", "fail"] = Field(description="A pass says nothing of the checks that were skipped.")
    encoder: str | None = None
    checks: tuple[Check, ...] = Field(min_length=1)
    model: ModelRecord | None = None
    in_register: RegisterState | None = None
    seal: SealRecord
    provenance: Provenance

    def to_json(self) -> bytes:
        return self.model_dump_json(indent=1).encode() + b"\n"


class CitedSelftest(Strict):
    """A self-test in the report's output folder. It is cited for the checks that no later one has tried."""

    report_id: str
    created: datetime
    sha256: str = Field(description="Of its selftest.json.")
    passed: tuple[str, ...]
    failed: tuple[str, ...]
