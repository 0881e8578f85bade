"""The types of `verification.json`: a few rescans after a change, against the same scanner's stored results."""

import datetime
from typing import Literal

from pydantic import Field

from validator.results.audit import Provenance, Trace
from validator.results.event import Headers
from validator.results.model import ModelRecord
from validator.results.record import RegisterState, SealRecord
from validator.results.validation import Results
from validator.results.verdict import Outcome
from validator.yamlfile import Strict


class Rescan(Strict):
    """Both scores are logits from the threshold."""

    case: str
    near: bool = Field(description="It is one of those nearest the threshold.")
    day: datetime.date | None
    stored: float
    now: float


class Series(Strict):
    """One score of one head on the chosen slides."""

    task: str
    detail: str | None = Field(None, description="The class or the head, where there are several.")
    unit: float = Field(gt=0, description="The validation's. Every logit is divided by it.")
    allowance: float = Field(gt=0, description="For bias at the threshold, in that unit.")
    validated_spread: float = Field(description="Of the validation's differences, in that unit.")
    declared_days: int | None = Field(None, description="It counts where a rescan has no date.")
    rescans: tuple[Rescan, ...]


class Rule(Strict):
    name: Literal["bias", "gain", "spread", "reversal"]
    task: str
    detail: str | None
    estimate: float
    bound: float = Field(description="What is held against the limit.")
    limit: float
    outcome: Outcome


class VerifiedScanner(Strict):
    verdict: Outcome
    rules: tuple[Rule, ...]
    series: tuple[Series, ...] = Field(min_length=1)
    headers: Headers = {}
    changes: tuple[str, ...] = Field((), description="Recorded since the validation's first scan, in words.")


class ShortVerification(Strict):
    format: Literal[1] = 1
    report_id: str
    created: datetime.datetime
    verdict: Outcome
    verifies: str
    model: ModelRecord
    precision: str | None = Field(None, description="The encoder's, where the features state it.")
    scanners: dict[str, VerifiedScanner] = Field(min_length=1)
    excluded: dict[str, str] = Field({}, description="Glass that the next slide replaced, with the reason.")
    site: str | None = None
    operator: str | None = None
    generated: bool = False
    profile_name: str
    trace: Trace
    in_register: RegisterState
    seal: SealRecord
    provenance: Provenance

    def to_json(self) -> bytes:
        return self.model_dump_json(indent=1).encode() + b"\n"


def why_not_verifiable(results: Results) -> str | None:
    """Return what keeps a short verification from comparing with this validation."""
    if not results.tasks or results.head_source == "none":
        return "It judged embeddings alone, and has no scores to compare with."
    if any(task.kind == "quantity" for task in results.tasks.values()):
        return "It is of a quantity, for which a short verification has no rules."
    if any(task.calls_only for task in results.tasks.values()):
        return "It has bare calls, of which thirty cannot show a shift."
    if results.head_source == "cross_validation":
        return "Its heads were trained on its own cases, so no rescan can be scored alike."
    return None
